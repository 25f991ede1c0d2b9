"""Packing against NumPy, and bad files."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shards import read_samples
from support import manifest, refused, trainer
from traffic import (
    csv_lines,
    expected_fields,
    make_town,
    make_tracks,
    read_argoverse2_map,
    write_argoverse,
    write_lines,
    write_vector_map,
)


def assert_packed_as(sample, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(sample[name], values, rtol=0, atol=2e-5, err_msg=name)


def by_name(split):
    return {sample["name"].tobytes().decode(): sample for sample in read_samples(split)}


def test_scenes_and_lane_graphs_are_numpys(tmp_path):
    town = make_town()
    scenes = write_argoverse(tmp_path / "av", town)
    write_lines(tmp_path / "av/test_obs/data/9.csv", csv_lines(make_tracks(9, steps=20)))
    trainer("pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data", ranks=2)
    samples = by_name(tmp_path / "data/train") | by_name(tmp_path / "data/val")
    assert samples.keys() == scenes.keys()
    for name, tracks in scenes.items():
        assert_packed_as(samples[name], expected_fields(tracks, town))
    assert samples["0"]["edge_counts"].min() > 0
    assert len(samples["0"]["lanes"]) < len(town)
    np.testing.assert_allclose(samples["0"]["seconds"][:4], [0, 0.11, 0.22, 0.3], atol=1e-6)
    assert manifest(tmp_path / "data/train")["attributes"]["scenes_with_lanes"] == 2
    recipe = write_lines(
        tmp_path / "a.yaml", ["family: forecasting", f"data: {{path: {tmp_path}/data, val_split: test}}"]
    )
    refused("-f", recipe, "-o", tmp_path / "run", naming=["1 scene without a future", "predict"])


def test_a_scene_reads_alike_however_it_was_saved(tmp_path):
    rows = [line.split(",") for line in csv_lines(make_tracks(0))]
    forms = {
        "plain": "\n".join(map(",".join, rows)),
        "excel": "\ufeff" + "\r\n".join(";".join(row).replace(".", ",") for row in [*rows, [""] * 6]),
        "tabs, é": "\n\n".join("\t".join(row[::-1]).lower() for row in rows),
        "quoted": "\n".join(f'{i},"' + '", "'.join(row) + '"' for i, row in enumerate(rows)),
    }
    for name, text in forms.items():
        write_lines(tmp_path / f"av/{name}.CSV", [text])
    assert "no map for 4 scenes" in trainer("pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data").stdout
    samples = by_name(tmp_path / "data/train")
    for name in forms:
        assert_packed_as(samples[name], expected_fields(make_tracks(0), {}))


def changed(number, old, new):
    return lambda lines: [line.replace(old, new) if number in (None, i + 1) else line for i, line in enumerate(lines)]


@pytest.mark.parametrize(
    ("spoil", "naming"),
    [
        (changed(None, "AGENT", "OTHERS"), ["7.csv:101", "AGENT"]),
        (changed(None, ",AV,", ",AGENT,"), ["7.csv:3", "second AGENT"]),
        (changed(1, ",Y,", ",Z,"), ["7.csv:1", "no column Y"]),
        (changed(None, "PIT", "NYC"), ["7.csv:2", "NYC"]),
        (changed(None, "PIT", "MIA"), ["7.csv:2", "MIA", "no map"]),
        (changed(9, "PIT", "MIA"), ["7.csv:9", "CITY_NAME"]),
        (changed(5, ",AGENT,", ",AGENT,x"), ["7.csv:5", "X is 'x"]),
        (changed(5, ",PIT", ""), ["7.csv:5", "5 fields"]),
        (changed(4, "AV", "BUS"), ["7.csv:4", "BUS"]),
        (lambda lines: [*lines, lines[3]], ["7.csv:102", "second row"]),
        (lambda lines: lines[:61], ["7.csv:61", "30 distinct"]),
        (lambda lines: lines[:8] + lines[9:], ["7.csv", "step 3"]),
        (lambda lines: [], ["7.csv", "empty"]),
    ],
)
def test_a_bad_scene_is_refused_with_its_line(tmp_path, spoil, naming):
    write_vector_map(tmp_path / "av", make_town())
    write_lines(tmp_path / "av/7.csv", spoil(csv_lines(make_tracks(0, others=0))))
    refused("pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data", naming=naming)


@pytest.mark.parametrize(
    ("old", "new", "naming"),
    [
        ('ref="3"', 'ref="77777"', "77777"),
        ('v="NONE"', 'v="UP"', "UP"),
        ('id="2" x="', 'id="2" x="m', "metres"),
        ("</way>", "</wa>", "XML"),
    ],
)
def test_a_bad_map_is_refused_with_its_line(tmp_path, old, new, naming):
    path = write_vector_map(tmp_path / "elsewhere", make_town())
    text = path.read_text()
    path.write_text(text.replace(old, new, 1))
    write_lines(tmp_path / "av/7.csv", csv_lines(make_tracks(0)))
    line = text[: text.index(old)].count("\n") + 1
    pack = ["pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data", "--maps", path.parent]
    refused(*pack, naming=[f"{path}:{line}:", naming])


def test_real_argoverse_2_scenes_are_pyarrows(real_data, tmp_path):
    trainer("pack", "argoverse", real_data("argoverse2"), "-o", tmp_path / "data")
    samples = by_name(tmp_path / "data/train")
    assert len(samples) == 4
    for path in real_data("argoverse2").glob("*/*.parquet"):
        rows, tracks = pq.ParquetFile(path).read().to_pylist(), {}
        for row in rows:
            track = tracks.setdefault(row["track_id"], np.full((110, 2), np.nan))
            track[row["timestep"]] = row["position_x"], row["position_y"]
        lanes = read_argoverse2_map(next(path.parent.glob("*.json")))
        expected = expected_fields(tracks, lanes, rows[0]["focal_track_id"], 50)
        for fields in (expected, samples[path.stem]):  # The file is by track, not by time.
            order = np.argsort(np.nanmean(fields["tracks"], (1, 2)))
            fields |= {name: np.array(fields[name])[order] for name in ("tracks", "roles")}
        assert_packed_as(samples[path.stem], expected)


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ({"position_y": None}, "no column position_y"),
        ({"position_x": [None] + [1.0] * 49}, "empty cells"),
        ({"focal_track_id": ["b"] * 50}, "focal track 'b'"),
        ({"timestep": [*range(49), 200]}, "row 49"),
        ({"timestep": ["0"] * 50}, "timestep must have a number"),
    ],
)
def test_a_bad_parquet_file_is_refused(tmp_path, change, naming):
    table = {"track_id": ["a"] * 50, "focal_track_id": ["a"] * 50, "timestep": range(50)}
    table |= {"position_x": range(50), "position_y": [0.5] * 50}
    path = tmp_path / "scenario_1.parquet"
    with pq.ParquetWriter(path, (made := pa.table({k: v for k, v in (table | change).items() if v})).schema) as writer:
        writer.write_table(made)
    refused("pack", "argoverse", path, "-o", tmp_path / "data", naming=[path, naming])


def test_files_that_are_no_scenes_are_refused(tmp_path):
    pack = ["pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data"]
    write_lines(tmp_path / "av/train_crs_dist6_angle90.p", ["pickled"])
    refused(*pack, naming=["no scenes", "preprocessed"])
    path = write_lines(tmp_path / "av/scenario_1.parquet", ["not a table"])
    refused(*pack, naming=[path])
    shutil.copy(path, tmp_path / "av/1.csv")
    refused(*pack, naming=["Argoverse 1 and 2"])
