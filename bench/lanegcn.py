"""LaneGCN in PyTorch, with the trainer's parameter names."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from scenes import Inputs, for_lanegcn
from torch import Tensor, nn
from torch.nn.functional import interpolate, linear, smooth_l1_loss

EDGE_SETS = 14
warnings.filterwarnings("ignore", "Sparse CSR tensor support")


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias), nn.LayerNorm(outputs)

    def forward(self, x: Tensor) -> Any:
        return self.norm(self.linear(x))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.first, self.second = Unit(inputs, outputs, bias), Unit(outputs, outputs, bias)
        self.shortcut = Unit(inputs, outputs, bias) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class Position(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(2, width), Unit(width, width)

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).relu_())


class Branch(nn.Module):
    def __init__(self, hidden: nn.Module, width: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.out = hidden, nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Any:
        return self.out(self.hidden(x).relu() if isinstance(self.hidden, Unit) else self.hidden(x))


class Layer1d(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm = nn.GroupNorm(1, outputs)

    def forward(self, x: Tensor) -> Any:
        return self.norm(self.conv(x))


class Block1d(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, kernel: int = 1) -> None:
        super().__init__()
        self.first, self.second = Layer1d(inputs, outputs, 3, stride), Layer1d(outputs, outputs)
        self.shortcut = Layer1d(inputs, outputs, kernel, stride) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ActorNet(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        shapes = [(3, 32), (32, 32), (32, 64, 2, kernel), (64, 64), (64, 128, 2, kernel), (128, 128), (width, width)]
        self.blocks = nn.ModuleList(Block1d(*shape) for shape in shapes)
        self.laterals = nn.ModuleList(Layer1d(inputs, width) for inputs in (32, 64, 128))

    def forward(self, x: Tensor) -> Any:
        levels = []
        for i, lateral in enumerate(self.laterals):
            x = self.blocks[2 * i + 1](self.blocks[2 * i](x))
            levels.append(lateral(x))
        merged = levels.pop()
        for finer in reversed(levels):
            merged = interpolate(merged, finer.shape[2], mode="linear") + finer
        return self.blocks[-1](merged)[:, :, -1]


def sparse_product(matrix: Tensor, x: Tensor) -> Tensor:
    if x.dtype == matrix.dtype:
        with torch.autocast(x.device.type, enabled=False):
            return matrix @ x
    # PyTorch has no sparse product in 16 bits on CPUs, but embedding_bag() computes the same sums.
    rows, columns, values = matrix.crow_indices(), matrix.col_indices(), matrix.values().to(x.dtype)
    return nn.functional.embedding_bag(
        columns, x, rows, mode="sum", per_sample_weights=values, include_last_offset=True
    )


class SparseProduct(torch.autograd.Function):
    """A sparse matrix multiplication that is given the transpose, which autograd would recompute every step."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
        context.transposed = transposed
        return sparse_product(matrix, x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return sparse_product(context.transposed, gradients[0]), None, None


def add_adjacency(batch: Inputs) -> None:
    """One matrix whose product with the features has, in each node's row, the sums over each set of edges."""
    count = len(batch["nodes"])
    sets = [torch.arange(count).expand(2, -1), *(batch[f"edges {i}"] for i in range(EDGE_SETS))]
    places = torch.cat([torch.stack([to * len(sets) + i, of]) for i, (to, of) in enumerate(sets)], 1)
    matrix = torch.sparse_coo_tensor(places, batch["nodes"].new_ones(places.shape[1]), (count * len(sets), count))
    batch["adjacency"], batch["transposed"] = matrix.to_sparse_csr(), matrix.t().to_sparse_csr()


@torch.compiler.disable  # type: ignore[untyped-decorator]
def sum_neighbours(x: Tensor, batch: Inputs) -> Any:
    return SparseProduct.apply(x, batch["adjacency"], batch["transposed"])  # type: ignore[no-untyped-call]


class LaneBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edges = nn.ParameterDict({"weight": torch.randn(1 + EDGE_SETS, width, width) / width})
        self.norm, self.out = nn.LayerNorm(width), Unit(width, width)

    def forward(self, x: Tensor, batch: Inputs) -> Any:
        if "adjacency" in batch:
            weight = self.edges["weight"].transpose(0, 1).flatten(1)
            total = linear(sum_neighbours(x, batch).view(len(x), weight.shape[1]), weight)
        else:
            own, *weights = self.edges["weight"].unbind()
            total = linear(x, own)
            for i, weight in enumerate(weights):
                to, of = batch[f"edges {i}"]
                total.index_add_(0, to, linear(x.index_select(0, of), weight))
        return self.out(self.norm(total).relu_()).add_(x).relu_()


class Attention(nn.Module):
    def __init__(self, width: int, context: int, hoists: bool) -> None:
        super().__init__()
        self.offset, self.query, self.mix = Position(context), Unit(width, context), Unit(3 * context, width)
        self.message, self.own = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.norm, self.out = nn.LayerNorm(width), Unit(width, width)
        self.hoists = hoists

    def forward(self, x: Tensor, centres: Tensor, context: Tensor, places: Tensor, pairs: Tensor) -> Any:
        to, of = pairs
        offsets = self.offset(centres[to] - places[of]).relu_()
        if self.hoists:
            parts = self.mix.linear.weight.chunk(3, 1)
            queries = either_way(lambda rows: linear(self.query(rows).relu_(), parts[1]), x, to)
            mixed = linear(offsets, parts[0]) + queries + either_way(lambda rows: linear(rows, parts[2]), context, of)
            mixed = self.mix.norm(mixed).relu_()
        else:
            queries = self.query(x.index_select(0, to)).relu_()
            mixed = self.mix(torch.cat([offsets, queries, context.index_select(0, of)], 1)).relu_()
        if self.hoists and len(to) > len(x):
            total = self.own(x) + self.message(torch.zeros_like(x).index_add_(0, to, mixed))
        else:
            total = self.own(x).index_add_(0, to, self.message(mixed))
        return self.out(self.norm(total).relu_()).add_(x).relu_()


def either_way(layer: Callable[[Tensor], Tensor], x: Tensor, rows: Tensor) -> Tensor:
    return layer(x.index_select(0, rows)) if len(rows) < len(x) else layer(x).index_select(0, rows)


class LaneGcn(nn.Module):
    make_inputs = staticmethod(for_lanegcn)

    def __init__(self, settings: Mapping[str, Any], hoists: bool) -> None:
        super().__init__()
        actor, lane, modes, steps = (
            settings[f"model.{k}"] for k in ("actor_width", "map_width", "modes", "future_steps")
        )
        self.actor_net = ActorNet(actor, 3 if settings["model.form"] == "devkit" else 1)
        self.centre, self.vector, self.flags = Position(lane), Position(lane), Unit(lane + 4, lane)
        self.map_net, self.m2m = (nn.ModuleList(LaneBlock(lane) for _ in range(4)) for _ in range(2))
        self.a2m, self.m2a, self.a2a = (
            nn.ModuleList(Attention(*widths, hoists) for _ in range(2))
            for widths in ((lane, actor), (actor, lane), (actor, actor))
        )
        self.modes = nn.ModuleList(Branch(Residual(actor, actor), actor, 2 * steps) for _ in range(modes))
        self.end_point, self.end_mix = Position(actor), Unit(2 * actor, actor)
        self.scorer = Branch(Residual(actor, actor), actor, 1)
        self.headings = nn.ModuleList(
            Branch(Unit(actor, actor), actor, 1) for _ in range(modes * settings["model.angular"])
        )

    def encode(self, batch: Inputs) -> Any:
        centres, nodes = batch["centres"], batch["nodes"]
        places = nodes[:, :2]
        actors = self.actor_net(batch["history"].transpose(1, 2))
        lanes = (self.centre(places) + self.vector(nodes[:, 2:4])).relu_()
        for block in self.map_net:
            lanes = block(lanes, batch)
        lanes = self.flags(torch.cat([lanes, nodes[:, 4:]], 1)).relu_()
        for attend in self.a2m:
            lanes = attend(lanes, places, actors, centres, batch["a2m"])
        for block in self.m2m:
            lanes = block(lanes, batch)
        for attend in self.m2a:
            actors = attend(actors, centres, lanes, places, batch["m2a"])
        for attend in self.a2a:
            actors = attend(actors, centres, actors, centres, batch["a2a"])
        return actors

    def forward(self, batch: Inputs) -> dict[str, Tensor]:
        """The loss terms, and the agents' paths and scores."""
        actors, centres = self.encode(batch), batch["centres"][:, None]
        paths = torch.stack([mode(actors).unflatten(1, (-1, 2)) + centres for mode in self.modes], 1)
        ends = self.end_point(centres - paths[:, :, -1].detach()).relu_()
        scores = self.scorer(self.end_mix(torch.cat([ends, actors[:, None].expand_as(ends)], 2)).relu_())[..., 0]
        headings = torch.cat([head(actors) for head in self.headings], 1) if self.headings else None
        agents = batch["agent"][0]
        terms: dict[str, Tensor] = loss_terms(paths, scores, headings, batch)
        return terms | {"paths": paths[agents], "scores": scores[agents]}


@torch.compiler.disable  # type: ignore[untyped-decorator]
def loss_terms(paths: Tensor, scores: Tensor, headings: Tensor | None, batch: Inputs) -> Any:
    kept = (~batch["future"][:, 1:, 0].isnan()).any(1)
    future, paths, scores = batch["future"][kept], paths[kept], scores[kept]
    present, rows = ~future[..., 0].isnan(), torch.arange(len(future), device=future.device)
    last = (present * torch.arange(present.shape[1], device=future.device)).argmax(1)
    misses = (paths[rows, :, last] - future[rows, last][:, None]).detach().norm(dim=2)
    least, best = misses.min(1)
    gaps = (scores[rows, best][:, None] - scores)[(least[:, None] < 2) & (misses - least[:, None] > 0.2)]
    costs = 0.2 - gaps[gaps < 0.2]
    terms = {
        "regression": smooth_l1_loss(paths[rows, best][present], future[present], reduction="sum") / int(present.sum()),
        "ranking": costs.sum() / (len(costs) + 1e-10),
    }
    if headings is not None:
        whole = present.all(1)
        terms["angular"] = smooth_l1_loss(headings[kept][rows, best][whole], batch["headings"][kept][whole])
    return terms | {"loss": sum(terms.values())}
