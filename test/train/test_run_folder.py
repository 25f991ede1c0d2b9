import json
import os
import pty
import subprocess

import pytest
from support import command, trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_the_folder_holds_what_the_contract_says(new_run, tmp_path):
    settings = ["train.epochs=6", "data.generated.samples=400", "train.log_every=10", "data.train.color_jitter=[]"]
    run = new_run().train(
        *settings, "schedule.name=cosine", "checkpoint.keep=2", "checkpoint.archive_every_epochs=4", ranks=2
    )
    names = {path.name for path in run.folder.iterdir()}
    assert names == {"config.yaml", "train.log", "metrics.jsonl", "summary.json", "tensorboard", "checkpoints", ".lock"}
    kept = {path.stem for path in (run.folder / "checkpoints").iterdir()}
    assert kept == {"latest", "best", "epoch-4", "step-125", "step-150"}

    summary, scores = run.summary(), run.metrics("val")
    assert {"status", "step", "ranks", "commit", "weights_hash", "samples_per_second", "val"} <= summary.keys()
    assert (summary["status"], summary["step"]) == ("finished", 150)
    assert summary["val"]["top1"] > 0.8
    assert [line["epoch"] for line in scores] == [1, 2, 3, 4, 5, 6]
    assert all({"step", "epoch", "loss", "lr", "top1", "top5"} <= line.keys() for line in scores + run.metrics("train"))
    assert run.settings()["model.classes"] == 7
    assert "rank 1: host" in (run.folder / "train.log").read_text()

    trainer("inspect", run.folder / "checkpoints/best.safetensors", "--json", tmp_path / "best.json")
    assert (
        json.loads((tmp_path / "best.json").read_text())["step"] == max(scores, key=lambda line: line["top1"])["step"]
    )
    trainer("inspect", run.latest, "--json", tmp_path / "latest.json")
    assert json.loads((tmp_path / "latest.json").read_text())["weights_hash"] == summary["weights_hash"]

    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    for split, name in (("train", "loss"), ("train", "lr"), ("val", "top1")):
        found = {event.step: event.value for event in events.Scalars(f"{split}/{name}")}
        assert found == pytest.approx({line["step"]: line[name] for line in run.metrics(split)})


def test_validation_follows_its_settings(new_run):
    run = new_run().train(
        "train.epochs=7", "validate.every_epochs=2", "validate.start_epoch=3", "validate.best_by=loss"
    )
    assert [line["epoch"] for line in run.metrics("val")] == [4, 6, 7]
    assert run.summary()["best"]["value"] == min(line["loss"] for line in run.metrics("val"))


def on_terminal(arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # That is how a terminal's output ends.
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    return shown.decode()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_terminal_gets_a_bar_and_a_batch_log_plain_lines(new_run, ranks):
    settings = ["train.steps=200", "validate.every_epochs=0"]
    watched = new_run("watched")
    shown = on_terminal(command(*watched.arguments(*settings), ranks=ranks))
    assert "[=" in shown
    assert "samples/s" in shown
    assert " left" in shown
    assert "step 100/200" not in shown
    assert "step 100/200" in (watched.folder / "train.log").read_text()

    logged = new_run("logged").train(*settings, ranks=ranks, env={"TERM": "xterm"}).output
    assert "\x1b" not in logged
    assert logged.count("step 100/200") == 1
