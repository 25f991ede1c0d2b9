"""How ranks are started and bound, and how the trainer behaves beside a site's MPI."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from live import in_own_mounts, on_two_hosts, output_of
from support import MPIRUN, ROOT, TINY, assert_same_run, refused, trainer

CPUS = sorted(os.sched_getaffinity(0))[:2]
SHOW = "sh -c 'echo $(grep Cpus_allowed_list /proc/self/status | cut -f2) $OMP_NUM_THREADS'"
ONE_CORE_OF_TWO_THREADS = {"HWLOC_SYNTHETIC": "pack:1 numa:1 core:1 pu:2", "HWLOC_THISSYSTEM": "1"}


def launch(line, cpus=CPUS, **env):
    """Runs the line in a job script's shell, with the array `launcher` set."""
    script = "".join(f'. "{ROOT}/jobs/{name}.sh"; ' for name in ("env", "common", "launch"))
    script += f'plan_ranks auto; choose_launcher "$ranks"; {line}'
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"} | env
    command = ["taskset", "-c", ",".join(map(str, cpus)), "bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def masks(ranks, cpus=CPUS, **env):
    return sorted(launch(f'"${{launcher[@]}}" {SHOW}', cpus, LOCKSTEP_RANKS_PER_NODE=str(ranks), **env).splitlines())


def cpus_in(mask):
    spans = [[int(end) for end in span.split("-")] for span in mask.split(",")]
    return [cpu for span in spans for cpu in range(span[0], span[-1] + 1)]


@pytest.mark.parametrize("hardware", [{}, ONE_CORE_OF_TWO_THREADS])
def test_each_rank_is_bound_to_its_share_of_the_cpus(hardware):
    everything = sorted(os.sched_getaffinity(0))
    if everything != list(range(os.cpu_count())) or len(everything) % 2 or (hardware and len(everything) > 2):
        pytest.skip("needs all CPUs of the machine, and to imitate hardware threads exactly two")
    for ranks in (1, 2):
        shares = [cpus_in(mask) for mask in masks(ranks, everything, **hardware)]
        assert [len(share) for share in shares] == [len(everything) // ranks] * ranks
        assert sorted(cpu for share in shares for cpu in share) == everything


def test_ranks_stay_within_the_jobs_cpus():
    for ranks in (1, 2):
        assert [line.split()[0] for line in masks(ranks, CPUS[-1:])] == [str(CPUS[-1])] * ranks


def test_unequal_nodes_get_the_layout_of_the_smallest_and_a_thread_for_each_core(tmp_path):
    record = (
        " Nodes=a CPU_IDs=0-63 Mem=0 GRES=gpu:a100:4(IDX:0,1,2,3)\n Nodes=b[1-2] GRES=gpu:a:1(IDX:0),gpu:b:1(IDX:1)"
    )
    for name, text in {"scontrol": record, "sinfo": "64 2 16"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{text}'\n")
        (tmp_path / name).chmod(0o755)
    job = {"JOB_ID": "1", "JOB_NUM_NODES": "3", "GPUS_ON_NODE": "4", "CPUS_ON_NODE": "64"}
    env = {f"SLURM_{key}": value for key, value in job.items()} | {"SLURM_JOB_CPUS_PER_NODE": "64,48(x2)"}
    env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURMD_NODENAME": "a", "LOCKSTEP_LAUNCHER_OPTIONS": "-a b"}
    command = launch('echo "${launcher[*]}"', **env)
    assert re.search(r" -n 6 .*(ppr:2:node|-ppn 2) .* -a b env OMP_NUM_THREADS=12$", command)

    shutil.copy(tmp_path / "sinfo", tmp_path / "srun")
    env |= {"LOCKSTEP_LAUNCHER": "srun", "LOCKSTEP_SRUN_MPI": "cray_shasta"}
    assert launch('echo "${launcher[*]}"', **env).startswith(
        "srun --mpi=cray_shasta --nodes=3 --ntasks=6 --cpus-per-task=24 "
    )


def test_a_launch_by_torchrun_is_refused(new_run):
    run = new_run()
    refused(*run.arguments(), env={"WORLD_SIZE": "2", "RANK": "0"}, naming=["2 tasks", "torchrun"])
    assert not run.folder.exists()
    run.train(env={"WORLD_SIZE": "2"})


def test_the_program_searches_no_strange_folders_and_leaves_libc_alone():
    if not shutil.which("readelf"):
        pytest.skip("needs readelf")
    listing = subprocess.check_output(
        ["readelf", "--wide", "--dynamic", "--dyn-syms", shutil.which("trainer")], text=True
    )
    folders = re.search(r"Library r(?:un)?path: \[(.*)\]", listing)[1].split(":")
    assert [folder for folder in folders if not folder.startswith("$ORIGIN/") and not Path(folder).is_dir()] == []
    assert all(" UND " in line for line in listing.splitlines() if "sched_yield" in line)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_finished_run_leaves_nothing_in_shared_memory(new_run, threads):
    arguments = new_run().arguments(f"train.threads={threads}")
    script = 'mount -t tmpfs own /dev/shm && "$@" >/dev/null && echo left: $(ls -A /dev/shm)'
    output = output_of(in_own_mounts(script, *MPIRUN, "-np", 2, "trainer", *arguments))
    assert output.splitlines()[-1] == "left:"


def test_the_all_reduce_is_mpis_own_unless_forced_and_a_resumed_run_keeps_its_method(new_run):
    """On three ranks, and with a bucket of 1 MiB, the two methods round differently."""
    recipe = TINY | {"model": {"arch": "resnet_small", "widths": [8, 160]}}
    halving = {"ranks": 3, "env": {"LOCKSTEP_ALL_REDUCE": "halving"}}
    resumed = new_run("resumed", recipe).pause_at(2, **halving).train(ranks=3)
    assert_same_run(resumed, new_run("unbroken", recipe).train(**halving))
    usual = new_run("usual", recipe).train(ranks=3)
    assert [run.summary()["all_reduce"] for run in (resumed, usual)] == ["halving", "mpi"]


def test_halving_is_the_default_over_tcp(tmp_path):
    output_of(
        on_two_hosts("mpirun", "trainer", "bench", "collectives", "bench.max_bytes=8", "--output", tmp_path / "a.json")
    )
    assert json.loads((tmp_path / "a.json").read_text())["collectives"]["details2"]["system"]["all_reduce"] == "halving"


def test_hosts_stage_in_turns(new_run, packed, tmp_path):
    settings = [f"data.path={packed}", f"data.stage_to={tmp_path}/local", "data.stage_hosts=1"]
    run = new_run()
    assert "copied to 2 hosts" in output_of(on_two_hosts("mpirun", "trainer", *run.arguments(*settings)))
    assert_same_run(run, new_run("in place").train(settings[0], ranks=2))


def test_muon_is_not_divided_on_a_slow_network_and_gives_the_same_bits(new_run):
    run, together = new_run(), new_run("together").train("optimizer.name=muon", ranks=2)
    output = output_of(on_two_hosts("mpirun", "trainer", *run.arguments("optimizer.name=muon")))
    assert ["the ranks divide Muon's tensors" in text for text in (output, together.output)] == [False, True]
    assert_same_run(run, together)


def test_only_rank_0_reads_the_manifest_and_the_weights(new_run, reference_run, packed, tmp_path):
    """The other rank works in a folder that has the shards, but neither of those files."""
    trainer("export", "--ckpt", reference_run().folder, "-o", tmp_path / "start.pth")
    shutil.copytree(packed, tmp_path / "other/packed", ignore=shutil.ignore_patterns("manifest.json"))
    run, settings = new_run(), ["data.path=packed", "model.pretrained=start.pth"]
    ranks = [
        ["-np", 1, "-wdir", folder, "trainer", *run.arguments(*settings)] for folder in (tmp_path, tmp_path / "other")
    ]
    output_of([*MPIRUN, *ranks[0], ":", *ranks[1]])
    assert_same_run(run, new_run("together").train(*settings, ranks=2, cwd=tmp_path))


@pytest.mark.long
def test_64_ranks_give_the_hash_of_one(new_run):
    if os.environ.get("LOCKSTEP_TEST_64_RANKS") != "1":
        pytest.skip("needs 10 GB of memory and a minute: set LOCKSTEP_TEST_64_RANKS=1")
    settings = [
        "train.reproducible=true",
        "train.global_batch=150",
        "train.micro_batch=2",
        "data.generated.samples=400",
    ]
    assert_same_run(new_run("many").train(*settings, ranks=64), new_run("one").train(*settings))
