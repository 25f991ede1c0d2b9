"""The job scripts, under a real SLURM."""

import fcntl
import json
import os
import re
import shutil
import signal

import pytest
from live import Live, step_of, wait_for
from slurm import private_slurm
from support import MPIRUN_VERSION, ROOT, TINY, assert_same_run, trainer
from volumes import make_case, write_nnunet

RECIPE = TINY | {"train": TINY["train"] | {"steps": 1500, "log_every": 50}, "validate": {"every_epochs": 10}}
# Each is longer than the moment that a launcher leaves its ranks when it dies.
LONG_STEPS = TINY | {
    "data": TINY["data"] | {"generated": TINY["data"]["generated"] | {"samples": 40000}},
    "train": {"steps": 4, "global_batch": 4000, "micro_batch": 4, "threads": 1},
    "checkpoint": {"every_steps": 1},
}
TWO_RANKS = ("-n2", "--output=job.log")


@pytest.fixture(scope="module")
def slurm():
    with private_slurm() as cluster:
        yield cluster


def start(slurm, run, *settings, options=(), **env):
    if env.get("LOCKSTEP_LAUNCHER", "mpirun") == "mpirun":
        env["LOCKSTEP_LAUNCHER"] = shutil.which("mpirun")  # jobs/env.sh would find the environment's own MPI.
    script = ROOT / "jobs/train_cpu.sbatch"
    return slurm.submit(*TWO_RANKS, *options, script, *run.arguments(*settings), cwd=run.folder.parent, env=env)


def log_of(run):
    path = run.folder.parent / "job.log"
    return path.read_text(errors="replace") if path.exists() else ""


def wait_for_steps(run):
    before = max(step_of(run), 0)
    wait_for(lambda: step_of(run) > before, lambda: log_of(run))


@pytest.mark.parametrize(
    ("launcher", "name", "requeues"), [("mpirun", "TERM", True), ("srun", "USR1", True), ("mpirun", "USR1", False)]
)
def test_a_signalled_job_starts_again_and_ends_as_the_unbroken_run(
    slurm, new_run, reference_run, launcher, name, requeues
):
    run = new_run("a run", RECIPE)
    options = ["--time=30", *["--no-requeue"] * (not requeues)]
    job = start(slurm, run, options=options, LOCKSTEP_LAUNCHER=launcher, LOCKSTEP_RETRIES="0")
    wait_for_steps(run)
    slurm.run("scancel", "--batch", f"--signal={name}", job)
    slurm.wait_until_empty()
    assert re.search(rf": \S*{launcher} ", log_of(run))
    assert "got SIGUSR1" in log_of(run)
    last = job if requeues else job + 1
    assert [slurm.field(last, key) for key in ("JobState", "Restarts", "TimeLimit")] == [
        "COMPLETED",
        f"{requeues:d}",
        "00:30:00",
    ]
    assert run.summary()["ranks"] == 2
    assert_same_run(run, reference_run(recipe=RECIPE, ranks=2))
    assert not list(run.folder.parent.glob(".lockstep*"))


@pytest.mark.parametrize(("launcher", "requeues"), [("mpirun", True), ("srun", False)])
def test_a_job_on_two_nodes_saves_when_it_is_preempted(new_run, reference_run, launcher, requeues):
    run = new_run(recipe=LONG_STEPS)
    options = ["-N2", *["--no-requeue"] * (not requeues)]
    with private_slurm(two_nodes=True) as slurm:
        start(slurm, run, options=options, LOCKSTEP_LAUNCHER=launcher, LOCKSTEP_RETRIES="0", OMPI_MCA_pml="ob1")
        wait_for_steps(run)
        slurm.submit("--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
        slurm.wait_until_empty()
    assert "2 ranks on 2 hosts" in log_of(run)
    assert re.findall("outcome is '(.*)'", log_of(run)) == ["paused", "finished"], log_of(run)
    assert_same_run(run, reference_run(recipe=LONG_STEPS, ranks=2))


def test_a_copied_script_is_submitted_anew_with_its_options(slurm, new_run, tmp_path):
    run, script = new_run(recipe=RECIPE), tmp_path / "my job.sh"
    script.write_text((ROOT / "jobs/train_cpu.sbatch").read_text().replace("#SBATCH --exclusive\n", ""))
    options = ["--no-requeue", "--exclusive", "--hint=nomultithread", "--mail-type=END", "--mail-user=me@localhost"]
    job = slurm.submit(
        *TWO_RANKS, *options, script, *run.arguments("train.steps=4", "train.stop_after_steps=2"), cwd=tmp_path
    )
    wait_for(lambda: "submitted anew" in log_of(run), lambda: log_of(run))
    slurm.wait_until_empty()
    keys = ("JobState", "OverSubscribe", "ReqB:S:C:T", "MailType", "MailUser")
    assert [slurm.field(job + 1, key) for key in keys] == ["COMPLETED", "NO", "0:0:*:1", "END", "me@localhost"]
    assert run.summary()["step"] == 4


def test_crashes_are_retried_a_bounded_number_of_times(slurm, new_run):
    run = new_run(recipe=RECIPE)
    job = start(slurm, run, "train.steps=1000000", LOCKSTEP_RETRIES="1")
    for attempt in (1, 2):
        wait_for(lambda n=attempt: log_of(run).count("data: synthetic") == n, lambda: log_of(run))
        os.kill(int((run.folder / ".lock").read_text().split()[1]), signal.SIGKILL)
    slurm.wait_until_empty()
    assert (slurm.field(job, "JobState"), slurm.field(job, "Restarts")) == ("FAILED", "1")


@pytest.mark.parametrize("end", ["bad input", "scancel", "stop file"])
def test_some_ends_are_final(slurm, new_run, end):
    run = new_run(recipe=RECIPE)
    job = start(slurm, run, "train.steps=0" if end == "bad input" else "train.steps=1000000")
    if end != "bad input":
        wait_for_steps(run)
        slurm.run("scancel", job) if end == "scancel" else (run.folder / "STOP").touch()
    slurm.wait_until_empty()
    assert log_of(run).count("trainer train") == 1
    assert slurm.field(job, "Restarts") == "0"
    if end == "bad input":
        assert slurm.field(job, "ExitCode") == "2:0"
    else:
        assert run.summary()["status"] == "paused"


def test_plain_srun_is_refused_before_anything_is_written(slurm, new_run):
    run = new_run()
    with Live(["srun", "-n2", "--mpi=none", "trainer", *run.arguments()], slurm.env) as job:
        if "(Open MPI) 4." in MPIRUN_VERSION:  # It refuses by itself, before the trainer can.
            assert "SLURM's PMIx support" in job.finish(1)
        else:
            assert "srun --mpi=pmix" in job.error(2)
    assert not run.folder.exists()


def test_a_sweep_over_settings_is_ranked_by_the_report(slurm, new_run, tmp_path):
    values = ["optimizer.lr=0.01", "model.widths=[4, 8]", "optimizer.lr=0.1", "model.widths=[8]"]
    slurm.submit("--array=1,2", ROOT / "jobs/sweep.sbatch", *new_run().arguments(), "--sweep", *values, cwd=tmp_path)
    slurm.wait_until_empty()
    runs = [new_run(f"run/{folder.name}") for folder in sorted((tmp_path / "run").iterdir())]
    found = [(run.summary()["status"], run.settings()["optimizer.lr"], run.settings()["model.widths"]) for run in runs]
    assert found == [("finished", 0.01, [8]), ("finished", 0.1, [4, 8])]
    trainer("report", tmp_path / "run", "-o", tmp_path / "report.html")
    assert all(run.folder.name in (tmp_path / "report.html").read_text() for run in runs)


def test_packing_folds_and_a_sweep(slurm, new_run, tmp_path):
    write_nnunet(tmp_path / "task", {f"case{i}": make_case(i) for i in range(5)})
    slurm.submit("-n2", "--wait", ROOT / "jobs/pack.sbatch", "decathlon", "task", "-o", "data", cwd=tmp_path)
    recipe = {"family": "volume", "model": {"width": 4}, "data": {"path": "data", "patch": [16, 16, 16]}}
    run = new_run("folds", recipe | {"train": {"steps": 2, "micro_batch": 2}})
    slurm.submit("--array=1,3", ROOT / "jobs/folds.sbatch", *run.arguments(), cwd=tmp_path)
    sweep = [*new_run().arguments()[:2], "--output", "sweep.json"]
    slurm.submit(*TWO_RANKS, ROOT / "jobs/scaling.sbatch", *sweep, cwd=tmp_path)
    slurm.wait_until_empty()
    for fold in (1, 3):
        part = new_run(f"folds/fold{fold}")
        assert (part.summary()["status"], part.settings()["data.fold"]) == ("finished", fold)
    assert {"perf1", "perf2"} < json.loads((tmp_path / "sweep.json").read_text())["resnet_small"].keys()
    assert "efficiency" in log_of(run)
    assert "<svg" in (tmp_path / "sweep.svg").read_text()


def test_a_signal_during_packing_is_no_crash_and_excluded_nodes_stay_so(new_run, photos, tmp_path):
    source = {"kind": "imagefolder", "train": str(photos / "train"), "cache": str(tmp_path / "cache")}
    run = new_run(recipe=TINY | {"data": {"source": source, "train": {"random_resized_crop": 16}}})
    new_run("first", run.recipe).train()
    (packed,) = (tmp_path / "cache").iterdir()
    shutil.rmtree(packed / "all")
    with private_slurm(two_nodes=True) as slurm:
        with (packed / ".lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            job = start(slurm, run, options=["--no-requeue", "--exclude=alpha"], LOCKSTEP_RETRIES="0")
            wait_for(lambda: "waiting for another job" in log_of(run), lambda: log_of(run))
            slurm.run("scancel", "--batch", "--signal=USR1", job)
            wait_for(lambda: "submitted anew" in log_of(run), lambda: log_of(run))
        slurm.wait_until_empty()
        assert [slurm.field(job + 1, key) for key in ("JobState", "ExcNodeList")] == ["COMPLETED", "alpha"]
