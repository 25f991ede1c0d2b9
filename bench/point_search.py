"""Searches in batches of clouds, [B, N, 3], for the Python upsampler. They give indices, and no gradients."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

Search = Callable[[Tensor, Tensor, int], Tensor]


@contextmanager
def all_digits(device: torch.device) -> Iterator[None]:
    """Distances to near neighbours are smaller than the rounding errors of bf16 and TF32."""
    allowed, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, False
    with torch.autocast(device.type, enabled=False):
        yield
    torch.backends.cuda.matmul.allow_tf32 = allowed


@torch.no_grad()
def by_matrix(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """For each query its `count` nearest points, from all distances of a cloud at once."""
    return torch.stack(
        [torch.cdist(*pair).topk(count, largest=False).indices for pair in zip(queries, points, strict=True)]
    )


@torch.compiler.disable  # type: ignore[untyped-decorator]
@torch.no_grad()
def by_blocks(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """Like by_matrix, but in blocks that stay in the CPU's cache, and without the queries' constant squared norms."""
    points = points.to(torch.promote_types(points.dtype, torch.float32))
    lengths, across = points.square().sum(2)[:, None], points.transpose(1, 2).contiguous()
    pairs_at_once = 1 << (18 if points.is_cpu else 28)
    parts = []
    for some in torch.split(queries, max(1, pairs_at_once // lengths.numel()), 1):
        with all_digits(points.device):
            gaps = torch.baddbmm(lengths, some.to(lengths), across, alpha=-2)
        parts.append(
            (gaps.min(2, keepdim=True) if count == 1 else gaps.topk(count, largest=False, sorted=False)).indices
        )
    return torch.cat(parts, 1)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def by_tree(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """Like by_matrix, but with SciPy's k-d tree, which on CPUs is many times faster than a distance matrix."""
    from scipy.spatial import KDTree  # GPU nodes need not have it.

    found = [
        KDTree(cloud, balanced_tree=False).query(some, count, workers=torch.get_num_threads())[1]
        for some, cloud in zip(queries.detach().numpy(), points.detach().numpy(), strict=True)
    ]
    return torch.stack([torch.from_numpy(indices) for indices in found]).view(*queries.shape[:2], count)


@torch.compiler.disable  # type: ignore[untyped-decorator]
@torch.no_grad()
def farthest(points: Tensor, count: int) -> Tensor:
    """Farthest point sampling, [B, count]. It starts at point 0, and skips points near the origin."""
    axes = points.transpose(1, 2).contiguous()
    gaps = torch.where(axes.square().sum(1) > 1e-3, torch.inf, -1.0).to(points)
    picks = [torch.zeros_like(gaps[:, :1], dtype=torch.int64)]
    while len(picks) < count:
        taken = axes.gather(2, picks[-1][:, None].expand(-1, 3, 1))
        torch.minimum(gaps, (axes - taken).square_().sum(1), out=gaps)
        picks.append(gaps.argmax(1, keepdim=True))
    return torch.cat(picks, 1)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """values [B, N, C] at indices [B, ...], as [B, ..., C]."""
    starts = torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (indices.flatten(1) + starts).flatten()).view(*indices.shape, -1)


def chamfer(first: Tensor, second: Tensor, search: Search) -> Tensor:
    def one_way(a: Tensor, b: Tensor) -> Tensor:
        return (a - take(b, search(a, b, 1)[..., 0])).square().sum(2).mean()

    return one_way(first, second) + one_way(second, first)
