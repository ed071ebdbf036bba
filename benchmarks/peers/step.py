"""Prints PyTorch's images per second at batch 64: step.py ARCH HEIGHT WIDTH PHASE"""

import json
import statistics
import sys
import time

from network import autocast, book_model, torch

BATCH, LABELS, WARM_UP_STEPS, STEPS = 64, 20, 2, 5


def images_per_second(arch: str, height: int, width: int, phase: str) -> float:
    model = book_model(arch, LABELS).train(phase != "infer")
    for weight in model.parameters():
        weight.requires_grad_(phase == "unfrozen" or weight.ndim != 4)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, 1e-4, fused=True)
    images = torch.randn(BATCH, height, width, 3).permute(0, 3, 1, 2)
    targets = torch.rand(BATCH, LABELS).round()
    loss = torch.nn.BCEWithLogitsLoss()

    def step() -> float:
        started = time.perf_counter()
        with torch.set_grad_enabled(phase != "infer"), autocast():
            logits = model(images)
        if phase != "infer":
            loss(logits.float(), targets).backward()
            optimiser.step()
            optimiser.zero_grad()
        return time.perf_counter() - started

    seconds = [step() for _ in range(WARM_UP_STEPS + STEPS)]
    return BATCH / statistics.median(seconds[WARM_UP_STEPS:])


if __name__ == "__main__":
    arch, height, width, phase = sys.argv[1:]
    speed = images_per_second(arch, int(height), int(width), phase)
    print(json.dumps({"images_per_second": speed}))
