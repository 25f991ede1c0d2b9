import json
import sys
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from live import FAULTY, Live, output_of, with_faults
from step_model import Network, model_step
from support import ROOT, command, refused, trainer


def details(path, ranks):
    (section,) = json.loads(path.read_text()).values()
    return section[f"details{ranks}"]


def test_a_step_is_accounted_for_and_traced_on_all_ranks(new_run, tmp_path):
    bench = ["bench", *new_run().arguments()[:2], "bench.steps=6", "train.bucket_mib=0.004", "train.drop_last=true"]
    trainer(*bench, "--output", tmp_path / "r.json", "--trace", tmp_path / "trace.json", ranks=2)
    result = details(tmp_path / "r.json", 2)
    assert result["p99_step_seconds"] >= result["median_step_seconds"]
    assert {"cpu", "mpi", "libtorch", "lockstep", "hosts"} < result["system"].keys()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    for rank, parts in enumerate(result["by_rank"]):
        spans = [event for event in events if event["pid"] == rank and event["ph"] == "X"]
        steps = [event["dur"] for event in spans if event["name"] == "step"]
        assert (len(steps), sum(event["name"] == "backward" for event in spans)) == (6, 12)
        assert sum(parts[key] for key in result["step_parts_seconds"]) == pytest.approx(sum(steps) / 6e6, rel=0.01)
        assert sum(e["name"] == "summing gradients" and e["tid"] == 1 for e in spans) == 6 * len(result["buckets"])


@pytest.mark.parametrize(("arch", "side", "multiply_adds"), [("resnet18", 224, 1.814e9), ("resnet50", 224, 4.089e9)])
def test_the_work_is_counted_as_torchvision_does(tmp_path, arch, side, multiply_adds):
    settings = [f"model.arch={arch}", "model.classes=1000", f"data.train.random_resized_crop={side}"]
    trainer(
        "bench",
        *settings,
        "train.micro_batch=1",
        "bench.steps=1",
        "bench.warmup_steps=3",
        "--output",
        tmp_path / "r.json",
    )
    assert details(tmp_path / "r.json", 1)["flop_per_sample"] == pytest.approx(6 * multiply_adds, rel=1e-3)


@pytest.mark.parametrize(("scaling", "batches"), [("weak", [(16, 16), (32, 16)]), ("strong", [(16, 16), (16, 8)])])
def test_a_sweep_ends_in_a_table_and_a_plot(new_run, tmp_path, scaling, batches):
    path = tmp_path / "r.json"
    for ranks, expected in enumerate(batches, 1):
        trainer(
            "bench",
            *new_run().arguments()[:2],
            "train.micro_batch=16",
            f"bench.scaling={scaling}",
            "--output",
            path,
            ranks=ranks,
        )
        assert tuple(details(path, ranks)["settings"][f"train.{key}_batch"] for key in ("global", "micro")) == expected
    table = trainer("bench", "table", path, "--plot", tmp_path / "plot.svg").stdout
    assert f"{details(path, 2)['samples_per_second'] / details(path, 1)['samples_per_second'] / 2:.1%}" in table
    assert "warning" not in table
    assert len(ElementTree.parse(tmp_path / "plot.svg").findall(".//{*}circle")) == 2
    assert "1024 ranks" in output_of([sys.executable, ROOT / "bench/step_model.py", path, "--gbit", 10])


def test_jobs_that_finish_at_once_lose_no_entry(new_run, tmp_path):
    path, turn = tmp_path / "r.json", tmp_path / ".r.json.turn"
    bench = ["bench", *new_run().arguments()[:2], "--output", path]
    turn.mkdir()  # Holds them all back at the moment of writing.
    with ExitStack() as stack:
        jobs = [stack.enter_context(Live(command(*bench, ranks=ranks))) for ranks in (1, 2, 3)]
        for job in jobs:
            job.wait_for("limit:")
        turn.rmdir()
        for job in jobs:
            job.finish(0)
    assert {"perf1", "perf2", "perf3"} < json.loads(path.read_text())["resnet_small"].keys()
    before = path.read_bytes()
    refused(*bench, "bench.steps=2", "bench.warmup_steps=1", naming=["too few"])
    refused(*bench, "bench.steps=0", naming=["bench.steps"])
    assert path.read_bytes() == before


@pytest.mark.parametrize("program", ["trainer", "simulated_trainer"])
def test_collectives_have_the_bandwidths_of_nccl_tests(tmp_path, program):
    trainer(
        "bench",
        "collectives",
        "bench.max_bytes=4096",
        "bench.steps=2",
        "--output",
        tmp_path / "r.json",
        ranks=3,
        program=program,
    )
    result = details(tmp_path / "r.json", 3)
    assert [row["bytes"] for row in result["all_reduce"]] == [2**n for n in range(3, 13)]
    for kind, factor in {"all_reduce": 4 / 3, "all_gather": 2 / 3, "broadcast": 1, "sendrecv": 1}.items():
        for row in result[kind]:
            assert row["bus_bytes_per_second"] == pytest.approx(factor * row["bytes"] / row["seconds"])
            assert row["wrong_values"] == 0


@pytest.mark.parametrize(("ranks", "algorithm"), [(4, "halving"), (5, "halving"), (6, "halving"), (3, "mpi")])
def test_large_sums_are_right_on_any_number_of_ranks(tmp_path, ranks, algorithm):
    sizes = ("bench.min_bytes=200004", "bench.max_bytes=2000000", "bench.steps=1")
    options = {"ranks": ranks, "env": {"LOCKSTEP_ALL_REDUCE": algorithm}}
    trainer("bench", "collectives", *sizes, "--output", tmp_path / "r.json", **options)
    assert [row["wrong_values"] for row in details(tmp_path / "r.json", ranks)["all_reduce"]] == [0] * 4


def test_an_unknown_way_to_sum_is_refused():
    options = {"ranks": 2, "env": {"LOCKSTEP_ALL_REDUCE": "ring"}}
    refused("bench", "collectives", naming=["LOCKSTEP_ALL_REDUCE", "'ring'", "halving"], **options)


def test_wrong_sums_are_an_error():
    options = {"program": "simulated_trainer", "env": {"LOCKSTEP_SIMULATED_FAULT": "wrong"}}
    assert "came out wrong" in trainer("bench", "collectives", "bench.max_bytes=8", ranks=2, status=1, **options).stderr


def test_the_parts_of_a_step_on_a_gpu(new_run, tmp_path):
    trainer("bench", *new_run().arguments()[:2], "--output", tmp_path / "r.json", ranks=2, program="simulated_trainer")
    result = details(tmp_path / "r.json", 2)
    assert min(result["replayed_steps"], result["flop_per_sample"], *result["step_parts_seconds"].values()) > 0


def test_the_reader_alone_moves_whole_samples(packed, tmp_path):
    trainer("bench", "data", f"data.path={packed}", "--output", tmp_path / "r.json", ranks=2)
    alone = details(tmp_path / "r.json", 2)["reader_alone"]
    assert alone["bytes_per_second"] / alone["samples_per_second"] == pytest.approx(16 * 16 * 3 + 8, rel=1e-3)


@pytest.mark.parametrize(
    ("faults", "limit", "words"),
    [(["slow_data 20"] * 2, "data", "starved"), (["", "slow_compute 200"], "straggler", "rank 1 on")],
)
@pytest.mark.timing
def test_the_limit_is_named(new_run, tmp_path, faults, limit, words):
    bench = ["bench", *new_run(recipe=FAULTY).arguments()[:2], "bench.steps=6", "--output", tmp_path / "r.json"]
    assert words in output_of(with_faults(bench, *faults)).splitlines()[-1]
    assert details(tmp_path / "r.json", 2)["limit"] == limit


def test_the_model_hides_what_the_backward_pass_covers():
    parts = {"data": 0.1, "compute": 3.0, "communication": 0.0, "optimiser": 0.2}
    buckets = [
        {"bytes": 100, "ready_seconds": 1.0},
        {"bytes": 100, "ready_seconds": 1.5},
        {"bytes": 10, "ready_seconds": 3.0},
    ]
    alone = {"step_parts_seconds": parts, "buckets": buckets}
    assert sum(model_step(alone, Network(0, 1000), 2).values()) == pytest.approx(3.3 + 0.01)
    assert sum(model_step(alone, Network(0.25, 100), 2).values()) == pytest.approx(0.3 + 1 + 2.1 + 3 * 0.5)
