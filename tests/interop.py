"""Holds what onecycle writes to the programs that are meant to read it.

    pip install onnx onnxruntime pillow safetensors tensorboard timm
    python tests/interop.py target/release/onecycle
    python tests/interop.py target/release/onecycle --model MODEL --photos FOLDER

The first form trains a small model of each task and head on pictures that it draws, and
downloads only DINOv2-small. The second runs the lines of docs/deploying.md on your own model and
photos, and prints how far they are from `predict`.
"""

import argparse
import contextlib
import io
import json
import re
import runpy
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import timm
import torch
import torchvision
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

Array = NDArray[np.float64]

GUIDE = Path(__file__).parent.parent / "docs" / "deploying.md"
HEIGHT, WIDTH = 56, 70
TOLERANCE = 1e-3
# Values are compared as shares of this: f32 cannot hold such prices to 0.001.
PRICE = 500_000
COLUMNS = {
    "multi-label": "labels",
    "single-label": "label",
    "points": "x0,y0,x1,y1",
    "values": "price,refund",
}


@dataclass
class Case:
    task: str
    head: str
    arch: str = "resnet18"
    layers: int = 4
    y_range: str | None = None


CASES = [
    Case("multi-label", "book"),
    Case("multi-label", "linear", "resnet50", layers=3),
    Case("single-label", "book", "resnet50"),
    Case("single-label", "linear", "resnet34", layers=2),
    Case("points", "book", layers=2, y_range="[-1.1,1.2]"),
    Case("points", "linear", layers=1),
    Case("points", "soft-argmax", layers=2),
    Case("points", "heat-map", layers=1),
    Case("values", "book", layers=1),
    Case("values", "linear", layers=3, y_range="[-1e6,2e6]"),
    Case("multi-label", "linear", "dinov2-small"),
    Case("single-label", "book", "dinov2-small", layers=1),
    Case("points", "soft-argmax", "dinov2-small", layers=1),
]


class Onecycle:
    """The binary, run in the current folder."""

    def __init__(self, binary: Path) -> None:
        self.binary = binary.resolve()

    def __call__(self, *arguments: str | Path) -> list[Any]:
        command = [self.binary, *arguments, "--json", "--precision", "f32"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]


def draw(task: str) -> None:
    """Writes data/: noisy pictures, each with a box that decides its targets."""
    Path("data").mkdir()
    random = np.random.default_rng(0)
    rows = [f"fname,{COLUMNS[task]}"]
    for index in range(40):
        x, y = random.integers(4, 40), random.integers(4, 28)
        colour = ["red", "green", "blue"][index % 3]
        pixels = random.integers(0, 60, (HEIGHT, WIDTH, 3), dtype=np.uint8)
        pixels[y : y + 16, x : x + 20, index % 3] += 190
        Image.fromarray(pixels).save(f"data/{index:02}.png")
        cells = {
            "multi-label": colour + " left" * int(x < 22),
            "single-label": colour,
            "points": f"{x},{y},{x + 20},{y + 16}",
            "values": f"{PRICE * x / 40 + 0.5},{-PRICE * y / 28}",
        }
        rows.append(f"{index:02}.png,{cells[task]}")
    Path("data/train.csv").write_text("\n".join(rows))


def train(onecycle: Onecycle, case: Case) -> Any:
    settings = {
        "data": f"{{root='data',task='{case.task}'}}",
        "model": f"{{arch='{case.arch}',weights='none',layers={case.layers}}}",
        "model.head": case.head,
        "images": f"{{size=[{HEIGHT},{WIDTH}],resize='squish'}}",
        "train": "{batch_size=4,schedule='one-cycle',freeze_epochs=1,epochs=3}",
        "train.lr": 2e-4 if "dinov2" in case.arch else 2e-3,
        "task": f"{{y_range={case.y_range}}}" if case.y_range else "{}",
    }
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    return onecycle("train", "--config", "demo", "--out", "run", *flags)[0]


def numbers(line: Any, labels: list[str]) -> Array:
    """A line of `predict --json`, in the order of the graph's output."""
    if "points" in line:
        return np.ravel(line["points"]).astype(np.float64)
    by_name = line.get("probabilities") or line["values"]
    return np.array([by_name[label] for label in labels])


def check_onnx(onecycle: Onecycle, case: Case) -> float:
    """Returns the largest difference from `predict`, on pixels that need no resizing."""
    onecycle("export", "--run", "run", "--onnx", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    lines = onecycle("predict", "--run", "run", "data")[:3]
    expected = np.array([numbers(line, labels) for line in lines])
    if case.task == "points":
        expected = 2 * expected / ([WIDTH, HEIGHT] * 2) - 1
    scale = PRICE if case.task == "values" else 1
    assert np.ptp(expected, axis=0).max() > 10 * TOLERANCE * scale, (
        "answers hardly vary"
    )

    pixels = np.array([Image.open(line["path"]) for line in lines], np.float32)
    images = pixels.transpose(0, 3, 1, 2) / 255
    errors = []
    for batch in (1, 3):
        found, *confidences = session.run(None, {"images": images[:batch]})
        assert found.shape == (batch, len(labels))
        if case.head == "heat-map":
            wanted = np.array([line["confidences"] for line in lines[:batch]])
            errors.append(np.abs(confidences[0] - wanted).max())
        errors.append(np.abs(found - expected[:batch]).max() / scale)
    error = float(np.max(errors))
    assert error < TOLERANCE, error
    return error


def check_torchvision(case: Case) -> None:
    """The body loads, lacking only the classifier and the layers that were cut."""
    tensors = load_file("run/model.safetensors")
    body = {name: t for name, t in tensors.items() if not name.startswith("head.")}
    network = torchvision.models.get_model(case.arch)
    missing, unexpected = network.load_state_dict(body, strict=False)
    cut = {f"layer{layer}" for layer in range(case.layers + 1, 5)}
    assert not unexpected, unexpected
    assert {name.split(".")[0] for name in missing} == {"fc"} | cut, missing
    assert torch.equal(network.conv1.weight, tensors["conv1.weight"])


def timm_body(arch: str, depth: int = 12) -> Any:
    """timm's network with a run's weights, which must be exactly the ones that it has."""
    name = f"vit_{arch.removeprefix('dinov2-')}_patch14_reg4_dinov2"
    network = timm.create_model(name, depth=depth, dynamic_img_size=True)
    tensors = load_file("run/model.safetensors").items()
    network.load_state_dict({n: t for n, t in tensors if not n.startswith("head.")})
    return network.eval()


def check_pretrained(onecycle: Onecycle) -> float:
    """Returns how far a probe's answers are from those that timm's features give its head."""
    draw("multi-label")
    size = f"--set=images.size=[{HEIGHT},{WIDTH}]"
    onecycle("train", "--data", "data", "--preset", "fast", "--out", "run", size)
    lines = onecycle("predict", "--run", "run", "data")
    rows = [list(line["probabilities"].values()) for line in lines]
    found = torch.tensor(rows, dtype=torch.float64).logit()

    body, head = timm_body("dinov2-small"), load_file("run/model.safetensors")
    pixels = torch.tensor(np.array([Image.open(line["path"]) for line in lines]))
    mean, deviation = (torch.tensor(body.default_cfg[it]) for it in ("mean", "std"))
    images = ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)
    tokens, maps = body.forward_intermediates(images, indices=[3, 7])
    height, width = maps[0].shape[2:]
    xs = ((2 * torch.arange(width) + 1) / width - 1).repeat(height)
    ys = ((2 * torch.arange(height) + 1) / height - 1).repeat_interleave(width)
    patches = tokens[:, body.num_prefix_tokens :]
    parts = [patches.amax(1), patches.mean(1)]
    parts += [(patches * place[:, None]).mean(1) for place in (xs, ys)]
    summaries = [*(it.mean((2, 3)) for it in maps), tokens[:, 0]]
    parts += [it / it.square().mean(1, keepdim=True).sqrt() for it in summaries]
    expected = torch.cat(parts, 1) @ head["head.fc1.weight"].T + head["head.fc1.bias"]
    # A probability close to 1 has too few digits to give its logit back.
    readable = expected < 5
    assert readable.sum() > len(lines)
    error = float((found - expected.detach())[readable].abs().max())
    assert error < 10 * TOLERANCE, error
    return error


def check_tensorboard(history: list[Any]) -> None:
    events = EventAccumulator("run").Reload()
    for name in ("train_loss", "valid_loss"):
        found = [(event.step, event.value) for event in events.Scalars(f"epoch/{name}")]
        np.testing.assert_allclose(
            found, list(enumerate((row[name] for row in history), 1)), rtol=1e-6
        )
    steps = [event.step for event in events.Scalars("step/lr")]
    assert len(steps) > len(history) and steps == sorted(set(steps))


def run_guide(meta: Any) -> Array:
    """Runs the guide's lines on model.onnx and photo.jpg, and returns their answers."""
    blocks = re.findall(r"(?s)```python\n(.*?)```", GUIDE.read_text())
    lines, _deep, padding, points = blocks[:4]
    if meta["resize"] == "pad":
        lines = re.sub("(?sm)^window =.*(?=^answers =)", padding, lines)
    if meta["task"] == "points":
        lines += points
    Path("guide.py").write_text(lines)
    with contextlib.redirect_stdout(io.StringIO()):
        variables = runpy.run_path("guide.py")
    return np.ravel(variables.get("points", variables["answers"]))


def guide_errors(onecycle: Onecycle, model: Path, photos: Path) -> Array:
    """For each photo, the guide's largest difference from `predict`, in predict's units."""
    (meta,) = onecycle("export", "--model", model, "--onnx", "model.onnx")
    errors = []
    for line in onecycle("predict", "--model", model, photos):
        shutil.copyfile(line["path"], "photo.jpg")
        errors.append(np.abs(run_guide(meta) - numbers(line, meta["labels"])).max())
    return np.array(errors)


def check_guide(onecycle: Onecycle, task: str, resize: str, limit: float) -> float:
    draw(task)
    settings = [
        f"data={{root='data',task='{task}'}}",
        "model={arch='resnet18',weights='none',layers=1}",
        f"images={{size=[36,28],presize=[40,36],resize='{resize}',min_scale=0.7}}",
        "train={batch_size=4,schedule='one-cycle',epochs=4,lr=1e-2}",
    ]
    flags = [f"--set={setting}" for setting in settings]
    onecycle("train", "--config", "demo", "--out", "run", *flags)
    error = float(guide_errors(onecycle, Path("run"), Path("data")).max())
    assert error < limit, error
    return error


def check_all(onecycle: Onecycle) -> None:
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            draw(case.task)
            check_tensorboard(train(onecycle, case)["history"])
            if "dinov2" in case.arch:
                timm_body(case.arch, 3 * case.layers)
            else:
                check_torchvision(case)
            print(f"{check_onnx(onecycle, case):.1e}  {case}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(f"{check_pretrained(onecycle):.1e}  the pretrained DINOv2's logits")
    for task, resize, limit in [
        ("multi-label", "squish", 0.01),
        ("multi-label", "crop", 0.01),
        ("multi-label", "random-crop", 0.01),
        ("multi-label", "pad", 0.03),
        ("points", "squish", 0.1),
        ("points", "pad", 0.2),
    ]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            error = check_guide(onecycle, task, resize, limit)
            print(f"{error:.1e}  the guide's lines: {task}, {resize}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--photos", type=Path)
    arguments = parser.parse_args()
    onecycle = Onecycle(arguments.binary)
    if bool(arguments.model) != bool(arguments.photos):
        parser.error("--model and --photos go together")
    if not arguments.model:
        return check_all(onecycle)
    model, photos = arguments.model.resolve(), arguments.photos.resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        errors = guide_errors(onecycle, model, photos)
    print(
        f"{len(errors)} photos: median {np.median(errors):.2g}, largest {errors.max():.2g}"
    )


if __name__ == "__main__":
    main()
