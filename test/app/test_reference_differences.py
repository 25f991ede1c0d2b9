"""What all the reference scripts' users meet: starting files, curves, and the scripts' layouts of checkpoints."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file
from support import ROOT, assert_same_tensors, json_of, refused, trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

POINTS = {
    "family": "points",
    "data": {"path": "synthetic", "input_points": 140, "generated": {"samples": 4, "val_samples": 2}},
    "train": {"steps": 2, "global_batch": 2, "micro_batch": 2, "threads": 1},
    "optimizer": {"name": "adam", "lr": 1e-4},
}
ISDNET = {
    "family": "segmentation",
    "model": {"classes": 3},
    "data": {"path": "synthetic", "generated": {"samples": 2, "val_samples": 1}, "train": {"crop": 32}},
    "train": {"steps": 1, "global_batch": 2, "threads": 1},
    "optimizer": {"lr": 0.001},
}


def test_a_run_refuses_another_starting_file(new_run, reference_run, tmp_path):
    first, other, moved = (tmp_path / f"{name}.safetensors" for name in ("first", "other", "moved"))
    save_file(reference_run().weights(), first)
    save_file({key: 2 * value for key, value in reference_run().weights().items()}, other)
    run = new_run().pause_at(1, "--ckpt", first)
    refused(*run.arguments("--ckpt", other), naming=[other, "would be ignored", "another -o"])
    refused(*run.arguments("--ckpt", tmp_path / "absent.pth"), naming=["absent.pth", "does not exist"])
    refused(*run.arguments("--ckpt", reference_run().latest, "--resume"), naming=["checkpoint.resume_from"])
    first.rename(moved)
    run.pause_at(2, "--ckpt", first).pause_at(3, "--ckpt", moved).pause_at(4, "--ckpt", run.latest, "--resume")
    shutil.copy(other, moved)
    refused(*run.arguments("--ckpt", moved), naming=[moved, "hash"])
    assert run.train().summary()["status"] == "finished"
    refused(*new_run("from_scratch").pause_at(1).arguments("--ckpt", other), naming=["without it"])


def test_a_run_of_the_release_refuses_a_starting_file_too(reference_run, tmp_path):
    folder = shutil.copytree(ROOT / "test/fixtures/v1", tmp_path / "v1")
    arguments = ["-f", "run/config.yaml", "-o", "run", "--ckpt", reference_run().latest]
    refused(*arguments, cwd=folder, naming=["would be ignored"])


def test_epoch_means_and_scores_by_class_reach_the_curves(new_run):
    run = new_run().pause_at(4, "train.steps=8").train("train.steps=8")
    steps = [line["loss"] for line in run.metrics("train")]
    means = {3: sum(steps[:3]) / 3, 6: sum(steps[3:6]) / 3, 8: sum(steps[6:]) / 2}
    assert {line["step"]: line["loss"] for line in run.metrics("epoch")} == pytest.approx(means)
    assert f"training mean of epoch 2: loss {means[6]:.4f}" in run.output
    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    assert {event.step: event.value for event in events.Scalars("epoch/loss")} == pytest.approx(means)
    names, recalls = range(7), run.summary()["val_details"]["class_recall"]
    assert [events.Scalars(f"val/class_recall/{name}")[-1].value for name in names] == pytest.approx(recalls)


def test_export_writes_the_layouts_of_the_scripts(reference_run, tmp_path):
    layouts = [
        (reference_run(), "state_dict", "module.", {"epoch": 2, "arch": "resnet_small"}, "best_acc1"),
        (reference_run(recipe=ISDNET), "model_state_dict", "", {"epoch": 1}, "miou"),
        (reference_run(recipe=POINTS), "model", "module.", {"epoch_index": 1}, "best_metrics"),
    ]
    for run, key, prefix, beside, score in layouts:
        trainer("export", "--ckpt", run.latest, "-o", tmp_path / f"{key}.pth", "--for-script")
        saved = torch.load(tmp_path / f"{key}.pth")
        assert_same_tensors(saved[key], {prefix + name: value for name, value in run.weights().items()}, 0)
        assert {name: saved[name] for name in beside} == beside
        metric = run.summary()["val"][run.settings()["validate.best_by"]]
        assert saved[score] == pytest.approx(metric * (100 if "acc" in score else 1))
    refused("export", "--ckpt", run.latest, "-o", tmp_path / "x.safetensors", "--for-script", naming=[".pth"])
    # These weights were not trained with the script's basis, so its layout must not change their meaning.
    scores = json_of(tmp_path, "eval", "-f", run.folder.with_suffix(".yaml"), "--ckpt", tmp_path / "model.pth")
    assert scores["chamfer"] == run.summary()["val"]["chamfer"]


def test_the_upsampling_scripts_weights_get_its_basis(new_run, reference_run, tmp_path):
    source = reference_run(recipe=POINTS)
    weights = {f"module.{key}": value for key, value in source.weights().items()}
    torch.save({"epoch_index": 7, "best_metrics": 1.5, "model": weights}, tmp_path / "theirs.pth")
    theirs = ["eval", "-f", source.folder.with_suffix(".yaml"), "--ckpt", tmp_path / "theirs.pth"]
    released = json_of(tmp_path, "eval", "--ckpt", source.latest, "model.basis=released")
    assert json_of(tmp_path, *theirs)["chamfer"] == released["chamfer"] != source.summary()["val"]["chamfer"]
    assert "set model.basis=released" in trainer(*theirs, "model.basis=per_point").stdout
    terms = released["cd_pc"] + released["cd_p1"] + released["cd_p2"] + 1000 * released["dz"]
    assert (terms, released["cd_p2"]) == pytest.approx((released["loss"], released["chamfer"]), rel=1e-5)

    run = new_run(recipe=POINTS).pause_at(1, "--ckpt", tmp_path / "theirs.pth")
    assert "need model.basis=released" in run.output
    assert run.train().settings()["model.basis"] == "released"
    # Release 089d0d6 started such a run with the other basis.
    begun = new_run("begun", POINTS).pause_at(1, "--ckpt", tmp_path / "theirs.pth", "model.basis=per_point")
    assert begun.train("--ckpt", tmp_path / "theirs.pth").settings()["model.basis"] == "per_point"


def test_a_model_may_have_a_name_of_its_own_in_results(new_run, tmp_path):
    bench = [
        "bench",
        *new_run().arguments()[:2],
        "bench.steps=2",
        "bench.warmup_steps=2",
        "--output",
        tmp_path / "r.json",
    ]
    trainer(*bench)
    trainer(*bench, "model.name=my net")
    assert list(json.loads((tmp_path / "r.json").read_text())) == ["resnet_small", "my net"]
