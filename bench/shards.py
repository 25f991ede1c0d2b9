"""Reads a packed split with h5py alone, as docs/formats.md describes it."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray


def read_samples(split: Path) -> list[dict[str, Any]]:
    """Every field of every sample, for fields that are not chunked."""
    samples: list[dict[str, Any]] = []
    for shard in json.loads((split / "manifest.json").read_text())["shards"]:
        with h5py.File(split / shard["file"], locking=False) as file:
            rows, data = file["samples"][:], {name: values[:] for name, values in file["data"].items()}
        for row in rows:
            samples.append({name: row[name] for name in rows.dtype.names if "." not in name})
            for name, values in data.items():
                offset, shape = row[f"{name}.offset"], row[f"{name}.shape"]
                samples[-1][name] = values[offset : offset + np.prod(shape)].reshape(shape)
    return samples


def read_images(split: Path) -> tuple[list[NDArray[Any]], list[int]]:
    """Every image, as pixels [H, W, C] or as the bytes of its file, and every label."""
    samples = read_samples(split)
    return [sample["image"] for sample in samples], [int(sample["label"]) for sample in samples]
