"""Draws docs/recipes.svg from the table of results in docs/recipes.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"
PANELS = {"VOC 2007": "mAP", "Flowers": "accuracy", "Heads": "MSE"}
ROW = re.compile(r"\| (.+?) \| (.+?) \| \w+ ([\d.]+) \| (\d+) s \|")

if __name__ == "__main__":
    rows = ROW.findall((DOCS / "recipes.md").read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "onecycle"})
    figure = plt.figure(figsize=(10, 3.2), layout="constrained")
    for index, (data, metric) in enumerate(PANELS.items(), start=1):
        axes = figure.add_subplot(1, len(PANELS), index)
        for _, recipe, quality, seconds in (row for row in rows if row[0] == data):
            place = (float(seconds), float(quality))
            axes.plot(*place, "o", color="C1" if "fastai" in recipe else "C0")
            axes.annotate(
                recipe.replace("`", ""),
                place,
                (5, 4),
                textcoords="offset points",
                fontsize=9,
            )
        axes.set(title=data, xlabel="seconds", ylabel=metric, xlim=(0, 540))
        if metric == "MSE":
            axes.set(yscale="log", ylabel="MSE (lower is better)")
        axes.margins(y=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "recipes.svg", metadata={"Date": None})
