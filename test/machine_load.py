"""Measures whether other work is using this machine's cores, without the help of the trainer."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LOAD_LIMIT = 0.2  # The fraction of a core that other work may take.


def ticks_by_core():
    """The kernel's counts of (all, idle) clock ticks."""
    ticks = {}
    for line in Path("/proc/stat").read_text().splitlines():
        name, *counts = line.split()
        if name.startswith("cpu") and name != "cpu":
            ticks[int(name[3:])] = sum(map(int, counts[:8])), int(counts[3]) + int(counts[4])
    return ticks


def load_while_sleeping(cores):
    before = ticks_by_core()
    time.sleep(0.4)
    after = ticks_by_core()
    passed = {core: [new - old for new, old in zip(after[core], before[core], strict=True)] for core in after}
    return {core: 1 - idle / total for core, (total, idle) in passed.items() if core in cores and total}


def time_lost_while_computing(core):
    """Also sees a CPU quota, which /proc/stat does not show."""
    os.sched_setaffinity(0, {core})  # Of this thread only.
    wall, cpu = time.perf_counter(), time.thread_time()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 1_000_000)  # One long call that releases Python's global lock.
    return 1 - (time.thread_time() - cpu) / (time.perf_counter() - wall)


def why_busy():
    """A sentence with the measurement, or None if all cores that this process may use are free."""
    cores = sorted(os.sched_getaffinity(0))
    for core, load in load_while_sleeping(cores).items():
        if load > LOAD_LIMIT:
            return f"the machine is busy: other work used {load:.0%} of core {core}"
    with ThreadPoolExecutor(len(cores)) as pool:
        for core, lost in zip(cores, pool.map(time_lost_while_computing, cores), strict=True):
            if lost > LOAD_LIMIT:
                return f"the machine is busy: a computing thread got only {1 - lost:.0%} of core {core}"
    return None
