"""Images of 16 bits and of floating point keep their values, from `pack` to `predict`."""

import json

import h5py
import lockstep_export
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from support import Run, manifest, refused, trainer
from torchvision.transforms.v2 import functional

SEGMENTER = {
    "family": "segmentation",
    "model": {"arch": "exported"},
    "data": {"train": {"crop": 64}},
    "train": {"steps": 60, "global_batch": 2, "threads": 1},
    "optimizer": {"name": "adamw", "lr": 0.03},
}
CLASSIFIER = {
    "model": {"arch": "resnet_small", "widths": [8]},
    "train": {"steps": 30, "global_batch": 8, "threads": 1},
    "optimizer": {"lr": 0.05},
}


def write_tiff(path, values, nodata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    layout = {"photometric": "minisblack", "planarconfig": "contig"} if values.ndim == 3 else {}
    tifffile.imwrite(path, values, extratags=[(42113, "s", 0, nodata)] if nodata else [], **layout)


def write_scenes(source, images, masks, nodata=None):
    for number, (image, mask) in enumerate(zip(images, masks, strict=True)):
        write_tiff(source / f"images/{number}.tif", image, nodata)
        write_tiff(source / f"masks/{number}.tif", np.uint8(mask))
    return source


@pytest.mark.parametrize(
    ("dtype", "scale", "nodata", "stored"),
    [
        ("uint16", 9000, "0", "uint16"),
        ("int16", -300, "-9999", "int16"),
        ("float64", 1e-9, "nan", "float32"),
        ("float32", 2, "-3.40282e+38", "float32"),
    ],
)
def test_values_and_statistics_of_each_band(tmp_path, pack, dtype, scale, nodata, stored):
    images = (scale * np.random.default_rng(0).uniform(0.1, 1, (3, 20, 30, 4)) * [1, 0.5, 0.2, 1]).astype(dtype)
    missing = np.zeros(images.shape, bool)
    missing[0, :5] = missing[1, :, 3, 2] = True
    images[missing] = np.finfo(np.float32).min if "e+38" in nodata else float(nodata)
    masks = np.indices((3, 20, 30))[2] % 2
    source = write_scenes(tmp_path / "source", images, masks, nodata)
    packed = pack("masks", source)
    found = packed.by_name()
    for number in range(3):
        record = found[f"images/{number}.tif"]
        assert record["image"].dtype == stored
        np.testing.assert_equal(record["image"][~missing[number]], images[number][~missing[number]].astype(stored))
        np.testing.assert_equal(record["mask"], np.where(missing[number].all(2), 255, masks[number]))
    present = np.ma.array(np.where(missing, 0, images).astype(float), mask=missing).reshape(-1, 4)
    assert packed.attributes()["band_mean"] == pytest.approx(present.mean(0).tolist(), rel=1e-6, abs=0)
    assert packed.attributes()["band_std"] == pytest.approx(present.std(0).tolist(), rel=1e-6, abs=0)
    assert manifest(packed.folder / "train")["version"] == 2
    assert not packed.warnings
    if stored == "float32":
        on_three = pack("masks", source, "--shard-samples", 1, ranks=3)
        assert manifest(on_three.folder / "train")["content_hash"] == manifest(packed.folder / "train")["content_hash"]


def test_a_png_of_12_bits_keeps_its_levels_unless_a_range_is_given(tmp_path, pack):
    levels = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    for folder, values in (("images", levels), ("masks", np.uint8(levels > 99))):
        (tmp_path / "source" / folder).mkdir(parents=True)
        Image.fromarray(values).save(tmp_path / "source" / folder / "a.png")
    np.testing.assert_equal(pack("masks", tmp_path / "source").records()[0]["image"][..., 0], levels)
    scaled = pack("masks", tmp_path / "source", "--range", "0,4095")
    np.testing.assert_equal(scaled.records()[0]["image"][..., 1], np.rint(levels / 4095 * 255))
    assert manifest(scaled.folder / "train")["version"] == 1

    Image.fromarray(np.uint8(levels // 16)).save(tmp_path / "source/images/b.png")
    Image.fromarray(np.uint8(levels > 99)).save(tmp_path / "source/masks/b.png")
    assert "a.png: the image has 16 bits and the data set 8" in pack("masks", tmp_path / "source").warnings


def test_classes_that_differ_by_less_than_an_8_bit_level_are_learned_and_predicted(tmp_path, pack):
    random = np.random.default_rng(0)
    masks = random.integers(0, 3, (6, 8, 10)).repeat(10, 1).repeat(10, 2)
    images = np.uint16(30_000 + 20 * np.eye(4)[masks] + random.normal(0, 2, (*masks.shape, 4)))
    images[:, :7] = 0
    write_scenes(tmp_path / "source/train", images[:4], masks[:4], "0")
    write_scenes(tmp_path / "source/val", images[4:], masks[4:], "0")
    packed = pack("masks", tmp_path / "source")
    lockstep_export.save(torch.nn.Conv2d(4, 3, 1), (torch.randn(2, 4, 64, 64),), tmp_path / "net.pt2")
    settings = [f"data.path={packed.folder}", f"model.file={tmp_path / 'net.pt2'}", "data.train.rotate=0.5"]
    run = Run(tmp_path / "run", SEGMENTER).train(*settings, "data.train.flip=true", "data.train.photometric=true")
    assert run.summary()["val"]["miou"] > 0.99

    trainer("predict", "--ckpt", run.latest, tmp_path / "source/val/images/0.tif", "-o", tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out/0.tif") as file:
        assert file.pages[0].nodata == 255
        assert (file.asarray() == np.where(images[4].any(2), masks[4], 255)).mean() > 0.99
    Image.new("RGBA", (64, 64)).save(tmp_path / "shallow.tif")
    refused("predict", "--ckpt", run.latest, tmp_path / "shallow.tif", "-o", tmp_path / "out", naming=["8 bits"])


def test_augmentation_at_full_depth_moves_pixels_as_it_does_in_8_bits(tmp_path, pack):
    levels = np.asarray(
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)).resize((90, 50))
    )
    batches = []
    for dtype in ("uint8", "uint16"):
        source = write_scenes(tmp_path / dtype, [levels.astype(dtype)] * 4, [levels[..., 0] > 128] * 4)
        recipe = {"family": "segmentation", "train": {"steps": 1, "global_batch": 4, "threads": 1}}
        settings = [
            "data.train.crop=64",
            "data.train.rotate=1",
            "data.train.flip=true",
            "data.mean=[0]",
            "data.std=[64]",
        ]
        run = Run(tmp_path / f"run-{dtype}", recipe).train(
            f"data.path={pack('masks', source).folder}", *settings, traced=True
        )
        batches += run.batches()
    torch.testing.assert_close(batches[1]["masks"], batches[0]["masks"])
    torch.testing.assert_close(64 * batches[1]["images"], batches[0]["images"].float(), atol=1.5, rtol=0)


def test_a_classifier_learns_from_bands_at_full_depth(tmp_path, pack):
    random = np.random.default_rng(0)
    images = {}
    for name in (f"{split}/{label}/{n}.tif" for split in ("train", "val") for label in "ab" for n in range(4)):
        images[name] = np.uint16(20_000 + random.normal(0, 3, (20, 30, 5)) + [0, 0, 0, 0, 10 * ("/b/" in name)])
        write_tiff(tmp_path / "source" / name, images[name])
    packed = pack("imagefolder", tmp_path / "source", "--preview", tmp_path / "page.html")
    settings = ["data.train.random_resized_crop=12", "data.val.resize=10", "data.val.center_crop=12"]
    run = Run(tmp_path / "run", CLASSIFIER).train(f"data.path={packed.folder}", *settings, traced=True)
    assert run.summary()["val"]["top1"] == 1

    first = torch.tensor(packed.records("val")[0]["image"].astype(np.float32)).permute(2, 0, 1)
    standardised = functional.normalize(first, packed.attributes()["band_mean"], packed.attributes()["band_std"])
    expected = functional.center_crop(functional.resize(standardised, [10]), [12])
    torch.testing.assert_close(run.batches("val")[0]["images"][0].permute(2, 0, 1), expected, atol=2e-3, rtol=0)
    trainer("predict", "--ckpt", run.latest, tmp_path / "source/val/b/0.tif", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out/0.json").read_text())[0]["name"] == "b"


def write_arrays(path, **arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def test_hdf5_reflectances_keep_their_values_and_a_recipe_for_8_bits_is_rescaled(tmp_path, pack):
    images = np.random.default_rng(0).uniform(0.01, 0.45, (4, 8, 8, 3)).astype(np.float32)
    write_arrays(tmp_path / "source/train.h5", images=images, labels=np.arange(4) % 2)
    write_arrays(tmp_path / "source/val.h5", images=4 * images[:1], labels=[0])
    packed = pack("hdf5", tmp_path / "source")
    np.testing.assert_equal(packed.records("val")[0]["image"], 4 * images[0])

    packed = pack(
        "hdf5", write_arrays(tmp_path / "wide.h5", images=np.uint16(140_000 * images), labels=np.arange(4) % 2)
    )
    settings = ["train.steps=1", "train.global_batch=4", "data.mean=[0.5]", "data.std=[0.25]"]
    run = Run(tmp_path / "run", CLASSIFIER).train(f"data.path={packed.folder}", *settings)
    assert "multiplied by 65535" in run.output
    assert run.settings()["data.std"] == [0.25 * 65535]
