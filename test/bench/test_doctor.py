"""A planted fault for each of the doctor's probes, far beyond what a busy machine does by itself.

test/unit/verdicts_test.cpp has the table of what each measurement means.
"""

import json
import os
import sys

import pytest
from live import FAULTY, Live, on_two_hosts, with_faults
from support import command, refused

ON_TWO_CORES = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]


@pytest.fixture
def examine(tmp_path):
    def run(launch, env=None):
        with Live(launch(["doctor", "--dir", tmp_path, "--json", tmp_path / "report.json"]), env) as job:
            output = job.finish(None)
            assert (tmp_path / "report.json").exists(), output
            report = json.loads((tmp_path / "report.json").read_text())
            assert job.process.returncode == (0 if report["healthy"] else 1)
        assert all(finding["message"] in output for finding in report["findings"])
        assert not list(tmp_path.glob(".doctor*"))
        return report

    return run


def findings(report, kind):
    return [finding["message"] for finding in report["findings"] if finding["kind"] == kind]


def pinned(arguments):
    """A core for each of two ranks."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("needs two cores")
    first, second = (["-np", 1, "taskset", "-c", core, "trainer", *arguments] for core in cores[:2])
    return ["mpirun", "--oversubscribe", "--bind-to", "none", *first, ":", *second]


@pytest.mark.timing
def test_a_healthy_launch_raises_no_alarm(quiet_machine, examine):
    """A neighbour on the machine is a true finding, so it gets three tries."""
    reports = (examine(lambda arguments: command(*arguments, ranks=2)) for _ in range(3))
    report = next(report for report in reports if report["healthy"])
    assert [(link["ranks"], link["transport"]) for link in report["links"]] == [([0, 1], "shared memory")]


def test_a_busy_loop_on_a_ranks_core_is_found(examine):
    with Live(["taskset", "-c", sorted(os.sched_getaffinity(0))[:2][-1], sys.executable, "-c", "while True: pass"]):
        report = examine(pinned)
    assert any("rank 1 on" in message and "something else runs" in message for message in findings(report, "compute"))
    assert report["ranks"][1]["is_outlier"]


def test_crowded_cores_are_found_and_all_pairs_meet(examine):
    report = examine(lambda arguments: [*ON_TWO_CORES, *command(*arguments, ranks=5)])
    assert "0.40 of a core" in findings(report, "binding")[0]
    assert sorted(link["ranks"] for link in report["links"]) == [[a, b] for a in range(5) for b in range(a + 1, 5)]


@pytest.mark.timing
def test_sockets_beside_rdma_hardware_and_a_link_below_its_baseline_are_found(examine, tmp_path):
    port = "/sys/class/infiniband/mlx5_0/ports/1"
    script = f'mount -t tmpfs made-up /sys/class; mkdir -p {port}; echo "4: ACTIVE" >{port}/state; exec "$@"'
    report = examine(lambda arguments: on_two_hosts("bash", "-c", script, "script", "mpirun", "trainer", *arguments))
    assert report["links"][0]["transport"] == "TCP sockets on link0"
    assert "mlx5_0" in findings(report, "transport")[0]

    baseline = (tmp_path / "report.json").rename(tmp_path / "baseline.json")
    report = examine(
        lambda arguments: on_two_hosts("mpirun", "trainer", *arguments, "--baseline", baseline, rate="200mbit")
    )
    assert "between rank 0 on alpha and rank 1 on beta" in findings(report, "link")[0]
    assert any("between hosts" in message for message in findings(report, "baseline"))


@pytest.mark.timing
def test_a_starved_loader_is_found(examine, new_run):
    recipe = [*new_run(recipe=FAULTY).arguments()[:2], "bench.steps=4"]
    report = examine(lambda arguments: with_faults([*arguments, *recipe], "slow_data 20", "slow_data 20"))
    assert "starved" in findings(report, "loader")[0]


def test_packed_data_is_read_and_never_written(examine, packed):
    report = examine(lambda arguments: command(*arguments, f"data.path={packed}"))
    assert (report["storage_path"], "write_bytes_per_second" in report["storage"][0]) == (str(packed), False)


@pytest.mark.timing
def test_a_rank_that_slows_under_load_is_found(quiet_machine, examine):
    core = min(os.sched_getaffinity(0))
    spin = f"{sys.executable} -c 'import time; time.sleep(5); [0 for _ in iter(int, 1) if 0]'"
    script = f'{spin} & "$@"; status=$?; kill $!; exit $status'
    report = examine(
        lambda arguments: [
            "taskset",
            "-c",
            core,
            "bash",
            "-c",
            script,
            "script",
            *command(*arguments, "--minutes", 0.15),
        ]
    )
    assert "has slowed" in findings(report, "throttling")[0]


def test_bad_arguments(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    refused("doctor", "--baseline", tmp_path / "other.json", naming=["other.json"])
    refused("doctor", "--minutes", "long", naming=["--minutes"])


def test_ranks_that_share_a_gpu_are_found(examine):
    env = {"LOCKSTEP_SIMULATED_GPUS": "1"}
    report = examine(lambda arguments: command(*arguments, ranks=2, program="simulated_trainer"), env)
    assert "ranks 0 and 1 would share" in findings(report, "gpu")[0]
