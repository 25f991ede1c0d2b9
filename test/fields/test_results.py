"""Metrics against NumPy and published persistence scores, and predictions as xarray reads them."""

import h5py
import numpy as np
import pytest
import xarray
from field_files import drifting, metrics_of, write_hdf5, write_weather
from support import Run, assert_has_scores, json_of, refused, trainer

RECIPE = {
    "family": "fields",
    "model": {"widths": [4, 8]},
    "data": {"history": 2},
    "train": {"steps": 3, "global_batch": 2, "micro_batch": 2, "threads": 1},
}


def train_on(folder, source, *flags, settings=()):
    trainer("pack", "fields", source, "-o", folder / "data", *flags)
    return Run(folder / "run", RECIPE).train(f"data.path={folder / 'data'}", *settings)


@pytest.fixture(scope="module")
def weather(shared_folder):
    def fill(folder):
        series = drifting(16, 5, 8)
        series[:, 1, :3] = np.nan
        write_weather(folder / "source/train.nc", range(8), series[:8])
        write_weather(folder / "source/val.nc", range(8, 16), series[8:])
        train_on(folder, folder / "source", "--inputs", "t2m", "--next-step", settings=["validate.rollout=3"])

    return shared_folder("weather", fill)


def predict(run, source, output, *settings):
    trainer("predict", "--ckpt", run, source, "-o", output, *settings)
    return output / source.name


def test_validation_prediction_and_score_agree_with_numpy(weather, tmp_path):
    truth = xarray.load_dataset(weather / "source/val.nc").t2m
    predicted = xarray.load_dataset(predict(weather / "run", weather / "source/val.nc", tmp_path / "out")).t2m
    xarray.testing.assert_equal(predicted.isnull(), truth[2:].isnull())
    assert (predicted.units, predicted.lat.units) == ("K", "degrees_north")
    expected = metrics_of(predicted.values[:, None], truth.values[2:, None], truth.lat.values)
    persistence = metrics_of(truth.values[1:-1, None], truth.values[2:, None], truth.lat.values)
    expected |= {f"persistence_{name}": value for name, value in persistence.items()} | {"samples": 6}
    assert_has_scores(Run(weather / "run", {}).summary()["val"], expected, rel=1e-4)
    assert_has_scores(json_of(tmp_path, "score", tmp_path / "out", weather / "source"), expected, rel=1e-9)


def test_rollouts_are_scored_by_lead_time_and_go_past_the_end(weather, tmp_path):
    source = weather / "source/val.nc"
    truth = xarray.load_dataset(source).t2m
    files = [
        predict(weather / "run", source, tmp_path / str(i), "predict.steps=3", f"predict.start={i}")
        for i in range(2, 9)
    ]
    rollouts = [xarray.load_dataset(file).t2m for file in files]
    errors = [
        [
            metrics_of(each.values[None, [lead]], truth.values[None, [start + lead]])["rmse"]
            for start, each in enumerate(rollouts[: 6 - lead], 2)
        ]
        for lead in range(3)
    ]
    assert Run(weather / "run", {}).summary()["val"]["lead_rmse"] == pytest.approx(
        [np.mean(each) for each in errors], rel=1e-4
    )
    assert json_of(tmp_path, "score", files[0], source)["lead_rmse"] == pytest.approx([each[0] for each in errors])
    assert (rollouts[-1].time.values - truth.time.values[-1]).astype("timedelta64[h]").astype(int).tolist() == [1, 2, 3]

    # A rollout's second step is the prediction from its first.
    joined = np.concatenate([truth.values[:2], rollouts[0].values[:1]])
    again = predict(
        weather / "run", write_weather(tmp_path / "again.nc", range(3), joined), tmp_path / "again", "predict.steps=1"
    )
    np.testing.assert_allclose(xarray.load_dataset(again).t2m[0], rollouts[0][1], atol=1e-4)


def test_gaps_and_inputs_that_do_not_fit(weather, tmp_path):
    gap = write_weather(tmp_path / "gap.nc", [0, 1, 2, 9, 10, 11], drifting(6, 5, 8))
    predicted = xarray.load_dataset(predict(weather / "run", gap, tmp_path / "out")).t2m
    assert predicted.isnull().all(["lat", "lon"]).values.tolist() == [False, True, True, False]
    command = ["predict", "--ckpt", weather / "run", "-o", tmp_path / "refused"]
    refused(*command, write_weather(tmp_path / "short.nc", [0], drifting(1, 5, 8)), naming=["1 time step", "needs 2"])
    refused(*command, write_hdf5(tmp_path / "other.h5", {"u": drifting(4, 5, 8)}), naming=["no variable 't2m'"])
    assert not list((tmp_path / "refused").glob("*.*5"))


def test_the_report_shows_truth_prediction_and_error(weather, tmp_path):
    trainer("report", weather / "run", "-o", tmp_path / "report.html", "--pictures", 2)
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<img"), "truth and prediction" in page, "channel_rmse" in page) == (6, True, True)


@pytest.mark.parametrize("shape", [(4, 6, 6, 2), (4, 3), (4,)])
def test_plain_files_get_the_targets_under_their_names_and_shapes(tmp_path, shape):
    random = np.random.default_rng(0)
    arrays = {"in/a": random.normal(size=(4, 6, 6)), "out/b": 100 + random.normal(size=shape)}
    for split in ("train", "val"):
        write_hdf5(tmp_path / f"source/{split}.h5", arrays)
    run = train_on(tmp_path, tmp_path / "source", "--inputs", "a", "--targets", "b")
    file = predict(run.folder, write_hdf5(tmp_path / "val.h5", {"in/a": arrays["in/a"]}), tmp_path / "out")
    predicted = xarray.load_dataset(file, group="out", engine="netcdf4").b.values
    assert predicted.shape == shape
    pairs = [
        np.moveaxis(each, -1, 1) if len(shape) > 2 else each.reshape(4, -1).T[None]
        for each in (predicted, arrays["out/b"])
    ]
    assert_has_scores(run.summary()["val"], metrics_of(*pairs), rel=1e-4)
    assert_has_scores(json_of(tmp_path, "score", file, tmp_path / "source/val.h5"), metrics_of(*pairs), rel=1e-4)


def test_a_file_with_a_group_for_each_trajectory_is_predicted_likewise(tmp_path):
    arrays = {}
    for i in range(2):
        arrays |= {f"{i}/data": drifting(5, 6, 6, seed=i)[..., None], f"{i}/grid/t": np.arange(5) / 10}
        arrays |= {f"{i}/grid/{axis}": np.arange(6.0) for axis in "xy"}
    source = write_hdf5(tmp_path / "water.h5", arrays)
    run = train_on(tmp_path, source, "--inputs", "data", "--next-step")
    with h5py.File(file := predict(run.folder, source, tmp_path / "out")) as predicted:
        assert (predicted["1/data"].shape, predicted["1/grid/t"][:].tolist()) == ((3, 6, 6, 1), [0.2, 0.3, 0.4])
    scores = json_of(tmp_path, "eval", "--ckpt", run.folder, "--split", "train")
    assert_has_scores(
        json_of(tmp_path, "score", file, source), {key: scores[key] for key in ("rmse", "persistence_rmse")}, rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("era5-uk", "t2m", {"samples": 116, "persistence_rmse": 0.3228, "persistence_vrmse": 0.2699}),
        ("ersst", "sst", {"samples": 20, "persistence_rmse": 1.0947, "persistence_vrmse": 0.0944}),
        ("storm", "p,t,u,v,u500,v500", {"samples": 8, "persistence_vrmse": 0.4848}),
    ],
)
def test_persistence_has_its_known_scores(real_data, tmp_path, name, inputs, expected):
    run = train_on(tmp_path, real_data("fields") / name, "--inputs", inputs, "--next-step", settings=["data.history=4"])
    assert_has_scores(run.summary()["val"], expected, abs=5e-5)
