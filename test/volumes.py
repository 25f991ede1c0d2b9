"""Writes cases as users have them, and reads packed ones by h5py and docs/formats.md."""

import itertools
import json

import h5py
import nibabel
import numpy as np
from support import manifest


def make_case(seed, size=(12, 20, 16), channels=1, labels=(1, 2)):
    """[channels, z, y, x] and [z, y, x]: noisy balls."""
    random = np.random.default_rng(seed)
    places = np.moveaxis(np.indices(size), 0, -1) / size
    truth = np.zeros(size, np.uint8)
    for label in labels:
        truth[np.linalg.norm(places - random.uniform(0.3, 0.7, 3), axis=-1) < 0.25] = label
    return (100 + 40.0 * truth + random.normal(0, 8, (channels, *size))).astype(np.float32), truth


def save(path, values, spacing=(1, 1, 1)):
    """With x last, as everywhere in these tests."""
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values.T, np.diag([*spacing[::-1], 1])), path)
    return path


def write_nnunet(folder, cases, channels=("MRI",), **description):
    """`cases` is {name: (image, labels[, spacing])}."""
    for name, (image, truth, *spacing) in cases.items():
        for number, channel in enumerate(image):
            save(folder / f"imagesTr/{name}_{number:04}.nii.gz", channel, *spacing)
        save(folder / f"labelsTr/{name}.nii.gz", truth, *spacing)
    usual = {"labels": {"background": 0, "core": 1, "rim": 2}, "numTraining": len(cases), "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps({"channel_names": dict(enumerate(channels))} | usual | description))
    return folder


def read_split(split):
    """{name: {field: array}}"""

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

    cases = []
    for shard in manifest(split)["shards"]:
        with h5py.File(split / shard["file"], locking=False) as file:
            cases += [
                {field["name"]: read(file, row, **field) for field in manifest(split)["fields"]}
                for row in file["samples"][:]
            ]
    return {case["name"].tobytes().decode(): case for case in cases}
