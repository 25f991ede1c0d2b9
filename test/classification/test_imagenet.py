"""pack imagenet, on a miniature with the official layout."""

import io
import tarfile

import numpy as np
import pytest
from scipy.io import savemat
from shards import read_samples
from support import manifest, picture, refused, trainer

# The devkit's own numbers are not in the order of the ids.
CLASSES = {1: ("n03000003", "kit fox, Vulpes macrotis"), 2: ("n01000001", "tench"), 3: ("n02000002", "sea lion")}
TRUTH = [2, 3, 1, 1]


def jpeg(seed):
    out = io.BytesIO()
    picture(seed).save(out, "JPEG")
    return out.getvalue()


def tar_of(files, mode="w", form=tarfile.GNU_FORMAT):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode, format=form) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def devkit(compressed):
    rows = [(number, *names, 0, np.zeros((0, 0))) for number, names in CLASSES.items()]
    rows.append((1001, "n00001740", "entity", 3, np.array([1, 2, 3])))
    table, out = (
        np.array(rows, [(k, "O") for k in ("ILSVRC2012_ID", "WNID", "words", "num_children", "children")]),
        io.BytesIO(),
    )
    savemat(out, {"synsets": table[:, None]}, do_compression=compressed)
    truth = "".join(f"{number}\n" for number in TRUTH).encode()
    return {"data/meta.mat": out.getvalue(), "data/ILSVRC2012_validation_ground_truth.txt": truth}


@pytest.fixture(params=["tars", "folders"])
def official(tmp_path, request):
    folder, form = tmp_path / "imagenet", tarfile.GNU_FORMAT if request.param == "tars" else tarfile.PAX_FORMAT
    inner = {
        f"{'deep/' * 30 * (number == 1)}{name}.tar": tar_of(
            {f"{name}_{i}.JPEG": jpeg(10 * number + i) for i in range(3)}, form=form
        )
        for number, (name, _) in CLASSES.items()
    }
    val = {f"ILSVRC2012_val_{i + 1:08}.JPEG": jpeg(100 + i) for i in range(len(TRUTH))}
    kit = {f"ILSVRC2012_devkit_t12/{name}": data for name, data in devkit(request.param == "tars").items()}
    files = {"ILSVRC2012_img_train.tar": tar_of(inner, form=form)}
    if request.param == "tars":
        files |= {"ILSVRC2012_img_val.tar": tar_of(val), "ILSVRC2012_devkit_t12.tar.gz": tar_of(kit, "w:gz")}
    else:
        files |= {f"val/{name}": data for name, data in val.items()} | kit
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_images_keep_their_bytes_and_get_the_usual_labels(official, tmp_path):
    trainer("pack", "imagenet", official, "-o", tmp_path / "data", "--shard-samples", 4, ranks=2)
    label = {1: 2, 2: 0, 3: 1}
    expected = {
        "train": {jpeg(10 * number + i): label[number] for number in CLASSES for i in range(3)},
        "val": {jpeg(100 + i): label[number] for i, number in enumerate(TRUTH)},
    }
    for split, images in expected.items():
        assert {s["image"].tobytes(): int(s["label"]) for s in read_samples(tmp_path / "data" / split)} == images
        assert "kit fox (n03000003)" in str(manifest(tmp_path / "data" / split))


def test_a_cut_download_and_a_missing_devkit_are_named(official, tmp_path):
    train = official / "ILSVRC2012_img_train.tar"
    train.write_bytes(train.read_bytes()[:15000])
    refused("pack", "imagenet", official, "-o", tmp_path / "data", naming=[train, "truncated"])
    next(official.glob("*devkit*")).rename(tmp_path / "away")
    refused("pack", "imagenet", official, "-o", tmp_path / "data", naming=["--devkit"])
    assert not (tmp_path / "data").exists()
