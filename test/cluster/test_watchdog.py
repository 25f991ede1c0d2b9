"""Real jobs that hang or lag. test/unit/verdicts_test.cpp has the table of what each state of the ranks means."""

import os
import re
import signal
import socket

import pytest
from live import FAULTY, Live, error_of, output_of, with_faults
from support import assert_same_run

HOST = socket.gethostname()
ENDLESS = ("train.steps=1000000", "validate.every_epochs=0", "train.timeout_seconds=3")


@pytest.mark.parametrize("stopped", [[2], [0, 1]])
def test_a_stopped_rank_is_named(new_run, stopped):
    """Rank 0 judges. If it is stopped, the lowest rank that answers takes its place."""
    run = new_run(recipe=FAULTY)
    with Live(with_faults(run.arguments(*ENDLESS), *["slow_compute 20"] * 4)) as job:
        job.wait_for("step 20/")
        for rank in stopped:
            os.kill(job.ranks()[rank], signal.SIGSTOP)
        error = job.error()
    assert re.findall(rf"rank (\d) on {HOST} has been silent", error) == [str(rank) for rank in stopped]
    assert "train.timeout_seconds=3" in error
    assert re.search(r"was last (computing|waiting for data) in step \d+", error)
    assert error.removeprefix("error: ") in (run.folder / "train.log").read_text()
    assert run.summary()["status"] == "failed"


def test_the_last_rank_of_a_job_that_was_taken_for_dead_writes_nothing(new_run):
    run = new_run(recipe=FAULTY)
    with Live(with_faults(run.arguments(*ENDLESS), *["slow_compute 20"] * 2)) as job:
        job.wait_for("step 20/")
        os.kill(job.ranks()[0], signal.SIGSTOP)
        (run.folder / "new").write_text("process 1 on elsewhere\n0\n")
        (run.folder / "new").replace(run.folder / ".lock")
        assert "rank 0 on" in job.error()
    assert run.summary()["status"] == "running"
    assert "error" not in (run.folder / "train.log").read_text()


def test_a_stalled_rank_is_named_with_its_phase_and_the_restart_finishes(new_run):
    run, settings = new_run(recipe=FAULTY), ["checkpoint.every_steps=1", "data.workers=0", "train.drop_last=true"]
    error = error_of(with_faults(run.arguments(*settings, "train.timeout_seconds=3"), "", "stall_compute 5"))
    assert re.search("summing gradients in step 3 has not ended .*rank 1 on .* has been computing in step 3", error)
    options = {"program": "test_trainer", "ranks": 2}
    assert_same_run(run.train(*settings, **options), new_run("unbroken", FAULTY).train(*settings, **options))


def test_a_job_in_which_nobody_waits_but_nothing_moves_ends_too(new_run):
    arguments = new_run(recipe=FAULTY).arguments("train.timeout_seconds=1", "train.slow_timeout_seconds=5")
    error = error_of(with_faults([*arguments, "data.workers=0", "train.drop_last=true"], "stall_data 40"))
    assert "train.slow_timeout_seconds=5" in error
    assert re.search("rank 0 on .* has been waiting for data in step 3", error)


@pytest.mark.timing
def test_a_long_validation_is_no_hang(new_run):
    arguments = new_run(recipe=FAULTY).arguments("train.steps=2", "train.timeout_seconds=1.5", "validate.batch=21")
    assert "finished 2 steps" in output_of(with_faults(arguments, "slow_validation 6000", ""))


def test_a_job_that_was_suspended_as_a_whole_goes_on(new_run):
    arguments = new_run(recipe=FAULTY).arguments("train.steps=20", "train.timeout_seconds=3")
    with Live(with_faults(arguments, "slow_compute 50", "")) as job:
        job.wait_for("step 2/")
        ranks = job.ranks().values()
        for rank in ranks:
            os.kill(rank, signal.SIGSTOP)
        output_of(["sleep", 5])
        for rank in ranks:
            os.kill(rank, signal.SIGCONT)
        job.finish(0)


@pytest.mark.timing
def test_a_straggler_is_named_with_its_cause(new_run):
    arguments = new_run(recipe=FAULTY).arguments("train.steps=32", "validate.every_epochs=0", "train.drop_last=true")
    (warning,) = re.findall("warning: .* times as long.*", output_of(with_faults(arguments, "", "slow_data 20")))
    assert f"rank 1 on {HOST}" in warning
    assert "waits for data" in warning
