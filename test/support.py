"""Runs the programs as a user would, and reads what they write."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parent.parent
MPIRUN_VERSION = subprocess.run(["mpirun", "--version"], capture_output=True, text=True, check=True).stdout
MPIRUN = ["mpirun"] if "HYDRA" in MPIRUN_VERSION else ["mpirun", "--oversubscribe", "--bind-to", "none"]
PAUSED = 75

# Only the tests that ask for GPUs get to see them.
VISIBLE_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES")
os.environ["CUDA_VISIBLE_DEVICES"] = ""

# Open MPI loads UCX, which spins for a third of a second in every process while it hooks mmap(). Only RDMA needs the
# hooks, and the tests use shared memory and TCP.
os.environ.setdefault("UCX_MEM_EVENTS", "no")
# The tests start more ranks and threads than there are cores, so one that waits must not spin.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")

# 16 x 16 images, and a model that takes a step in milliseconds.
TINY = {
    "model": {"arch": "resnet_small", "widths": [8, 16]},
    "data": {
        "path": "synthetic",
        "generated": {"samples": 38, "val_samples": 21, "size": 16, "classes": 7},
        "train": {"random_resized_crop": 16, "crop_area": [0.6, 1], "flip": True, "color_jitter": [0.2, 0.2, 0.2, 0.1]},
    },
    "train": {"steps": 5, "global_batch": 16, "micro_batch": 4, "log_every": 1, "threads": 1},
    "optimizer": {"lr": 0.05, "weight_decay": 0.01},
}


def command(*arguments, ranks=None, program="trainer"):
    launcher = [*MPIRUN, "-np", str(ranks)] if ranks else []
    return [*launcher, *(program if isinstance(program, tuple) else [program]), *map(str, arguments)]


def trainer(*arguments, ranks=None, status=0, program="trainer", env=None, cwd=None):
    """Without `ranks` there is no mpirun. The time limit only turns a hang into a failure."""
    done = subprocess.run(
        command(*arguments, ranks=ranks, program=program),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
        env=os.environ | (env or {}),
        cwd=cwd,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refused(*arguments, naming, **options):
    """Expects exit status 2 and exactly one error, which names all of `naming`."""
    done = trainer(*arguments, status=2, **options)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error:")]
    assert len(errors) == 1, done.stderr
    for part in naming:
        assert str(part) in errors[0]
    return errors[0]


def json_of(scratch, *arguments, **options):
    """What a command writes with --json."""
    trainer(*arguments, "--json", scratch / "written.json", **options)
    return json.loads((scratch / "written.json").read_text())


def assert_has_scores(found, expected, **tolerance):
    """`trainer eval` writes details besides the metrics."""
    metrics = {key: found[key] for key in expected}
    assert metrics == (pytest.approx(expected, **tolerance) if tolerance else expected)


def results_in(folder):
    """The files that `trainer predict` has written, by their relative paths and without its journal."""
    files = {str(path.relative_to(folder)): data for path, data in snapshot(folder).items()}
    return {name: data for name, data in files.items() if ".lockstep-predict/" not in name}


def inspect_each(paths, scratch):
    """What `trainer inspect --json` finds in each file, from a single launch."""
    results = [scratch / f"inspected-{i}.json" for i in range(len(paths))]
    trainer(
        "inspect-each", *(path for pair in zip(paths, results, strict=True) for path in pair), program="test_trainer"
    )
    return [json.loads(result.read_text()) for result in results]


def flatten(tree, prefix=""):
    flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def snapshot(folder):
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def manifest(split):
    return json.loads((split / "manifest.json").read_text())


def picture(seed, width=40, height=30):
    """Smooth colours with some edges, as a photograph has."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    image.paste((250, 20, 90), (width // 4, height // 3, width // 2, height // 2))
    return image


def write_image_folder(folder, classes=("cat", "dog", "émeu"), each=6):
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for i in range(each):
            picture(100 * label + i, 40 + i, 30).save(folder / name / f"photo {i}.jpg")
    return folder


@dataclass
class Run:
    """A run folder, with its recipe and its trace beside it."""

    folder: Path
    recipe: dict

    def arguments(self, *settings):
        path = self.folder.with_suffix(".yaml")
        path.write_text(yaml.safe_dump(self.recipe))
        return ["-f", path, "-o", self.folder, *settings]

    def train(self, *settings, traced=False, **options):
        if traced:
            self.folder.with_suffix(".trace").mkdir(exist_ok=True)
            options |= {"program": "test_trainer", "env": {"LOCKSTEP_TRACE": str(self.folder.with_suffix(".trace"))}}
        self.output = trainer(*self.arguments(*settings), **options).stdout
        return self

    def pause_at(self, step, *settings, **options):
        return self.train(f"train.stop_after_steps={step}", *settings, status=PAUSED, **options)

    @property
    def latest(self):
        return self.folder / "checkpoints/latest.safetensors"

    def tensors(self, checkpoint="latest"):
        return {name: tensor.clone() for name, tensor in load_file(self.latest.with_stem(checkpoint)).items()}

    def weights(self):
        return {name: tensor for name, tensor in self.tensors().items() if not name.startswith("optimizer.")}

    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def settings(self):
        return flatten(yaml.safe_load((self.folder / "config.yaml").read_text()))

    def metrics(self, split):
        lines = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if line["split"] == split]

    def batches(self, kind="train"):
        """In order, if one process traced them."""
        return [load_file(path) for path in sorted(self.folder.with_suffix(".trace").glob(f"{kind}-*"))]


def assert_same_tensors(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name in expected:
        torch.testing.assert_close(
            found[name], expected[name], rtol=0, atol=tolerance, msg=lambda m, n=name: f"{n}: {m}"
        )


def curves(run):
    lines = run.metrics("train") + run.metrics("val")
    return [{key: value for key, value in line.items() if key != "samples_per_second"} for line in lines]


def assert_same_run(found, expected):
    assert_same_tensors(found.tensors(), expected.tensors(), 0)
    for key in ("status", "step", "weights_hash", "val", "best"):
        assert found.summary()[key] == expected.summary()[key]
    assert curves(found) == curves(expected)
