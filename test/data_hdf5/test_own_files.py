"""pack hdf5, --skip-bad, limits, and what earlier releases have stored."""

import json
import shutil
import struct
import zlib

import h5py
import numpy as np
import pytest
from shards import read_samples
from support import ROOT, Run, assert_has_scores, command, manifest, refused, trainer

PIXELS = np.random.default_rng(0).integers(0, 4, (9, 12, 10, 3), dtype=np.uint8) * 85
LABELS = np.arange(9) % 4
FORMS = {
    "plain": (PIXELS, LABELS, {}),
    "channels first, gzip, one-hot": (PIXELS.transpose(0, 3, 1, 2), np.eye(4)[LABELS], {"compression": "gzip"}),
    "big-endian floats, lzf": (
        (PIXELS / 255).astype(">f4"),
        LABELS.astype(">i2"),
        {"compression": "lzf", "shuffle": True},
    ),
    "16 bits, checksums": (PIXELS.astype(">u2") * 257, LABELS[:, None], {"chunks": True, "fletcher32": True}),
}


def write(path, options=None, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name.replace("_", "/"), data=values, **options or {})
    return path


@pytest.mark.parametrize("form", FORMS)
def test_arrays_give_the_same_samples_however_h5py_stored_them(tmp_path, form):
    images, labels, options = FORMS[form]
    path = write(tmp_path / "mine.h5", options, set_x=images, set_y=labels)
    trainer("pack", "hdf5", path, "-o", tmp_path / "data", "--images", "/set/x", "--labels", "set/y", ranks=2)
    found = {sample["image"].tobytes(): int(sample["label"]) for sample in read_samples(tmp_path / "data/train")}
    assert found == {image.tobytes(): label for image, label in zip(PIXELS, LABELS, strict=True)}


def test_a_folder_of_splits_trains_with_labels_or_with_masks(new_run, tmp_path):
    masks = np.where(PIXELS[..., 0] > 200, -1, (PIXELS[..., 0] // 85).astype(np.int8))
    (tmp_path / "own").mkdir()
    for split in ("train", "val"):
        write(tmp_path / f"own/{split}.h5", images=PIXELS[..., 0], labels=LABELS, masks=masks)
    trainer("pack", "hdf5", tmp_path / "own", "-o", tmp_path / "labelled")
    assert new_run().train(f"data.path={tmp_path}/labelled").summary()["val"]["samples"] == 9
    trainer("pack", "hdf5", tmp_path / "own", "-o", tmp_path / "masked", "--masks", "masks")
    assert manifest(tmp_path / "masked/val")["attributes"]["ignored_share"] == pytest.approx((masks < 0).mean())
    settings = [
        "family=segmentation",
        f"data.path={tmp_path}/masked",
        "data.train.crop=64",
        "train.micro_batch=2",
        "train.steps=1",
    ]
    assert len(new_run("masks", {}).train(*settings).summary()["val"]["class_iou"]) == 3


def test_values_that_are_added_to_8_bit_data_need_a_range(tmp_path):
    trainer("pack", "hdf5", write(tmp_path / "train.h5", images=PIXELS, labels=LABELS), "-o", tmp_path / "data")
    added = write(tmp_path / "val.h5", images=PIXELS - 0.5, labels=LABELS)
    refused("pack", "hdf5", added, "-o", tmp_path / "data", naming=["--range=-0.5,254.5"])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": PIXELS, "y": LABELS}, ["no data set 'images'", '"x"']),
        ({"images": PIXELS, "labels": LABELS[:8]}, ["[8]", "9 images"]),
        ({"images": np.where(PIXELS == 0, np.nan, PIXELS), "labels": LABELS}, ["images[", "not finite"]),
        ({"images": PIXELS[:, :3], "labels": LABELS}, ["--layout"]),
        ({"images": PIXELS, "labels": LABELS + 0.5}, ["images[0]", "class number"]),
        ({"images": PIXELS, "labels": PIXELS[..., 0]}, ["--masks"]),
        ({"images": PIXELS, "labels": np.array([[b"cat", b"dog"]] * 9)}, ["mine.h5", "several texts"]),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, arrays, words):
    refused("pack", "hdf5", write(tmp_path / "mine.h5", **arrays), "-o", tmp_path / "data", naming=words)


def test_real_files_are_read_or_refused_by_name(real_data, tmp_path):
    for path in real_data("formats-hdf5").rglob("*.hdf5"):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            arrays = [name for name in names if isinstance(file[name], h5py.Dataset)]
            shape = list(file[arrays[0]].shape) if arrays else None
        naming = [str(shape), "images are"] if arrays else ["no data set"]
        refused("pack", "hdf5", path, "-o", tmp_path / "data", "--images", [*arrays, "none"][0], naming=[path, *naming])


def test_skip_bad_packs_the_rest_and_lists_what_it_left_out(photos, tmp_path):
    cut, empty = photos / "train/cat/photo 1.jpg", photos / "val/dog/photo 0.jpg"
    cut.write_bytes(cut.read_bytes()[:300])
    empty.write_bytes(b"")
    output = trainer("pack", "imagefolder", photos, "-o", tmp_path / "data", "--skip-bad", ranks=2).stdout
    listed = (tmp_path / "data/skipped.txt").read_text().splitlines()
    assert [str(path) in line and line in output for path, line in zip((cut, empty), listed, strict=True)] == [True] * 2
    cut.unlink()
    empty.unlink()
    trainer("pack", "imagefolder", photos, "-o", tmp_path / "clean")
    for split in ("train", "val"):
        assert (
            manifest(tmp_path / "data" / split)["content_hash"] == manifest(tmp_path / "clean" / split)["content_hash"]
        )


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def nifti_header(side):
    header = bytearray(352)
    struct.pack_into("<i36x8h14x2h2x8ff", header, 0, 348, 3, side, side, side, 1, 1, 1, 1, 16, 32, *[1] * 8, 352)
    header[344:348] = b"n+1\0"
    return bytes(header)


ALIASES = "a0: &a0 {x: 1, y: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{{', '.join(f'k{k}: *a{i}' for k in range(40))}}}\n" for i in range(6)
)
HUGE_PNG_HEADER = chunk(b"IHDR", struct.pack(">2I5B", 10**5, 10**5, 8, 2, 0, 0, 1))
CLAIMS = {
    "huge.png": b"\x89PNG\r\n\x1a\n" + HUGE_PNG_HEADER + chunk(b"IDAT", b"x"),
    "huge.nii": nifti_header(30_000),
    "huge.ply": b"ply\nformat binary_little_endian 1.0\nelement vertex 2000000000\n"
    b"property float x\nproperty float y\nproperty float z\nend_header\n",
    "huge.pcd": b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 2000000000\nHEIGHT 1\nPOINTS 2000000000\nDATA binary\n",
    "huge.safetensors": struct.pack("<Q", 1 << 40) + b"{}",
    "line.xyz": b"1" * 10**6,
    "aliases.yaml": ALIASES.encode(),
    "comma.yaml": b"{a: 1},",
    "deep.yaml": b"a: " + b"[" * 10**5,
}  # fmt: skip


@pytest.mark.parametrize("name", CLAIMS)
def test_a_small_file_with_huge_claims_is_refused_under_a_memory_cap(tmp_path, name):
    (tmp_path / name).write_bytes(CLAIMS[name])
    arguments = ["settings", "-f"] if name.endswith(".yaml") else ["inspect"]
    refused(f"--data={1 << 30}", *command(*arguments, tmp_path / name), program="prlimit", naming=[name])


@pytest.mark.parametrize("fixture", sorted((ROOT / "test/fixtures").glob("v*")), ids=lambda path: path.name)
def test_data_and_checkpoints_of_each_format_version_still_open(fixture, tmp_path):
    """Nothing in test/fixtures is ever rewritten."""
    shutil.copytree(fixture, tmp_path, dirs_exist_ok=True)
    run = Run(tmp_path / "run", {})
    stored = run.summary()
    trainer("inspect", "data", "--verify", cwd=tmp_path)
    trainer("inspect", run.latest, "--json", tmp_path / "about.json")
    assert json.loads((tmp_path / "about.json").read_text())["weights_hash"] == stored["weights_hash"]
    trainer("eval", "--ckpt", run.latest, "--json", "val.json", cwd=tmp_path)
    assert_has_scores(json.loads((tmp_path / "val.json").read_text()), stored["val"], rel=1e-4)
    assert "resuming after step" in trainer("-f", "run/config.yaml", "-o", "run", cwd=tmp_path, ranks=2).stdout
    assert run.summary()["status"] == "finished"
    trainer("report", "run", cwd=tmp_path)
