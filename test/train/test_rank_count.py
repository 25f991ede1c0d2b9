"""The rank count changes the speed, not the run."""

import json

import pytest
from support import assert_has_scores, assert_same_tensors, trainer

# 38 samples, so every case has a short last batch within its five steps.
CASES = {
    "four micro-batches": ["train.global_batch=16"],
    "more ranks than micro-batches": ["train.global_batch=16", "train.micro_batch=8"],
    "a trailing single, adamw, clipping": ["train.global_batch=13", "optimizer.name=adamw", "train.clip_norm=0.5"],
    "with replacement": ["train.replacement=true", "train.steps_per_epoch=2"],
}


def samples_seen(run):
    """(index, slot, key) and the augmented pixels of every sample that was trained on."""
    pairs = (zip(batch["draws"].tolist(), batch["images"], strict=True) for batch in run.batches())
    return sorted((tuple(draw), image.numpy().tobytes()) for pair in pairs for draw, image in pair)


@pytest.mark.parametrize("case", CASES)
def test_one_two_and_three_ranks_take_the_same_steps(new_run, packed, case):
    settings = [*CASES[case], f"data.path={packed}", "train.precision=fp64", "train.bucket_mib=0.002"]
    one = new_run("one").train(*settings, "data.workers=0", traced=True)
    assert len({pixels for _, pixels in samples_seen(one)}) == len(samples_seen(one)) > 60
    for ranks in (2, 3):
        many = new_run(f"on{ranks}").train(*settings, f"data.workers={ranks}", ranks=ranks, traced=True)
        assert many.summary()["ranks"] == ranks
        assert samples_seen(many) == samples_seen(one)
        assert_same_tensors(many.tensors(), one.tensors(), 1e-7)
        for split in ("train", "val"):
            losses = [[line["loss"] for line in run.metrics(split)] for run in (one, many)]
            assert losses[1] == pytest.approx(losses[0], abs=1e-7)


def test_idle_and_uneven_ranks_get_a_warning_with_a_setting_that_fits(new_run):
    assert "1 of them idle; train.global_batch=24" in new_run("idle").train("train.micro_batch=8", ranks=3).output
    assert "unevenly loaded; train.global_batch=24" in new_run("uneven").train(ranks=3).output
    assert "would fit" not in new_run("even").train(ranks=2).output


@pytest.mark.parametrize("batch", [4, 16])
def test_one_checkpoint_scores_the_same_on_any_rank_count(new_run, tmp_path, batch):
    run = new_run().train(f"validate.batch={batch}")
    assert run.summary()["val"]["samples"] == 21
    for ranks in (1, 2, 3):
        trainer("eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", "train.threads=1", ranks=ranks)
        assert_has_scores(
            json.loads((tmp_path / "val.json").read_text()), run.summary()["val"] | run.summary()["val_details"]
        )


def test_a_paused_run_goes_on_with_another_rank_count_and_keeps_its_global_batch(new_run):
    settings = ["train.precision=fp64", "train.global_batch="]
    unbroken = new_run("unbroken").train(*settings, ranks=2)
    moved = new_run("moved").pause_at(2, *settings, ranks=2).train(*settings, ranks=3)
    assert moved.settings()["train.global_batch"] == 8
    assert_same_tensors(moved.tensors(), unbroken.tensors(), 1e-7)
