"""The U-Net and the Fourier neural operator of the family `fields`, for the baseline and as the tests' oracle."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def layer_for(name: str, axes: int) -> Any:
    return getattr(nn, f"{name}{axes}d")


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, settings: Mapping[str, Any]) -> None:
        super().__init__()
        groups, self.padding = settings["model.norm_groups"], settings["model.padding"]
        margins = [int(padding == "zeros") for padding in self.padding]
        convolution = layer_for("Conv", len(margins))
        self.conv1, self.conv2 = (convolution(n, outputs, 3, 1, margins, bias=not groups) for n in (inputs, outputs))
        self.norm1, self.norm2 = (nn.GroupNorm(groups, outputs) if groups else nn.Identity() for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        wrapped = [int(padding == "circular") for padding in self.padding[::-1] for _ in range(2)]
        for convolution, norm in ((self.conv1, self.norm1), (self.conv2, self.norm2)):
            padded = functional.pad(features, wrapped, "circular") if any(wrapped) else features
            features = functional.gelu(norm(convolution(padded)))
        return features


class FieldUNet(nn.Module):
    def __init__(self, settings: Mapping[str, Any], predicts_numbers: bool = False) -> None:
        super().__init__()
        widths, outputs, self.padding = (settings[f"model.{key}"] for key in ("widths", "outputs", "padding"))
        axes, inputs = len(self.padding), [settings["model.channels"], *widths]
        rising = [] if predicts_numbers else range(len(widths) - 1)
        self.down = nn.ModuleList(Block(inputs[i], width, settings) for i, width in enumerate(widths))
        self.rise = nn.ModuleList(layer_for("ConvTranspose", axes)(widths[i + 1], widths[i], 2, 2) for i in rising)
        self.up = nn.ModuleList(Block(2 * widths[i], widths[i], settings) for i in rising)
        self.pool = layer_for("AvgPool", axes)(2)
        self.head = (
            nn.Linear(widths[-1], outputs) if predicts_numbers else layer_for("Conv", axes)(widths[0], outputs, 1)
        )

    def halve(self, features: Tensor) -> Tensor:
        for axis, padding in enumerate(self.padding, 2):
            if features.shape[axis] % 2:
                features = torch.cat([features, features.narrow(axis, 0 if padding == "circular" else -1, 1)], axis)
        pooled: Tensor = self.pool(features)
        return pooled

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(self.halve(skips[-1]) if skips else features))
        features = skips.pop()
        for level in reversed(range(len(self.up))):
            risen = self.rise[level](features)[(..., *map(slice, skips[level].shape[2:]))]
            features = self.up[level](torch.cat([risen, skips[level]], 1))
        output: Tensor = self.head(features.flatten(2).mean(2) if isinstance(self.head, nn.Linear) else features)
        return output


class FourierLayer(nn.Module):
    def __init__(self, width: int, modes: list[int]) -> None:
        super().__init__()
        self.frequencies = [[*range(count), *range(1 - count, 0)] for count in modes[:-1]] + [list(range(modes[-1]))]
        self.spectral = nn.Parameter(torch.zeros(math.prod(map(len, self.frequencies)), width, 2 * width))
        self.local = nn.Linear(width, width)

    def forward(self, features: Tensor) -> Tensor:
        axes = list(range(1, features.dim() - 1))
        spectrum = torch.fft.rfftn(features, dim=axes)
        kept: tuple[slice | Tensor, ...] = (
            slice(None),
            *(each.flatten() for each in torch.meshgrid(*map(torch.tensor, self.frequencies), indexing="ij")),
        )
        filtered = torch.zeros_like(spectrum)
        matrices = torch.complex(self.spectral[..., ::2], self.spectral[..., 1::2])
        filtered[kept] = torch.einsum("nfi,fio->nfo", spectrum[kept], matrices)
        return functional.gelu(torch.fft.irfftn(filtered, features.shape[1:-1], axes) + self.local(features))


class FourierOperator(nn.Module):
    def __init__(self, settings: Mapping[str, Any], predicts_numbers: bool = False) -> None:
        super().__init__()
        width, self.padding, self.predicts_numbers = (
            settings["model.width"],
            settings["model.padding"],
            predicts_numbers,
        )
        self.lift = nn.Linear(settings["model.channels"], width)
        self.layers = nn.Sequential(
            *(FourierLayer(width, settings["model.modes"]) for _ in range(settings["model.layers"]))
        )
        self.hidden, self.head = nn.Linear(width, 2 * width), nn.Linear(2 * width, settings["model.outputs"])

    def forward(self, inputs: Tensor) -> Tensor:
        grid, margins = inputs.shape[2:], [0, 0]
        for cells, padding in zip(grid[::-1], self.padding[::-1], strict=True):
            margins += [0, 0 if padding == "circular" else math.ceil(cells / 4)]
        features = self.layers(functional.pad(self.lift(inputs.movedim(1, -1)), margins))[:, *map(slice, grid)]
        if self.predicts_numbers:
            features = features.flatten(1, -2).mean(1)
        output: Tensor = self.head(functional.gelu(self.hidden(features)))
        return output.movedim(-1, 1)
