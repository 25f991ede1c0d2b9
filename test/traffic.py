"""Scenes and maps in Argoverse's formats, and what packing should make of them."""

import json
import math
from dataclasses import dataclass, field, replace

import numpy as np
from scenes import rotation

HEADER = "TIMESTAMP,TRACK_ID,OBJECT_TYPE,X,Y,CITY_NAME"


@dataclass
class Lane:
    points: np.ndarray
    turn: str = "NONE"
    control: bool = False
    crossing: bool = False
    before: list = field(default_factory=list)
    after: list = field(default_factory=list)
    left: int | None = None
    right: int | None = None


def make_town(seed=0):
    """A long road of two lanes with an oncoming one, a loop that leaves and rejoins it, and links to no lane."""
    random, lanes = np.random.default_rng(seed), {}

    def add(number, start, end, **links):
        points = np.linspace(start, end, random.integers(2, 11))
        points[1:-1] += random.normal(0, 0.1, points[1:-1].shape)
        turn = random.choice(["NONE", "LEFT", "RIGHT"])
        lanes[number] = Lane(points, turn, *map(bool, random.integers(0, 2, 2)), **links)

    for i in range(16):
        near, far = 15 * i - 70, 15 * i - 55
        add(100 + i, (near, 0), (far, 0), before=[99 + i], after=[101 + i], left=200 + i, right=999)
        add(200 + i, (near + 4, 3.4), (far + 4, 3.4), before=[199 + i], after=[201 + i], left=300 + i, right=100 + i)
        add(300 + i, (far, 7 + i / 4), (near, 7 + i / 4), before=[301 + i], after=[299 + i], left=200 + i)
    add(1, (5, 0), (12, -14), before=[104], after=[2])
    add(2, (12, -14), (-25, 0), before=[1], after=[103])
    lanes[104].after.append(1)
    lanes[103].before.append(2)
    return lanes


def make_tracks(seed, others=5, steps=50, observed=20):
    """By id, in the order of the file. Absent steps are NaN."""
    random, tracks = np.random.default_rng(seed), {}
    for name in ("av", "agent", *(f"other {i}" for i in range(others))):
        moves = random.normal((random.uniform(0.1, 0.8), 0), 0.05, (steps, 2))
        tracks[name] = random.uniform((-30, -1), (20, 6)) + moves.cumsum(0)
    gaps = [
        slice(0, 7),
        slice(observed + 1, None),
        slice(9, 12),
        slice(observed - 3, observed + 2),
        slice(0, observed - 1),
    ]
    for i, gap in enumerate(gaps[:others]):
        tracks[f"other {i}"][gap] = np.nan
    if others > len(gaps):
        tracks["other 5"] += (0, 150)
    return tracks


def moved(tracks, lanes, angle, shift):
    turn = rotation(angle)
    return (
        {name: track @ turn + shift for name, track in tracks.items()},
        {number: replace(lane, points=lane.points @ turn + shift) for number, lane in lanes.items()},
    )


def csv_lines(tracks, city="PIT"):
    steps, kinds = len(tracks["agent"]), {"av": "AV", "agent": "AGENT"}
    return [HEADER] + [
        f"{315e6 + step / 10 + step % 3 / 100!r},{name},{kinds.get(name, 'OTHERS')},{x!r},{y!r},{city}"
        for step in range(steps)
        for name, track in tracks.items()
        for x, y in [track[step].tolist()]
        if not math.isnan(x)
    ]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def write_vector_map(root, lanes, city="PIT"):
    nodes, ways = [], []
    for number, lane in lanes.items():
        tags = {"has_traffic_control": lane.control, "turn_direction": lane.turn, "is_intersection": lane.crossing}
        tags = [*tags.items(), ("l_neighbor_id", lane.left), ("r_neighbor_id", lane.right)]
        tags += [("predecessor", each) for each in lane.before] + [("successor", each) for each in lane.after]
        ways += [f'<way lane_id="{number}">', *(f'<tag k="{key}" v="{value}"/>' for key, value in tags)]
        for x, y in lane.points.tolist():
            ways.append(f'<nd ref="{len(nodes)}"/>')
            nodes.append(f'<node id="{len(nodes)}" x="{x!r}" y="{y!r}"/>')
        ways.append("</way>")
    path = root / f"map_files/pruned_argoverse_{city}_10314_vector_map.xml"
    return write_lines(path, ["<ArgoverseVectorMap>", *nodes, *ways, "</ArgoverseVectorMap>"])


def write_argoverse(root, lanes, counts=(("train", 3), ("val", 3))):
    """The second scene of each split has no lanes nearby, and the third a lone actor."""
    write_vector_map(root, lanes)
    scenes = {}
    for split, count in counts:
        for i in range(count):
            tracks = make_tracks(len(scenes), others=6)
            tracks = {1: moved(tracks, {}, 2, (900, 0))[0], 2: {"agent": tracks["agent"]}}.get(i, tracks)
            scenes[str(len(scenes))] = tracks
            write_lines(root / split / f"data/{len(scenes) - 1}.csv", csv_lines(tracks))
    return scenes


def read_argoverse2_map(path):
    return {
        lane["id"]: Lane(
            np.array([[point["x"], point["y"]] for point in lane["centerline"]]),
            "NONE",
            False,
            *(lane[key] for key in ("is_intersection", "predecessors", "successors")),
            *(lane[f"{side}_neighbor_id"] for side in ("left", "right")),
        )
        for lane in json.loads(path.read_text())["lane_segments"].values()
    }


def meets(points, centre, reach):
    return bool((points.min(0) <= centre + reach).all() and (points.max(0) >= centre - reach).all())


def edge_sets(lanes):
    """By dense matrices."""
    owner = np.array([number for number, lane in lanes.items() for _ in lane.points[1:]])
    centres = np.vstack([(lane.points[1:] + lane.points[:-1]) / 2 for lane in lanes.values()])
    vectors = np.vstack([np.diff(lane.points, axis=0) for lane in lanes.values()])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    before, after, left, right = np.zeros((4, len(owner), len(owner)), dtype=np.float32)
    for number, lane in lanes.items():
        own = np.flatnonzero(owner == number)
        before[own[1:], own[:-1]] = after[own[:-1], own[1:]] = 1
        for other in lane.before:
            before[own[0], np.flatnonzero(owner == other)[-1:]] = 1
        for other in lane.after:
            after[own[-1], np.flatnonzero(owner == other)[:1]] = 1
        for matrix, other in ((left, lane.left), (right, lane.right)):
            if other in lanes:
                candidates = np.flatnonzero(np.isin(owner, [other, *lanes[other].before, *lanes[other].after]))
                for node in own:
                    gaps = np.linalg.norm(centres[candidates] - centres[node], axis=1)
                    nearest = candidates[gaps.argmin()]
                    matrix[node, nearest] = gaps.min() < 6 and vectors[node] @ vectors[nearest] > math.sqrt(0.5)
    walks = [np.linalg.matrix_power(matrix, 2**scale) for matrix in (before, after) for scale in range(6)]
    return [np.argwhere(matrix) for matrix in (*walks, left, right)]


def expected_fields(tracks, lanes, agent="agent", observed=20):
    origin = tracks[agent][observed - 1]
    theta = math.pi - math.atan2(*(tracks[agent][observed - 2] - origin)[::-1])
    local, turned = moved(tracks, lanes, theta, -origin @ rotation(theta))
    kept = {number: lane for number, lane in turned.items() if meets(lane.points, np.zeros(2), 100)}
    first_seen = {name: np.isnan(track[:, 0]).argmin() for name, track in tracks.items()}
    names = sorted((n for n in tracks if first_seen[n] < observed), key=lambda n: (n != agent, first_seen[n]))
    edges = edge_sets(kept) if kept else [np.zeros((0, 2))] * 14
    rows = [
        (
            len(a.points),
            a.turn == "LEFT",
            a.turn == "RIGHT",
            a.control,
            a.crossing,
            meets(lanes[n].points, origin, 51.9),
        )
        for n, a in kept.items()
    ]
    return {
        "frame": [*origin, theta],
        "tracks": [local[name] for name in names],
        "roles": [1 if name == agent else 0 if name.lower() == "av" else 2 for name in names],
        "lane_points": np.vstack([np.zeros((0, 2)), *(lane.points for lane in kept.values())]),
        "lanes": np.reshape(rows, (-1, 6)),
        "edges": np.vstack(edges),
        "edge_counts": [len(each) for each in edges],
    }
