import json

import pytest
from support import ROOT, refused, trainer

BAD_SETTINGS = {
    "train.epohcs=2": ["train.epohcs", "did you mean 'train.epochs'"],
    "lr=0.1": ["did you mean 'optimizer.lr'"],
    "model.arch=resnet51": ["model.arch", "resnet50"],
    "train.micro_batch=-1": ["train.micro_batch"],
    "family=clasification": ["did you mean 'classification'"],
    "data.path=/no/such/folder": ["data.path", "/no/such/folder"],
    "data.path=": ["data.path"],
    "data.val_split=test": ["test"],
    "validate.best_by=miou": ["validate.best_by", "top1"],
    "train.device=cuda": ["train.device"],
    "schedule.name=step": ["schedule.milestones"],
    "data.mean=[1,2]": ["data.mean"],
    "bench.stpes=3": ["bench.steps"],
    "epochs": ["KEY=VALUE"],
    "--out=x": ["--out"],
}


@pytest.mark.parametrize("argument", BAD_SETTINGS)
def test_bad_settings_stop_before_anything_is_written(new_run, argument):
    run = new_run()
    refused(*run.arguments(argument), naming=BAD_SETTINGS[argument])
    assert not run.folder.exists()


def test_an_error_on_every_rank_is_printed_once_with_its_line(tmp_path):
    (tmp_path / "a.yaml").write_text("data: {path: synthetic}\ntrain:\n  micro_bacth: 4\n")
    refused("-f", tmp_path / "a.yaml", ranks=3, cwd=tmp_path, naming=["a.yaml:3", "train.micro_batch"])
    refused("-f", tmp_path / "absent.yaml", ranks=3, naming=["absent.yaml"])
    refused("-f", tmp_path, naming=[tmp_path])


def test_commands_and_flags_are_not_guessed(tmp_path):
    refused("evl", naming=["did you mean 'eval'"])
    refused("eval", "--ck", "x", naming=["--ckpt"])
    refused("eval", naming=["--ckpt"])
    refused("pack", "imagefolde", tmp_path, "-o", tmp_path / "data", naming=["imagefolder"])
    refused("pack", "imagefolder", tmp_path / "absent", "-o", tmp_path / "data", naming=["absent"])
    refused("pack", "imagefolder", tmp_path, "-o", tmp_path / "data", naming=[tmp_path, "no images"])
    refused("pack", "idx", tmp_path, "-o", tmp_path / "data", "--root", "x", naming=["--root"])


@pytest.mark.parametrize(
    "command",
    ["train", "pack", "eval", "inspect", "bench", "settings", "export", "doctor", "report", "predict", "selftest"],
)
def test_help_has_an_example(command):
    assert f"  {command} " in trainer("--help").stdout
    assert "Example: " in trainer(command, "--help").stdout


def test_threads_follow_the_mask_unless_set(new_run, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    confined = trainer("-c", "0", "trainer", *new_run("a").arguments("train.threads="), program="taskset").stdout
    assert "1 compute thread " in confined
    assert "CPUs 0\n" in confined
    assert "3 compute threads" in new_run("b").train("train.threads=", env={"OMP_NUM_THREADS": "3"}).output


def test_eval_refuses_another_model_and_keeps_other_files(new_run):
    run = new_run().train("model.blocks=[2,1]")
    refused("eval", "--ckpt", run.latest, "model.widths=[8,32]", naming=[run.latest, "shape"])
    refused("eval", "--ckpt", run.latest, "model.blocks=[1,1]", naming=[run.latest, "layer1.1"])
    refused("eval", "--ckpt", run.latest, "--json", run.latest, naming=[run.latest, "will not be overwritten"])
    assert "38 samples" in trainer("eval", "--ckpt", run.latest, "--split", "train").stdout


def test_bench_adds_to_its_result_file_and_loses_nothing(tmp_path):
    results = tmp_path / "results.json"
    results.write_text('{"other": {"perf8": 1}}')
    bench = ["bench", "-f", ROOT / "config/classification/fashion.yaml", "data.path=synthetic", "--output", results]
    bench += ["bench.steps=3", "train.global_batch=8", "train.micro_batch=4"]
    trainer(*bench)
    trainer(*bench, ranks=2)
    written = json.loads(results.read_text())
    assert written["other"] == {"perf8": 1}
    assert min(written["resnet_small"]["perf1"], written["resnet_small"]["perf2"]) > 0
    assert written["resnet_small"]["details2"]["samples"] == 24

    refused(*bench, "optimizer.name=adam", naming=[results, "--force", "optimizer.name"])
    assert json.loads(results.read_text()) == written
    trainer(*bench, "optimizer.name=adam", "--force")
    results.write_text("{broken")
    refused(*bench, naming=[results])
    assert results.read_text() == "{broken"
