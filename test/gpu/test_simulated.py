"""What only the simulated GPU can be made to do: fail on demand, and count."""

import json
import re

import pytest
from support import ROOT, TINY, assert_same_tensors, refused, trainer


def simulated(ranks=None, **variables):
    env = {f"LOCKSTEP_SIMULATED_{name}": str(value) for name, value in variables.items()}
    return {"program": "simulated_trainer", "ranks": ranks, "env": env}


def test_ranks_take_the_card_of_their_local_rank_or_the_only_one(new_run):
    done = trainer(*new_run("all").arguments(), **simulated(3))
    assert re.findall(r"local rank (\d).*GPU (\d) ", done.stdout) == [("0", "0"), ("1", "1"), ("2", "2")]
    assert done.stderr.count("simulated NCCL: closed") == 3
    output = new_run("own").train(**simulated(2, GPUS="own")).output
    assert re.findall(r"local rank (\d).*GPU (\d) ", output) == [("0", "0"), ("1", "0")]
    refused(*new_run().arguments(), naming=["ranks 0 and 2", "3 ranks", "2 GPUs"], **simulated(3, GPUS=2))


def test_ranks_that_nccl_takes_for_different_hosts_may_share_a_card(new_run):
    options = simulated(2, GPUS=1) | {"program": (str(ROOT / "test/gpu/as-own-host"), "simulated_trainer")}
    assert trainer(*new_run().arguments(), **options).stderr.count("simulated NCCL: closed") == 2


def test_a_rank_without_a_card_among_ranks_with_one_is_named(new_run):
    arguments = new_run().arguments()
    second = [":", "-np", 1, "env", "LOCKSTEP_SIMULATED_GPUS=0", "simulated_trainer", *arguments]
    refused(*arguments, *second, naming=["rank 1 on", "can use no GPU"], **simulated(1))


@pytest.mark.parametrize("graph", ["true", "false"])
def test_a_step_never_makes_the_host_wait(new_run, graph):
    settings = [f"train.graph={graph}", "train.precision=fp16", "train.clip_norm=1", "optimizer.name=adamw"]
    settings += ["model.dropout=0.1", "train.log_every=100", "validate.every_epochs=0", "train.transport=nccl"]

    def stalls(steps, *more):
        done = trainer(*new_run(f"run{steps}").arguments(*settings, f"train.steps={steps}", *more), **simulated())
        return int(re.search(r"(\d+) stalls", done.stderr)[1])

    longer = ["data.generated.samples=102", "data.generated.val_samples=50"]  # Both runs log three epochs' means.
    assert stalls(7) == stalls(20, *longer) < stalls(8, "train.log_every=1")


def test_a_graph_that_fills_the_card_makes_way_for_a_short_step(new_run):
    settings = ["train.steps=14", "train.micro_batch=16", "data.generated.samples=94"]
    roomy = new_run("roomy").train(*settings, **simulated())
    peak = roomy.summary()["peak_gpu_memory_bytes"]
    tight = new_run("tight").train(*settings, **simulated(BYTES=peak * 9 // 10))
    assert tight.summary()["replayed_steps"] == roomy.summary()["replayed_steps"] == 9
    assert_same_tensors(tight.tensors(), roomy.tensors(), 0)


@pytest.mark.parametrize(
    ("fault", "seconds", "parts"),
    [
        pytest.param("connect", 1, ["starting NCCL", "train.timeout_seconds=1"], marks=pytest.mark.timing),
        ("stall 3", 3, ["summing gradients in step 2", "train.timeout_seconds=3"]),
        ("stall 9", 3, ["the replayed graph in step 8", "train.timeout_seconds=3"]),
        ("error 3", 600, ["summing gradients in step 2", "network error", "[rank 1 "]),
    ],
)
def test_a_failure_of_nccl_ends_the_job_with_one_message(new_run, reference_run, fault, seconds, parts):
    run = new_run()
    settings = ["train.steps=9", f"train.timeout_seconds={seconds}", "checkpoint.every_steps=1"]
    done = trainer(*run.arguments(*settings), status=1, **simulated(2, FAULT=fault))
    (error,) = [line for line in done.stderr.splitlines() if line.startswith("error:")]
    assert [part for part in parts if part not in error] == []
    assert "simulated NCCL: aborted" in done.stderr
    if fault != "connect":
        assert run.summary()["status"] == "failed"
    unbroken = reference_run(*settings[:1], **simulated(2))
    assert_same_tensors(run.train(*settings[:1], **simulated(2)).tensors(), unbroken.tensors(), 0)


@pytest.mark.parametrize(
    ("family", "settings", "kernels"),
    [("segmentation", ["data.train.crop=64"], 4), ("points", ["data.input_points=130", "optimizer.lr=1e-4"], 4)],
)
def test_a_wrong_gpu_kernel_gives_way_to_the_reference(new_run, family, settings, kernels):
    recipe = {"family": family, "data": {"path": "synthetic", "generated": {"val_samples": 1}}}
    settings = [*settings, "train.steps=1", "train.micro_batch=4", "optimizer.momentum=0"]
    wrong = new_run("wrong", recipe)
    right = new_run("right", recipe).train(*settings, "train.tuned_kernels=false", **simulated())
    warnings = trainer(*wrong.arguments(*settings), **simulated(FAULT="kernel")).stderr
    assert warnings.count("differs from the reference") == kernels
    assert_same_tensors(wrong.tensors(), right.tensors(), 1e-3)


def test_a_wrong_optimiser_kernel_gives_way_to_the_reference(new_run):
    settings = ["train.precision=bf16", "optimizer.lr=0.004"]
    wrong, right = new_run("wrong"), new_run("right").train(*settings, **simulated())
    assert "the optimiser is not used" in trainer(*wrong.arguments(*settings), **simulated(FAULT="kernel")).stderr
    losses = [[line["loss"] for line in run.metrics("train")] for run in (wrong, right)]
    assert losses[0] == pytest.approx(losses[1], abs=2e-2)


def test_cudnn_does_not_search_for_shapes_that_keep_changing(new_run):
    def searches(name, recipe, *settings):
        done = trainer(*new_run(name, recipe).arguments(*settings), **simulated())
        return int(re.search(r"(\d+) autotuned", done.stderr)[1])

    scenes = {"family": "forecasting", "data": {"path": "synthetic", "generated": {"val_samples": 2, "roads": 2}}}
    assert (
        searches("lanegcn", scenes, "model.actor_width=8", "model.map_width=8", "train.steps=2", "train.micro_batch=2")
        == 0
    )
    only_full_batches = ["data.generated.samples=32", "train.steps=1"]
    assert (
        searches("same", TINY, *only_full_batches, "data.generated.val_samples=4", "validate.batch=4")
        == searches("other", TINY, *only_full_batches, "validate.batch=5")
        > 0
    )


def test_a_benchmark_does_not_time_the_capture(tmp_path):
    settings = ["data.path=synthetic", "model.arch=resnet_small", "data.generated.size=8", "train.micro_batch=4"]
    trainer(
        "bench",
        "train",
        *settings,
        "bench.warmup_steps=2",
        "bench.steps=2",
        "--output",
        tmp_path / "out.json",
        **simulated(),
    )
    (section,) = json.loads((tmp_path / "out.json").read_text()).values()
    assert (section["details1"]["warmup_steps"], section["details1"]["timed_graph_captures"]) == (4, 0)


def test_the_self_test_notices_wrong_sums(tmp_path):
    arguments = ["selftest", "-f", ROOT / "config/selftest.yaml", "-o", tmp_path]
    output = trainer(*arguments, status=1, **simulated(2, FAULT="wrong")).stdout
    assert re.search(r"failed +gradients: .*NOT the same bits", output)
    assert re.search(r"failed +collectives: the sum of 1 x Float is wrong \[rank 1\]", output)
    assert len(list(tmp_path.glob("selftest-*/eager/summary.json"))) == 1
