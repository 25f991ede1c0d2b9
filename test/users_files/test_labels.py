"""Labels for classification: in tables, in folders' names, and in HDF5 files."""

import io
import os

import h5py
import numpy as np
import pytest
from PIL import Image
from support import picture, refused, write_image_folder

NAMES = ["ant", "bee", "fire fly"]


@pytest.fixture
def photos(tmp_path):
    for n in range(6):
        picture(n).save(tmp_path / f"photo {n}.jpg")
    return tmp_path


def rows(pattern):
    hot = [["0"] * label + ["1"] + ["0"] * (2 - label) for label in range(3)]
    return "".join(
        pattern.format(n=n, file=f"photo {n}.jpg", label=n % 3, name=NAMES[n % 3], hot=", ".join(hot[n % 3]))
        for n in range(6)
    )


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("id,image_path,label\n" + rows("{n},{file},{label}\n"), []),
        ("Photos of 2024;;\r\n\r\nCLASS;Checked;FILE NAME\r\n" + rows("{name};yes;{file}\r\n;;\r\n"), NAMES),
        (",file,species\n" + rows("{n},{file},{name}\n"), NAMES),
        ("filename, ant, bee, fire fly\n" + rows("{file}, {hot}\n"), NAMES),
        (rows("{file} {name}\n"), NAMES),
        (rows("{label} {file}\n"), []),
        ("id\tbreed\n" + rows("photo {n}\t{name}\n"), NAMES),
    ],
    ids=["row numbers", "spreadsheet", "pandas", "one-hot", "spaces", "label first", "no extensions"],
)
def test_the_columns_of_a_list_are_found(photos, pack, text, names):
    (photos / "train.csv").write_text(text, newline="")
    packed = pack("imagelist", photos / "train.csv")
    assert {name: record["label"] for name, record in packed.by_name().items()} == {
        f"photo {n}.jpg": n % 3 for n in range(6)
    }
    assert packed.attributes()["class_names"] == names
    assert all("Photos of 2024" in line for line in packed.warnings.splitlines())


def test_doubt_about_the_columns_is_said(photos, pack):
    path = photos / "train.csv"
    path.write_text("file,patient,grade\n" + rows("{file},{n},{label}\n"))
    warnings = pack("imagelist", path).warnings
    assert "took 'patient' for the labels" in warnings
    assert "a class for every sample" in warnings
    assert pack("imagelist", path, "--columns", "file,Grade").attributes()["classes"] == 3

    arguments = ["pack", "imagelist", path, "-o", photos / "data"]
    path.write_text("file,site,species\n" + rows("{file},north,{name}\n"))
    refused(*arguments, naming=["'site', 'species'", "--columns"])
    path.write_text("file,ant,bee,fly\n" + rows("{file},{hot}\n") + "photo 0.jpg,1,1,0\n")
    refused(*arguments, naming=["train.csv:8", "2 of the columns"])


def test_names_are_numbered_as_the_class_file_says(photos, pack):
    (photos / "train.txt").write_text(rows("{file},{name}\n"))
    (photos / "names.txt").write_text("fire fly\nbee\nwasp\nant\n")
    packed = pack("imagelist", photos / "train.txt", "--classes", photos / "names.txt")
    assert [packed.by_name()[f"photo {n}.jpg"]["label"] for n in range(3)] == [3, 1, 0]
    assert "samples of each class: fire fly 2, bee 2, ant 2" in packed.log


def test_a_class_file_may_be_a_table_of_numbers_and_names(photos, pack):
    (photos / "train.csv").write_text("file,label,split\n" + rows("{file},{label},{name}\n"))
    (photos / "names.csv").write_text("id,name\n2,fire fly\n0,ant\n1,bee\n")
    packed = pack("imagelist", photos / "train.csv", "--classes", photos / "names.csv")
    assert packed.attributes()["class_names"] == NAMES
    assert "whatever the column 'split' says" in packed.warnings


def test_folder_names_are_matched_and_sorted_in_one_unicode_form(tmp_path, pack):
    write_image_folder(tmp_path / "source/train", ["e\u0301cole", "fac"], 2)
    write_image_folder(tmp_path / "source/val", ["\u00e9cole"], 1)
    packed = pack("imagefolder", tmp_path / "source")
    assert packed.attributes()["class_names"] == ["fac", "\u00e9cole"]
    assert packed.records("val")[0]["label"] == 1

    write_image_folder(tmp_path / "source/train", [os.fsdecode(b"caf\xe9")], 1)
    refused("pack", "imagefolder", tmp_path / "source", "-o", tmp_path / "data", naming=["not UTF-8"])


def test_numbered_folders_and_constant_images_are_warned_of(tmp_path, pack):
    source = write_image_folder(tmp_path / "source", ["1", "2", "10"], 2)
    Image.new("RGB", (20, 20), (9, 99, 0)).save(source / "2/blank.png")
    warnings = pack("imagefolder", source, ranks=2).warnings.splitlines()
    assert len(warnings) == 2
    assert "'10' comes before '2'" in warnings[0]
    assert "2/blank.png: all pixels" in warnings[1]


def test_tiff_and_bmp_keep_their_pixels(tmp_path, pack):
    images = {
        "a/rgb.tif": picture(0),
        "a/rgb.bmp": picture(1, 41),
        "b/grey.tif": picture(2).convert("L"),
        "b/palette.bmp": picture(3).quantize(9),
    }
    for name, image in images.items():
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "source" / name)
    found = pack("imagefolder", tmp_path / "source").by_name()
    for name, image in images.items():
        np.testing.assert_equal(
            np.asarray(Image.open(io.BytesIO(found[name]["image"])).convert("RGB")), np.asarray(image.convert("RGB"))
        )


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (np.reshape([0, 1, 1, 0], (4, 1, 1, 1)), []),
        (np.array([b"cat", b"dog", b"dog", b"cat"]), ["cat", "dog"]),
        ([["cat"], ["dög"], ["dög"], ["cat"]], ["cat", "dög"]),
    ],
    ids=["four axes", "fixed text", "variable text"],
)
def test_hdf5_labels_in_a_second_file(tmp_path, pack, labels, names):
    with h5py.File(tmp_path / "x.h5", "w") as images, h5py.File(tmp_path / "y.h5", "w") as other:
        images["x"] = np.uint8(np.arange(4)[:, None, None] + np.eye(8))
        other["y"] = labels
    packed = pack("hdf5", tmp_path / "x.h5", "--images", "x", "--labels", f"{tmp_path / 'y.h5'}{':y' * len(names[:1])}")
    assert sorted((record["image"].min(), record["label"]) for record in packed.records()) == list(
        enumerate([0, 1, 1, 0])
    )
    assert packed.attributes()["class_names"] == names


def test_a_virtual_data_sets_missing_source_is_named(tmp_path, pack):
    layout = h5py.VirtualLayout((4, 8, 8), "u1")
    for part in range(2):
        with h5py.File(tmp_path / f"part{part}.h5", "w") as file:
            file["images"] = np.uint8([np.eye(8)] * 2)
        layout[2 * part : 2 * part + 2] = h5py.VirtualSource(f"part{part}.h5", "images", (2, 8, 8))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("images", layout)
        file["labels"] = [0, 1, 0, 1]
    assert not pack("hdf5", tmp_path / "all.h5").warnings
    (tmp_path / "part1.h5").unlink()
    refused("pack", "hdf5", tmp_path / "all.h5", "-o", tmp_path / "data", naming=["part1.h5"])
