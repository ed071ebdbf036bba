"""Prints a runtime's speed on the CPU, at its best batch: infer.py ARCH HEIGHT WIDTH RUNTIME

RUNTIME is torch, onnx, onnx-int8 (its dynamic quantisation of linear layers) or openvino.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from network import BF16, model_of, torch
from torch import Tensor, nn

LABELS, BATCHES, WARM_UPS, SECONDS = 20, [1, 8, 32], 2, 2.0
Pass = Callable[[], object]


def in_torch(model: nn.Module, images: Tensor) -> Pass:
    dtype = torch.bfloat16 if BF16 else torch.float32
    model, images = model.to(dtype), images.to(dtype, memory_format=torch.channels_last)
    return torch.inference_mode()(lambda: model(images))


def exported(model: nn.Module, images: Tensor, runtime: str, file: Path) -> Pass:
    torch.onnx.export(model, (images,), file, input_names=["images"], verbose=False)
    inputs = {"images": images.numpy()}
    if runtime == "openvino":
        import openvino

        compiled = openvino.compile_model(file, "CPU")
        return lambda: compiled(inputs)
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    if runtime == "onnx-int8":
        graph, file = onnx.load(file), file.with_stem("bytes")
        # The quantiser infers shapes again, and stops where the exporter's differ.
        graph.graph.ClearField("value_info")
        quantize_dynamic(graph, file, ["MatMul"], per_channel=True)
    session = onnxruntime.InferenceSession(file)
    return lambda: session.run(None, inputs)


def seconds(work: Pass) -> float:
    timings: list[float] = []
    while len(timings) < WARM_UPS + 3 or sum(timings[WARM_UPS:]) < SECONDS:
        started = time.perf_counter()
        work()
        timings.append(time.perf_counter() - started)
    return statistics.median(timings[WARM_UPS:])


def speed(arch: str, size: tuple[int, int], runtime: str, batch: int) -> float:
    model, images = model_of(arch, size, LABELS).eval(), torch.randn(batch, 3, *size)
    if runtime == "torch":
        return batch / seconds(in_torch(model, images))
    with tempfile.TemporaryDirectory() as folder:
        return batch / seconds(
            exported(model, images, runtime, Path(folder, "model.onnx"))
        )


if __name__ == "__main__":
    arch, height, width, runtime = sys.argv[1:]
    size = int(height), int(width)
    best = max(speed(arch, size, runtime, batch) for batch in BATCHES)
    print(json.dumps({"images_per_second": best}))
