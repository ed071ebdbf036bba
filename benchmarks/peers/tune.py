"""DINOv2-small in timm, with a ridge probe and then its last blocks: tune.py DIR BLOCKS

DIR has train/CLASS/ and valid/CLASS/, or is PASCAL VOC 2007 in the book's layout. With 0 blocks
the probe is all. The other blocks run once, and what they give is kept on the device.
"""

import csv
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import timm
from network import DEVICE, autocast, torch
from PIL import Image
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

SIDE, BATCH, EPOCHS, PENALTY = 224, 32, 3, 300.0
Row = tuple[Path, list[str], bool]


def rows(root: Path) -> list[Row]:
    """Each image, its labels, and whether it validates."""
    if not (root / "train.csv").exists():
        files = sorted(root.glob("*/*/*"))
        return [(it, [it.parent.name], it.parts[-3] != "train") for it in files]
    with (root / "train.csv").open() as table:
        return [
            (
                root / "train" / it["fname"],
                it["labels"].split(),
                it["is_valid"] == "True",
            )
            for it in csv.DictReader(table)
        ]


def decoded(file: Path) -> Tensor:
    with Image.open(file) as image:
        image.draft("RGB", (SIDE, SIDE))
        return torch.from_numpy(np.array(image.convert("RGB").resize((SIDE, SIDE))))


class Network:
    def __init__(self, learning: int) -> None:
        name = "vit_small_patch14_reg4_dinov2.lvd142m"
        body: Any = timm.create_model(name, True, img_size=SIDE)
        self.body = body.to(DEVICE).eval()
        self.cut = len(self.body.blocks) - learning
        self.mean, self.deviation = (
            torch.tensor(self.body.pretrained_cfg[key], device=DEVICE)
            for key in ("mean", "std")
        )

    def early(self, pixels: Tensor) -> Tensor:
        images = (pixels.to(DEVICE) / 255 - self.mean) / self.deviation
        with autocast():
            patches = self.body.patch_embed(images.permute(0, 3, 1, 2))
            tokens: Tensor = self.body.blocks[: self.cut](self.body._pos_embed(patches))
        return tokens

    def late(self, tokens: Tensor) -> Tensor:
        with autocast():
            tokens = self.body.norm(self.body.blocks[self.cut :](tokens)).float()
        patches = tokens[:, self.body.num_prefix_tokens :]
        return torch.cat([tokens[:, 0], patches.mean(1)], 1)


def ridge(features: Tensor, targets: Tensor) -> nn.Linear:
    centre, usual = features.mean(0), targets.mean(0)
    centred = features - centre
    squares = centred.T @ centred + PENALTY * torch.eye(len(centre), device=DEVICE)
    weights = torch.linalg.solve(squares, centred.T @ (targets - usual))
    head = nn.Linear(len(centre), len(usual), device=DEVICE)
    head.load_state_dict({"weight": weights.T, "bias": usual - centre @ weights})
    return head


def tune(network: Network, head: nn.Linear, kept: Tensor, targets: Tensor) -> None:
    weights = [*network.body.blocks[network.cut :].parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(weights, fused=True)
    steps = len(kept) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-4, EPOCHS * steps)
    for _ in range(EPOCHS):
        for batch in torch.split(torch.randperm(len(kept)).to(DEVICE), BATCH)[:steps]:
            outputs = head(network.late(kept[batch].float()))
            nn.functional.mse_loss(outputs, targets[batch]).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()


def main(root: Path, learning: int) -> dict[str, float]:
    torch.manual_seed(0)
    files, labels, sides = zip(*rows(root))
    names = sorted({name for own in labels for name in own})
    cells = [[float(name in own) for name in names] for own in labels]
    targets, valid = (torch.tensor(it, device=DEVICE) for it in (cells, sides))
    kept, pooled = [], []
    with ThreadPoolExecutor() as pool, torch.no_grad():
        images, network = pool.map(decoded, files), Network(learning)
        for first in range(0, len(files), BATCH):
            batch = [next(images) for _ in files[first : first + BATCH]]
            tokens = network.early(torch.stack(batch))
            pooled.append(network.late(tokens))
            if learning:
                kept.append(tokens.half())
    features = torch.cat(pooled)
    head, features = ridge(features[~valid], targets[~valid]), features[valid]
    if learning:
        tokens = torch.cat(kept)
        tune(network, head, tokens[~valid], targets[~valid])
        with torch.no_grad():
            batches = torch.split(tokens[valid], BATCH)
            features = torch.cat([network.late(it.float()) for it in batches])
    outputs, truth = head(features).detach().cpu(), targets[valid].cpu()
    if truth.sum(1).max() > 1:
        return {"map": float(average_precision_score(truth, outputs))}
    return {"accuracy": (outputs.argmax(1) == truth.argmax(1)).float().mean().item()}


if __name__ == "__main__":
    print(json.dumps({"metrics": main(Path(sys.argv[1]), int(sys.argv[2]))}))
