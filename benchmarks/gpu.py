"""Runs every check and timing of docs/cuda.md on a GPU machine, beside the peers.

    cargo build --release --features cuda
    pip install -r benchmarks/requirements.txt
    python benchmarks/gpu.py --pascal DIR --biwi DIR --folders DIR

It stops at the first command that fails. Each row is printed as soon as it is measured.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from timing import BINARY, RECIPES, STEPS, Ran, header, peer, row, run, step_flags

PARTS = ["first", "verify", "steps", "runs"]
SEEDS = [0, 1, 2]


class Benchmarks:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch

    def ours(self, *arguments: object) -> Ran:
        return run(self.args.binary, *arguments, "--device", "cuda", "--json")

    def train(self, recipe: str, seed: int) -> Ran:
        out, data = tempfile.mkdtemp(dir=self.scratch), getattr(self.args, recipe)
        flags = ["--data", data, "--set", f"seed={seed}", "--out", out]
        return self.ours("train", "--config", recipe, *flags)

    def first(self) -> None:
        """Empties the driver's cache of compiled kernels, for this script alone."""
        os.environ["CUDA_CACHE_PATH"] = str(self.scratch / "cache")
        if self.args.pascal:
            print(
                f"\nA machine's first `pascal`: {self.train('pascal', 0).seconds:.1f} s"
            )

    def verify(self) -> None:
        header("`bench --verify`", "checks", "largest share of a tolerance")
        for precision in self.args.precision or ["bf16", "f32"]:
            result = self.ours("bench", "--verify", "--precision", precision).result()
            shares = [it["error"] / it["tolerance"] for it in result["verified"]]
            row(result["compute"], len(shares), f"{max(shares):.2f}")

    def steps(self) -> None:
        header("step, ms", "onecycle", "PyTorch", "speed")
        for step in self.args.step or STEPS:
            ours = self.ours("bench", *step_flags(step)).result()["ms_per_step"]
            arch, size, phase = step.split(",")
            flags = ["--compile"] * self.args.compile
            result = peer("step.py", arch, *size.split("x"), phase, *flags).result()
            theirs = result["ms_per_step"]
            row(step, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x")

    def runs(self) -> None:
        header("whole `train`", "seconds", "speed", "quality")
        for recipe in filter(lambda name: getattr(self.args, name), RECIPES):
            seconds = []
            for seed in SEEDS:
                ours = self.train(recipe, seed)
                seconds.append(ours.seconds)
                row(f"{recipe}, seed {seed}", f"{ours.seconds:.2f}", "", ours.metrics())
            theirs = peer("book.py", recipe, getattr(self.args, recipe))
            speed = f"{theirs.seconds / statistics.median(seconds):.1f}x"
            row(f"{recipe}, fastai", f"{theirs.seconds:.1f}", speed, theirs.metrics())


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    for recipe, layout in RECIPES.items():
        add(f"--{recipe}", type=Path, help=layout)
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--step", action="append", help=f"such as {STEPS[0]}; repeatable")
    add("--precision", action="append", help="to verify; default: bf16 and f32")
    add(
        "--compile",
        action="store_true",
        help="torch.compile: a minute more for each step",
    )
    add("--binary", type=Path, default=BINARY)
    args = parser.parse_args()
    if {"steps", "runs"} & set(args.only):
        # The peers would fall back to the CPU without a word.
        run(sys.executable, "-c", "import torch; assert torch.cuda.is_available()")
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(args, Path(scratch))
        for part in PARTS:
            if part in args.only:
                getattr(benchmarks, part)()


if __name__ == "__main__":
    main()
