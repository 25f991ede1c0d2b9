"""SegMamba against PyTorch, and what its recipe needs. test/unit/segmamba_test.cpp has the check values."""

import nibabel
import numpy as np
import pytest
import torch
from models import make_model
from shard_files import read_split
from support import ROOT, assert_same_run, assert_same_tensors, json_of, refused, trainer
from torch.nn.functional import cross_entropy
from volumes import make_case, save

RECIPE = {
    "family": "volume",
    "model": {"arch": "segmamba", "width": 4, "depths": [1, 2, 0, 1]},
    "data": {"path": "synthetic", "patch": [16, 32, 64], "generated": {"val_samples": 1, "size": [16, 32, 64]}},
    "loss": {"dice_weight": 0},
    "train": {"steps": 2, "global_batch": 2, "micro_batch": 2, "replacement": True, "log_every": 1, "threads": 1},
    "optimizer": {"lr": 2**-6, "momentum": 0.9},
}
SUFFIXES = {"FLAIR": "-t2f", "T1": "-t1n", "T1ce": "-t1c", "T2": "-t2w"}


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [(["train.precision=fp64"], 1e-10), (["model.width=16", "model.recompute=false", "train.steps=1"], 2e-5)],
)
def test_steps_match_pytorch_which_loads_the_export(new_run, tmp_path, settings, tolerance):
    run = new_run(recipe=RECIPE).pause_at(0, *settings)
    trainer("export", "--ckpt", run.latest, "-o", tmp_path / "first.pth")
    weights = torch.load(tmp_path / "first.pth")
    model = make_model(run.settings()).to(weights["out.conv.conv.bias"].dtype)
    model.load_state_dict(weights, strict=True)
    run.train(*settings, traced=True)
    optimizer = torch.optim.SGD(model.parameters(), **RECIPE["optimizer"])
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        loss = cross_entropy(model(batch["images"].to(next(model.parameters())))[0], batch["labels"].long())
        assert line["loss"] == pytest.approx(loss.item(), abs=tolerance)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert_same_tensors(run.weights(), model.state_dict(), tolerance)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_one_hash_on_one_and_three_ranks_with_and_without_recomputation(new_run, precision):
    settings = [
        "train.reproducible=true",
        "train.global_batch=3",
        "train.micro_batch=1",
        f"train.precision={precision}",
    ]
    three = new_run("three", RECIPE).pause_at(1, *settings, ranks=3).train(*settings, "model.recompute=false", ranks=3)
    assert_same_run(three, new_run("one", RECIPE).train(*settings))


@pytest.mark.long
def test_the_simulated_gpu_replays_the_step(new_run):
    settings = [
        "model.depths=[0,0,1,1]",
        "model.width=2",
        "train.steps=5",
        "train.micro_batch=1",
        "train.global_batch=1",
    ]
    settings += ["train.tf32=false", "optimizer.lr=0.001"]
    run = new_run("gpu", RECIPE)
    assert "is not used" not in trainer(*run.arguments(*settings), program="simulated_trainer").stderr
    assert run.summary()["replayed_steps"] > 0
    assert_same_tensors(run.weights(), new_run("cpu", RECIPE).train(*settings).weights(), 2e-4)


def test_defaults_and_patches_that_do_not_fit(new_run):
    run = new_run(recipe=RECIPE).pause_at(0, "model.width=", "model.depths=[0,0,0,0]", "data.patch=[20,20,20]")
    assert (run.settings()["model.width"], run.settings()["data.patch"]) == (48, [32, 32, 32])
    assert "rounded up from [20, 20, 20]" in run.output


def test_the_published_recipe_gets_its_input_and_scores_regions(tmp_path):
    cases = {f"BraTS-{i}": make_case(i, (20, 24, 22), channels=4, labels=(1, 2, 3)) for i in range(5)}
    for name, (image, truth) in cases.items():
        image[:, :6] = image[:, :, :9, :9] = truth[:6] = 0
        for suffix, values in zip([*SUFFIXES.values(), "-seg"], [*image, truth], strict=True):
            save(tmp_path / f"brats/{name}/{name}{suffix}.nii.gz", values, spacing=(1, -1, -1))
    recipe = ROOT / "config/volume/segmamba_brats.yaml"
    flags = recipe.read_text().splitlines()[1].split()[7:]
    pack = ["pack", "brats", tmp_path / "brats", "-o"]
    trainer(*pack, tmp_path / "data", *flags)
    first = read_split(tmp_path / "data/train")["BraTS-0"]
    box = cases["BraTS-0"][0][[3, 0, 1, 2], 6:]
    np.testing.assert_allclose(first["image"], [(each - each.mean()) / each.std() for each in box], atol=1e-5)
    refused(*pack, tmp_path / "bad", "--channels", "T2,T1", naming=["--channels", "FLAIR"])
    refused(*pack, tmp_path / "bad", "--z-score", "all", naming=["--z-score", "box"])

    small = ["-f", recipe, "model.width=2", "data.patch=[32,32,32]", "train.steps=2", "validate.mirror=false"]
    output = trainer(*small, f"data.path={tmp_path / 'data'}", "-o", tmp_path / "run").stdout
    assert "published weights" not in output
    scores = json_of(tmp_path, "eval", "--ckpt", tmp_path / "run")
    (name,) = scores["cases"]
    trainer("predict", "--ckpt", tmp_path / "run", tmp_path / "brats" / name, "-o", tmp_path / "out")
    predicted = np.asarray(nibabel.load(tmp_path / f"out/{name}.nii.gz").dataobj).T
    masks = [[np.isin(each, labels) for each in (predicted, cases[name][1])] for labels in ([1, 3], [1, 2, 3], [3])]
    assert scores["class_names"] == ["TC", "WT", "ET"]
    assert scores["class_dice"] == pytest.approx([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks])

    trainer(*pack, tmp_path / "usual")
    assert "--z-score box" in trainer(*small, f"data.path={tmp_path / 'usual'}", "-o", tmp_path / "other").stdout
