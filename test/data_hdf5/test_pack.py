import gzip
import io
import json
import shutil
import struct
import subprocess
import time
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from shards import read_images
from support import command, manifest, picture, refused, snapshot, trainer, write_image_folder


def write_idx(path, array):
    data = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


@pytest.fixture
def mnist(tmp_path):
    """Sorted by class, and each image's first two pixels give its number."""
    folder = tmp_path / "mnist"
    folder.mkdir()
    for prefix, count, suffix in (("train", 3000, ".gz"), ("t10k", 50, "")):
        images = np.random.default_rng(0).integers(0, 256, (count, 6, 5))
        images[:, 0, 0], images[:, 0, 1] = np.divmod(np.arange(count), 256)
        write_idx(folder / f"{prefix}-images-idx3-ubyte{suffix}", images)
        write_idx(folder / f"{prefix}-labels-idx1-ubyte{suffix}", np.arange(count) * 10 // count)
    return folder


def test_h5py_reads_back_every_idx_sample(mnist, tmp_path):
    trainer("pack", "idx", mnist, "-o", tmp_path / "data", "--shard_samples", 700)
    images, labels = read_images(tmp_path / "data/train")
    numbers = [256 * int(image[0, 0, 0]) + int(image[0, 1, 0]) for image in images]
    assert sorted(numbers) == list(range(3000)) != numbers
    assert labels == [number // 300 for number in numbers]
    source = np.frombuffer(gzip.decompress((mnist / "train-images-idx3-ubyte.gz").read_bytes())[16:], np.uint8)
    assert np.array_equal(np.stack(images), source.reshape(3000, 6, 5, 1)[numbers])

    trainer("inspect", tmp_path / "data", "--verify", "--json", tmp_path / "data.json", ranks=2)
    splits = json.loads((tmp_path / "data.json").read_text())["splits"]
    assert {name: (split["samples"], split["shards"]) for name, split in splits.items()} == {
        "train": (3000, 5),
        "val": (50, 1),
    }


def test_class_sorted_input_gives_mixed_batches(mnist, tmp_path, new_run):
    trainer("pack", "idx", mnist, "-o", tmp_path / "data")
    # Also within each block, which is what keeps batches mixed when the data is far larger than a window.
    stored = read_images(tmp_path / "data/train")[1]
    assert all(len(set(stored[start : start + 200])) == 10 for start in range(0, 3000, 200))
    run = new_run().train(
        f"data.path={tmp_path / 'data'}", "train.global_batch=64", "train.micro_batch=64", "train.steps=40", traced=True
    )
    assert len(run.batches()) == 40
    for batch in run.batches():
        shares = Counter(batch["labels"].tolist())
        assert len(shares) >= 8
        assert max(shares.values()) <= 20


def test_the_content_hash_depends_on_content_alone(photos, tmp_path):
    def pack(name, source, *flags, ranks=None):
        trainer("pack", "imagefolder", source, "-o", tmp_path / name, *flags, ranks=ranks)
        return [manifest(tmp_path / name / split)["content_hash"] for split in ("train", "val")]

    one = pack("one", photos, "--shard-samples", 4)
    assert pack("three", photos, "--shard-samples", 4, ranks=3) == one
    assert pack("elsewhere", shutil.copytree(photos, tmp_path / "copy"), ranks=2) == one
    picture(999).save(photos / "train/cat/photo 0.jpg")
    assert pack("changed", photos)[0] != one[0]


def test_files_are_stored_as_they_are_under_sorted_class_names(photos, tmp_path):
    picture(5).save(photos / "train/dog/misnamed.JPEG", format="PNG")
    for litter in (".DS_Store", "dog/Thumbs.db", "dog/._photo 1.jpg"):
        (photos / "train" / litter).write_text("litter")
    assert "passed over 1 file" in trainer("pack", "imagefolder", photos, "-o", tmp_path / "data").stdout
    names = manifest(tmp_path / "data/train")["attributes"]["class_names"]
    assert names == ["cat", "dog", "émeu"]
    images, labels = read_images(tmp_path / "data/train")
    expected = [(path.read_bytes(), names.index(path.parent.name)) for path in photos.glob("train/*/[pm]*")]
    assert sorted(zip((image.tobytes() for image in images), labels, strict=True)) == sorted(expected)


def test_a_split_that_is_added_later_takes_the_training_classes(photos, tmp_path):
    trainer("pack", "imagefolder", photos / "train", "-o", tmp_path / "data")
    shutil.rmtree(photos / "val/cat")
    trainer("pack", "imagefolder", photos / "val", "-o", tmp_path / "data", "--split", "val")
    assert sorted(read_images(tmp_path / "data/val")[1]) == [1, 1, 2, 2]
    write_image_folder(tmp_path / "odd", classes=["yak"])
    refused("pack", "imagefolder", tmp_path / "odd", "-o", tmp_path / "data", "--split", "test", naming=["yak"])
    trainer("pack", "imagefolder", photos, "-o", tmp_path / "joined", "--split", "all")
    assert manifest(tmp_path / "joined/all")["samples"] == 22


LIST_FORMS = {
    "label first": lambda rows: "".join(f"{label},{name}\n" for name, label in rows),
    "named columns": lambda rows: "Id;Label;File\n" + "".join(f"7;{label};{name}\n" for name, label in rows),
    "windows": lambda rows: "\ufeff" + "".join(f"{name.replace('/', '\\')}  {label}\r\n\r\n" for name, label in rows),
    "tabs with names": lambda rows: "\n".join(f"{name}\t{label}\tclass, {label}" for name, label in rows),
    "csv": lambda rows: "Path,Label\n" + "".join(f'"{name}",{label}\n' for name, label in rows) + ",\n",
}


@pytest.mark.parametrize("form", LIST_FORMS)
def test_an_image_list_reads_the_same_however_it_is_saved(photos, tmp_path, form):
    rows = [(f"{path.parent.name}/{path.name}", i % 4) for i, path in enumerate(sorted(photos.glob("train/*/*")))]
    (photos / "train.txt").write_text("".join(f"{name} {label}\n" for name, label in rows))
    (tmp_path / "other.txt").write_bytes(LIST_FORMS[form](rows).encode())
    trainer("pack", "imagelist", photos, "-o", tmp_path / "plain")
    trainer("pack", "imagelist", tmp_path / "other.txt", "--root", photos / "train", "-o", tmp_path / "other")
    assert manifest(tmp_path / "other/train")["content_hash"] == manifest(tmp_path / "plain/train")["content_hash"]
    assert sorted(read_images(tmp_path / "other/train")[1]) == sorted(label for _, label in rows)


@pytest.mark.parametrize(
    ("line", "naming"),
    [("dog/photo 1.jpg 3", ["list.txt:2", "label 3"]), ("dog/photo 1.jpg -1", ["list.txt:2", "label -1"]),
     ("dog/photo 1.jpg dog", ["list.txt:2"]), ("dog/absent.jpg 1", ["dog/absent.jpg"])],
)  # fmt: skip
def test_a_bad_list_is_named(photos, tmp_path, line, naming):
    (photos / "train/list.txt").write_text(f"cat/photo 0.jpg 0\n{line}\n")
    refused("pack", "imagelist", photos / "train/list.txt", "-o", tmp_path / "data", "--classes", 3, naming=naming)
    assert not list(tmp_path.glob("data/*/manifest.json"))


def test_bad_idx_files_are_named(mnist, tmp_path):
    pack = ("pack", "idx", mnist, "-o", tmp_path / "data")
    refused(*pack, "--classes", 9, naming=["labels-idx1", "label 9"])
    write_idx(mnist / "t10k-labels-idx1-ubyte", np.zeros(49))
    refused(*pack, naming=["t10k-labels-idx1-ubyte", "50 images"])
    write_idx(mnist / "t10k-labels-idx1-ubyte", np.zeros(50))
    for name in ("train-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte"):
        whole = (mnist / name).read_bytes()
        (mnist / name).write_bytes(whole[:-9])
        refused(*pack, naming=[name])
        (mnist / name).write_bytes(whole)
    assert not (tmp_path / "data").exists()


def cut_png(_):
    file = io.BytesIO()
    Image.effect_noise((40, 40), 50).save(file, "PNG")
    return file.getvalue()[:500]


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-150], lambda data: data[:40], lambda _: b"", lambda _: b"<html>", cut_png]
)
def test_a_broken_image_is_named_and_leaves_nothing_that_looks_complete(photos, tmp_path, new_run, spoil):
    broken = photos / "val/dog/photo 1.jpg"
    whole = broken.read_bytes()
    broken.write_bytes(spoil(whole))
    pack = ("pack", "imagefolder", photos, "-o", tmp_path / "data", "--shard-samples", 2)
    refused(*pack, ranks=3, naming=[broken])
    assert not list(tmp_path.glob("data/*/manifest.json"))
    refused(*new_run().arguments(f"data.path={tmp_path / 'data'}"), naming=["has not finished"])

    broken.write_bytes(whole)
    picture(77).save(photos / "train/cat/photo 3.jpg")  # Its shard is stale now, and must be made again.
    assert "train: kept 8 shards" in trainer(*pack).stdout
    trainer("pack", "imagefolder", photos, "-o", tmp_path / "fresh")
    for split in ("train", "val"):
        assert (
            manifest(tmp_path / "data" / split)["content_hash"] == manifest(tmp_path / "fresh" / split)["content_hash"]
        )


def test_a_killed_pack_goes_on_with_other_ranks(tmp_path):
    pack = (
        "pack",
        "generated",
        "classification",
        "data.generated.samples=60000",
        "data.generated.size=8",
        "--shard-samples",
        100,
    )
    with subprocess.Popen(command(*pack, "-o", tmp_path / "killed")) as process:
        while process.poll() is None and not (tmp_path / "killed/train/shard-000005.h5").exists():
            time.sleep(0.002)
        process.kill()
    refused("inspect", tmp_path / "killed", naming=["has not finished"])
    refused(*pack, "data.generated.seed=2", "-o", tmp_path / "killed", naming=["another source"])
    assert "kept" in trainer(*pack, "-o", tmp_path / "killed", ranks=2).stdout
    trainer(*pack, "-o", tmp_path / "whole")
    assert manifest(tmp_path / "killed/train") == manifest(tmp_path / "whole/train")
    assert {path.name for path in (tmp_path / "killed").glob("*/*")} == {
        path.name for path in (tmp_path / "whole").glob("*/*")
    }
    trainer("inspect", tmp_path / "killed", "--verify")


def test_packing_never_overwrites(photos, tmp_path):
    pack = ("pack", "imagefolder", photos, "-o")
    trainer(*pack, tmp_path / "data")
    before = snapshot(tmp_path)
    assert "already packed" in trainer(*pack, tmp_path / "data", ranks=2).stdout
    refused(
        "pack",
        "generated",
        "classification",
        "-o",
        tmp_path / "data",
        naming=[tmp_path / "data/train", "already holds"],
    )
    refused(*pack, photos, naming=[photos / "train"])
    assert snapshot(tmp_path) == before
