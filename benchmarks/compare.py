"""Runs onecycle and its peers in turn on the CPU, and prints the tables of docs/performance.md.

    cargo build --release
    pip install -r benchmarks/requirements.txt
    python benchmarks/compare.py --pascal DIR --biwi DIR --folders DIR

It needs Linux and an otherwise idle machine. Each row is printed as soon as it is measured.
"""

import argparse
import csv
import json
import os
import re
import statistics
import tempfile
from pathlib import Path

from timing import (
    BINARY,
    DINOV2_STEPS,
    RECIPES,
    STEPS,
    Ran,
    header,
    peer,
    row,
    run,
    step_flags,
)

PARTS = ["runs", "defaults", "steps", "inference", "threads", "predict", "latency"]
INFERENCE = ["dinov2-small,224x224,infer", "resnet50,128x128,infer"]
RUNTIMES = ["torch", "onnx", "onnx-int8", "openvino"]
AVX2 = {
    "ONECYCLE_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def compare(name: str, ours: Ran, theirs: Ran) -> None:
    both = (
        f"{it.seconds:.0f} s, {it.gigabytes:.2f} GB; {it.metrics()}"
        for it in (ours, theirs)
    )
    speed = f"{theirs.seconds / ours.seconds:.2f}x"
    row(name, *both, speed, f"{ours.gigabytes / theirs.gigabytes:.2f}")


class Benchmarks:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.pascal_run: Path = args.run or scratch / "pascal"

    def ours(self, *arguments: object) -> Ran:
        return run(self.args.binary, *arguments, "--json")

    def bench(self, step: str, *flags: object) -> float:
        result = self.ours("bench", *step_flags(step), *flags).result()
        return float(result["images_per_second"])

    def runs(self) -> None:
        header("whole `train`", "onecycle", "tuned fastai", "speed", "memory")
        for recipe in RECIPES:
            if data := getattr(self.args, recipe):
                out = self.scratch / recipe
                ours = self.ours(
                    "train", "--config", recipe, "--data", data, "--out", out
                )
                compare(recipe, ours, peer("book.py", recipe, data))

    def defaults(self) -> None:
        header("`train --data`", "onecycle", "timm", "speed", "memory")
        probe, tuning = (
            (self.args.pascal, "fast", 0),
            (self.args.folders, "balanced", 4),
        )
        for data, preset, blocks in (probe, tuning):
            if data:
                flags = ["--preset", preset, "--out", self.scratch / preset]
                ours = self.ours("train", "--data", data, *flags)
                compare(f"{data.name}, {preset}", ours, peer("tune.py", data, blocks))

    def inference(self) -> None:
        header("inference, images/s", "onecycle", *RUNTIMES, "speed")
        for step in INFERENCE:
            arch, size, _ = step.split(",")
            ours = self.bench(step, "--batch-size", 32)
            results = (
                peer("infer.py", arch, *size.split("x"), it).result() for it in RUNTIMES
            )
            theirs = [result["images_per_second"] for result in results]
            speeds = (f"{speed:.1f}" for speed in (ours, *theirs))
            row(f"{arch}, {size}", *speeds, f"{ours / max(theirs):.2f}x")

    def steps(self) -> None:
        header("step, images/s", "onecycle", "PyTorch", "speed")
        for step in self.args.step or [*STEPS, DINOV2_STEPS[1]]:
            arch, size, phase = step.split(",")
            ours, theirs = [], []
            for _ in range(self.args.repeats):
                ours.append(self.bench(step))
                result = peer("step.py", arch, *size.split("x"), phase).result()
                theirs.append(result["images_per_second"])
            a, b = statistics.median(ours), statistics.median(theirs)
            row(f"{arch}, {size}, {phase}", f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}x")

    def threads(self) -> None:
        header("step, images/s", "two threads", "one thread", "speed")
        for step in STEPS[:2]:
            pairs = [
                [self.bench(step, "--threads", threads) for threads in (2, 1)]
                for _ in range(self.args.repeats)
            ]
            a, b = map(statistics.median, zip(*pairs))
            row(step.replace(",", ", "), f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}x")

    def validation_photos(self) -> Path:
        folder, data = self.scratch / "photos", self.args.pascal.resolve()
        if not folder.exists():
            folder.mkdir()
            with (data / "train.csv").open() as table:
                for line in csv.DictReader(table):
                    if line["is_valid"] == "True":
                        (folder / line["fname"]).symlink_to(
                            data / "train" / line["fname"]
                        )
        return folder

    def predict(self) -> None:
        photos, model = self.validation_photos(), self.pascal_run / "model.safetensors"
        exported = self.scratch / "model.onnx"
        peer("predict.py", "export", model, exported)
        ours = self.ours("predict", "--model", model, photos)
        answers = [json.loads(line) for line in ours.stdout.splitlines()]
        header(
            f"`predict`, {len(answers)} photos",
            "onecycle",
            "peer",
            "speed",
            "mean gap in p",
        )
        for runtime, file in (("onnx", exported), ("torch", model)):
            theirs = peer("predict.py", runtime, file, photos)
            gaps = [
                abs(a - b)
                for answer, line in zip(
                    answers, theirs.stdout.splitlines(), strict=True
                )
                for a, b in zip(
                    answer["probabilities"].values(), json.loads(line)["probabilities"]
                )
            ]
            times = (f"{ran.seconds:.1f} s" for ran in (ours, theirs))
            speed = f"{theirs.seconds / ours.seconds:.2f}x"
            row(runtime, *times, speed, f"{statistics.mean(gaps):.4f}")

    def latency(self) -> None:
        header("from the shell", "best of five")
        photo = min(self.validation_photos().iterdir())
        for command in (["predict", photo], ["validate"], ["sweep-threshold"]):
            best = min(
                self.ours(*command, "--run", self.pascal_run).seconds for _ in range(5)
            )
            row(f"`{command[0]}`", f"{best:.2f} s")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    for recipe, layout in RECIPES.items():
        add(f"--{recipe}", type=Path, help=layout)
    add("--avx2", action="store_true", help="hold all but ONNX Runtime to AVX2")
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--step", action="append", help=f"such as {STEPS[0]}; repeatable")
    add("--repeats", type=int, default=3, help="of each step; the median counts")
    add("--run", type=Path, help="a run of pascal.toml, where `runs` is left out")
    add("--binary", type=Path, default=BINARY)
    args = parser.parse_args()
    if {"predict", "latency"} & set(args.only) and not (
        args.pascal and (args.run or "runs" in args.only)
    ):
        parser.error("predict and latency need --pascal, and either runs or --run")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Kept features would spare every run but the first its pass through the body.
    os.environ["ONECYCLE_FEATURES_MB"] = "0"
    if args.avx2:
        os.environ.update(AVX2)

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(args, Path(scratch))
        tiny = ["--arch", "resnet18", "--size", 8, "--phase", "infer"]
        compute = benchmarks.ours("bench", *tiny).result()["compute"]
        print(f"{''.join(processor[:1])}: {compute}")
        for part in PARTS:
            if part in args.only:
                getattr(benchmarks, part)()


if __name__ == "__main__":
    main()
