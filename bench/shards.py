"""Reads a packed split with h5py alone, as docs/formats.md describes it."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray


def read_images(split: Path) -> tuple[list[NDArray[Any]], list[int]]:
    """Every image, as pixels [H, W, C] or as the bytes of its file, and every label."""
    images: list[NDArray[Any]] = []
    labels: list[int] = []
    for shard in json.loads((split / "manifest.json").read_text())["shards"]:
        with h5py.File(split / shard["file"], locking=False) as file:
            rows, values = file["samples"][:], file["data/image"][:]
        for offset, shape in zip(rows["image.offset"], rows["image.shape"], strict=True):
            images.append(values[offset : offset + np.prod(shape)].reshape(shape))
        labels += rows["label"].tolist()
    return images, labels
