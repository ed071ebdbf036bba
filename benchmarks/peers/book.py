"""Runs one of the book's recipes in fastai, tuned, and prints its metrics as JSON.

book.py pascal DIR    DIR/train.csv and DIR/train/
book.py biwi DIR      DIR/NN/frame_*_rgb.jpg, with poses and rgb.cal
book.py folders DIR   DIR/train/CLASS/ and DIR/valid/CLASS/

Tuned means channels-last, bf16 where the hardware has it, and a malloc that keeps its pages.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from network import autocast, torch, torchvision

# isort: split
import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

# PyTorch has removed this, and fastai 2.8 still names it.
vars(torch.jit).setdefault("script", lambda function, *_, **__: function)
import fastai.vision.all as fv


class Tuned(fv.Callback):  # type: ignore[misc]
    """fastai's own mixed precision serves CUDA only."""

    def before_fit(self) -> None:
        self.model.to(memory_format=torch.channels_last)

    def before_batch(self) -> None:
        images = self.xb[0].as_subclass(torch.Tensor)
        self.learn.xb = (images.contiguous(memory_format=torch.channels_last),)
        self.autocast = autocast()
        self.autocast.__enter__()  # type: ignore[no-untyped-call]

    def after_pred(self) -> None:
        self.autocast.__exit__(None, None, None)
        self.learn.pred = self.pred.float()


def learner(loaders: Any, arch: str, **options: Any) -> Any:
    constructor = getattr(torchvision.models, arch)

    def pretrained(*_: Any, **__: Any) -> Any:
        model = constructor()
        weights = hf_hub_download(f"timm/{arch}.tv_in1k", "model.safetensors")
        model.load_state_dict(load_file(weights))
        return model

    meta = fv.model_meta[constructor]
    fv.model_meta[pretrained] = {key: meta[key] for key in meta if key != "weights"}
    return fv.vision_learner(loaders, pretrained, cbs=[Tuned()], **options)


def pascal(data: Path) -> tuple[Any, list[str]]:
    block = fv.DataBlock(
        blocks=(fv.ImageBlock, fv.MultiCategoryBlock),
        splitter=fv.ColSplitter(),
        get_x=fv.ColReader("fname", pref=data / "train"),
        get_y=fv.ColReader("labels", label_delim=" "),
        item_tfms=fv.RandomResizedCrop(128, min_scale=0.35),
    )
    metrics = [partial(fv.accuracy_multi, thresh=0.2), fv.APScoreMulti()]
    loaders = block.dataloaders(pd.read_csv(data / "train.csv"))
    learn = learner(loaders, "resnet50", metrics=metrics)
    learn.fine_tune(3, base_lr=3e-3, freeze_epochs=4)
    return learn, ["accuracy_multi", "map"]


def biwi(data: Path) -> tuple[Any, list[str]]:
    camera = np.loadtxt(data / "01" / "rgb.cal", max_rows=3)

    def centre(image: Path) -> Any:
        pose = image.with_name(image.name.replace("rgb.jpg", "pose.txt"))
        xyz = np.array(pose.read_text().split()[9:12], dtype=float)
        return fv.tensor((camera @ xyz / xyz[2])[:2]).float()

    block = fv.DataBlock(
        blocks=(fv.ImageBlock, fv.PointBlock),
        get_items=fv.get_image_files,
        get_y=centre,
        splitter=fv.FuncSplitter(lambda image: image.parent.name == "13"),
        batch_tfms=fv.aug_transforms(size=(240, 320)),
    )
    learn = learner(block.dataloaders(data), "resnet18", y_range=(-1, 1))
    learn.fit_one_cycle(5, 2e-2)
    return learn, []


def folders(data: Path) -> tuple[Any, list[str]]:
    augment = fv.aug_transforms(size=224, min_scale=0.75)
    loaders = fv.ImageDataLoaders.from_folder(
        data, item_tfms=fv.Resize(460), batch_tfms=augment
    )
    learn = learner(loaders, "resnet34", metrics=fv.accuracy)
    learn.fine_tune(2, freeze_epochs=1)
    return learn, ["accuracy"]


if __name__ == "__main__":
    recipe, data = sys.argv[1:]
    fv.set_seed(0)
    fv.defaults.callbacks.remove(fv.ProgressCallback)
    recipes = {"pascal": pascal, "biwi": biwi, "folders": folders}
    learn, names = recipes[recipe](Path(data))
    last = map(float, learn.recorder.values[-1][1:])
    print(json.dumps({"metrics": dict(zip(["valid_loss", *names], last))}))
