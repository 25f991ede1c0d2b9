"""The devkit's YAML and command line. test/unit/translation_test.cpp has the table of its keys and of mistakes."""

import pytest
import torch
import yaml
from support import PAUSED, Run, assert_same_tensors, refused, trainer
from traffic import make_town, write_argoverse

RECIPE = {
    "experiment_name": "LaneGcn",
    "config_name": "base",
    "dataset_name": "Argoverse_forecast_Lanegcn",
    "train_data_dir": "av/train/data",
    "test_data_dir": "av/val/data",
    "optimizer": "adamW",
    "scheduler": "OneCycleLR",
    "lr": 0.001,
    "batch_size": 4,
    "epoch": 3,
    "num_workers": 3,
    "num_pred_points": 25,
    "loss_criteria": True,
    "n_actor": 16,
    "n_map": 16,
    "num_mods": 3,
    "supervision_angular": False,
}


@pytest.fixture
def script(tmp_path):
    write_argoverse(tmp_path / "av", make_town(), (("train", 8), ("val", 2)))

    def arguments(**changes):
        (tmp_path / "Config.yaml").write_text(yaml.safe_dump(RECIPE | changes))
        return ["--exp_file", "Config.yaml"]

    return arguments


def test_its_recipe_and_flags_work_unchanged(script, tmp_path):
    flags = ["-e", 1, "-s", 2, "-v", 1, "-ste", 2, "-se", 7, "--syncBN", "--local_rank=0", "--nprocs", 4]
    output = trainer(*script(), *flags, "train.stop_after_steps=3", cwd=tmp_path, ranks=2, status=PAUSED).stdout
    assert [output.count(text) for text in ("MPI decides", "no batch norm", "once for all runs")] == [2, 1, 2]
    assert "packing" not in trainer(*script(), *flags, "--resume", cwd=tmp_path).stdout
    run = Run(tmp_path / "checkpoints/LaneGcn/base", {})
    expected = {"seed": 7, "model.form": "devkit", "model.modes": 3, "model.future_steps": 25, "train.clip_norm": 35}
    expected |= {"train.micro_batch": 2, "optimizer.weight_decay": 0.01, "validate.best_by": "loss", "data.lanes": True}
    assert run.settings().items() >= expected.items()
    assert [len(run.metrics("train")), [line["epoch"] for line in run.metrics("val")]] == [6, [3]]

    second_epoch = run.folder / "checkpoints/epoch-2.safetensors"
    trainer(*script(), "--seed", 7, "--output_dir", "on", "-c", second_epoch, "--resume", cwd=tmp_path)
    assert_same_tensors(Run(tmp_path / "on/LaneGcn/base", {}).tensors(), run.tensors(), 0)
    for flag in ("--ckpt", "-pre"):
        trainer(*script(config_name=flag), flag, run.latest, "train.stop_after_steps=0", cwd=tmp_path, status=PAUSED)
        assert_same_tensors(Run(run.folder.with_name(flag), {}).weights(), run.weights(), 0)
    refused(*script(experiment_name="VectorNet"), "--pretrained", run.latest, naming=["another model"], cwd=tmp_path)


def test_its_vectornet_in_half_precision_and_changed_files(script, tmp_path):
    arguments = script(experiment_name="VectorNet", scheduler=None, optimizer="SGD", hidden_size=32, epoch=1)
    trainer(*arguments, "--fp16", cwd=tmp_path)
    settings = Run(tmp_path / "checkpoints/VectorNet/base", {}).settings()
    assert [settings[key] for key in ("train.precision", "schedule.name", "model.width")] == ["fp16", "cosine", 32]
    (tmp_path / "av/train/data/0.csv").unlink()
    assert "7 samples" in trainer(*arguments, "-o", "fewer", cwd=tmp_path).stdout


def test_a_run_that_began_with_the_earlier_reading_of_the_recipe_keeps_it(script, tmp_path):
    arguments = script(loss_criteria=None)
    earlier = ["validate.best_by=min_fde", "validate.start_epoch=2", "train.stop_after_steps=1"]
    trainer(*arguments, *earlier, cwd=tmp_path, status=PAUSED)
    trainer(*arguments, "--start_eval", 2, cwd=tmp_path)
    run = Run(tmp_path / "checkpoints/LaneGcn/base", {})
    assert ([line["epoch"] for line in run.metrics("val")], run.summary()["best"]["score"]) == ([2, 3], "min_fde")


def test_its_checkpoints_and_pickled_scenes_get_advice_that_works(script, tmp_path):
    torch.save({"start_epoch": 3, "model": {"module.backbone.weight": torch.ones(2)}}, tmp_path / "theirs.pth")
    for flags in (["--ckpt"], ["--resume", "--ckpt"]):
        error = refused(*script(), *flags, "theirs.pth", cwd=tmp_path, naming=["Devkit", "from scratch"])
        assert "model.pretrained" not in error
    (tmp_path / "pickled").mkdir()
    (tmp_path / "pickled/1.pkl").write_bytes(b"")
    refused(*script(train_data_dir="pickled"), cwd=tmp_path, naming=["pickled scenes", "folder of CSV files"])


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ({"lr": "fast"}, ["Config.yaml:", "(lr)"]),
        ({"train_data_dir": "nowhere"}, ["nowhere does not exist"]),
    ],
)
def test_a_bad_recipe_is_refused(script, tmp_path, change, naming):
    refused(*script(**change), naming=naming, cwd=tmp_path)
    assert not (tmp_path / "checkpoints").exists()
