"""Packed scenes, and each forecasting model's inputs from them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
Inputs = dict[str, Tensor]
AV, AGENT, OTHER = range(3)


def rotation(angle: float) -> Array:
    """The matrix that rotates row vectors anticlockwise."""
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])


def angle_of(vector: Array) -> float:
    return math.atan2(vector[1] + 0.0, vector[0] + 0.0)


@dataclass
class Scene:
    fields: dict[str, Array]

    def __post_init__(self) -> None:
        self.tracks = self.fields["tracks"].astype(float)
        self.observed = len(self.fields["seconds"])
        self.theta = float(self.fields["frame"][2])
        self.truth = self.tracks[0, self.observed :]

    def lanes(self) -> Iterator[tuple[Array, Array]]:
        """Yields each lane's points and its flags: left, right, traffic control, intersection, close."""
        ends = np.cumsum(self.fields["lanes"][:, 0])
        yield from zip(
            np.split(self.fields["lane_points"].astype(float), ends), self.fields["lanes"][:, 1:], strict=False
        )

    def seen(self, track: Array) -> Array:
        return np.flatnonzero(~np.isnan(track[: self.observed, 0]))


def columns(count: int, *parts: Any) -> Array:
    """Joins `parts` side by side. Each part has `count` rows, or one row that is repeated."""
    return np.hstack([np.broadcast_to(part, (count, np.shape(part)[-1])) for part in parts]).astype(float)


def counting(count: int) -> Array:
    return np.arange(count)[:, None]


def pairs_within(targets: Array, context: Array, radius: float) -> Array:
    return np.argwhere(((targets[:, None] - context[None]) ** 2).sum(2) <= radius**2)


def heading_target(future: Array, theta: float) -> float:
    angles = [math.pi - angle_of(gap @ rotation(-theta)) for gap in future[-5:-1] - future[-1]]
    return (math.atan2(sum(map(math.sin, angles)), sum(map(math.cos, angles))) % math.tau - theta) / math.tau


def for_lanegcn(scene: Scene) -> dict[str, Array]:
    now = scene.observed - 1
    tracks = scene.tracks[(np.abs(scene.tracks[:, now]) <= 100).all(1)]
    history = np.zeros((len(tracks), scene.observed, 3))
    for row, track in zip(history, tracks, strict=True):
        first = max([-1, *np.flatnonzero(np.isnan(track[:now, 0]))]) + 1
        row[first:, 2] = 1
        row[first + 1 :, :2] = np.diff(track[first : now + 1], axis=0)
    nodes = np.vstack(
        [np.zeros((0, 8))]
        + [columns(len(p) - 1, (p[1:] + p[:-1]) / 2, np.diff(p, axis=0), flags[:4]) for p, flags in scene.lanes()]
    )
    centres, futures = tracks[:, now], tracks[:, now + 1 :]
    edges = np.split(scene.fields["edges"].astype(int), np.cumsum(scene.fields["edge_counts"])[:-1])
    return {
        "history": history,
        "centres": centres,
        "future": futures,
        "headings": np.array([heading_target(future, scene.theta) for future in futures]),
        "nodes": nodes,
        "agent:centres": np.array([[0]]),
        "a2m:nodes:centres": pairs_within(nodes[:, :2], centres, 7),
        "m2a:centres:nodes": pairs_within(centres, nodes[:, :2], 6),
        "a2a:centres:centres": pairs_within(centres, centres, 100),
        **{f"edges {i}:nodes:nodes": each for i, each in enumerate(edges)},
    }


def for_vectornet(scene: Scene) -> dict[str, Array]:
    lines: list[Array] = []
    for track in scene.tracks:
        steps = scene.seen(track)
        if len(steps) > 1 and (np.abs(track[steps[-1]]) <= 100).all():
            moves = np.diff(track[steps], axis=0)
            lines.append(columns(len(moves), track[steps[:-1]], moves, steps[:-1, None], [0, 0, 0, 0, len(lines)]))
    for points, (left, right, control, crossing, _) in scene.lanes():
        moves = np.diff(points, axis=0)
        lines.append(
            columns(len(moves), points[:-1] + moves / 2, moves, [0, control, left, right, crossing, len(lines)])
        )
    return {
        "vectors": np.vstack(lines),
        "lengths": np.array([len(line) for line in lines]),
        "identifiers": np.array([line[:, :2].min(0) for line in lines]),
        "polylines": np.array([len(lines)]),
        "agent:lengths": np.array([[0]]),
        "hidden:lengths": np.array([[len(lines) // 2]]),
        "truth": scene.truth[None],
    }


def for_devkit_vectornet(scene: Scene) -> dict[str, Array]:
    last = scene.tracks[0, scene.observed - 6 : scene.observed] @ rotation(-scene.theta)
    alpha = math.pi / 2 - angle_of((last[2:] - last[:-2]).mean(0))
    turn = rotation(alpha - scene.theta)
    tracks: list[Array] = []
    lanes: list[Array] = []
    agent = 0
    for number in np.argsort(scene.fields["roles"], kind="stable"):
        steps, role = scene.seen(scene.tracks[number]), scene.fields["roles"][number]
        if (count := len(steps) - 1) > 0:
            agent = len(tracks) if role == AGENT else agent
            at, seconds = scene.tracks[number, steps] @ turn, scene.fields["seconds"][steps[1:], None]
            rest = (np.eye(3)[role], [alpha, len(tracks)], counting(count), [0, 0, 0])
            tracks.append(columns(count, at[0], at[-1], np.diff(at, axis=0), seconds, *rest))
    for points, (left, right, control, crossing, close) in scene.lanes():
        if close:
            at, count = points @ turn, len(points) - 1
            flags = [len(lanes), 2 * control - 1, right, -left, 2 * crossing - 1]
            before = np.vstack([2 * at[0] - at[1], at[:-2]])
            lanes.append(columns(count, at[:-1], at[1:], [1], counting(count), flags, before, [alpha, 0, 0]))
    inputs = {
        "polylines": np.array([len(tracks) + len(lanes)]),
        "is_lane": np.arange(len(tracks) + len(lanes)) >= len(tracks),
        "agent:is_lane": np.array([[agent]]),
        "truth": scene.truth[None] @ turn,
        "turn": turn[None],
    }
    for name, lines in (("tracks", tracks), ("lanes", lanes)):
        inputs[name] = np.vstack([np.zeros((0, 16)), *lines])
        inputs[f"{name} lengths"] = np.array([len(line) for line in lines], dtype=int)
    return inputs


def collate(scenes: Sequence[Scene], make: Callable[[Scene], dict[str, Array]], dtype: torch.dtype) -> Inputs:
    """Joins scenes into a batch. An array named A:B:C holds row indices into B and C, which are offset."""
    parts = [make(scene) for scene in scenes]
    batch = {}
    for key in parts[0]:
        name, *tables = key.split(":")
        sizes = np.array([[len(part[table]) for table in tables] for part in parts], dtype=int)
        offsets = np.cumsum(sizes, 0) - sizes
        arrays = [part[key] + offset if tables else part[key] for part, offset in zip(parts, offsets, strict=True)]
        joined = torch.from_numpy(np.concatenate(arrays))
        batch[name] = joined.T.contiguous() if tables else joined.to(dtype) if joined.is_floating_point() else joined
    return batch
