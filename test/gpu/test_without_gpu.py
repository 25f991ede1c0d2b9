"""A build for CPUs, or a build for CUDA that sees no card."""

import json
import shutil
import subprocess

import pytest
from support import ROOT, refused, trainer


def test_it_trains_on_the_cpu(new_run):
    run = new_run().train("train.steps=12", ranks=2)
    assert run.summary()["device"] == "cpu"
    assert run.metrics("train")[-1]["loss"] < run.metrics("train")[0]["loss"]


@pytest.mark.parametrize("setting", ["train.device=cuda", "train.transport=nccl"])
def test_asking_for_a_gpu_is_refused_with_the_reason(new_run, setting):
    error = refused(*new_run().arguments(setting), naming=[setting.replace("=", " is "), "can use no GPU"], ranks=2)
    assert ("built for CPUs only" in error) == ("CUDA" not in trainer("--version").stdout)
    assert not new_run().folder.exists()


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS"])
def test_allocated_gpus_are_not_left_idle_unasked(new_run, monkeypatch, variable):
    if shutil.which("nvidia-smi") and variable != "CUDA_VISIBLE_DEVICES":
        pytest.skip("needs a machine without GPUs")
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS"):
        monkeypatch.delenv(name, raising=False)
    run, allocated = new_run(), {variable: "99"}
    refused(*run.arguments(), naming=[f"{variable}=99", "train.device=cpu"], env=allocated)
    assert run.train("train.device=cpu", env=allocated).summary()["device"] == "cpu"


def test_the_self_test_script_runs_on_cpu_ranks(tmp_path):
    subprocess.run(
        [ROOT / "jobs/selftest.sbatch", "--json", "results.json", "train.device=cpu"], cwd=tmp_path, check=True
    )
    results = {line["check"]: line["result"] for line in json.loads((tmp_path / "results.json").read_text())}
    assert results.pop("graph") == "skipped"
    assert set(results.values()) == {"ok"}
