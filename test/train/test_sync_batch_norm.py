"""Synchronised batch norm is plain batch norm on the joined batch, which one rank holds as one micro-batch."""

import resource
import subprocess

import pytest
from support import TINY, assert_same_tensors, command

# Steps of 7, 7 and 2 samples: unequal shares, and on three ranks an empty one. Each bucket is a layer or so.
STEPS = ["train.global_batch=7", "data.generated.samples=16", "train.bucket_mib=0.0005"]
RAGGED = {
    "family": "ragged",
    "data": {"path": "synthetic"},
    "train": {"steps": 5, "log_every": 1},
    "optimizer": {"lr": 0.02},
}


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-10), ("fp32", 2e-5)])
@pytest.mark.parametrize("recipe", [TINY, RAGGED], ids=["classification", "ragged"])
def test_it_equals_the_joined_batch(new_run, reference_run, recipe, precision, tolerance, ranks):
    """The ragged family leaves out a layer on some ranks, so their buckets fill at different times."""
    settings = [*STEPS, f"train.precision={precision}"]
    joined = reference_run(*settings, "train.micro_batch=7", recipe=recipe, program="test_trainer")
    shared = new_run("shared", recipe).train(
        *settings, "train.micro_batch=2", "train.sync_batch_norm=true", ranks=ranks, program="test_trainer"
    )
    # Weights, running statistics, and in the momentum the gradients.
    assert_same_tensors(shared.tensors(), joined.tensors(), tolerance)
    losses = [[line["loss"] for line in run.metrics("train")] for run in (shared, joined)]
    assert losses[0] == pytest.approx(losses[1], abs=tolerance)


def test_each_samples_output_is_the_same(new_run):
    def logits(run):
        return {
            tuple(draw.tolist()): row for b in run.batches() for draw, row in zip(b["draws"], b["logits"], strict=True)
        }

    settings = [*STEPS, "train.precision=fp64", "train.micro_batch=7"]
    shared = new_run("shared").train(*settings, "train.sync_batch_norm=true", ranks=3, traced=True)
    assert_same_tensors(logits(shared), logits(new_run("joined").train(*settings, traced=True)), 1e-10)


def test_a_resumed_run_has_the_same_bits(new_run):
    settings = [*STEPS, "train.sync_batch_norm=true"]
    resumed = new_run("resumed").pause_at(2, *settings, ranks=2).train(*settings, ranks=2)
    assert_same_tensors(resumed.tensors(), new_run().train(*settings, ranks=2).tensors(), 0)


def test_out_of_memory_names_the_global_batch_and_the_ranks(new_run):
    large = ["model.widths=[256]", "data.train.random_resized_crop=512", "train.sync_batch_norm=true"]
    done = subprocess.run(
        command(*new_run().arguments(*large, "train.global_batch=256", "data.generated.samples=256")),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (16 << 30, 16 << 30)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "train.global_batch=256 on 1 rank" in done.stderr
