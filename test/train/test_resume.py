import shutil
import subprocess
import time

import pytest
from support import TINY, Run, assert_same_run, command, flip_bit, refused, snapshot, trainer
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

LONGER = ("train.steps=11", "train.log_every=3", "schedule.name=cosine", "schedule.warmup_steps=2")
SAVING_OFTEN = (*LONGER, "checkpoint.every_steps=2")


def shared_run(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("shared") / "run", TINY)


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    """Paused after step 2, with no earlier checkpoint to fall back to. Tests work on a `copy_of` it."""
    return shared_run(tmp_path_factory).pause_at(2, "checkpoint.keep=1")


@pytest.fixture(scope="module")
def paused_later(tmp_path_factory):
    """Paused after step 8, with the checkpoint of step 6 too. Tests work on a `copy_of` it."""
    return shared_run(tmp_path_factory).pause_at(8, *SAVING_OFTEN)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The LONGER run, without a pause. Tests only read it."""
    return shared_run(tmp_path_factory).train(*LONGER)


@pytest.fixture
def copy_of(new_run):
    def copy(original):
        run = new_run()
        # Unlike shutil, cp keeps the hard link between the latest checkpoint and its numbered name.
        subprocess.run(["cp", "-a", original.folder, run.folder], check=True)
        return run

    return copy


@pytest.mark.parametrize(("ranks", "optimizer", "threads"), [(None, "adamw", 2), (2, "sgd", 1), (3, "adam", 1)])
def test_paused_and_resumed_equals_unbroken_bit_for_bit(new_run, packed, ranks, optimizer, threads):
    settings = [*LONGER, f"optimizer.name={optimizer}", f"data.path={packed}", f"train.threads={threads}"]
    unbroken = new_run("unbroken").train(*settings, ranks=ranks)
    broken = new_run("broken").pause_at(4, *settings, ranks=ranks)
    assert (broken.summary()["status"], broken.summary()["step"]) == ("paused", 4)
    broken.pause_at(6, *settings, ranks=ranks)
    broken.train(*settings, "train.stop_after_steps=6", "data.workers=2", ranks=ranks)
    assert_same_run(broken, unbroken)


def test_a_killed_run_goes_on_and_logs_each_step_once(new_run):
    settings = ["train.steps=400", "checkpoint.every_steps=50", "validate.every_epochs=0"]
    killed = new_run("killed")
    with subprocess.Popen(command(*killed.arguments(*settings)), stdout=subprocess.PIPE, text=True) as process:
        assert any("step 70/400" in line for line in process.stdout)
        process.kill()
    assert killed.summary()["status"] == "running"
    killed.train(*settings)
    assert_same_run(killed, new_run("unbroken").train(*settings))

    events = EventAccumulator(str(killed.folder / "tensorboard"), tensor_size_guidance={"scalars": 0})
    events.Reload()
    assert [event.step for event in events.Tensors("train/loss")] == list(range(1, 401))


def test_a_folder_in_use_is_refused(new_run):
    run = new_run()
    arguments = run.arguments("train.steps=1000000")
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not (run.folder / "summary.json").exists():
                time.sleep(0.05)
            refused(*arguments, naming=["another job", run.folder])
        finally:
            process.kill()


def test_a_finished_run_is_left_as_it_is(copy_of, finished):
    run = copy_of(finished)
    before = snapshot(run.folder)
    assert "already finished" in run.train(*LONGER, ranks=2).output
    trainer("-f", run.folder / "config.yaml", "-o", run.folder)
    assert snapshot(run.folder) == before


def test_data_may_move_but_not_change(new_run, packed, tmp_path):
    run = new_run().pause_at(2, f"data.path={packed}")
    before = snapshot(run.folder)
    trainer("pack", "generated", "classification", "-o", tmp_path / "other", "data.generated.classes=7")
    refused(*run.arguments(f"data.path={tmp_path / 'other'}"), naming=[run.folder, "content hash"])
    assert snapshot(run.folder) == before
    shutil.move(packed, tmp_path / "moved")
    run.train(f"data.path={tmp_path / 'moved'}")


def test_a_folder_with_another_run_is_refused_untouched(copy_of, paused):
    run = copy_of(paused)
    before = snapshot(run.folder)
    refused(*run.arguments("seed=5"), ranks=2, naming=[run.folder, "another run", "seed"])
    assert snapshot(run.folder) == before


@pytest.mark.parametrize("name", ["config.yaml", "metrics.jsonl", "checkpoints/best.safetensors"])
def test_files_that_no_run_wrote_are_not_overwritten(new_run, name):
    run = new_run()
    (run.folder / name).parent.mkdir(parents=True)
    (run.folder / name).write_text("mine: 1\n")
    before = snapshot(run.folder)
    refused(*run.arguments(), naming=[run.folder / name.split("/")[0]])
    assert snapshot(run.folder) == before


DAMAGE = {
    "cut in the tensors": (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
    "cut in the header": (lambda path: path.write_bytes(path.read_bytes()[:300]), "truncated"),
    "empty": (lambda path: path.write_bytes(b""), "truncated"),
    "a flipped weight": (lambda path: flip_bit(path, -77), "checksum"),
    "an edited step": (
        lambda path: path.write_bytes(path.read_bytes().replace(b'{\\"step\\":2', b'{\\"step\\":3')),
        "checksum",
    ),
    "newer": (
        lambda path: path.write_bytes(path.read_bytes().replace(b'checkpoint":"1"', b'checkpoint":"9"')),
        "version 9",
    ),
    "missing": (lambda path: path.unlink(), ""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_named_and_kept(copy_of, paused, damage):
    run = copy_of(paused)
    spoil, word = DAMAGE[damage]
    spoil(run.latest)
    before = snapshot(run.folder)
    refused(*run.arguments(), ranks=2, naming=[run.latest, word])
    refused("eval", "--ckpt", run.latest, naming=[run.latest, word])
    refused("inspect", run.latest, naming=[run.latest, word])
    assert snapshot(run.folder) == before


def test_divergence_stops_the_run_and_spares_the_checkpoint(new_run):
    run = new_run()
    done = trainer(
        *run.arguments("optimizer.lr=1e12", "train.steps=50", "checkpoint.every_steps=1", "train.log_every=100"),
        ranks=2,
        status=1,
    )
    assert done.stderr.count("no longer finite") == 1
    assert run.summary()["status"] == "failed"
    assert all(tensor.isfinite().all() for tensor in run.tensors().values())


def test_going_back_to_a_kept_checkpoint(new_run, finished):
    settings = [*LONGER, "checkpoint.keep=2", "checkpoint.every_steps=1", "checkpoint.archive_every_epochs=1"]
    run = new_run().pause_at(10, *settings)
    run.latest.unlink()
    shutil.copy(run.latest.with_stem("epoch-1"), run.latest)
    run.pause_at(6, *settings)
    assert {path.stem for path in run.latest.parent.glob("step-*")} == {"step-5", "step-6", "step-9", "step-10"}
    assert_same_run(run.train(*settings), finished)


@pytest.mark.parametrize("damage", ["cut in the tensors", "a flipped weight", "missing", "newer"])
def test_a_damaged_latest_falls_back_to_the_one_before(copy_of, paused_later, finished, damage):
    run = copy_of(paused_later)
    DAMAGE[damage][0](run.latest)
    if damage == "newer":
        refused(*run.arguments(*SAVING_OFTEN), naming=[run.latest, "version 9"])
        return
    spoilt = run.latest.read_bytes() if run.latest.exists() else None
    output = run.train(*SAVING_OFTEN).output
    assert f"FALLING BACK to {run.latest.with_stem('step-6' if spoilt else 'step-8')}" in output
    assert not spoilt or run.latest.with_suffix(".damaged").read_bytes() == spoilt
    assert_same_run(run, finished)


def test_more_steps_and_another_micro_batch_need_leave_and_are_logged(new_run):
    run = new_run().train()
    longer = ["train.steps=9", "checkpoint.every_steps=2", "train.log_every=1"]
    refused(*run.arguments(*longer), naming=["train.steps is 9, but was 5", "--allow-change"])
    run.pause_at(7, *longer, "--allow-change").train(*longer)
    assert run.summary()["weights_hash"] == new_run("unbroken").train(*longer).summary()["weights_hash"]
    run.train("train.steps=10", "train.micro_batch=8", "train.precision=fp16", "--allow-change", ranks=2)
    assert "changed after step 9: train.micro_batch is 8, but was 4" in (run.folder / "train.log").read_text()
    assert [change["step"] for change in run.summary()["changes"]] == [5, 9, 9, 9]
    assert [line["step"] for line in run.metrics("train")] == list(range(1, 11))


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ("data.generated.seed=3", "content hash"),
        ("train.steps=1", "would end at step 1"),
    ],
)
def test_some_changes_cannot_be_allowed(copy_of, paused, change, word):
    run = copy_of(paused)
    before = snapshot(run.folder)
    refused(*run.arguments(change, "--allow-change"), naming=[word])
    assert snapshot(run.folder) == before


def test_a_checkpoint_from_elsewhere_is_taken_over_at_once(new_run, copy_of, paused):
    first = copy_of(paused)
    second = new_run("second").pause_at(3, f"checkpoint.resume_from={first.latest}")
    assert second.latest.with_stem("step-2").exists()
    assert second.train().summary()["weights_hash"] == first.train().summary()["weights_hash"]
