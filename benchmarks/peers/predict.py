"""Predicts a folder of photos with a run of pascal.toml, fed by Pillow.

predict.py export MODEL.safetensors MODEL.onnx
predict.py torch MODEL.safetensors FOLDER
predict.py onnx MODEL.onnx FOLDER

It prints a JSON line of probabilities for each photo.
"""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]

BATCH, SIZE, MARGIN = 64, 128, 12
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def pixels(path: Path) -> Array:
    side = SIZE + 2 * MARGIN
    image = Image.open(path).convert("RGB")
    image = image.resize((side, side), Image.Resampling.BILINEAR)
    crop = np.asarray(image, np.float32)[MARGIN:-MARGIN, MARGIN:-MARGIN]
    normalised: Array = (crop / 255 - MEAN) / DEVIATION
    return normalised


# PyTorch is imported late, so that ONNX Runtime's time does not include it.
def torch_model(path: str) -> Any:
    from network import book_model
    from safetensors.torch import load_file

    tensors = load_file(path)
    model = book_model("resnet50", len(tensors["head.fc2.weight"]))
    model.load_state_dict(tensors)
    return model.eval()


def with_torch(path: str) -> Callable[[Array], Array]:
    from network import autocast, torch

    model = torch_model(path)

    def logits(images: Array) -> Array:
        with torch.inference_mode(), autocast():
            return np.asarray(model(torch.from_numpy(images)).float())

    return logits


def with_onnx(path: str) -> Callable[[Array], Array]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Spinning would take the cores from Pillow between batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    return lambda images: session.run(None, {"x": np.ascontiguousarray(images)})[0]


def export(path: str, target: str) -> None:
    from network import torch

    example = (torch.zeros(2, 3, SIZE, SIZE),)
    batch = ({0: torch.export.Dim("batch")},)
    model = torch_model(path)
    torch.onnx.export(model, example, target, input_names=["x"], dynamic_shapes=batch)


def predict(logits: Callable[[Array], Array], folder: Path) -> None:
    paths = sorted(folder.iterdir())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for start in range(0, len(paths), BATCH):
            batch = paths[start : start + BATCH]
            images = np.stack(list(pool.map(pixels, batch))).transpose(0, 3, 1, 2)
            for path, row in zip(batch, 1 / (1 + np.exp(-logits(images)))):
                print(json.dumps({"path": str(path), "probabilities": row.tolist()}))


if __name__ == "__main__":
    mode, model_path, other = sys.argv[1:]
    if mode == "export":
        export(model_path, other)
    else:
        runtime = {"torch": with_torch, "onnx": with_onnx}[mode]
        predict(runtime(model_path), Path(other))
