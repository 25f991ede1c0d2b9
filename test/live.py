"""Jobs that a test watches and disturbs while they run."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import MPIRUN, ROOT, TINY

FAULTY = TINY | {"family": "faulty"}
PATIENCE = 300  # Seconds; it only turns a hang into a failure.


def wait_for(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return result


def with_faults(arguments, *faults, program="test_trainer"):
    """The command for one rank for each of `faults`, which test/families/faulty.cpp lists."""
    ranks = [["-np", "1", "env", f"LOCKSTEP_FAULT={fault}", program, *map(str, arguments)] for fault in faults]
    return [*MPIRUN, *(word for rank in ranks for word in (*rank, ":"))][:-1]


def descendants(process):
    found = []
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def step_of(run):
    """Of its last checkpoint."""
    path = run.folder / "summary.json"
    return json.loads(path.read_text())["step"] if path.exists() else -1


class Live:
    """A command in the background. Leaving the block ends what is left of it."""

    def __init__(self, command, env=None):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        options = {"stdin": subprocess.DEVNULL, "stdout": self.log, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen([*map(str, command)], env=os.environ | (env or {}), **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for process in [*descendants(self.process.pid), self.process.pid]:
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        self.process.wait()
        self.log.close()

    @property
    def output(self):
        return os.pread(self.log.fileno(), 1 << 26, 0).decode(errors="replace")

    def wait_for(self, text):
        wait_for(lambda: self.process.poll() is not None or text in self.output, lambda: self.output)
        assert text in self.output

    def ranks(self):
        """Their process ids, by rank."""
        found = {}
        for process in descendants(self.process.pid):
            with suppress(OSError):
                for entry in Path(f"/proc/{process}/environ").read_bytes().split(b"\0"):
                    if entry.startswith((b"OMPI_COMM_WORLD_RANK=", b"PMI_RANK=")):
                        found[int(entry.split(b"=")[1])] = process
        return found

    def finish(self, status):
        wait_for(lambda: self.process.poll() is not None, lambda: self.output)
        assert status is None or self.process.returncode == status, self.output
        return self.output

    def error(self, status=1):
        errors = [line for line in self.finish(status).splitlines() if line.startswith("error:")]
        assert len(errors) == 1, self.output
        return errors[0]


def output_of(command, status=0, env=None):
    with Live(command, env) as job:
        return job.finish(status)


def error_of(command, status=1, env=None):
    with Live(command, env) as job:
        return job.error(status)


def in_own_mounts(script, *arguments):
    """Runs the shell script where it may mount file systems that nobody else sees."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("needs user namespaces")
    return [*unshare, "bash", "-c", script, "script", *arguments]


def on_two_hosts(*command, rate=None):
    launcher = [ROOT / "bench/two-hosts", *(["--rate", rate] if rate else [])]
    if subprocess.run([*launcher, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("needs network namespaces, ip and tc")
    return [*launcher, *command]
