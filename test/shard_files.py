"""Reads a packed split of any family without the trainer."""

import itertools

import h5py
import numpy as np
from support import manifest


def read_records(split):
    """[{field: array}], by h5py and docs/formats.md."""

    def read(file, row, name, chunk, dimensions, **_):
        if dimensions == 0:
            return row[name]
        array = np.empty(shape := np.atleast_1d(row[f"{name}.shape"]), file[f"data/{name}"].dtype)
        flat = file[f"data/{name}"][row[f"{name}.offset"] :][: array.size]
        sides = chunk or shape.clip(1)
        for corner in itertools.product(*(range(0, size, side) for size, side in zip(shape, sides, strict=True))):
            part = array[tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))]
            part[:], flat = flat[: part.size].reshape(part.shape), flat[part.size :]
        return array

    records = []
    for shard in manifest(split)["shards"]:
        with h5py.File(split / shard["file"], locking=False) as file:
            records += [
                {field["name"]: read(file, row, **field) for field in manifest(split)["fields"]}
                for row in file["samples"][:]
            ]
    return records


def read_split(split):
    """{name: {field: array}}"""
    return {record["name"].tobytes().decode(): record for record in read_records(split)}
