"""Training against PyTorch, scores against SciPy, and predictions."""

import json

import numpy as np
import pytest
import torch
from clouds import on_sphere, read_geometry, write_cloud
from models import make_model
from PIL import Image
from scipy.spatial.distance import cdist
from support import ROOT, Run, assert_has_scores, assert_same_tensors, refused, trainer

RECIPE = {
    "family": "points",
    "data": {
        "path": "synthetic",
        "generated": {"samples": 5, "val_samples": 1},
        "input_points": 140,
        "target_points": 301,
    },
    "train": {"steps": 2, "global_batch": 2, "micro_batch": 2, "log_every": 1, "threads": 1},
    "optimizer": {"lr": 1e-6, "momentum": 0},
}


def in_pytorch(run, variant="stock"):
    model = make_model(run.settings() | {"train.device": "cpu"}, variant).to(
        run.weights()["decoder.mlp_1.mlp.0.bias"].dtype
    )
    model.load_state_dict(run.weights(), strict=True)
    return model


def pack_pairs(tmp_path, split, pairs):
    for name, clouds in pairs.items():
        for role, cloud in zip(("input", "gt"), clouds, strict=True):
            write_cloud(tmp_path / split / role / f"{name}.npy", cloud)
    trainer("pack", "points", tmp_path / split, "-o", tmp_path / "data", "--split", split, "--min-points", 2)
    return f"data.path={tmp_path / 'data'}"


@pytest.mark.parametrize(
    ("settings", "variant", "tolerance"),
    [
        (["train.precision=fp64", "data.input_points=520", "train.steps=1"], "stock", 1e-10),
        (["train.precision=fp64", "model.basis=released"], "eager", 1e-10),
        (["train.precision=fp64"], "rewritten", 1e-10),
        (["train.steps=1"], "stock", 1e-5),
    ],
)
def test_steps_match_pytorch(new_run, settings, variant, tolerance):
    run = new_run(recipe=RECIPE).pause_at(0, *settings)
    model = in_pytorch(run, variant)
    run.train(*settings, traced=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        terms = model(*(batch[name].to(next(model.parameters())) for name in ("inputs", "targets")))
        assert {name: line[name] for name in terms} == pytest.approx(
            {k: v.item() for k, v in terms.items()}, rel=10 * tolerance
        )
        optimizer.zero_grad()
        terms["loss"].backward()
        optimizer.step()
    assert_same_tensors(run.weights(), model.state_dict(), tolerance)
    assert len(run.weights()) == 244


def test_any_rank_count_gives_one_run_and_frozen_parameters_cost_nothing(new_run):
    settings = [
        "train.precision=fp64",
        "train.global_batch=3",
        "train.micro_batch=1",
        "optimizer.name=adam",
        "optimizer.eps=1e-3",
    ]
    one, three = (new_run(f"run{ranks}", RECIPE).train(*settings, ranks=ranks) for ranks in (1, 3))
    assert_same_tensors(three.tensors(), one.tensors(), 1e-7)
    moments = [tensor.numel() for name, tensor in one.tensors().items() if "exp_avg_sq" in name]
    assert sum(moments) == 5_528_296 - 44_224


def test_a_paused_run_ends_with_the_same_bits(new_run):
    settings = ["train.steps=3", "train.threads=2", "optimizer.name=adam", "optimizer.lr=1e-3"]
    paused = new_run("paused", RECIPE).pause_at(1, *settings).train(*settings)
    assert_same_tensors(paused.tensors(), new_run("unbroken", RECIPE).train(*settings).tensors(), 0)


@pytest.mark.parametrize("keep", ["random", "first"])
def test_clouds_are_shuffled_thinned_filled_and_mirrored_together(new_run, tmp_path, keep):
    long, short, target = (np.abs(on_sphere(seed, count)) for seed, count in enumerate((200, 50, 400)))
    data = pack_pairs(tmp_path, "train", {"long": (long, target), "short": (short, target)})
    run = new_run(recipe=RECIPE).train(data, f"data.keep={keep}", "train.steps=10", traced=True)
    mirrors, starts = set(), set()
    for batch in run.batches():
        for cloud, dense in zip(batch["inputs"].numpy(), batch["targets"].numpy(), strict=True):
            signs = np.sign(cloud[0])
            found, kept = ({tuple(point) for point in points * signs} for points in (cloud, dense))
            assert (len(cloud), len(kept)) == (140, 301)
            assert kept < set(map(tuple, target))
            if found != set(map(tuple, short)):
                assert found < set(map(tuple, long))
                assert (found == set(map(tuple, long[:140]))) == (keep == "first")
            mirrors.add(tuple(signs))
            starts.add(abs(cloud[0, 0]))
    assert mirrors == {(x, 1, z) for x in (-1, 1) for z in (-1, 1)}
    assert len(starts) > 10


def scores_by_scipy(sparse, dense, target):
    def gaps(cloud):
        distances = cdist(cloud, target, "sqeuclidean")
        return distances.min(1), distances.min(0)

    precision, recall = ((side < 0.2**2).mean() for side in gaps(dense))
    return {
        "chamfer": 1000 * sum(side.mean() for side in gaps(dense)),
        "chamfer_input": 1000 * sum(side.mean() for side in gaps(sparse)),
        "hausdorff": 1000 * sum(side.max() for side in gaps(dense)),
        "fscore": 2 * precision * recall / (precision + recall),
    }


def test_scores_are_scipys_on_any_rank_count(new_run, tmp_path):
    pairs = {
        f"{'aab'[i % 3]}/{i}": (on_sphere(i, 130 + 7 * i), on_sphere(9 + i, 300 - i) * (1 + i / 50)) for i in range(5)
    }
    pack_pairs(tmp_path, "train", pairs)
    run = new_run(recipe=RECIPE).train(pack_pairs(tmp_path, "val", pairs), "validate.fscore_distance=0.2")
    assert run.summary()["best"]["score"] == "chamfer"

    def evaluate(*settings, ranks=None):
        trainer("eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", *settings, ranks=ranks)
        return json.loads((tmp_path / "val.json").read_text())

    for ranks in (2, 3):
        assert_has_scores(evaluate(ranks=ranks), run.summary()["val"] | run.summary()["val_details"])
    model = in_pytorch(run).eval().requires_grad_(False)
    cases = [
        (sparse, model.upsample(torch.tensor(sparse[None]))[1][0].numpy(), target) for sparse, target in pairs.values()
    ]
    centred = [[cloud - cloud.mean(0) for cloud in case] for case in cases]
    in_sphere = [[cloud / np.linalg.norm(cloud, axis=1).max() for cloud in case] for case in centred]
    for found, clouds in ((run.summary()["val"], cases), (evaluate("validate.unit_sphere=true"), in_sphere)):
        rows = [scores_by_scipy(*case) for case in clouds]
        for name in rows[0]:
            values = np.array([row[name] for row in rows])
            assert found[name] == pytest.approx(values.mean(), rel=1e-4)
            assert found[f"class_{name}"] == pytest.approx([values[[0, 1, 3, 4]].mean(), values[2]], rel=1e-4)


def test_the_unsquared_loss_averages_both_ways(new_run):
    run = new_run(recipe=RECIPE).train("loss.chamfer=unsquared", "train.steps=1", traced=True)
    distances = torch.cdist(*(run.batches()[0][name].double() for name in ("inputs", "targets")))
    assert run.metrics("train")[0]["cd_pc"] == pytest.approx(
        500 * (distances.amin(1).mean() + distances.amin(2).mean()), rel=1e-5
    )


def test_a_checkpoint_of_the_reference_script_loads(new_run, tmp_path):
    given = make_model({"model.arch": "pscu", "model.basis": "released"}).state_dict()
    torch.save(
        {"epoch_index": 9, "best_metrics": 0.5, "model": {f"module.{k}": v for k, v in given.items()}},
        tmp_path / "best.pth",
    )
    run = new_run(recipe=RECIPE).pause_at(0, f"model.pretrained={tmp_path}/best.pth")
    assert_same_tensors(run.weights(), given, 0)


def test_predictions_keep_the_frame_and_format_of_their_input(new_run, tmp_path):
    run = new_run(recipe=RECIPE).pause_at(0, "train.precision=fp64")
    cloud = np.float64(on_sphere(0, 140))
    cloud -= cloud.mean(0)
    cloud /= np.linalg.norm(cloud, axis=1).max()
    expected = in_pytorch(run).eval().upsample(torch.tensor(cloud[None]))[1][0].detach().numpy()
    frames = {
        "a.xyz": (25, [4e5, 6e6, 80]),
        "b.ply": (1e-3, 0),
        "c.pcd": (1, [2, 0, 0]),
        "d.npy": (7, 9e5),
        "e.h5": (3, 1),
    }
    for name, (scale, shift) in frames.items():
        write_cloud(tmp_path / "in" / name, np.vstack([[np.nan] * 3, cloud * scale + shift]))
    predict = ["predict", "--ckpt", run.latest, "-o", tmp_path / "out"]
    trainer(*predict, tmp_path / "in", ranks=2)
    for name, (scale, shift) in frames.items():
        found, _ = read_geometry(tmp_path / "out" / name.replace(".h5", ".ply"))
        np.testing.assert_allclose((found - shift) / scale, expected, atol=1e-5)
    before, after = np.hsplit(np.asarray(Image.open(tmp_path / "out/a.png")).min(2) < 255, 2)
    assert 0 < before.sum() < after.sum()
    refused(*predict, write_cloud(tmp_path / "few.xyz", cloud[:100]), naming=["few.xyz", "100 points"])


def test_a_large_cloud_goes_by_patches(new_run, tmp_path):
    """Untrained, a child is within the radius of a patch or two from its parent."""
    cloud = np.random.default_rng(0).random((1000, 3)) * [100, 1, 1]
    run = new_run(recipe=RECIPE).pause_at(0)
    done = trainer(
        "predict",
        "--ckpt",
        run.latest,
        write_cloud(tmp_path / "rail.xyz", cloud),
        "-o",
        tmp_path / "out",
        "predict.format=npy",
    )
    assert "15 patches" in done.stdout
    steps = np.linalg.norm(np.load(tmp_path / "out/rail.npy").reshape(1000, 4, 3) - cloud[:, None], axis=2)
    assert 0 < steps.min() < steps.max() < 10


@pytest.mark.long
def test_the_small_recipe_learns_real_meshes(real_data, tmp_path):
    """In half an epoch. Four copies of the input would score 1."""
    trainer("pack", "meshes", real_data("shapes-obj"), "-o", tmp_path / "data/shapes")
    trainer("-f", ROOT / "config/points/small.yaml", "train.steps=45", cwd=tmp_path, ranks=2)
    scores = Run(tmp_path / "runs/small", {}).summary()["val"]
    assert (scores["samples"], len(scores["class_chamfer"])) == (40, 11)
    assert scores["chamfer"] < 0.9 * scores["chamfer_input"]
