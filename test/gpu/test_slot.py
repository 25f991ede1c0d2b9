"""test/gpu.sh --minutes, as a rehearsal."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

FAULTY_TRAINER = """#!/bin/sh
case "$*" in
  *train.micro_batch=256*) echo $$ >{folder}/hung; exec sleep 600 ;;
  selftest*) kill -SEGV $$ ;;
esac
exec {trainer} "$@"
"""


def run_slot(*arguments, env=None):
    command = [ROOT / "test/gpu.sh", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=False)


@pytest.mark.timing
@pytest.mark.usefixtures("quiet_machine")
def test_every_workload_gets_a_result_although_one_stage_hangs_and_one_crashes(tmp_path):
    faulty = tmp_path / "build/bin/trainer"
    faulty.parent.mkdir(parents=True)
    faulty.write_text(FAULTY_TRAINER.format(folder=tmp_path, trainer=shutil.which("trainer")))
    faulty.chmod(0o755)
    arguments = ["--minutes", 1.5, "-o", tmp_path / "out", "lockstep", "selftest"]
    done = run_slot(*arguments, env={"LOCKSTEP_BUILD": str(tmp_path / "build")})
    assert done.returncode == 1, done.stdout + done.stderr
    results = {
        line["stage"]: line for line in map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines())
    }
    assert results.pop("gpu256:lockstep")["status"] == "timed out"
    assert results.pop("selftest")["status"] == "failed"
    workloads = ["gpu32", "gpu-isdnet", "gpu-unet", "gpu-points", "gpu-lanegcn", "gpu-vectornet"]
    assert [line["workload"] for line in results.values()] == workloads
    assert all(line["samples_per_second"] > 0 and line["rehearsal"] for line in results.values())
    hung = Path("/proc", (tmp_path / "hung").read_text().strip(), "cmdline")
    assert not hung.exists() or not hung.read_text()


@pytest.mark.long
def test_a_baseline_two_ranks_and_the_profile(tmp_path):
    done = run_slot("-o", tmp_path, "--minutes", 90, "gpu-lanegcn:rewritten", "two-ranks", "profile")
    assert done.returncode == 0, (tmp_path / "log.txt").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "log.txt",
        "profile.txt",
        "results.jsonl",
        "summary.txt",
    ]
    assert "NO GPU" in done.stdout
    assert "Lockstep is" in (tmp_path / "summary.txt").read_text()
    assert "aten::" in (tmp_path / "profile.txt").read_text()


@pytest.mark.parametrize(("arguments", "message"), [(["0"], "above 0"), (["9", "gpu16"], "no stage gpu16")])
def test_wrong_arguments_are_refused(tmp_path, arguments, message):
    done = run_slot("-o", tmp_path / "out", "--minutes", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()
