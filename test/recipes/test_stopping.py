"""validate.patience and validate.target."""

import shutil

from support import refused

LONG = ("train.steps=30", "validate.best_by=loss")


def validation_losses(run):
    return [line["loss"] for line in run.metrics("val")]


def end_with_patience(losses, patience):
    """The number of validations until `patience` in a row have brought nothing better."""
    return next(n for n in range(1, len(losses) + 1) if n - 1 - losses.index(min(losses[:n])) >= patience)


def test_patience_ends_the_run_and_more_patience_continues_it(new_run, reference_run):
    settings = [*LONG, "optimizer.lr=0.5"]
    losses = validation_losses(reference_run(*settings))
    run = new_run().pause_at(4, *settings, "validate.patience=1").train(*settings, "validate.patience=1", ranks=1)
    assert validation_losses(run) == losses[: end_with_patience(losses, 1)] != losses
    assert (run.summary()["status"], run.summary()["seconds_to_target"]) == ("finished", None)
    assert "loss has not improved in 1 validation" in run.summary()["reason"]
    assert "has already finished" in run.train(*settings, "validate.patience=1").output
    assert validation_losses(run.train(*settings, "validate.patience=99")) == losses
    assert "reason" not in run.summary()


def test_a_target_ends_the_run_and_its_time_is_recorded(new_run, reference_run):
    losses = validation_losses(reference_run(*LONG))
    target = min(losses[:4]) + 1e-4
    run = new_run().train(*LONG, f"validate.target={target}", ranks=2)
    assert len(run.metrics("val")) == next(n for n, loss in enumerate(losses, 1) if loss <= target)
    summary = run.summary()
    assert summary["train_seconds"] < summary["seconds_to_target"] <= sum(summary["seconds"].values())
    assert summary["best"]["step"] == summary["step"] < 30

    best = run.latest.with_stem("best").read_bytes()
    shutil.rmtree(run.latest.parent)
    run.latest.parent.mkdir()
    run.latest.with_stem("best").write_bytes(best)
    assert "has already finished" in run.train(*LONG, f"validate.target={target}").output


def test_stopping_needs_validation_data(new_run, packed):
    shutil.rmtree(packed / "val")
    refused(*new_run().arguments(f"data.path={packed}", "validate.patience=2"), naming=["data.val_share"])


def test_a_warm_up_that_outlasts_the_run_is_pointed_out(new_run):
    assert "the warm-up takes 6 steps, but the run has only 5" in new_run().train("schedule.warmup_epochs=2").output
