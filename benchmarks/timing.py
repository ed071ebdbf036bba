"""Timing whole commands, and printing tables in Markdown."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BINARY = HERE.parent / "target/release/onecycle"
RECIPES = {
    "pascal": "PASCAL VOC 2007: train.csv and train/",
    "biwi": "frames in BIWI's layout",
    "folders": "train/CLASS/ and valid/CLASS/",
}
STEPS = [
    "resnet50,128x128,frozen",
    "resnet50,128x128,unfrozen",
    "resnet18,240x320,frozen",
    "resnet34,224x224,unfrozen",
]
DINOV2_STEPS = ["dinov2-small,224x224,infer", "dinov2-small,224x224,unfrozen"]


class Failed(Exception):
    """A command ended in an error."""


@dataclass
class Ran:
    seconds: float
    gigabytes: float
    stdout: str
    stderr: str

    def result(self) -> Any:
        return json.loads(self.stdout.splitlines()[-1])

    def metrics(self) -> str:
        metrics = self.result()["metrics"].items()
        return ", ".join(f"{name} {value:.4f}" for name, value in metrics)


def run(*command: object) -> Ran:
    """Times a whole command, and reads the peak memory of its largest process."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        stdout.seek(0)
        stderr.seek(0)
        if status:
            raise Failed(f"{command} failed:\n{stdout.read()}{stderr.read()}")
        return Ran(seconds, usage.ru_maxrss * 1024 / 1e9, stdout.read(), stderr.read())


def peer(script: str, *arguments: object) -> Ran:
    return run(sys.executable, HERE / "peers" / script, *arguments)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def step_flags(step: str) -> list[str]:
    """What `onecycle bench` takes for one of STEPS."""
    arch, size, phase = step.split(",")
    return ["--arch", arch, "--size", size, "--phase", phase]
