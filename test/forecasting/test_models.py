"""Training, scores and predictions against PyTorch and NumPy."""

import json

import numpy as np
import pytest
import torch
from lanegcn import add_adjacency
from models import make_model
from PIL import Image
from scenes import Scene, collate, rotation
from shards import read_samples
from support import ROOT, Run, assert_same_tensors, refused, trainer
from traffic import csv_lines, make_town, make_tracks, moved, write_argoverse, write_lines, write_vector_map
from vectornet import add_masks

NARROW = ["model.actor_width=32", "model.map_width=16"]
MODELS = {
    "lanegcn": NARROW,
    "devkit lanegcn": [*NARROW, "model.form=devkit", "model.angular=true"],
    "vectornet": ["model.arch=vectornet", "model.completion=true"],
    "devkit vectornet": ["model.arch=vectornet", "model.form=devkit", "model.width=32"],
}


@pytest.fixture(scope="module")
def town(shared_folder):
    def write_and_pack(folder):
        write_argoverse(folder / "av", make_town(), (("train", 4), ("val", 5)))
        trainer("pack", "argoverse", folder / "av", "-o", folder / "data")

    return shared_folder("town", write_and_pack)


@pytest.fixture
def recipe(town):
    return {
        "family": "forecasting",
        "data": {"path": str(town / "data")},
        "train": {"steps": 1, "global_batch": 4, "micro_batch": 4, "log_every": 1, "threads": 1, "clip_norm": 35},
        "optimizer": {"lr": 0.01},
    }


def in_pytorch(run, variant="stock"):
    weights = run.weights()
    model = make_model(run.settings(), variant).to(next(iter(weights.values())).dtype)
    model.load_state_dict(weights, strict=True)
    return model


def batch_of(model, scenes):
    batch = collate(scenes, model.make_inputs, next(model.parameters()).dtype)
    add_masks(batch)
    return batch


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ([], 3_701_161),
        (["model.form=devkit"], 3_721_641),
        (["model.form=devkit", "model.angular=true"], 3_721_641 + 100_614),
        (["model.arch=vectornet"], 81_660),
        (["model.arch=vectornet", "model.completion=true"], 94_396),
        (["model.arch=vectornet", "model.form=devkit"], 477_500),
    ],
)
def test_the_published_parameter_counts(new_run, recipe, settings, count):
    assert sum(tensor.numel() for tensor in new_run(recipe=recipe).pause_at(0, *settings).weights().values()) == count


@pytest.mark.parametrize("settings", [*MODELS.values(), ["model.arch=vectornet", "model.width=10"]])
def test_a_lower_precision_gives_nearly_the_same_loss(new_run, recipe, settings):
    runs = [new_run(name, recipe).train(*settings, f"train.precision={name}") for name in ("fp32", "bf16")]
    exact, lowered = (run.metrics("train")[0]["loss"] for run in runs)
    assert lowered == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("name", "precision", "optimizer"),
    [(name, "fp64", "adamw" if "devkit" in name else "sgd") for name in MODELS] + [(n, "fp32", "sgd") for n in MODELS],
)
def test_steps_match_pytorch(new_run, recipe, town, name, precision, optimizer):
    """In float32, which takes the tuned kernels, one step; in float64, a whole cycle."""
    steps, tolerance = (10, 1e-8) if precision == "fp64" else (1, 2e-5)
    settings = [*MODELS[name], f"train.precision={precision}", f"optimizer.name={optimizer}", f"train.steps={steps}"]
    settings += ["optimizer.weight_decay=0.01", "optimizer.eps=1e-4", *["schedule.name=one_cycle"] * (steps > 1)]
    run = new_run(recipe=recipe).pause_at(0, *settings)
    model = in_pytorch(run, "stock" if steps > 1 else "rewritten")
    run.train(*settings, traced=True)

    scenes = [Scene(sample) for sample in read_samples(town / "data/train")]
    options = {"eps": 1e-4} if optimizer == "adamw" else {"momentum": 0.9}
    kind = torch.optim.AdamW if optimizer == "adamw" else torch.optim.SGD
    update = kind(model.parameters(), lr=0.01, weight_decay=0.01, **options)
    cycle = torch.optim.lr_scheduler.OneCycleLR(update, 0.01, steps) if steps > 1 else None
    for traced, line in zip(run.batches(), run.metrics("train"), strict=True):
        batch = batch_of(
            model, [next(s for s in scenes if (s.truth == truth).all()) for truth in traced["truth"].numpy()]
        )
        if "hidden" in traced:
            batch["hidden"] = traced["hidden"][None]
        if steps == 1 and "nodes" in batch:
            add_adjacency(batch)
        terms = {key: value for key, value in model(batch).items() if value.dim() == 0}
        assert {key: line[key] for key in terms} == pytest.approx(
            {k: v.item() for k, v in terms.items()}, rel=tolerance
        )
        update.zero_grad()
        terms["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 35)
        update.step()
        if cycle:
            cycle.step()
    assert_same_tensors(run.weights(), model.state_dict(), tolerance)
    if "lanegcn" in name and steps > 1:
        assert any(line["ranking"] > 0 for line in run.metrics("train"))


LIKELIEST = [
    "loss.modes=cross_entropy",
    "loss.mode_weight=0.5",
    "loss.other_actors=false",
    "model.from_constant_velocity=true",
]


@pytest.mark.parametrize("temperature", [0, 2])
def test_cross_entropy_over_the_modes_with_offsets_from_constant_velocity(new_run, recipe, town, temperature):
    settings = [*NARROW, *LIKELIEST, f"loss.mode_temperature={temperature}", "train.precision=fp64"]
    run = new_run(recipe=recipe).pause_at(0, *settings)
    model = in_pytorch(run)
    (traced,) = run.train(*settings, traced=True).batches()
    scenes = [Scene(sample) for sample in read_samples(town / "data/train")]
    truth = traced["truth"]
    output = model(batch_of(model, [next(s for s in scenes if (s.truth == each).all()) for each in truth.numpy()]))
    paths = output["paths"] + traced["velocities"][:, None, None] * torch.arange(1, 31)[:, None]
    misses = (paths[:, :, -1] - truth[:, None, -1]).detach().norm(dim=2)
    nearest = misses.argmin(1)
    regression = torch.nn.functional.smooth_l1_loss(paths[range(4), nearest], truth, reduction="sum") / (4 * 30)
    ranking = torch.nn.functional.cross_entropy(
        output["scores"], (-misses / temperature).softmax(1) if temperature else nearest
    )
    (regression + 0.5 * ranking).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 35)
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert run.metrics("train")[0]["ranking"] == pytest.approx(0.5 * ranking.item(), rel=1e-8)
    assert_same_tensors(run.weights(), model.state_dict(), 1e-8)


def test_distant_actors_can_be_left_out(new_run, recipe):
    (every,) = new_run("every", recipe).train(*NARROW, traced=True).batches()
    distances = every["centres"].norm(dim=1)
    radius = distances[distances > 0].median().item() + 1e-3
    (near,) = new_run("near", recipe).train(*NARROW, f"data.actor_radius={radius}", traced=True).batches()
    assert near["history"].equal(every["history"][distances <= radius])


def test_flipping_exchanges_left_and_right(new_run, recipe):
    settings = [*NARROW, "train.global_batch=1", "train.micro_batch=1", "train.steps=12", "validate.every_epochs=0"]
    plain, flipped = (
        new_run(flip, recipe).train(*settings, f"data.train.flip={flip}", traced=True).batches()
        for flip in ("false", "true")
    )
    pairs = [(a, b) for a, b in zip(plain, flipped, strict=True) if not a["nodes"].equal(b["nodes"])]
    assert 2 < len(pairs) < 10
    for before, after in pairs:
        for name, column in (("truth", 1), ("history", 1), ("future", 1), ("centres", 1), ("nodes", [1, 3])):
            before[name][..., column] *= -1
        before["nodes"] = before["nodes"][:, [0, 1, 2, 3, 5, 4, 6, 7]]
        before["edges 12"], before["edges 13"] = before["edges 13"], before["edges 12"]
        before["velocities"][:, 1] *= -1
        assert_same_tensors(after, before, 0)


def test_the_settings_for_the_likeliest_mode_keep_their_bits_on_three_ranks(new_run, recipe):
    settings = [
        *NARROW,
        *LIKELIEST,
        "data.train.flip=true",
        "train.micro_batch=1",
        "train.steps=3",
        "train.reproducible=true",
    ]
    three = new_run("three", recipe).pause_at(1, *settings, ranks=3).train(*settings, ranks=3)
    assert_same_tensors(three.tensors(), new_run("one", recipe).train(*settings).tensors(), 0)


@pytest.mark.parametrize("name", ["devkit lanegcn", "vectornet"])
def test_any_rank_count_gives_one_run(new_run, recipe, name):
    settings = [*MODELS[name], "train.precision=fp64", "train.micro_batch=1", "train.steps=4"]
    one, three = (new_run(f"run{ranks}", recipe).train(*settings, ranks=ranks) for ranks in (1, 3))
    assert_same_tensors(three.tensors(), one.tensors(), 1e-7)
    assert three.summary()["val"] == pytest.approx(one.summary()["val"], rel=1e-7)


def scores_of(paths, chances, truth):
    errors = np.linalg.norm(paths - truth, axis=2)
    best, first = errors[:, -1].argmin(), chances.argmax()
    scores = {"brier_min_fde": errors[best, -1] + (1 - chances[best]) ** 2}
    for suffix, mode in (("", best), ("_1", first)):
        row = errors[mode]
        scores |= {f"min_ade{suffix}": row.mean(), f"min_fde{suffix}": row[-1], f"miss_rate{suffix}": row[-1] > 2}
    return scores


def read_forecast(path):
    rows = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 6))
    rows = rows.reshape(int(rows[-1, 0]) + 1, -1, 5)
    return rows[..., 3:], rows[:, 0, 1]


@pytest.mark.parametrize("name", ["lanegcn", "vectornet", "devkit vectornet"])
def test_scores_and_predictions_are_pytorchs_whatever_the_batch(new_run, recipe, town, tmp_path, name):
    run = new_run(recipe=recipe).train(*MODELS[name], "train.steps=30", "train.precision=fp64", "optimizer.name=adam")
    trainer("predict", "--ckpt", run.latest, town / "av/val/data", "-o", tmp_path / "out", ranks=2)
    model, rows = in_pytorch(run).eval().requires_grad_(False), []
    for scene in map(Scene, read_samples(town / "data/val")):
        alone = model(batch_of(model, [scene]))
        paths, chances = alone["paths"][0].numpy(), alone["scores"][0].softmax(0).numpy()
        steady = np.arange(1, 31)[:, None] * -scene.tracks[0, 14] / 5
        baseline = scores_of(steady[None], np.ones(1), scene.truth)
        rows.append(scores_of(paths, chances, scene.truth))
        rows[-1] |= {f"constant_velocity_{key}": baseline[f"min_{key}"] for key in ("ade", "fde")}
        found = read_forecast(tmp_path / "out" / f"{scene.fields['name'].tobytes().decode()}.csv")
        in_city = paths[np.argsort(-chances)] @ rotation(-scene.theta) + scene.fields["frame"][:2]
        np.testing.assert_allclose(found[0], in_city, atol=1e-4)
        np.testing.assert_allclose(found[1], np.sort(chances)[::-1], atol=1e-6)
    expected = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    trainer("eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", "validate.batch=2", ranks=2)
    for scores in (run.summary()["val"], json.loads((tmp_path / "val.json").read_text())):
        assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-9)
        assert scores["loss"] == pytest.approx(run.summary()["val"]["loss"], rel=1e-9)


@pytest.mark.parametrize("name", ["lanegcn", "vectornet", "devkit vectornet"])
def test_a_forecast_ignores_the_future_and_moves_with_the_scene(new_run, recipe, tmp_path, name):
    run = new_run(recipe=recipe).train(*MODELS[name])

    def forecast(case, tracks, lanes):
        write_vector_map(tmp_path / case, lanes)
        scene = write_lines(tmp_path / case / "1.csv", csv_lines(tracks))
        trainer("predict", "--ckpt", run.latest, scene, "-o", tmp_path / case / "out")
        return read_forecast(tmp_path / case / "out/1.csv")[0]

    tracks, lanes = make_tracks(50), make_town()
    paths = forecast("whole", tracks, lanes)
    assert (forecast("past", {key: track[:20] for key, track in tracks.items()}, lanes) == paths).all()
    assert not np.allclose(forecast("other map", tracks, make_town(1)), paths, rtol=0, atol=1e-3)
    angle = 0 if "devkit" in name else 2.5  # The devkit's network is told the heading in the city.
    elsewhere = forecast("moved", *moved(tracks, lanes, angle, (4e5, 6e6)))
    np.testing.assert_allclose(elsewhere, paths @ rotation(angle) + (4e5, 6e6), rtol=0, atol=2e-3)
    colours = {colour for _, colour in Image.open(tmp_path / "whole/out/1.png").getcolors(1 << 20)}
    assert colours > {(200, 200, 200), (90, 140, 220), (20, 160, 70), (235, 0, 0), (0, 0, 0)}


def test_a_model_that_learnt_from_lanes_asks_for_the_map(new_run, recipe, tmp_path):
    predict = ["predict", "--ckpt", new_run(recipe=recipe).train(*NARROW).latest, "-o", tmp_path / "out"]
    scene = write_lines(tmp_path / "1.csv", csv_lines(make_tracks(0)))
    refused(*predict, scene, naming=[scene, "predict.maps"])
    trainer(*predict, scene, "data.lanes=false")


@pytest.mark.long
def test_the_map_matters(new_run):
    recipe = {
        "family": "forecasting",
        "model": {"actor_width": 32, "map_width": 32},
        "data": {"path": "synthetic", "generated": {"samples": 8000, "val_samples": 200, "roads": 1}},
        "train": {"epochs": 1, "global_batch": 8, "micro_batch": 4, "clip_norm": 35},
        "optimizer": {"name": "adam", "lr": 0.002},
        "schedule": {"name": "one_cycle"},
    }
    seeing, blind = (new_run(k, recipe).train(f"data.lanes={k}", ranks=2).summary()["val"] for k in ("true", "false"))
    assert seeing["min_fde_1"] < 0.5 * blind["min_fde_1"]
    assert seeing["min_fde"] < blind["min_fde"]


def test_real_argoverse_2_scenes_are_learnt_by_heart(real_data, new_run, recipe, tmp_path):
    trainer("pack", "argoverse", real_data("argoverse2"), "-o", tmp_path / "data")
    settings = [f"data.path={tmp_path}/data", "data.val_split=train", "validate.every_epochs=0", "optimizer.name=adam"]
    run = new_run(recipe=recipe).train(*NARROW, *settings, "train.steps=80", "schedule.name=one_cycle")
    assert run.summary()["val"]["min_fde"] < run.summary()["val"]["constant_velocity_fde"]
    trainer("predict", "--ckpt", run.latest, real_data("argoverse2"), "-o", tmp_path / "out")
    assert [read_forecast(path)[0].shape for path in (tmp_path / "out").glob("*/*.csv")] == [(6, 60, 2)] * 4


@pytest.mark.long
def test_the_small_recipe_learns_real_scenes(real_data, tmp_path):
    """In 12 of its epochs."""
    trainer("pack", "argoverse", real_data("argoverse1"), "-o", tmp_path / "data/argoverse1")
    recipe = ROOT / "config/forecasting/small.yaml"
    trainer("-f", recipe, "train.epochs=12", "validate.every_epochs=0", cwd=tmp_path, ranks=2)
    scores = Run(tmp_path / "runs/small", {}).summary()["val"]
    assert scores["samples"] == 164
    assert scores["constant_velocity_fde"] == pytest.approx(5.23, abs=0.005)
    assert scores["min_fde"] <= 2.6
