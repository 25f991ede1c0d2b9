"""SegMamba in PyTorch, with its authors' state dict keys, for the baseline and as the tests' oracle.

The scan works block by block, and its backward pass is written by hand, which is the fastest form that runs on a CPU.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

STATES = 16
BLOCK = 64


def run_block(state: Tensor, step: Tensor, drive: Tensor, b: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the decays and the states of a block of tokens, each [tokens, N, E, STATES]."""
    decays = (step[..., None] * rates).exp_()
    states = drive[..., None] * b[:, :, None]
    for decay, own in zip(decays.unbind(), states.unbind(), strict=True):
        state = own.addcmul_(decay, state)
    return decays, states


class Scan(torch.autograd.Function):
    """The input and the step are [L, N, E], b and c are [L, N, STATES], and the rates are [E, STATES]."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, step: Tensor, b: Tensor, c: Tensor, rates: Tensor) -> Tensor:
        drive, output = step * values, torch.empty_like(values)
        starts = values.new_zeros(math.ceil(len(values) / BLOCK) + 1, *values.shape[1:], STATES)
        for number in range(len(starts) - 1):
            own = slice(number * BLOCK, (number + 1) * BLOCK)
            _, states = run_block(starts[number], step[own], drive[own], b[own], rates)
            starts[number + 1] = states[-1]
            output[own] = (c[own, :, None] @ states.mT)[:, :, 0]
        ctx.save_for_backward(values, step, b, c, rates, starts)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        values, step, b, c, rates, starts = ctx.saved_tensors
        drive, of_rates, carried = step * values, torch.zeros_like(rates), torch.zeros_like(starts[0])
        of_drive, of_step, of_b, of_c = map(torch.empty_like, (values, step, b, c))
        for number in reversed(range(len(starts) - 1)):
            own = slice(number * BLOCK, (number + 1) * BLOCK)
            decays, states = run_block(starts[number], step[own], drive[own], b[own], rates)
            of_states = gradient[own, :, :, None] * c[own, :, None]
            rows, factors = of_states.unbind(), decays.unbind()
            rows[-1].add_(carried)
            for t in range(len(rows) - 1, 0, -1):
                rows[t - 1].addcmul_(factors[t], rows[t])
            of_c[own] = (gradient[own, :, None] @ states)[:, :, 0]
            of_b[own] = (drive[own, :, None] @ of_states)[:, :, 0]
            of_drive[own] = (b[own, :, None] @ of_states.mT)[:, :, 0]
            of_exponents = decays.mul_(of_states)
            carried = of_exponents[0].clone()
            of_exponents[0] *= starts[number]
            of_exponents[1:] *= states[:-1]
            of_step[own] = (of_exponents * rates).sum(3)
            of_rates += of_exponents.mul_(step[own, :, :, None]).sum((0, 1))
        return of_drive * step, of_step.addcmul_(of_drive, values), of_b, of_c, of_rates


@torch.compiler.disable  # type: ignore[untyped-decorator]
def scan(values: Tensor, step: Tensor, b: Tensor, c: Tensor, rates: Tensor) -> Tensor:
    """Takes and returns [N, L, ...]."""
    with torch.autocast(values.device.type, enabled=False):
        by_token = [each.to(rates.dtype).transpose(0, 1).contiguous() for each in (values, step, b, c)]
        output: Tensor = Scan.apply(*by_token, rates)  # type: ignore[no-untyped-call]
    return output.transpose(0, 1)


class Mamba(nn.Module):
    def __init__(self, channels: int, slices: int) -> None:
        super().__init__()
        inner, self.rank, self.slices = 2 * channels, math.ceil(channels / 16), slices
        self.in_proj = nn.Linear(channels, 2 * inner, bias=False)
        for suffix in ("", "_b", "_s"):
            self.add_module(f"conv1d{suffix}", nn.Conv1d(inner, inner, 4, groups=inner, padding=3))
            self.add_module(f"x_proj{suffix}", nn.Linear(inner, self.rank + 2 * STATES, bias=False))
            self.add_module(f"dt_proj{suffix}", nn.Linear(self.rank, inner))
            setattr(self, f"A{suffix}_log", nn.Parameter(torch.arange(1.0, STATES + 1).log().repeat(inner, 1)))
            setattr(self, f"D{suffix}", nn.Parameter(torch.ones(inner)))
        self.out_proj = nn.Linear(inner, channels, bias=False)

    def direction(self, signal: Tensor, suffix: str) -> Tensor:
        values = functional.silu(self.get_submodule(f"conv1d{suffix}")(signal.mT)[:, :, :-3]).mT
        low_rank, b, c = self.get_submodule(f"x_proj{suffix}")(values).split([self.rank, STATES, STATES], 2)
        step = functional.softplus(self.get_submodule(f"dt_proj{suffix}")(low_rank))
        output: Tensor = scan(values, step, b, c, -self.get_parameter(f"A{suffix}_log").exp())
        return output + self.get_parameter(f"D{suffix}") * values

    def forward(self, tokens: Tensor) -> Tensor:
        signal, gate = self.in_proj(tokens).chunk(2, 2)
        across = self.direction(signal.unflatten(1, (self.slices, -1)).transpose(1, 2).flatten(1, 2), "_s")
        total = self.direction(signal, "") + self.direction(signal.flip(1), "_b").flip(1)
        total = total + torch.unflatten(across, 1, (-1, self.slices)).transpose(1, 2).flatten(1, 2)
        output: Tensor = self.out_proj(total * functional.silu(gate))
        return output


class MambaLayer(nn.Module):
    def __init__(self, channels: int, slices: int) -> None:
        super().__init__()
        self.norm, self.mamba = nn.LayerNorm(channels), Mamba(channels, slices)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.mamba(self.norm(features.flatten(2).mT))
        return features + change.mT.reshape(features.shape)


def norm(features: Tensor) -> Tensor:
    if len(features) > 1:
        return functional.instance_norm(features)
    # For one sample, batch norm is the same function, and it keeps the channels last.
    return functional.batch_norm(features, None, None, training=True)


class Spatial(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.proj, self.proj2 = (nn.Conv3d(width, width, 3, padding=1) for _ in range(2))
        self.proj3, self.proj4 = (nn.Conv3d(width, width, 1) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        def unit(convolution: nn.Module, values: Tensor) -> Tensor:
            return norm(convolution(values)).relu_()

        return features + unit(self.proj4, unit(self.proj2, unit(self.proj, features)) + unit(self.proj3, features))


class Tap(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Conv3d(width, 2 * width, 1), nn.Conv3d(2 * width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.fc2(functional.gelu(self.fc1(norm(features))))
        return output


def under(key: str, layer: nn.Module) -> nn.Sequential:
    outer = nn.Sequential()
    outer.add_module(key, layer)
    return outer


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = under("conv", nn.Conv3d(inputs, outputs, 3, padding=1, bias=False))
        self.conv2 = under("conv", nn.Conv3d(outputs, outputs, 3, padding=1, bias=False))
        self.conv3 = under("conv", nn.Conv3d(inputs, outputs, 1, bias=False)) if inputs != outputs else None

    def forward(self, features: Tensor) -> Tensor:
        result = norm(self.conv2(functional.leaky_relu_(norm(self.conv1(features)))))
        return functional.leaky_relu_(result.add_(features if self.conv3 is None else norm(self.conv3(features))))


class Up(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.transp_conv = under("conv", nn.ConvTranspose3d(2 * width, width, 2, 2, bias=False))
        self.conv_block = Residual(2 * width, width)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        output: Tensor = self.conv_block(torch.cat([self.transp_conv(features), skip], 1))
        return output


class Encoder(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.downsample_layers = nn.ModuleList([nn.Sequential(nn.Conv3d(channels, widths[0], 7, 2, 3))])
        for width in widths[1:]:
            self.downsample_layers.append(nn.Sequential(nn.Identity(), nn.Conv3d(width // 2, width, 2, 2)))
        self.gscs, self.mlps = nn.ModuleList(map(Spatial, widths)), nn.ModuleList(map(Tap, widths))
        self.stages = nn.ModuleList(
            nn.Sequential(*(MambaLayer(width, 64 >> stage) for _ in range(depths[stage])))
            for stage, width in enumerate(widths)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        taps: list[Tensor] = []
        for down, spatial, layers, tap in zip(self.downsample_layers, self.gscs, self.stages, self.mlps, strict=True):
            features = layers(spatial(down(norm(features) if taps else features)))
            taps.append(tap(features))
        return taps


class SegMamba(nn.Module):
    def __init__(self, channels: int, classes: int, width: int, depths: Sequence[int]) -> None:
        super().__init__()
        widths = [width << level for level in range(5)]
        self.vit = Encoder(channels, widths[:4], depths)
        for level, own in enumerate(widths):
            self.add_module(f"encoder{level + 1}", under("layer", Residual(own // 2 if level else channels, own)))
        for level in reversed(range(4)):
            self.add_module(f"decoder{level + 2}", Up(widths[level]))
        self.decoder1 = under("layer", Residual(width, width))
        self.out = under("conv", under("conv", nn.Conv3d(width, classes, 1)))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Returns the logits as a list of one head, like the U-Net."""
        skips = [self.get_submodule(f"encoder{i}")(tap) for i, tap in enumerate([images, *self.vit(images)], 1)]
        features = skips.pop()
        while skips:
            features = self.get_submodule(f"decoder{len(skips) + 1}")(features, skips.pop())
        return [self.out(self.decoder1(features))]
