"""The book's model and DINOv2 in PyTorch, and the settings that make PyTorch fastest."""

import os
import sys
from collections import OrderedDict
from pathlib import Path

# With fresh pages for every tensor, page faults take a quarter of a step.
if "MALLOC_MMAP_MAX_" not in os.environ:
    keep_pages = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(20 << 30)}
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | keep_pages)

import torch
import torchvision
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cuda":
    BF16 = torch.cuda.is_bf16_supported(including_emulation=False)
else:
    CAPPED = os.environ.get("ATEN_CPU_CAPABILITY") == "avx2"
    BF16 = not CAPPED and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def autocast() -> torch.autocast:
    # A CUDA graph cannot hold autocast's cache.
    return torch.autocast(DEVICE, torch.bfloat16, BF16, cache_enabled=False)


class ConcatPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.amax((2, 3)), x.mean((2, 3))], 1)


def model_of(arch: str, size: tuple[int, int], outputs: int) -> nn.Module:
    """With random weights. A ResNet has the book's head, and a DINOv2 a linear one."""
    if not arch.startswith("dinov2"):
        return book_model(arch, outputs)
    import timm

    name = f"vit_{arch.removeprefix('dinov2-')}_patch14_reg4_dinov2"
    model: nn.Module = timm.create_model(name, img_size=size, num_classes=outputs)
    return model


def book_model(arch: str, outputs: int) -> nn.Module:
    """Channels-last, with the tensor names of onecycle's model file."""
    resnet = getattr(torchvision.models, arch)()
    width = 2 * resnet.fc.in_features
    head: OrderedDict[str, nn.Module] = OrderedDict(
        pool=ConcatPool(),
        bn1=nn.BatchNorm1d(width),
        drop1=nn.Dropout(0.25),
        fc1=nn.Linear(width, 512, bias=False),
        relu=nn.ReLU(),
        bn2=nn.BatchNorm1d(512),
        drop2=nn.Dropout(0.5),
        fc2=nn.Linear(512, outputs, bias=False),
    )
    parts = OrderedDict(list(resnet.named_children())[:-2], head=nn.Sequential(head))
    model: nn.Module = nn.Sequential(parts).to(memory_format=torch.channels_last)
    return model
