"""train.reproducible: the same bits on any rank count."""

import pytest
from support import TINY, assert_same_run, assert_same_tensors, refused


def recipe(family, micro_batch, model=None, generated=None, **data):
    """Seven micro-batches a step, and a short step of three."""
    generated = {"samples": 10 * micro_batch, "val_samples": 3} | (generated or {})
    return {
        "family": family,
        "model": model or {},
        "data": {"path": "synthetic", "generated": generated} | data,
        "train": {"steps": 3, "global_batch": 7 * micro_batch, "micro_batch": micro_batch, "log_every": 1},
        "optimizer": {"name": "adamw", "lr": 0.002, "weight_decay": 0.01},
    }


FAMILIES = {
    "classification": recipe(
        "classification", 3, TINY["model"] | {"dropout": 0.2}, {"size": 16}, train=TINY["data"]["train"]
    ),
    "segmentation": recipe("segmentation", 2, generated={"size": 72}, train={"crop": 64}),
    "points": recipe("points", 1, input_points=130),
    "volume": recipe("volume", 1, {"width": 8}, {"size": [20, 14, 18]}, patch=[16, 16, 16])
    | {"loss": {"dice": "batch"}},
    "lanegcn": recipe("forecasting", 2, {"actor_width": 16, "map_width": 16}, {"roads": 2}),
    "vectornet": recipe("forecasting", 2, {"arch": "vectornet", "completion": True}, {"roads": 2}),
}
SETTINGS = ("train.reproducible=true", "train.clip_norm=1")


@pytest.mark.parametrize("family", FAMILIES)
def test_one_hash_on_one_to_four_ranks(new_run, family):
    one = new_run("one", FAMILIES[family]).train(*SETTINGS)
    for ranks in (2, 3, 4):
        settings = [*SETTINGS, f"train.bucket_mib={10.0 ** (ranks - 4)}", f"data.workers={ranks - 2}"]
        assert_same_run(new_run(f"on{ranks}", FAMILIES[family]).train(*settings, ranks=ranks), one)


@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_keeps_every_bit_through_a_pause_and_on_other_ranks(new_run, family):
    """In the short step, each of three ranks has one micro-batch, and so does not keep its packed weights."""
    settings = [*SETTINGS, "train.precision=bf16"]
    resumed = new_run("resumed", FAMILIES[family]).pause_at(1, *settings, ranks=2).train(*settings, ranks=3)
    assert_same_run(resumed, new_run("unbroken", FAMILIES[family]).train(*settings))


def test_the_tree_sums_right_with_missing_gradients(new_run):
    """13 micro-batches on 1 and 5 ranks. test/unit/gradients_test.cpp has the table of other counts."""
    ragged = {
        "family": "ragged",
        "data": {"path": "synthetic", "generated": {"samples": 50}},
        "optimizer": {"lr": 0.02},
    }
    settings = ["train.steps=6", "train.micro_batch=2", "train.global_batch=26", "train.precision=fp64"]
    plain = new_run("plain", ragged).train(*settings, program="test_trainer")
    settings += ["train.reproducible=true", "train.bucket_mib=5e-4"]
    one, many = (new_run(f"on{n}", ragged).train(*settings, ranks=n, program="test_trainer") for n in (1, 5))
    assert_same_run(many, one)
    assert_same_tensors(one.tensors(), plain.tensors(), 1e-10)


def test_without_it_the_bits_do_differ(new_run):
    hashes = {new_run(f"on{n}", FAMILIES["classification"]).train(ranks=n).summary()["weights_hash"] for n in (1, 3)}
    assert len(hashes) == 2


def test_the_run_keeps_its_threads(new_run):
    run = new_run(recipe=FAMILIES["classification"]).pause_at(1, *SETTINGS, "train.threads=2")
    run.train(*SETTINGS, ranks=3, env={"OMP_NUM_THREADS": "1"})
    assert_same_run(run, new_run("unbroken", run.recipe).train(*SETTINGS, "train.threads=2"))


def test_what_cannot_keep_the_promise_is_refused(new_run):
    refused(*new_run().arguments(*SETTINGS, "train.sync_batch_norm=true"), naming=["reproducible", "sync_batch_norm"])
    second = [":", "-np", 1, "env", "ATEN_CPU_CAPABILITY=default", "trainer", *new_run().arguments(*SETTINGS)]
    refused(*new_run().arguments(*SETTINGS), *second, ranks=1, naming=["kind of hardware", "train.reproducible"])
