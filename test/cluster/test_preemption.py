import os
import signal
import time

import pytest
from live import FAULTY, Live, with_faults
from support import PAUSED, assert_same_run, trainer

LONG = ("train.steps=60", "train.log_every=7", "validate.every_epochs=5")


def finish_and_compare(run, reference_run, *settings, ranks):
    options = {"program": "test_trainer", "ranks": ranks}
    assert_same_run(run.train(*settings, **options), reference_run(*settings, recipe=FAULTY, **options))


@pytest.mark.parametrize(("name", "rank"), [("SIGUSR1", None), ("SIGUSR2", 0), ("SIGTERM", 2), ("STOP", None)])
def test_a_request_to_any_rank_pauses_all_and_loses_nothing(new_run, reference_run, name, rank):
    run = new_run(recipe=FAULTY)
    with Live(with_faults(run.arguments(*LONG), *["slow_compute 100"] * 3)) as job:
        job.wait_for("step 7/60")
        if name == "STOP":
            (run.folder / "STOP").touch()
        else:
            os.kill(job.process.pid if rank is None else job.ranks()[rank], getattr(signal, name))
        output = job.finish(PAUSED)
    summary = run.summary()
    assert (summary["status"], 7 <= summary["step"] < 60) == ("paused", True)
    assert f"paused after step {summary['step']} " in output
    assert name in summary["reason"]
    assert rank is None or f"rank {rank} " in summary["reason"]
    assert not (run.folder / "STOP").exists()
    finish_and_compare(run, reference_run, *LONG, ranks=3)


def test_a_validation_is_cut_short_and_made_up_for(new_run, reference_run):
    run, settings = new_run(recipe=FAULTY), ["train.steps=3", "data.generated.val_samples=4000"]
    with Live(with_faults(run.arguments(*settings), "slow_validation 1000", "")) as job:
        job.wait_for("scoring a batch")
        os.kill(job.ranks()[1], signal.SIGUSR1)  # The other must get to hear of it.
        assert "after step 3 of 3, with its validation still to do" in job.finish(PAUSED)
    assert run.metrics("val") == []
    finish_and_compare(run, reference_run, *settings, ranks=2)


@pytest.mark.parametrize("clock", ["max_minutes", "end time"])
def test_even_a_clock_that_has_run_out_lets_each_attempt_get_on(new_run, reference_run, clock):
    run, reached = new_run(), []
    limit = ["train.max_minutes=1e-9"] if clock == "max_minutes" else []
    env = {} if limit else {"SLURM_JOB_END_TIME": str(int(time.time()))}
    for status in [PAUSED] * 6 + [0]:
        reached.append(run.train(*limit, status=status, env=env).summary()["step"])
    assert reached == [1, 2, 3, 3, 4, 5, 5]
    assert_same_run(run, reference_run())


def test_a_distant_end_changes_nothing(new_run):
    new_run().train("train.max_minutes=60", env={"SLURM_JOB_END_TIME": str(int(time.time()) + 3600)})


@pytest.mark.parametrize(
    ("settings", "status", "word"),
    [
        ([], 0, "finished"),
        (["train.stop_after_steps=1"], PAUSED, "paused"),
        (["no.such=1"], 2, "bad_input"),
        (["optimizer.lr=1e30"], 1, "diverged"),
    ],
)
def test_the_outcome_is_recorded_for_scripts(new_run, tmp_path, settings, status, word):
    trainer(*new_run().arguments(*settings), ranks=2, status=status, env={"LOCKSTEP_STATUS_FILE": f"{tmp_path}/word"})
    assert (tmp_path / "word").read_text() == word + "\n"
