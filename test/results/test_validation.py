"""Interrupted validations, and the choice of the best checkpoint."""

import json
import os
import signal

import pytest
from live import FAULTY, Live, wait_for, with_faults
from support import PAUSED, assert_same_run, command, json_of, refused, snapshot, trainer

SLOW = ["train.steps=3", "data.generated.val_samples=200", "train.reproducible=true"]
VOLUME = {
    "family": "volume",
    "model": {"width": 4},
    "data": {"path": "synthetic", "patch": [16, 16, 16], "generated": {"samples": 4, "val_samples": 1}},
    "train": {"steps": 2, "global_batch": 2, "micro_batch": 1, "threads": 1},
    "validate": {"every_epochs": 0},
}
HOURS_OF_WINDOWS = ["data.generated.size=[200,200,200]", "validate.mirror=true"]


@pytest.mark.parametrize("keeps_progress", [False, True])
def test_a_kill_in_a_validation_loses_no_step(new_run, reference_run, keeps_progress):
    run = new_run(recipe=FAULTY)
    often = ["checkpoint.every_minutes=0.002"] * keeps_progress
    with Live(with_faults(run.arguments(*SLOW, *often), "slow_validation 200")) as job:
        job.wait_for("scoring a batch")
        wait_for(lambda: not keeps_progress or (run.folder / "validation.partial").exists())
    run.train(*SLOW, ranks=2, program="test_trainer")
    assert "resuming after step 3 of 3" in run.output
    assert ("continuing the validation" in run.output) == keeps_progress
    expected = reference_run(*SLOW, recipe=FAULTY, program="test_trainer")
    assert_same_run(run, expected)
    assert run.summary()["val_details"] == expected.summary()["val_details"]
    assert not (run.folder / "validation.partial").exists()


def test_kept_batches_of_other_settings_are_not_used(new_run):
    run = new_run(recipe=FAULTY)
    with Live(with_faults(run.arguments(*SLOW, "checkpoint.every_minutes=0.002"), "slow_validation 200")):
        wait_for((run.folder / "validation.partial").exists)
    assert "continuing" not in run.train(*SLOW, "validate.mirror=true", program="test_trainer").output


def test_ctrl_c_interrupts_a_sliding_window(new_run):
    run = new_run(recipe=VOLUME)
    with Live(["env", "--default-signal=INT", *command(*run.arguments(*HOURS_OF_WINDOWS))]) as job:
        job.wait_for("validating")
        os.kill(job.process.pid, signal.SIGINT)
        assert "with its validation still to do, because rank 0" in job.finish(PAUSED)
    assert "Ctrl-C" in run.summary()["reason"]


@pytest.mark.timing
def test_a_sliding_window_counts_as_progress(new_run):
    limits = ["train.timeout_seconds=3", "train.slow_timeout_seconds=3"]
    run = new_run(recipe=VOLUME)
    with Live(command(*run.arguments("data.generated.size=[128,128,128]", "validate.mirror=true", *limits))) as job:
        job.wait_for("validating")  # The first such line comes after 10 s.


def test_another_metric_starts_a_new_best_and_keeps_the_old_one(new_run):
    run = new_run(recipe=VOLUME).pause_at(2, "train.steps=4", "validate.every_epochs=1")
    former = run.latest.with_stem("best").read_bytes()
    run.train("train.steps=4", "validate.patches=2")
    assert run.summary()["best"]["score"] == "patch_dice"
    assert run.latest.with_stem("best-by-dice").read_bytes() == former


def test_outputs_that_are_not_finite_are_never_best(new_run):
    run = new_run().train("train.steps=1", "optimizer.lr=1e30")
    assert "cannot be the best" in run.output
    assert (run.summary()["best"], run.latest.with_stem("best").exists()) == (None, False)


@pytest.mark.parametrize("is_beside", [True, False])
def test_a_run_from_another_runs_checkpoint_ends_with_the_best_that_it_records(new_run, tmp_path, is_beside):
    worsening = ["train.steps=9", "validate.best_by=loss", "optimizer.lr=3"]
    first = new_run("first").pause_at(7, *worsening)
    if not is_beside:
        first.latest.with_stem("best").unlink()
    second = new_run("second").train(*worsening, f"checkpoint.resume_from={first.latest}")
    best = json_of(tmp_path, "inspect", second.latest.with_stem("best"))
    assert (best["step"], best["best"]) == (second.summary()["best"]["step"], second.summary()["best"])
    assert ("is not beside it" in second.output) != is_beside


def test_a_finished_run_with_only_its_best_checkpoint_stays_finished(new_run):
    settings = ["train.steps=9", "optimizer.lr=0", "validate.best_by=top5", "data.generated.classes=3"]
    run = new_run().train(*settings)
    assert run.summary()["best"]["step"] == 3
    for path in run.latest.parent.iterdir():
        if path.stem != "best":
            path.unlink()
    before = snapshot(run.folder)
    assert "has already finished its 9 steps" in run.train(*settings).output
    refused(*run.arguments(*settings, "train.steps=12", "--allow-change"), naming=["step 9", "checkpoint.resume_from"])
    assert snapshot(run.folder) == before
    assert json.loads(before[run.folder / "summary.json"])["status"] == "finished"


def test_the_status_file_has_the_latest_outcome(new_run, tmp_path):
    env = {"LOCKSTEP_STATUS_FILE": str(tmp_path / "word")}
    new_run().pause_at(2, env=env).train(env=env)
    assert (tmp_path / "word").read_text() == "finished\n"


def test_advice_and_errors_name_what_can_be_changed(new_run):
    output = new_run().train("data.generated.samples=6", "train.global_batch=12", "train.steps=1", ranks=3).output
    assert "because an epoch has only 6 samples" in output
    refused(*new_run("huge").arguments("train.clip_norm=1e300"), naming=["train.clip_norm", "float32"])
    limited = ("prlimit", "--as=4000000000", "--stack=8388608", "trainer")
    done = trainer(*new_run("threads").arguments("data.workers=1024"), status=1, program=limited)
    assert "data.workers" in done.stderr
