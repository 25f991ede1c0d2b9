"""nnU-Net's plain 3D U-Net and its loss in PyTorch, for the baselines and as the tests' oracle."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

IGNORED = 127
Triple = tuple[int, int, int]


def triple(values: Sequence[int]) -> Triple:
    return values[0], values[1], values[2]


def topology(patch: Sequence[int], spacing: Sequence[float]) -> tuple[list[Triple], list[Triple]]:
    """The strides and the kernels of the stages."""
    strides: list[Triple] = [(1, 1, 1)]
    kernels: list[Triple] = []
    kernel: Triple = (1, 1, 1)
    while candidates := [axis for axis in range(3) if patch[axis] >= 8]:
        kept = [axis for axis in candidates if spacing[axis] < 2 * min(spacing[other] for other in candidates)]
        if len(kept) == 1 and patch[kept[0]] < 12:
            break
        kernel = triple([3 if step < 2 * min(spacing) else old for step, old in zip(spacing, kernel, strict=True)])
        kernels.append(kernel)
        strides.append(triple([2 if axis in kept else 1 for axis in range(3)]))
        patch = [math.ceil(side / stride) for side, stride in zip(patch, strides[-1], strict=True)]
        spacing = [step * stride for step, stride in zip(spacing, strides[-1], strict=True)]
    return strides, [*kernels, (3, 3, 3)]


def unit(inputs: int, outputs: int, kernel: Triple, stride: Triple) -> nn.Module:
    layers = nn.Sequential()
    layers.add_module("conv", nn.Conv3d(inputs, outputs, kernel, stride, triple([side // 2 for side in kernel])))
    layers.add_module("norm", nn.InstanceNorm3d(outputs, affine=True))
    layers.add_module("nonlin", nn.LeakyReLU(inplace=True))
    return layers


def block(inputs: int, outputs: int, kernel: Triple, stride: Triple = (1, 1, 1)) -> nn.Module:
    layers = nn.Sequential()
    layers.add_module(
        "convs", nn.Sequential(unit(inputs, outputs, kernel, stride), unit(outputs, outputs, kernel, (1, 1, 1)))
    )
    return layers


class UNet(nn.Module):
    def __init__(
        self,
        channels: int,
        outputs: int,
        patch: Sequence[int],
        spacing: Sequence[float],
        widths: tuple[int, int],
        deep: bool,
    ) -> None:
        super().__init__()
        strides, kernels = topology(patch, spacing)
        width = [min(widths[0] << stage, widths[1]) for stage in range(len(strides))]
        upwards = range(len(strides) - 2, -1, -1)
        stages = zip([channels, *width], width, kernels, strides, strict=False)
        self.encoder = nn.ModuleDict({"stages": nn.ModuleList(nn.Sequential(block(*stage)) for stage in stages)})
        self.decoder = nn.ModuleDict(
            {
                "transpconvs": nn.ModuleList(
                    nn.ConvTranspose3d(width[s + 1], width[s], strides[s + 1], strides[s + 1]) for s in upwards
                ),
                "stages": nn.ModuleList(block(2 * width[s], width[s], kernels[s]) for s in upwards),
                "seg_layers": nn.ModuleList(nn.Conv3d(width[s], outputs, 1) for s in upwards),
            }
        )
        self.heads = max(1, len(upwards) - 1) if deep else 1
        for head in list(self.decoder["seg_layers"].children())[: -self.heads]:
            head.requires_grad_(False)

    def forward(self, features: Tensor) -> list[Tensor]:
        """The logits of the heads whose loss weight is not zero, highest resolution first."""
        skips, logits = [], []
        for stage in self.encoder["stages"].children():
            skips.append(features := stage(features))
        skips.pop()
        for up, stage, head in zip(*(part.children() for part in self.decoder.values()), strict=True):
            features = stage(torch.cat([up(features), skips.pop()], 1))
            if len(skips) < self.heads:
                logits.append(head(features))
        return logits[::-1]


def loss_terms(
    heads: list[Tensor], labels: Tensor, by_batch: bool, regions: Sequence[Sequence[int]] = ()
) -> dict[str, Tensor]:
    """The loss and its terms, as the trainer logs them. `labels` is int64 [N, z, y, x]."""
    terms: list[Tensor] = []
    for logits in heads:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        small = functional.interpolate(labels[:, None].float(), logits.shape[2:], mode="nearest-exact").long()
        counted = small != IGNORED
        sets = regions or [[label] for label in range(1, logits.shape[1])]
        truth = torch.cat([torch.stack([small == label for label in members]).any(0) for members in sets], 1).to(logits)
        if regions:
            chances = logits.sigmoid()
            each = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1, keepdim=True)
            cross_entropy = (each * counted).sum() / counted.sum()
        else:
            chances = logits.softmax(1)[:, 1:]
            cross_entropy = functional.cross_entropy(logits, small[:, 0], ignore_index=IGNORED)
        axes = (0, 2, 3, 4) if by_batch else (2, 3, 4)
        dice = (2 * (chances * truth).sum(axes) + 1e-5) / ((chances * counted).sum(axes) + truth.sum(axes) + 1e-5)
        terms.append(torch.stack([cross_entropy, dice.mean()]) / 2 ** len(terms))
    cross_entropy, dice = (torch.stack(terms).sum(0) / sum(0.5**i for i in range(len(terms)))).unbind()
    return {"ce": cross_entropy, "soft_dice": dice, "loss": cross_entropy - dice}
