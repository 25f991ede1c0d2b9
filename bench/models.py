"""The trainer's models in Python, for the baselines and as the tests' oracle."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import lockstep_export
import torchvision
from field_models import FieldUNet, FourierOperator
from isdnet import IsdNet
from lanegcn import LaneGcn
from point_search import by_blocks, by_matrix, by_tree
from pscu import Form, Upsampler
from segmamba import SegMamba
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock
from unet import UNet
from vectornet import DevkitVectorNet, VectorNet


class SmallResNet(nn.Module):
    def __init__(self, channels: int, classes: int, widths: Sequence[int], blocks: Sequence[int], stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, widths[0], 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(widths[0])
        self.stages: list[nn.Module] = []
        inputs = widths[0]
        for stage, (width, count) in enumerate(zip(widths, blocks or [1] * len(widths), strict=True)):
            shortcut = nn.Sequential(nn.Conv2d(inputs, width, 1, 2, bias=False), nn.BatchNorm2d(width))
            first = BasicBlock(inputs, width, 2, shortcut) if stage else BasicBlock(inputs, width)
            self.stages.append(nn.Sequential(first, *(BasicBlock(width, width) for _ in range(count - 1))))
            self.add_module(f"layer{stage + 1}", self.stages[-1])
            inputs = width
        self.fc = nn.Linear(inputs, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.bn1(self.conv1(images)).relu_()
        for stage in self.stages:
            features = stage(features)
        logits: Tensor = self.fc(features.mean((2, 3)))
        return logits


def make_model(settings: Mapping[str, Any], variant: str = "stock") -> nn.Module:
    """`settings` are the trainer's resolved ones, by dotted key. baseline_train.py describes the variants."""
    if settings["model.arch"] == "exported":  # bench/compare names the file after its network.
        return lockstep_export.make_by_name(Path(settings["model.file"]).stem, settings["model.classes"])
    if settings["model.arch"] == "pscu":
        if variant in ("stock", "eager"):
            return Upsampler(Form(settings["model.basis"], by_matrix if variant == "stock" else by_blocks))
        search = by_tree if settings["train.device"] == "cpu" and not settings.get("rehearses_gpu") else by_blocks
        return Upsampler(Form(settings["model.basis"], search, hoists=True))
    if settings["model.arch"] in ("lanegcn", "vectornet"):
        if (settings["model.arch"], settings["model.form"]) == ("vectornet", "devkit"):
            return DevkitVectorNet(settings)
        kind = LaneGcn if settings["model.arch"] == "lanegcn" else VectorNet
        return kind(settings, hoists=variant not in ("stock", "eager"))
    if settings["model.arch"] == "unet3d":
        channels, outputs, spacing = (settings[f"model.{key}"] for key in ("channels", "classes", "spacing"))
        widths = settings["model.width"], settings["model.max_width"]
        return UNet(channels, outputs, settings["data.patch"], spacing, widths, settings["loss.deep_supervision"])
    if settings["model.arch"] == "segmamba":
        return SegMamba(*(settings[f"model.{key}"] for key in ("channels", "classes", "width", "depths")))
    if settings["model.arch"] in ("unet", "fno"):
        predicts_numbers = settings["data.generated.task"] == "numbers"
        return (FieldUNet if settings["model.arch"] == "unet" else FourierOperator)(settings, predicts_numbers)
    if settings["model.arch"] == "isdnet":
        keys = ("classes", "stem", "dropout", "deep_downscale")
        return IsdNet(len(settings["data.bands"]), *(settings[f"model.{key}"] for key in keys))
    if settings["model.arch"] == "resnet_small":
        names = ("channels", "classes", "widths", "blocks", "stem_stride")
        return SmallResNet(*(settings[f"model.{key}"] for key in names))
    options = {"init_weights": False} if settings["model.arch"] == "inception_v3" else {}
    model: nn.Module = torchvision.models.get_model(
        settings["model.arch"], num_classes=settings["model.classes"], **options
    )
    return model
