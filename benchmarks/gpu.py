"""Runs every check and timing of docs/cuda.md on a GPU machine, beside the peers.

    cargo build --release --features cuda
    pip install -r benchmarks/requirements.txt
    python benchmarks/gpu.py --pascal DIR --folders DIR

The parts run in this order, with the most telling first:

    start      times the GPU's start, with and without the self-check
    verify     runs `bench --verify` on ResNet-50 and DINOv2-small; a card without bf16
               needs `--precision f32`
    tests      runs the tests that need a GPU
    sanitizer  runs a small step of each network under `compute-sanitizer`, which must be
               on the path
    steps      times steps beside PyTorch's
    book       trains the book's recipes with three seeds, beside fastai
    default    runs `train --data` with three seeds, beside a PyTorch script that tunes
               four blocks

A data set that you leave out is skipped. Each row is printed as soon as it is measured, and a
failure loses only its own row. The exit status is 1 if there was one.
"""

import argparse
import importlib.util
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from timing import (
    BINARY,
    DINOV2_STEPS,
    RECIPES,
    STEPS,
    Failed,
    Ran,
    header,
    peer,
    row,
    run,
    step_flags,
)

PARTS = ["start", "verify", "tests", "sanitizer", "steps", "book", "default"]
BODIES = ["resnet50,128x128,unfrozen", "dinov2-small,224x224,unfrozen"]
SMALL = ["resnet18,40x56,unfrozen", "dinov2-small,42x56,unfrozen"]
SEEDS = [0, 1, 2]
# How long `bench` goes on once the GPU has started.
BENCH_SECONDS = 2


class Benchmarks:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.failures = args, scratch, 0

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Failed, OSError) as failure:
            self.failures += 1
            row(name, "FAILED")
            print(failure, flush=True)

    def ours(self, *arguments: object) -> Ran:
        ran = run(self.args.binary, *arguments, "--device", "cuda", "--json")
        if "our kernels fail" in ran.stderr and "--verify" not in arguments:
            raise Failed(ran.stderr)
        return ran

    def train(self, *flags: object) -> Ran:
        return self.ours("train", *flags, "--out", tempfile.mkdtemp(dir=self.scratch))

    def start(self) -> None:
        header("start, with the self-check", "seconds")
        # Empty caches, for this script alone. The hub's stays where it is.
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
        os.environ["CUDA_CACHE_PATH"] = str(self.scratch / "driver")
        for name, ours in (("the first", 0), ("a new build's", 1), ("any later", 1)):
            os.environ["XDG_CACHE_HOME"] = str(self.scratch / f"cache{ours}")
            with self.attempt(name):
                flags = ["--arch", "resnet18", "--size", 32, "--phase", "infer"]
                row(name, f"{self.ours('bench', *flags).seconds - BENCH_SECONDS:.1f}")

    def verify(self) -> None:
        header(
            "`bench --verify`", "precision", "checks", "largest share of a tolerance"
        )
        for precision in self.args.precision or ["bf16", "f32"]:
            for step in BODIES:
                with self.attempt(f"{step}, {precision}"):
                    flags = [*step_flags(step), "--precision", precision]
                    checks = self.ours("bench", "--verify", *flags).result()["verified"]
                    share = max(it["error"] / it["tolerance"] for it in checks)
                    row(step, precision, len(checks), f"{share:.2f}")

    def tests(self) -> None:
        header("tests", "result")
        cargo = [
            "cargo",
            "test",
            "--release",
            "--features",
            "cuda",
            "--test",
            "cli",
            "--",
        ]
        with self.attempt("on_a_gpu"):
            program = [self.args.tests] if self.args.tests else cargo
            ran = run(*program, "on_a_gpu", "--ignored")
            row("on_a_gpu", ran.stdout.strip().splitlines()[-1])

    def sanitizer(self) -> None:
        header("`compute-sanitizer`", "result")
        for step in SMALL:
            with self.attempt(step):
                # cuDNN and the driver are asked for things that they may well refuse.
                tool = ["--error-exitcode", 1, "--report-api-errors", "no"]
                flags = [*step_flags(step), "--batch-size", 3, "--device", "cuda"]
                ran = run("compute-sanitizer", *tool, self.args.binary, "bench", *flags)
                row(step, ran.stdout.splitlines()[-1].strip("= "))

    def steps(self) -> None:
        header("step, ms", "onecycle", "PyTorch", "speed")
        for step in self.args.step or [*STEPS, *DINOV2_STEPS]:
            with self.attempt(step):
                ours = self.ours("bench", *step_flags(step)).result()["ms_per_step"]
                arch, size, phase = step.split(",")
                flags = ["--compile"] * self.args.compile
                result = peer("step.py", arch, *size.split("x"), phase, *flags).result()
                theirs = result["ms_per_step"]
                row(step, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x")

    def beside(
        self, name: str, flags: list[object], theirs: list[object] | None
    ) -> None:
        """A run with each seed, and then the peer's."""
        seconds = []
        with self.attempt(name):
            for seed in SEEDS:
                ours = self.train(*flags, "--set", f"seed={seed}")
                seconds.append(ours.seconds)
                row(f"{name}, seed {seed}", f"{ours.seconds:.2f}", "", ours.metrics())
            if theirs:
                ran = peer(str(theirs[0]), *theirs[1:])
                speed = f"{ran.seconds / statistics.median(seconds):.1f}x"
                row(f"{name}, peer", f"{ran.seconds:.1f}", speed, ran.metrics())

    def book(self) -> None:
        header("`train --config`", "seconds", "speed", "quality")
        has_fastai = importlib.util.find_spec("fastai")
        for recipe in RECIPES:
            if data := getattr(self.args, recipe):
                theirs = ["book.py", recipe, data] if has_fastai else None
                self.beside(recipe, ["--config", recipe, "--data", data], theirs)

    def default(self) -> None:
        header("`train --data`", "seconds", "speed", "quality")
        for data in filter(None, [self.args.pascal, self.args.folders]):
            self.beside(data.name, ["--data", data], ["tune.py", data, 4])


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    for recipe, layout in RECIPES.items():
        add(f"--{recipe}", type=Path, help=layout)
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--step", action="append", help=f"such as {STEPS[0]}; repeatable")
    add("--precision", action="append", help="to verify; default: bf16 and f32")
    add("--compile", action="store_true", help="torch.compile: a minute more a step")
    add("--binary", type=Path, default=BINARY)
    add("--tests", type=Path, help="the built tests, on a machine without cargo")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(args, Path(scratch))
        if {"steps", "book", "default"} & set(args.only):
            # The peers would fall back to the CPU without a word.
            with benchmarks.attempt("PyTorch's GPU"):
                run(
                    sys.executable,
                    "-c",
                    "import torch; assert torch.cuda.is_available()",
                )
        for part in PARTS:
            if part in args.only:
                getattr(benchmarks, part)()
    sys.exit(benchmarks.failures > 0)


if __name__ == "__main__":
    main()
