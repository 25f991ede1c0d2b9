"""Both forms of VectorNet in PyTorch, with the trainer's parameter names."""

from collections.abc import Mapping
from typing import Any

import torch
from lanegcn import Branch, Residual, Unit
from scenes import Inputs, for_devkit_vectornet, for_vectornet
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, scaled_dot_product_attention, smooth_l1_loss


def mask_of(lengths: Tensor) -> Tensor:
    return torch.arange(int(lengths.max())) < lengths[:, None]


def add_masks(batch: Inputs) -> None:
    """Precomputes the masks and indices that depend only on the lengths, to keep them out of the timed step."""
    for name in ("lengths", "tracks lengths", "lanes lengths", "polylines"):
        if name in batch and len(batch[name]):
            batch[f"{name} mask"] = mask_of(batch[name])
            batch[f"{name} places"] = batch[f"{name} mask"].flatten().nonzero()[:, 0]
            batch[f"{name} owners"] = torch.repeat_interleave(batch[name])


def spread(rows: Tensor, batch: Inputs, name: str, fill: float = 0) -> Tensor:
    mask = batch[f"{name} mask"]
    padded = rows.new_full((mask.numel(), rows.shape[1]), fill).index_copy(0, batch[f"{name} places"], rows)
    return padded.unflatten(0, mask.shape)  # type: ignore[no-untyped-call,no-any-return]


def largest(rows: Tensor, batch: Inputs, name: str) -> Tensor:
    return spread(rows, batch, name, -torch.inf).max(1).values


class SelfAttention(nn.Module):
    def __init__(self, inputs: int, width: int, heads: int, norm: bool = False) -> None:
        super().__init__()
        self.qkv, self.heads = nn.Linear(inputs, 3 * width), heads
        self.norm = nn.LayerNorm(width) if norm else nn.Identity()

    def forward(self, rows: Tensor, batch: Inputs, name: str) -> Tensor:
        packed = spread(self.qkv(rows), batch, name)
        queries, keys, values = packed.view(*packed.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(queries, keys, values, batch[f"{name} mask"][:, None, None])
        return mixed.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, batch[f"{name} places"])


class VectorNet(nn.Module):
    make_inputs = staticmethod(for_vectornet)

    def __init__(self, settings: Mapping[str, Any], hoists: bool) -> None:
        super().__init__()
        width, self.hoists = settings["model.width"], hoists
        self.input = Residual(10, width, bias=True)
        self.layers = nn.ModuleList(Residual(2 * width, width, bias=True) for _ in range(2))
        self.summary = nn.Linear(2 * width, width)
        self.global_graph = SelfAttention(width + 2, width, 1)
        self.decoder = Branch(Residual(width, width, bias=True), width, 2 * settings["model.future_steps"])
        self.completion = (
            Branch(Residual(width, width, bias=True), width, width) if settings["model.completion"] else None
        )

    def apply_to_both(self, x: Tensor, layers: list[Any], batch: Inputs) -> list[Tensor]:
        """Linear layers, on each vector with its polyline's maximum appended."""
        most, owners = largest(x, batch, "lengths"), batch["lengths owners"]
        if not self.hoists:
            both = torch.cat([x, most.index_select(0, owners)], 1)
            return [layer(both) for layer in layers]
        halves = [(*layer.weight.chunk(2, 1), layer.bias) for layer in layers]
        starts = [(linear(most, shared, bias).index_select(0, owners), own) for own, shared, bias in halves]
        # Autocast does not convert the operands of operations in place.
        return [start.addmm_(x.to(start.dtype), own.T.to(start.dtype)) for start, own in starts]

    def forward(self, batch: Inputs) -> dict[str, Tensor]:
        x = self.input(batch["vectors"])
        layer: Any
        for layer in self.layers:
            main, shortcut = self.apply_to_both(x, [layer.first.linear, layer.shortcut.linear], batch)
            x = layer.second(layer.first.norm(main).relu_()).add_(layer.shortcut.norm(shortcut)).relu_()
        features = normalize(largest(self.apply_to_both(x, [self.summary], batch)[0], batch, "lengths"))
        hidden = batch["hidden"][0]
        shown = features
        if self.completion and self.training:
            shown = features.index_put((hidden,), features.new_zeros(()))  # torch.compile fails on index_fill.
        attended = self.global_graph(torch.cat([shown, batch["identifiers"]], 1), batch, "polylines")
        truth = batch["truth"]
        moves = self.decoder(attended[batch["agent"][0]]).view_as(truth)
        terms = {"regression": (moves - truth.diff(dim=1, prepend=0 * truth[:, :1])).square().sum() / len(truth)}
        if self.completion and self.training:
            guess = self.completion(attended[hidden])
            terms["completion"] = smooth_l1_loss(guess, features[hidden].detach(), reduction="sum") / len(truth)
        return terms | {"loss": sum(terms.values()), "paths": moves.cumsum(1)[:, None], "scores": 0 * truth[:, 0, :1]}


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Unit(16, width, bias=True), Unit(width, width, bias=True)
        self.layers = nn.ModuleList(SelfAttention(width, width, 2, norm=True) for _ in range(3))

    def forward(self, batch: Inputs, table: str) -> Tensor:
        x: Tensor = self.second(self.first(batch[table]).relu_()).relu_()
        if len(x) == 0:
            return x
        layer: Any
        for layer in self.layers:
            x = layer.norm(x + layer(x, batch, f"{table} lengths").relu_())
        return largest(x, batch, f"{table} lengths")


class DevkitVectorNet(nn.Module):
    make_inputs = staticmethod(for_devkit_vectornet)

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        width = settings["model.width"]
        self.tracks, self.lanes = Encoder(width), Encoder(width)
        self.global_graph = SelfAttention(width, width, 2)
        self.decoder = Residual(2 * width, width, bias=True)
        self.out = nn.Linear(width, 2 * settings["model.future_steps"])

    def forward(self, batch: Inputs) -> dict[str, Tensor]:
        rank = batch["is_lane"].argsort(stable=True).argsort()
        features = torch.cat([self.tracks(batch, "tracks"), self.lanes(batch, "lanes")]).index_select(0, rank)
        both = torch.cat([features, self.global_graph(features, batch, "polylines")], 1)
        places = self.out(self.decoder(both[batch["agent"][0]])).view_as(batch["truth"])
        loss = smooth_l1_loss(places, batch["truth"])
        paths = (places @ batch["turn"].mT)[:, None]
        return {"regression": loss, "loss": loss, "paths": paths, "scores": 0 * places[:, 0, :1]}
