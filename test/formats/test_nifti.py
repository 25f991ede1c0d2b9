"""NIfTI files against nibabel, through `trainer inspect`."""

import gzip
import json
import struct
import zlib

import nibabel
import numpy as np
import pytest
from support import flip_bit, refused, trainer

TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


def assert_reads_as_nibabel(path, scratch):
    trainer("inspect", path, "--json", scratch / "found.json")
    image = nibabel.load(path)
    values = image.get_fdata().astype(np.float32)
    assert json.loads((scratch / "found.json").read_text()) == {
        "kind": "volume",
        "shape": list(image.shape[:3]),
        "channels": np.prod(image.shape[3:]),
        "spacing": pytest.approx(image.header.get_zooms()[:3]),
        "not_finite": np.isnan(values).sum(),
        "crc32": zlib.crc32(values.tobytes("F")),
    }


def write(path, number_type="<i2", kind=nibabel.Nifti1Image, shape=(9, 8, 7)):
    """Integers get a slope and an intercept."""
    image = kind(
        np.random.default_rng(0).normal(5, 100, shape),
        np.diag([-0.5, 2, 3.25, 1]),
        kind.header_class(endianness=number_type[0]),
    )
    image.set_data_dtype(number_type)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"before the voxels"))
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("number", range(2 * len(TYPES)))
def test_each_type_in_both_orders_and_versions(tmp_path, number):
    kind = (nibabel.Nifti1Image, nibabel.Nifti2Image)[number // 2 % 2]
    path = tmp_path / ("a.nii", "a.nii.gz", "A.NII.GZ")[number % 3]
    write(path, "<>"[number % 2] + TYPES[number // 2], kind, (9, 8, 7, 3)[: 3 + number % 5 // 3])
    assert_reads_as_nibabel(path, tmp_path)


def test_real_files(real_data, tmp_path):
    paths = list(real_data("formats-nifti").rglob("*.nii*"))
    assert len(paths) == 6
    for path in paths:
        assert_reads_as_nibabel(path, tmp_path)


def test_damage_is_named(tmp_path):
    whole = write(tmp_path / "whole.nii").read_bytes()
    faults = {
        "empty.nii": (b"", "not a NIfTI"),
        "header.nii": (whole[:200], "header"),
        "cut.nii": (whole[:-9], "499 of its 504"),
        "cut.nii.gz": (gzip.compress(whole)[:-200], "end of file"),
        "trailer.nii.gz": (gzip.compress(whole)[:-3], "end of file"),
        "large.nii": (whole[:42] + struct.pack("<3h", 1200, 1200, 1200) + whole[48:], "cut short"),
        "negative.nii": (whole[:42] + struct.pack("<h", -9) + whole[44:], "0 values"),
        "colour.nii": (whole[:70] + struct.pack("<h", 128) + whole[72:], "colours"),
        "pair.nii": (whole[:344] + b"ni1" + whole[347:], "pair"),
    }
    for name, (data, part) in faults.items():
        (tmp_path / name).write_bytes(data)
        refused("inspect", tmp_path / name, naming=[name, part])
    flip_bit(write(tmp_path / "flipped.nii.gz"), 700)
    refused("inspect", tmp_path / "flipped.nii.gz", naming=["flipped.nii.gz"])
