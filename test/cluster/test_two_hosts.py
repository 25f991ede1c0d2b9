import pytest
from live import Live, on_two_hosts, output_of, step_of, wait_for
from support import assert_same_run

SETTINGS = ("train.steps=1000000", "train.timeout_seconds=3", "validate.every_epochs=10", "train.log_every=10")


@pytest.mark.timing
def test_a_cut_link_ends_the_job_and_the_restart_finishes(new_run, packed, tmp_path):
    run, settings = new_run(), [*SETTINGS, f"data.path={packed}"]
    launch = ["mpirun", "trainer", *run.arguments(*settings, f"data.stage_to={tmp_path}/local")]
    script = f'(until [ -e {tmp_path}/cut ]; do sleep 0.1; done; link-down) & exec "$@"'
    with Live(on_two_hosts("bash", "-c", script, "script", *launch)) as job:
        job.wait_for("rank 1: host beta")
        wait_for(lambda: step_of(run) > 0)
        (tmp_path / "cut").touch()
        assert "rank 1 on beta has been silent" in job.finish(1)
    assert "rank 1 on beta has been silent" in run.summary()["error"]

    end = step_of(run) + 20
    assert "2 ranks on 2 hosts" in output_of(on_two_hosts(*launch, f"train.stop_after_steps={end}"), 75)
    assert_same_run(run, new_run("unbroken").pause_at(end, *settings, ranks=2))


def test_jobs_that_run_at_once_have_their_own_session_folders(tmp_path):
    """Their launchers have the same host name and process id, after which Open MPI names the folder."""
    marker = f'"${{PMIX_SERVER_TMPDIR:-${{TMPDIR:-/tmp}}}}/{tmp_path.name}"'
    with Live(on_two_hosts("mpirun", "sh", "-c", f"touch {marker} && echo ready on $(hostname); sleep 1000")) as first:
        first.wait_for("ready on alpha")
        first.wait_for("ready on beta")
        second = output_of(on_two_hosts("mpirun", "sh", "-c", f"[ -e {marker} ] && echo shared || echo separate"))
    assert second.split() == ["separate", "separate"]
