"""Prints PyTorch's speed at batch 64: step.py ARCH HEIGHT WIDTH PHASE [--compile]

On a GPU the step is replayed as a CUDA graph, on a batch that is already there.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

from network import DEVICE, autocast, model_of, torch

BATCH, LABELS, WARM_UPS, TIMINGS = 64, 20, 2, 5
ON_GPU = DEVICE == "cuda"
STEPS_IN_A_TIMING = 20 if ON_GPU else 1
Step = Callable[[], None]


def make_step(arch: str, height: int, width: int, phase: str, compiled: bool) -> Step:
    model = model_of(arch, (height, width), LABELS).train(phase != "infer").to(DEVICE)
    for weight in model.parameters():
        weight.requires_grad_(phase == "unfrozen" or weight.ndim != 4)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, 1e-4, fused=True, capturable=ON_GPU)
    images = torch.randn(BATCH, height, width, 3, device=DEVICE).permute(0, 3, 1, 2)
    targets = torch.rand(BATCH, LABELS, device=DEVICE).round()
    loss = torch.nn.BCEWithLogitsLoss()
    forward = torch.compile(model, dynamic=False) if compiled else model

    def step() -> None:
        with torch.set_grad_enabled(phase != "infer"), autocast():
            logits = forward(images)
        if phase != "infer":
            loss(logits.float(), targets).backward()
            optimiser.step()
            optimiser.zero_grad()

    return step


def recorded(step: Step) -> Step:
    torch.backends.cudnn.benchmark = True
    torch.cuda.synchronize()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    with torch.cuda.stream(stream):
        for _ in range(WARM_UPS):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def seconds(step: Step) -> float:
    started = time.perf_counter()
    for _ in range(STEPS_IN_A_TIMING):
        step()
    if ON_GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / STEPS_IN_A_TIMING


if __name__ == "__main__":
    arch, height, width, phase, *flags = sys.argv[1:]
    eager = make_step(arch, int(height), int(width), phase, "--compile" in flags)
    step = recorded(eager) if ON_GPU else eager
    timings = [seconds(step) for _ in range(WARM_UPS + TIMINGS)]
    median = statistics.median(timings[WARM_UPS:])
    print(
        json.dumps({"images_per_second": BATCH / median, "ms_per_step": median * 1e3})
    )
