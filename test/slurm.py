"""A SLURM of one node, on loopback, with its own settings, key and ports."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from live import Live, wait_for

SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Slurm:
    def __init__(self, folder):
        self.env = {"SLURM_CONF": f"{folder}/slurm.conf"}

    def run(self, *words, env=None, cwd=None):
        environment = os.environ | self.env | (env or {})
        done = subprocess.run([*map(str, words)], env=environment, cwd=cwd, capture_output=True, text=True, check=False)
        return done.stdout

    def submit(self, *words, **options):
        return int(self.run("sbatch", "--parsable", *words, **options))

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S*)", self.run("scontrol", "show", "job", job))[1]

    def wait_until_empty(self):
        wait_for(lambda: not self.run("squeue", "--noheader"), lambda: self.run("scontrol", "show", "job"))


@contextmanager
def private_slurm():
    path = os.environ["PATH"] + ":/usr/sbin"
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if os.geteuid() != 0 or not all(programs.values()):
        pytest.skip("needs root and SLURM, which .ci/run installs")
    with tempfile.TemporaryDirectory() as name, ExitStack() as daemons:  # A socket's path must be short.
        folder, host = Path(name), socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, host=host, ports=[free_port(), free_port()]))
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        daemons.enter_context(Live([programs["munged"], "-F", "--force", f"--socket={folder}/munge.socket", *files]))
        wait_for((folder / "munge.socket").exists)
        slurm = Slurm(folder)
        started = [daemons.enter_context(Live([programs[name], "-D"], slurm.env)) for name in ("slurmctld", "slurmd")]
        wait_for(lambda: "idle\n" in slurm.run("sinfo", "-h", "-o", "%t"), lambda: [each.output for each in started])
        try:
            yield slurm
        finally:
            slurm.run("scancel", "--partition=all")
            slurm.wait_until_empty()
