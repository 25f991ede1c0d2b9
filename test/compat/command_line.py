"""Lists what a `trainer` offers its users, as lines of text that release/command_line/ holds for the release.

With the release's trainer on the PATH, this writes the record:  PYTHONPATH=test python test/compat/command_line.py
"""

import json
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from safetensors import safe_open
from support import command, trainer

RECORD = Path(__file__).parent / "release/command_line"
COMMANDS = "train pack eval predict export inspect bench doctor report selftest settings"
SHORT_RUN = (
    "data.path=synthetic train.steps=2 train.global_batch=2 train.micro_batch=2 train.log_every=1 train.threads=1"
)
SHORT_RUN += " data.generated.samples=4 data.generated.val_samples=2"
SHORT_BENCH = ["bench.steps=2", "bench.warmup_steps=2", "bench.max_bytes=16"]
# Between them, the families use each optimiser, because each stores other tensors in a checkpoint.
FAMILIES = {
    "classification": "model.arch=resnet_small model.widths=[4,8] data.generated.size=16 data.generated.classes=6",
    "segmentation": "model.classes=3 data.train.crop=32 data.generated.size=32 optimizer.lr=0.001",
    "points": "data.input_points=140 data.target_points=280 optimizer.name=adam optimizer.lr=1e-6",
    "volume": "model.width=2 data.patch=[16,16,16] optimizer.lr=0.001",
    "forecasting": "model.actor_width=16 model.map_width=16 optimizer.name=adamw optimizer.lr=0.001",
}


def flags(_folder):
    """Each spelling of each flag, from --help. The parser and the help read one table."""
    for name in COMMANDS.split():
        text = trainer(name, "--help").stdout
        for letter, flag, value, rest in re.findall(r"^  (?:(-\w),| {3}) (--[\w-]+) (\S*)(.*)", text, re.MULTILINE):
            yield f"{name} {flag} {'takes a value' if value else 'is a switch'}"
            aliases = re.search(r"\(also (-[^)]+)\)$", rest)
            for spelling in filter(None, [letter, *(aliases[1].split(", ") if aliases else [])]):
                yield f"{name} {spelling} means {flag}"
        if name == "pack":
            yield from (f"pack {kind}" for kind in re.findall(r"^  ([a-z]\w*)  ", text, re.MULTILINE))


def settings_of(family, program="trainer"):
    """Each setting with its default, and with each of its choices."""
    text = trainer("settings", f"family={family}", program=program).stdout
    for key, default, rest in re.findall(r"^([a-z][\w.]*) +(\S+) +(.*)", text, re.MULTILINE):
        yield f"{family} {key} = {default}"
        if choices := re.search(r": (\w+(?:, \w+)*)\)?(?: [*+])?$", rest):
            names = choices[1].split(", ")
            if default.strip('"') in names:
                yield from (f"{family} {key} may be {name}" for name in names)


def settings(_folder):
    for family in FAMILIES:
        yield from settings_of(family)


def keys_in(value, path):
    """The path of each key in a JSON value. The items of a list share one path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}/{key}"
            yield from keys_in(item, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(item, f"{path}/*")


def keys_of_file(file):
    return keys_in(json.loads(file.read_text()), f"{file.name} ")


def keys_of_checkpoint(file):
    with safe_open(file, "np") as checkpoint:
        yield from (f"tensor {name}" for name in checkpoint.keys())  # noqa: SIM118 (it is no dict)
        for name, text in checkpoint.metadata().items():
            yield f"metadata {name}"
            yield from keys_in(json.loads(text) if text.startswith("{") else None, f"metadata {name}")


def short_run(family):
    return [f"family={family}", *SHORT_RUN.split(), *FAMILIES[family].split()]


def empty_recipe(folder):
    (folder / "recipe.yaml").write_text("seed: 1\n")
    return folder / "recipe.yaml"


def outputs_of_a_run(family, folder):
    run, checkpoint = folder / "run", folder / "run/checkpoints/latest.safetensors"
    trainer("-f", empty_recipe(folder), "-o", run, *short_run(family))
    trainer("eval", "--ckpt", checkpoint, "--json", folder / "eval.json")
    yield from (f"file {path.relative_to(run)}" for path in sorted([*run.glob("[!.]*"), *run.glob("checkpoints/*")]))
    yield from keys_of_file(run / "summary.json")
    for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        yield from keys_in(line, f"metrics.jsonl {line['split']} ")
    yield from keys_of_file(folder / "eval.json")
    yield from keys_of_checkpoint(checkpoint)


def bench(folder):
    for kind in ("train", "data", "collectives"):
        arguments = ["--output", folder / "bench.json", *short_run("classification"), *SHORT_BENCH]
        trainer("bench", kind, *arguments, ranks=2 if kind == "collectives" else None)
    return keys_of_file(folder / "bench.json")


def doctor(folder):
    arguments = ["doctor", "-f", empty_recipe(folder), "--dir", folder, "--json", folder / "doctor.json"]
    launch = command(*arguments, *short_run("classification"), *SHORT_BENCH, ranks=2)
    done = subprocess.run(launch, capture_output=True, text=True, timeout=900, check=False)
    assert (folder / "doctor.json").exists(), done.stdout + done.stderr  # A busy machine gives exit status 1.
    # Which findings there are depends on the machine.
    return (key for key in keys_of_file(folder / "doctor.json") if "/findings/" not in key)


def selftest(folder):
    model = ["model.arch=resnet_small", "model.widths=[4]", "data.generated.size=8", "data.generated.val_samples=8"]
    arguments = ["-f", empty_recipe(folder), "-o", folder, "--json", folder / "selftest.json"]
    trainer("selftest", *arguments, *model, "train.micro_batch=4", "train.threads=1", "optimizer.lr=0.01")
    return keys_of_file(folder / "selftest.json")


def inspect(folder):
    sizes = ["data.generated.samples=4", "data.generated.val_samples=2", "data.generated.size=8"]
    trainer("pack", "generated", "classification", "-o", folder / "data", *sizes)
    trainer("inspect", folder / "data", "--json", folder / "inspect.json")
    return [*keys_of_file(folder / "data/train/manifest.json"), *keys_of_file(folder / "inspect.json")]


# Each takes an empty folder to work in.
LISTS = {each.__name__: each for each in (flags, settings, bench, doctor, selftest, inspect)}
LISTS |= {f"run_{family}": partial(outputs_of_a_run, family) for family in FAMILIES}


def released(name):
    return set((RECORD / f"{name}.txt").read_text().splitlines())


if __name__ == "__main__":
    for list_name, find in LISTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            lines = dict.fromkeys(find(Path(scratch)))
        (RECORD / f"{list_name}.txt").write_text("".join(f"{line}\n" for line in lines))
