"""The point upsampler in PyTorch, for the baselines and as the tests' oracle. Features are [B, points, ..., C]."""

from dataclasses import dataclass

import torch
from point_search import Search, by_matrix, chamfer, farthest, take
from torch import Tensor, nn
from torch.nn import functional

NEIGHBOURS = 16


@dataclass(frozen=True)
class Form:
    basis: str = "per_point"
    search: Search = by_matrix
    hoists: bool = False  # Whether channels that all points of a sample share are multiplied once.


class Pointwise(nn.Module):
    def __init__(self, inputs: int, outputs: int, axes: int = 1) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs)
        self.weight = nn.Parameter(start.weight.detach().view(outputs, inputs, *[1] * axes))
        self.bias = start.bias

    def forward(self, features: Tensor, shared: Tensor | None = None) -> Tensor:
        """`shared`, [B, 1, C], holds the last input channels."""
        if shared is None:
            return functional.linear(features, self.weight.flatten(1), self.bias)
        own, others = self.weight.flatten(1).split([features.shape[-1], shared.shape[-1]], 1)  # type: ignore[no-untyped-call]
        return functional.linear(features, own).add_(functional.linear(shared, others, self.bias))


def joined(features: Tensor, shared: Tensor, form: Form) -> tuple[Tensor, ...]:
    return (features, shared) if form.hoists else (torch.cat([features, shared.expand(-1, features.shape[1], -1)], 2),)


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.mlp = nn.ModuleDict({"0": Pointwise(inputs, hidden), "2": Pointwise(hidden, outputs)})

    def forward(self, *features: Tensor) -> Tensor:
        output: Tensor = self.mlp["2"](self.mlp["0"](*features).relu())
        return output


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_1, self.conv_2 = Pointwise(inputs, inputs), Pointwise(inputs, outputs)
        self.conv_shortcut = Pointwise(inputs, outputs)

    def forward(self, *features: Tensor) -> Tensor:
        output: Tensor = self.conv_2(self.conv_1(*features).relu()) + self.conv_shortcut(*features)
        return output


def normalised_mlp(inputs: int, hidden: int) -> nn.Module:
    return nn.Sequential(
        Pointwise(inputs, hidden, 2), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True), Pointwise(hidden, 64, 2)
    )


class Attention(nn.Module):
    def __init__(self, channels: int, form: Form) -> None:
        super().__init__()
        self.form = form
        self.linear_start, self.linear_end = Pointwise(channels, 64), Pointwise(64, channels)
        self.conv_query, self.conv_key, self.conv_value = (Pointwise(64, 64) for _ in range(3))
        self.pos_mlp, self.attn_mlp = normalised_mlp(3, 64), normalised_mlp(64, 256)

    def forward(self, features: Tensor, places: Tensor) -> Tensor:
        near = self.form.search(places, places, NEIGHBOURS)
        inner = self.linear_start(features)
        encoded = self.pos_mlp((places[:, :, None] - take(places, near)).flatten(0, 2)).view(*near.shape, 64)
        relations = self.conv_query(inner)[:, :, None] - take(self.conv_key(inner), near) + encoded
        weights = self.attn_mlp(relations.flatten(0, 2)).view_as(encoded).softmax(2)
        if self.form.hoists:
            pooled = self.conv_value(inner) + (weights * encoded).sum(2)
        else:
            pooled = (weights * (self.conv_value(inner)[:, :, None] + encoded)).sum(2)
        output: Tensor = features + self.linear_end(pooled)
        return output


class SetAbstraction(nn.Module):
    def __init__(self, features: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.mlp_conv = nn.ModuleList(
            nn.ModuleDict({"conv": Pointwise(a, b, 2), "bn": nn.BatchNorm1d(b).requires_grad_(False)})
            for a, b in ((3 + features, hidden), (hidden, outputs))
        )

    def forward(self, places: Tensor, features: Tensor) -> Tensor:
        first, second = (layer.get_submodule("conv") for layer in self.mlp_conv)
        output: Tensor = second(first(torch.cat([places, features], -1)).relu()).max(-2).values
        return output


class Encoder(nn.Module):
    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form = form
        self.sa_module_1, self.transformer_1 = SetAbstraction(3, 32, 64), Attention(64, form)
        self.sa_module_2, self.transformer_2 = SetAbstraction(64, 128, 256), Attention(256, form)
        self.sa_module_4 = SetAbstraction(256, 512, 512)

    def forward(self, places: Tensor) -> Tensor:
        features = places
        for count, pool, attend in (
            (512, self.sa_module_1, self.transformer_1),
            (128, self.sa_module_2, self.transformer_2),
        ):
            centres = take(places, farthest(places, min(count, places.shape[1])))
            near = self.form.search(centres, places, NEIGHBOURS)
            features = attend(pool(take(places, near) - centres[:, :, None], take(features, near)), centres)
            places = centres
        code: Tensor = self.sa_module_4(places, features)[:, None]
        return code


def powers(values: Tensor, basis: str) -> Tensor:
    if basis == "per_point":
        return torch.stack([values**power for power in range(4)], -1)
    read = torch.arange(4 * values.numel(), device=values.device)
    power, child = read // values.numel(), read % values.numel()
    return torch.where(power == 0, 0, values.flatten()[child] ** power.clamp_min(1)).view(*values.shape, 4)


class Stage(nn.Module):
    def __init__(self, factor: int, form: Form) -> None:
        super().__init__()
        self.form, self.is_first = form, factor == 1
        self.mlp_2, self.transformer_1 = Mlp(768, 512, 128), Attention(128, form)
        sizes = {"0": (643 if self.is_first else 707, 512), "2": (512, 256), "4": (256, 64)}
        self.manifold_mlp = nn.ModuleDict({key: Residual(*size) for key, size in sizes.items()})
        self.rot_mlp, self.coef_mlp, self.dxy_mlp = Mlp(64, 16, 6), Mlp(64, 16, 16), Mlp(128, 32, 2)
        self.mlp_ps, self.ps = Mlp(320, 256, 64), nn.ConvTranspose1d(64, 128, factor, factor, bias=False)
        self.mlp_ch = Mlp(192, 128, 128).requires_grad_(self.is_first)

    def forward(self, places: Tensor, features: Tensor, code: Tensor, *earlier: Tensor) -> tuple[Tensor, ...]:
        """Returns the child points' coordinates and heights; the first stage adds their features and surface code."""
        context = torch.cat([features.max(1, keepdim=True).values, code], 2)
        own = features + self.mlp_2(*joined(features, context, self.form))
        attended = self.transformer_1(own, places)
        surface = self.manifold_mlp["0"](*joined(torch.cat([places, *earlier, attended], 2), code, self.form))
        for key in ("2", "4"):
            surface = self.manifold_mlp[key](functional.leaky_relu(surface))
        surface = sum(earlier, surface)

        children = torch.einsum(
            "bni,ior->bnro", self.mlp_ps(torch.cat([own, attended - own, surface], 2)), self.ps.weight
        )
        u, v = self.dxy_mlp(children).tanh().unbind(3)
        table = powers(u, self.form.basis)[..., None] * powers(v, self.form.basis)[..., None, :]
        table = table + 1e-4 if self.form.basis == "released" else table
        heights = (table.flatten(3) * self.coef_mlp(surface)[:, :, None]).sum(3)
        alpha, beta = self.rot_mlp(surface)[:, :, None].split(3, 3)
        e1 = functional.normalize(alpha, dim=3, eps=1e-7)
        e3 = functional.normalize(e1.cross(beta, 3), dim=3, eps=1e-7)
        moved = places[:, :, None] + u[..., None] * e1 + v[..., None] * e3.cross(e1, 3) + heights[..., None] * e3
        passed_on = (own + self.mlp_ch(torch.cat([children[:, :, 0], surface], 2)), surface) if self.is_first else ()
        return moved.flatten(1, 2), heights.flatten(1), *passed_on


class Upsampler(nn.Module):
    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form = form
        self.feat_extractor = Encoder(form)
        self.decoder = nn.ModuleDict({"mlp_1": Mlp(3, 64, 128), "deconv1": Stage(1, form), "deconv2": Stage(4, form)})

    def upsample(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The moved points, the dense cloud, and the heights of both."""
        code = self.feat_extractor(places)
        moved, heights, features, surface = self.decoder["deconv1"](places, self.decoder["mlp_1"](places), code)
        dense, more_heights = self.decoder["deconv2"](moved, features, code, surface)
        return moved, dense, torch.cat([heights, more_heights], 1)

    def forward(self, places: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """The loss and its terms, as the trainer logs them."""
        moved, dense, heights = self.upsample(places)
        clouds = {"cd_pc": places, "cd_p1": moved, "cd_p2": dense}
        terms = {name: 1000 * chamfer(cloud, targets, self.form.search) for name, cloud in clouds.items()}
        squared_height = heights.square().mean()
        return terms | {"dz": squared_height, "loss": sum(terms.values(), 1000 * squared_height)}
