"""Kills a random rank at a random moment, again and again, and restarts on a random rank count.

    . jobs/env.sh && python test/soak.py [--kills 1000] [--seed 1] [--only NAME ...]

The kills are spread over all families and an exported model. Every restart must work, and each run must end as the
unbroken one does, bit for bit.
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

import lockstep_export
import torch
from live import Live, step_of, wait_for
from small_networks import Convolutional
from support import TINY, Run, assert_same_run, command

ENDLESS = "train.steps=1000000"


def recipe(family, micro_batch, model, generated, **data):
    """It saves after every step and validates after every third, so that many kills meet both."""
    generated = {"samples": 11 * micro_batch, "val_samples": 8 * micro_batch} | generated
    return {
        "family": family,
        "model": model,
        "data": {"path": "synthetic", "generated": generated} | data,
        "train": {"global_batch": 4 * micro_batch, "micro_batch": micro_batch, "log_every": 2, "reproducible": True},
        "optimizer": {"name": "adamw", "lr": 0.0005},
        "validate": {"batch": micro_batch},
        "checkpoint": {"every_steps": 1},
    }


def images(model):
    return recipe("classification", 8, model, {"size": 16, "classes": 7}, train=TINY["data"]["train"])


RECIPES = {
    "classification": images({"arch": "resnet_small", "widths": [8, 16, 96], "dropout": 0.1}),
    "segmentation": recipe("segmentation", 2, {}, {"size": 32, "val_samples": 4}, train={"crop": 32}),
    "points": recipe("points", 1, {}, {"val_samples": 4}, input_points=130, target_points=260),
    "volume": recipe("volume", 1, {"width": 4}, {"size": [20, 14, 18]}, patch=[16, 16, 16]),
    "forecasting": recipe("forecasting", 2, {"actor_width": 16, "map_width": 16}, {"roads": 2}),
    "fields": recipe("fields", 4, {"widths": [8, 16, 64]}, {"size": [18, 28]}),
    "exported": images({"arch": "exported"}),
}


def is_saving(run):
    return any(run.latest.parent.glob(".*tmp"))


def is_validating(run):
    """An epoch has three steps, and its validation follows a checkpoint."""
    step = step_of(run)
    return step > 0 and step % 3 == 0 and f"validation after step {step} " not in (run.folder / "train.log").read_text()


def kill_once(run, chance):
    """Returns what the job was doing."""
    ranks, moment = chance.randint(1, 4), chance.choice(["starting", "training", "validating", "saving"])
    before = step_of(run)
    with Live(command(*run.arguments(ENDLESS), ranks=ranks)) as job:

        def reach(condition):
            wait_for(lambda: condition() or job.process.poll() is not None, lambda: job.output)
            assert job.process.poll() is None, job.output

        reach(lambda: len(job.ranks()) == ranks)
        victim = job.ranks()[0 if moment == "saving" else chance.randrange(ranks)]
        if moment != "starting":
            reach(lambda: step_of(run) > max(before, 0))
        time.sleep(chance.uniform(0, 1 if moment == "starting" else 0.1))
        is_there = {"saving": is_saving, "validating": is_validating}.get(moment)
        last_step = step_of(run) + 6  # On several ranks, a validation may be over before its checkpoint is on the disk.
        while is_there and not is_there(run) and step_of(run) < last_step and job.process.poll() is None:
            time.sleep(0.001)
        assert job.process.poll() is None, job.output
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        assert "FALLING BACK" not in job.finish(None)
    if moment == "starting" and step_of(run) == before:
        return "start-up"
    return "a file half written" if is_saving(run) else "validation" if is_validating(run) else "training"


def soak(folder, name, kills, seed):
    chosen = RECIPES[name]
    if name == "exported":
        lockstep_export.save(Convolutional(7, 0.2), (torch.zeros(2, 3, 16, 16),), folder / "net.pt2")
        chosen = chosen | {"model": chosen["model"] | {"file": str(folder / "net.pt2")}}
    chance, run = random.Random(f"{seed} {name}"), Run(folder / "soaked", chosen)
    met = Counter(kill_once(run, chance) for _ in range(kills))
    end = max(step_of(run), 0) + 4
    run.pause_at(end, ENDLESS, ranks=chance.randint(1, 4))
    assert_same_run(run, Run(folder / "unbroken", chosen).pause_at(end, ENDLESS, "checkpoint.every_steps=0"))
    weights = run.summary()["weights_hash"]
    return f"{name}: {kills} kills met {dict(met)}; step {end} has the unbroken run's hash, {weights}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    given = parser.parse_args()
    for number, each in enumerate(given.only):
        with tempfile.TemporaryDirectory() as scratch:
            print(soak(Path(scratch), each, len(range(number, given.kills, len(given.only))), given.seed), flush=True)
