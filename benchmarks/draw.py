"""Draws two data sets that are unlike ImageNet, for docs/recipes.md.

    python benchmarks/draw.py DIR

DIR/arrows has a folder for each of eight directions. DIR/sides has labels that depend on left and
right, and on the very edge of the picture.
"""

import csv
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

Colour = tuple[int, int, int]

DIRECTIONS = ["e", "se", "s", "sw", "w", "nw", "n", "ne"]
draws = random.Random(0)


def colour() -> Colour:
    return draws.randrange(256), draws.randrange(256), draws.randrange(256)


def canvas(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw, Colour]:
    """A backdrop with some clutter, a pen on it, and a colour that stands out."""
    backdrop = ink = colour()
    image = Image.new("RGB", (width, height), backdrop)
    pen = ImageDraw.Draw(image)
    for _ in range(8):
        ends = [(draws.randrange(width), draws.randrange(height)) for _ in range(2)]
        pen.line(ends, fill=colour(), width=draws.randint(1, 2))
    while sum(abs(a - b) for a, b in zip(ink, backdrop)) < 200:
        ink = colour()
    return image, pen, ink


def arrows(folder: Path, count: int) -> None:
    for index in range(count):
        image, pen, ink = canvas(160, 160)
        angle = math.radians(45 * (index % 8) + draws.uniform(-12, 12))
        reach = draws.uniform(20, 45)
        centre = complex(*(draws.uniform(reach, 160 - reach) for _ in range(2)))
        shaft = draws.uniform(0.1, 0.2) * 1j
        half = [-1 + shaft, 0.3 + shaft, 0.3 + 0.5j]
        outline = [*half, 1, *(point.conjugate() for point in reversed(half))]
        turn = reach * complex(math.cos(angle), math.sin(angle))
        corners = [centre + turn * point for point in outline]
        pen.polygon([(corner.real, corner.imag) for corner in corners], fill=ink)
        split = "train" if index < 0.8 * count else "valid"
        path = folder / split / DIRECTIONS[index % 8] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)


def sides(folder: Path, count: int) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows = [["fname", "labels"]]
    for index in range(count):
        image, pen, ink = canvas(240, 160)
        labels = []
        for side, start in (("left", 25), ("right", 140)):
            x, y = start + draws.uniform(0, 75), draws.uniform(25, 135)
            radius = draws.uniform(10, 18)
            box = [x - radius, y - radius, x + radius, y + radius]
            if draws.random() < 0.5:
                pen.ellipse(box, fill=ink)
                labels.append(f"disc_{side}")
            else:
                pen.rectangle(box, fill=ink)
        x, left, right = (draws.uniform(5, end) for end in (215, 135, 135))
        marks = {
            "left": [0, left, 5, left + 20],
            "right": [234, right, 240, right + 20],
            "top": [x, 0, x + 20, 4],
        }
        for edge, box in marks.items():
            if draws.random() < 0.3:
                pen.rectangle(box, fill=ink)
                labels.append(f"mark_{edge}_edge")
        image.save(folder / "images" / f"{index}.png")
        rows.append([f"{index}.png", " ".join(labels)])
    with (folder / "train.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)


if __name__ == "__main__":
    (out,) = map(Path, sys.argv[1:])
    arrows(out / "arrows", 1600)
    sides(out / "sides", 1200)
