"""A SLURM with its own settings, key and ports: of one node on loopback, or of two in network namespaces."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from live import Live, on_two_hosts, wait_for

SETTINGS = """
ClusterName=test
SlurmctldHost={first.name}({first.address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
TmpFS={folder}/spool-%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
{nodes}
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=INFINITE State=UP
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Node(NamedTuple):
    name: str
    address: str
    enter: tuple = ()  # Goes before a command that is to run there.


def make_two_nodes(folder, stack):
    """As real root, which SLURM's daemons must be."""
    on_two_hosts()  # Skips where there can be no namespaces.
    (folder / "hosts").write_text("127.0.0.1 localhost\n10.0.0.1 alpha\n10.0.0.2 beta\n")
    nodes, holders = [], []
    for number, name in enumerate(("alpha", "beta"), 1):
        (folder / name).mkdir()
        # MPICH looks for the node's interfaces in /sys, and SLURM for the machine's cgroups.
        mounts = f"mount -t sysfs own {folder}/{name} && mount --rbind /sys/fs {folder}/{name}/fs"
        mounts += f" && mount --rbind {folder}/{name} /sys && mount --bind {folder}/hosts /etc/hosts"
        hold = f"hostname {name} && {mounts} && echo ready && exec sleep infinity"
        holder = stack.enter_context(Live(["unshare", "--net", "--uts", "--mount", "sh", "-c", hold]))
        holder.wait_for("ready")
        holders.append(holder.process.pid)
        nodes.append(
            Node(name, f"10.0.0.{number}", ("nsenter", f"--target={holders[-1]}", "--net", "--uts", "--mount"))
        )
    link = f"ip link add link0 type veth peer name link0 netns {holders[1]} && "
    for node, first in zip(nodes, (link, ""), strict=True):
        raise_link = f"ip link set lo up && ip address add {node.address}/24 dev link0 && ip link set link0 up"
        subprocess.run([*node.enter, "sh", "-c", f"PATH=$PATH:/usr/sbin; {first}{raise_link}"], check=True)
    for node in nodes:  # The kernel may take a second to mark the link as up, and until then UCX ignores it.
        state = [*node.enter, "cat", "/sys/class/net/link0/operstate"]
        wait_for(lambda state=state: subprocess.check_output(state) == b"up\n")
    return nodes


class Slurm:
    def __init__(self, folder, login):
        self.enter = login.enter[:3]  # Its network alone, so that the working folder stays.
        self.env = {"SLURM_CONF": f"{folder}/slurm.conf"}

    def run(self, *words, env=None, cwd=None):
        environment = os.environ | self.env | (env or {})
        command = [*self.enter, *map(str, words)]
        done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, check=False)
        return done.stdout

    def submit(self, *words, **options):
        return int(self.run("sbatch", "--parsable", *words, **options))

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S*)", self.run("scontrol", "show", "job", job))[1]

    def wait_until_empty(self):
        wait_for(lambda: not self.run("squeue", "--noheader"), lambda: self.run("scontrol", "show", "job"))


@contextmanager
def private_slurm(two_nodes=False):
    path = os.environ["PATH"] + ":/usr/sbin"
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if os.geteuid() != 0 or not all(programs.values()):
        pytest.skip("needs root and SLURM, which .ci/run installs")
    with tempfile.TemporaryDirectory() as name, ExitStack() as daemons:  # A socket's path must be short.
        folder, this_host = Path(name), Node(socket.gethostname().split(".")[0], "127.0.0.1")
        nodes = make_two_nodes(folder, daemons) if two_nodes else [this_host]
        lines = "\n".join(f"NodeName={node.name} NodeAddr={node.address} CPUs=4" for node in nodes)
        settings = SETTINGS.format(folder=folder, first=nodes[0], nodes=lines, ports=[free_port(), free_port()])
        (folder / "slurm.conf").write_text(settings)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        daemons.enter_context(Live([programs["munged"], "-F", "--force", f"--socket={folder}/munge.socket", *files]))
        wait_for((folder / "munge.socket").exists)
        slurm = Slurm(folder, nodes[0])
        started = [
            daemons.enter_context(Live([*node.enter, programs[name], "-D"], slurm.env))
            for node, name in [(nodes[0], "slurmctld"), *((node, "slurmd") for node in nodes)]
        ]
        wait_for(lambda: slurm.run("sinfo", "-h", "-o", "%t") == "idle\n", lambda: [each.output for each in started])
        try:
            yield slurm
        finally:
            slurm.run("scancel", "--partition=all")
            slurm.wait_until_empty()
