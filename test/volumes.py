"""Writes cases as users have them."""

import json

import nibabel
import numpy as np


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
