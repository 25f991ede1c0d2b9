"""Submission files, and the scores of forecasts."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import json_of, refused, trainer
from traffic import make_town, write_argoverse

RECIPE = {
    "family": "forecasting",
    "model": {"actor_width": 32, "map_width": 16},
    "train": {"steps": 1, "micro_batch": 2},
    "optimizer": {"lr": 0.001},
}


def modes_in(path):
    """The columns PROBABILITY, X and Y."""
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 4, 5))


def test_argoverse_1(new_run, tmp_path):
    write_argoverse(tmp_path / "av", make_town())
    trainer("pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data")
    run = new_run(recipe=RECIPE).train(f"data.path={tmp_path}/data")
    predict = ["predict", "--ckpt", run.folder]
    trainer(*predict, tmp_path / "av/val/data", "-o", tmp_path / "out")
    trainer(*predict, tmp_path / "data/val", "-o", tmp_path / "submission.h5", ranks=2)
    with h5py.File(tmp_path / "submission.h5") as file:
        rows = file["argoverse_forecasting"][()]
    assert rows.shape == (3 * 6 * 30, 4)
    for path in (tmp_path / "out").glob("*.csv"):
        np.testing.assert_allclose(rows[rows[:, 0] == int(path.stem)][:, [3, 1, 2]], modes_in(path), atol=2e-4)
    refused(*predict, tmp_path / "data/val", "-o", tmp_path / "other.parquet", naming=["60 future steps"])
    refused(*predict, "--ckpt", run.latest, tmp_path / "data/val", "-o", tmp_path / "two", naming=["cannot average"])

    scores = json_of(tmp_path, "score", tmp_path / "out", tmp_path / "av/val")
    expected = {key: value for key, value in run.summary()["val"].items() if key != "loss"}
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_argoverse_2(new_run, tmp_path):
    (tmp_path / "av").mkdir()
    for i in range(2):
        table = {"track_id": [f"car{i}"] * 110, "focal_track_id": [f"car{i}"] * 110, "timestep": range(110)}
        table = pa.table(table | {"position_x": np.arange(110) * (i + 0.5), "position_y": [0.5] * 110})
        with pq.ParquetWriter(tmp_path / f"av/scenario_id-{i}.parquet", table.schema) as writer:
            writer.write_table(table)
    trainer("pack", "argoverse", tmp_path / "av", "-o", tmp_path / "data")
    run = new_run(recipe=RECIPE).train(f"data.path={tmp_path}/data")
    for output in ("out", "submission.parquet"):
        trainer("predict", "--ckpt", run.latest, tmp_path / "av", "-o", tmp_path / output)
    rows = pq.ParquetFile(tmp_path / "submission.parquet").read().to_pylist()[6:]
    assert [(row["scenario_id"], row["track_id"]) for row in rows] == [("id-1", "car1")] * 6
    found = [[[row["probability"]] * 60, row["predicted_trajectory_x"], row["predicted_trajectory_y"]] for row in rows]
    np.testing.assert_allclose(np.hstack(found).T, modes_in(tmp_path / "out/scenario_id-1.csv"), atol=1e-4)
