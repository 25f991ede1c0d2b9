import fcntl
import re
import shutil
import threading

import pytest
from live import FAULTY, Live, error_of, in_own_mounts, output_of, with_faults
from support import MPIRUN, assert_same_run, assert_same_tensors, command, flip_bit, refused, snapshot, trainer

FINDINGS = {
    "nan_sample": "the loss .* not finite come from 1 sample ",
    "nan_loss": "the loss .* from the micro-batch of 4 samples ",
    "nan_gradient": "the gradient .* the step had 16 samples ",
}
EVERY_SAMPLE = ("data.generated.samples=48", "checkpoint.every_steps=1", "optimizer.name=adam")


@pytest.mark.parametrize("fault", FINDINGS)
def test_what_is_not_finite_stops_all_ranks_and_names_the_samples(new_run, fault):
    run = new_run(recipe=FAULTY)
    error = error_of(with_faults(run.arguments(*EVERY_SAMPLE), *[f"{fault} 17"] * 2))
    assert re.search(FINDINGS[fault], error)
    assert re.search(r"[:,] 17\b", error)
    assert run.summary()["step"] == int(re.search(r"at step (\d)", error)[1]) - 1
    assert not run.latest.exists() or all(tensor.isfinite().all() for tensor in run.tensors().values())


@pytest.mark.parametrize("program", ["test_trainer", "simulated_trainer"])
def test_a_skipped_step_changes_nothing(new_run, program):
    run = new_run(recipe=FAULTY)
    settings = [*EVERY_SAMPLE, "train.steps=9", "train.on_non_finite=skip", "checkpoint.keep=9"]
    output = output_of(with_faults(run.arguments(*settings), *["nan_sample 17"] * 2, program=program))
    skipped = [int(step) for step in re.findall(r"warning: .* at step (\d).*skip", output)]
    assert len(skipped) == run.summary()["non_finite_steps"] == 3
    assert run.tensors()["optimizer.step"] == run.tensors()["bn1.num_batches_tracked"] == 6
    assert [line["step"] for line in run.metrics("train")] == [step for step in range(1, 10) if step not in skipped]
    assert_same_tensors(run.tensors(f"step-{skipped[1]}"), run.tensors(f"step-{skipped[1] - 1}"), 0)


def test_skipping_has_an_end(new_run):
    arguments = new_run().arguments("optimizer.lr=1e30", "train.steps=50", "validate.every_epochs=0")
    done = trainer(*arguments, "train.on_non_finite=skip", "train.max_skips_in_a_row=3", ranks=2, status=1)
    assert done.stdout.count("All ranks skip") == 3
    assert "3 steps before it were skipped too" in done.stderr


@pytest.mark.parametrize("fault", ["flip 3", "flip_buffer 3"])
def test_a_replica_that_departs_is_named(new_run, fault):
    arguments = new_run(recipe=FAULTY).arguments("train.compare_every_steps=2")
    assert re.search(
        "after step 2, the weights of rank 0 on [^,]* differ", error_of(with_faults(arguments, fault, "", ""))
    )


@pytest.mark.parametrize(
    ("mishap", "status", "cause"),
    [
        ("head -c 9000000 /dev/zero >$disk/other 2>/dev/null; truncate -s -24K $disk/other", 1, "No space left"),
        ("mount -o remount,ro $disk", 2, "Read-only file system"),
    ],
)
def test_a_full_or_read_only_disk_is_named_and_the_checkpoint_stays(
    new_run, reference_run, tmp_path, mishap, status, cause
):
    (tmp_path / "disk").mkdir()
    run = new_run()
    arguments = [*run.arguments()[:3], tmp_path / "disk/run"]
    script = f"""disk=$1; shift; mount -t tmpfs -o size=2m small $disk
        "$@" train.stop_after_steps=2; {mishap}; "$@"; status=$?; cp -r $disk/run $disk/..; exit $status"""
    error = error_of(in_own_mounts(script, tmp_path / "disk", *command(*arguments, ranks=2)), status)
    assert cause in error
    assert f"{tmp_path}/disk/run" in error
    assert "resuming after step 2" in run.train(ranks=2).output
    assert_same_run(run, reference_run(ranks=2))


def test_a_claim_from_another_host_holds_while_it_is_renewed(new_run):
    """As on a file system that locks only within a host, and one that keeps the lock of a dead host."""
    run, over = new_run().pause_at(2), threading.Event()

    def renew():
        for count in range(10**6):
            (run.folder / ".lock").open("r+").write(f"process 1 on elsewhere, SLURM job 7\n{count}\n")
            if over.wait(0.2):
                return

    (run.folder / ".lock").write_text("process 1 on elsewhere, SLURM job 7\n")
    thread = threading.Thread(target=renew)
    thread.start()
    try:
        refused(*run.arguments(), naming=["another job", "on elsewhere, SLURM job 7"])
    finally:
        over.set()
        thread.join()
    with (run.folder / ".lock").open() as stale:
        fcntl.flock(stale, fcntl.LOCK_EX)
        assert run.train().summary()["status"] == "finished"


def test_a_job_that_was_taken_for_dead_writes_no_more(new_run):
    run = new_run()
    with Live(command(*run.arguments("train.steps=1000000"))) as job:
        job.wait_for("step 9/")
        (run.folder / "new").write_text("process 1 on elsewhere\n0\n")
        (run.folder / "new").replace(run.folder / ".lock")
        assert "another job has taken over" in job.error(2)
    assert run.summary()["status"] == "running"


def test_tasks_that_mpi_has_not_joined_are_refused(new_run):
    run, task = new_run(), {"SLURM_STEP_NUM_TASKS": "4", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    refused(*run.arguments(), env=task | {"SLURM_PROCID": "0"}, naming=["4 tasks", "srun --mpi=pmix"])
    assert "error" not in trainer(*run.arguments(), env=task | {"SLURM_PROCID": "3"}, status=2).stderr
    assert not run.folder.exists()
    run.train(env=task, ranks=1)  # Those tasks are mpirun's daemons.


@pytest.mark.parametrize("difference", ["program", "setting", "data"])
def test_ranks_that_differ_are_refused(new_run, packed, tmp_path, difference):
    run = new_run()
    first = ["-np", 1, "trainer", *run.arguments(f"data.path={packed}")]
    second = [*first, "optimizer.lr=1"] if difference == "setting" else list(first)
    if difference == "program":
        second[2] = "test_trainer"
    if difference == "data":
        trainer("pack", "generated", "classification", "-o", tmp_path / "other", "data.generated.classes=7")
        second.append(f"data.path={tmp_path}/other")
    error = error_of([*MPIRUN, *first, ":", *second], 2)
    assert {"program": "families", "setting": "optimizer.lr is 1", "data": "content hash"}[difference] in error
    assert "on rank 1" in error
    assert not run.folder.exists()


def test_staged_data_is_copied_once_verified_and_mended(new_run, packed, tmp_path):
    settings = [f"data.path={packed}", f"data.stage_to={tmp_path}/local"]
    first = new_run("first").train(*settings, ranks=2)
    assert f"data: {tmp_path}/local/" in first.output
    assert_same_run(first, new_run("in place").train(settings[0], ranks=2))
    copies = snapshot(tmp_path / "local")
    assert new_run("second").train(*settings).output.count(" 0 B copied") == 2

    shard = next((tmp_path / "local").glob("*/train/*.h5"))
    flip_bit(shard, -3000)
    assert new_run("third").train(*settings).output.count(" 0 B copied") == 1
    assert snapshot(tmp_path / "local") == copies

    shutil.rmtree(tmp_path / "local")
    flip_bit(packed / "train" / shard.name, -3000)
    refused(*new_run().arguments(*settings), naming=[packed / "train" / shard.name])


@pytest.mark.parametrize("limit", ["size=8k", "nr_inodes=2"])
def test_a_host_without_room_reads_in_place(new_run, packed, tmp_path, limit):
    (tmp_path / "local").mkdir()
    arguments = command(*new_run().arguments(f"data.path={packed}", f"data.stage_to={tmp_path}/local"))
    output = output_of(
        in_own_mounts(f'mount -t tmpfs -o {limit} small "$1"; shift; "$@"', tmp_path / "local", *arguments)
    )
    assert "has no room" in output
    assert f"data: {packed}" in output
