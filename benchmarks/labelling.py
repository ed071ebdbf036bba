"""Measures the figures of docs/labelling.md, through the commands that a user would run.

    python benchmarks/labelling.py few SET      ten labels a class
    python benchmarks/labelling.py again SET PHOTOS
                                                `train --from` with a dozen more, then `predict`
    python benchmarks/labelling.py calibration RUN
    python benchmarks/labelling.py strangers RUN SET OTHER...
    python benchmarks/labelling.py rounds SET   `--doubtful` against random picks
    python benchmarks/labelling.py promise RUN SET
    python benchmarks/labelling.py wrong SET    one training label in twenty changed
    python benchmarks/labelling.py many RUN SET

A SET has train/CLASS/ and valid/CLASS/. `few` and `again` time runs that find no features of their
training images, and the others use the usual store.
"""

import csv
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import cycle
from json import loads
from pathlib import Path
from typing import Any

from timing import BINARY, Ran, row, run

# Images, each with its class.
Labelled = dict[Path, str]
FAST = ["--preset", "fast"]
scratch = tempfile.TemporaryDirectory()


def ours(*arguments: object) -> Ran:
    return run(os.environ.get("ONECYCLE", BINARY), *arguments, "--json")


def fresh() -> Path:
    return Path(tempfile.mkdtemp(dir=scratch.name))


def images(folder: Path) -> Labelled:
    return {path.resolve(): path.parent.name for path in sorted(folder.glob("*/*"))}


def lay_out(labelled: Labelled, folder: Path) -> Path:
    for path, label in labelled.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{path.parent.name}-{path.name}").symlink_to(path)
    return folder


def train(labelled: Labelled, data: Path, *flags: object) -> Ran:
    """Trains on `labelled`, and validates on the set's own images."""
    folder = fresh()
    lay_out(labelled, folder / "train")
    lay_out(images(data / "valid"), folder / "valid")
    return ours("train", "--data", folder, "--out", fresh(), *flags)


def accuracy(ran: Ran) -> float:
    return float(ran.result()["metrics"]["accuracy"])


def predict(model: object, *arguments: object) -> list[Any]:
    lines = ours("predict", "--run", model, *arguments).stdout.splitlines()
    return [loads(line) for line in lines]


def per_class(pool: Labelled, count: int, seed: int) -> Labelled:
    draw = random.Random(seed)
    members = ([it for it in pool if pool[it] == c] for c in sorted(set(pool.values())))
    return {path: pool[path] for own in members for path in draw.sample(own, count)}


def few(data: Path) -> None:
    warm = fresh()
    os.environ["XDG_CACHE_HOME"] = str(warm)
    ours("embed", data / "valid")
    for seed in range(3):
        os.environ["XDG_CACHE_HOME"] = str(shutil.copytree(warm, fresh() / "cache"))
        ran = train(per_class(images(data / "train"), 10, seed), data)
        row(f"draw {seed}", f"{accuracy(ran):.4f}", f"{ran.seconds:.1f} s")


def again(data: Path, photos: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = str(fresh())
    folder, runs = lay_out(images(data / "train"), fresh()), [fresh(), fresh()]
    first = ours("train", "--data", folder, "--out", runs[0], *FAST)
    lay_out(
        dict(random.Random(0).sample(list(images(data / "valid").items()), 12)), folder
    )
    pairs = {"train": [first, ours("train", "--from", runs[0], "--out", runs[1])]}
    pairs["predict"] = [ours("predict", "--run", model, photos) for model in runs]
    for name, (cold, warm) in pairs.items():
        times = (f"{ran.seconds:.1f} s" for ran in (cold, warm))
        row(name, *times, f"{cold.seconds / warm.seconds:.1f}x")


def calibration(model: Path) -> None:
    with (model / "valid.csv").open() as table:
        rows = list(csv.DictReader(table))
    right = statistics.mean(it["label"] == it["target"] for it in rows)
    sure = statistics.mean(float(it[f"p({it['label']})"]) for it in rows)
    row(model.name, f"accuracy {right:.3f}", f"confidence {sure:.3f}")


def strangers(model: Path, data: Path, *others: Path) -> None:
    def flagged(answers: Iterable[Any]) -> str:
        return f"{statistics.mean(it['unfamiliar'] for it in answers):.1%} flagged"

    own = predict(model, data / "valid")
    row(data.name, flagged(own))
    for other in others:
        theirs = predict(model, other / "valid")
        wins = sum(a["novelty"] > b["novelty"] for a in theirs for b in own)
        row(other.name, flagged(theirs), f"AUROC {wins / len(own) / len(theirs):.3f}")


def rounds(data: Path) -> None:
    """Five rounds of 20 labels, from two a class."""
    pool = images(data / "train")

    def after_doubtful(labelled: Labelled) -> Labelled:
        for _ in range(5):
            model = train(labelled, data, *FAST).result()["run"]
            rest = [path for path in pool if path not in labelled]
            picks = [Path(it["path"]) for it in predict(model, "--doubtful", 20, *rest)]
            labelled = labelled | {path: pool[path] for path in picks}
        return labelled

    scores = []
    for seed in range(5):
        start = per_class(pool, 2, seed)
        drawn = random.Random(seed).sample([it for it in pool if it not in start], 100)
        ends = after_doubtful(start), start | {path: pool[path] for path in drawn}
        scores.append([accuracy(train(end, data, *FAST)) for end in ends])
    doubtful, chance = map(statistics.mean, zip(*scores))
    row(data.name, f"doubtful {doubtful:.3f}", f"random {chance:.3f}")


def promise(model: Path, data: Path) -> None:
    """A recall of 0.95 for each class in turn, chosen on half of the images and tried on the rest."""
    truth = images(data / "valid")
    answers = {Path(it["path"]): it["probabilities"] for it in predict(model, *truth)}
    held = []
    for seed, label in zip(range(40), cycle(sorted(set(truth.values())))):
        half = dict(random.Random(seed).sample(list(truth.items()), len(truth) // 2))
        need = ["--label", label, "--min-recall", 0.95]
        swept = ours(
            "sweep-threshold", "--run", model, "--data", lay_out(half, fresh()), *need
        )
        if "too few" not in swept.stderr:
            rest = [it for it in truth if truth[it] == label and it not in half]
            threshold = swept.result()["best"]["threshold"]
            held.append(
                statistics.mean(answers[it][label] > threshold for it in rest) >= 0.95
            )
    row(data.name, f"{len(held)} of 40 promised", f"{sum(held)} held")


def wrong(data: Path) -> None:
    truth = images(data / "train")
    for seed in range(3):
        draw = random.Random(seed)
        changed = {
            path: draw.choice(sorted(set(truth.values()) - {truth[path]}))
            for path in draw.sample(list(truth), len(truth) // 20)
        }
        model = Path(train(truth | changed, data, *FAST).result()["run"])
        with (model / "doubted.csv").open() as table:
            listed = {Path(it["image"]).name for it in csv.DictReader(table)}
        found = len(listed & {f"{path.parent.name}-{path.name}" for path in changed})
        row(
            f"draw {seed}",
            f"{found / len(changed):.0%} listed",
            f"{found / len(listed):.0%} of the list",
        )


def many(model: Path, data: Path) -> None:
    """200,000 links to the set's images, so that nearly all find their features."""
    folder = fresh()
    for index, path in zip(range(200_000), cycle(images(data / "valid"))):
        (folder / f"{index}{path.suffix}").symlink_to(path)
    ran = ours("predict", "--run", model, folder)
    row(
        f"{len(ran.stdout.splitlines())} files",
        f"{ran.seconds:.0f} s",
        f"{ran.gigabytes:.2f} GB",
    )


def main() -> None:
    parts: list[Callable[..., None]] = [
        few,
        again,
        calibration,
        strangers,
        rounds,
        promise,
        wrong,
        many,
    ]
    chosen = [part for part in parts if [part.__name__] == sys.argv[1:2]]
    if not chosen:
        sys.exit(__doc__)
    # The hub's files stay where they are when a part moves the cache.
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
    with scratch:
        chosen[0](*map(Path, sys.argv[2:]))


if __name__ == "__main__":
    main()
