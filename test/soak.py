"""Kills a random rank at a random moment, again and again, and restarts on a random rank count.

    python test/soak.py [--kills 100] [--seed 1]

Every restart must work, and the run must end as the unbroken one does, bit for bit.
"""

import argparse
import os
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from live import Live, step_of, wait_for
from support import TINY, Run, assert_same_run, command

# A checkpoint of 2.5 MB after every step, so that many kills meet one.
RECIPE = TINY | {
    "model": {"arch": "resnet_small", "widths": [8, 16, 96], "dropout": 0.1},
    "data": TINY["data"] | {"generated": TINY["data"]["generated"] | {"samples": 150}},
    "train": {"global_batch": 28, "micro_batch": 4, "log_every": 3, "reproducible": True},
    "optimizer": {"name": "adamw", "lr": 0.002},
    "checkpoint": {"every_steps": 1},
}
ENDLESS = "train.steps=1000000"


def is_saving(run):
    return any(run.latest.parent.glob(".*tmp"))


def kill_once(run, chance):
    """Returns what the job was doing."""
    ranks, moment = chance.randint(1, 4), chance.choice(["starting", "training", "training", "saving", "saving"])
    before = step_of(run)
    with Live(command(*run.arguments(ENDLESS), ranks=ranks)) as job:

        def reach(condition):
            wait_for(lambda: condition() or job.process.poll() is not None, lambda: job.output)
            assert job.process.poll() is None, job.output

        reach(lambda: len(job.ranks()) == ranks)
        victim = job.ranks()[0 if moment == "saving" else chance.randrange(ranks)]
        if moment != "starting":
            reach(lambda: step_of(run) > max(before, 0))
        time.sleep(chance.uniform(0, 1.5 if moment == "starting" else 0.2))
        while moment == "saving" and not is_saving(run) and job.process.poll() is None:
            pass
        assert job.process.poll() is None, job.output
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        assert "FALLING BACK" not in job.finish(None)
    return "a file half written" if is_saving(run) else moment.replace("saving", "training")


def soak(folder, kills, seed):
    chance, run = random.Random(seed), Run(folder / "soaked", RECIPE)
    met = Counter(kill_once(run, chance) for _ in range(kills))
    end = step_of(run) + 10
    run.pause_at(end, ENDLESS, ranks=chance.randint(1, 4))
    assert_same_run(run, Run(folder / "unbroken", RECIPE).pause_at(end, ENDLESS))
    return f"{kills} kills met {dict(met)}; step {end} has the unbroken run's hash, {run.summary()['weights_hash']}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(soak(Path(scratch), given.kills, given.seed))
