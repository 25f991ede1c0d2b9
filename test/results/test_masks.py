"""Blended tiles, and the forms of predicted masks."""

import numpy as np
import pytest
import tifffile
import torch
from exported import save
from PIL import Image
from scipy import ndimage
from support import Run, json_of, picture, results_in, trainer
from torch import nn

CODES = np.array([111, 211, 512], np.uint16)
TILE, HEIGHT, WIDTH = 32, 70, 100


def make_network():
    return nn.Sequential(nn.Conv2d(3, 8, 7, padding=3), nn.ReLU(), nn.Conv2d(8, 3, 5, padding=2))


@pytest.fixture(scope="module")
def scenes(shared_folder):
    def fill(folder):
        for split in ("train", "val"):
            for part in ("images", "masks"):
                (folder / "source" / split / part).mkdir(parents=True)
            for i in range(2):
                image = picture(i + len(split), WIDTH, HEIGHT)
                image.save(folder / f"source/{split}/images/{i}.png")
                Image.fromarray(CODES[np.asarray(image).argmax(2)]).save(folder / f"source/{split}/masks/{i}.png")
        (folder / "codes.txt").write_text("111 town\n211 field\n512 lake\n")
        trainer("pack", "masks", folder / "source", "-o", folder / "data", "--classes", folder / "codes.txt")
        recipe = {
            "family": "segmentation",
            "data": {"path": str(folder / "data"), "train": {"crop": TILE}, "mean": [128], "std": [64]},
            "train": {"steps": 30, "micro_batch": 2, "threads": 1},
            "optimizer": {"name": "adam", "lr": 0.01},
        }
        Run(folder / "run", recipe).train(*save(make_network(), (3, TILE, TILE), folder / "net.pt2"))

    return shared_folder("coded scenes", fill)


def starts_of(length, overlap):
    gaps = -(-(length - TILE) // int(TILE * (1 - overlap)))
    return [int(i * (length - TILE) / gaps + 0.5) for i in range(gaps + 1)]


@pytest.mark.parametrize(("overlap", "flips"), [(0.25, [[]]), (0.75, [[], [2], [3], [2, 3]])])
def test_tiles_are_blended_with_gaussians(scenes, tmp_path, overlap, flips):
    settings = [f"validate.overlap={overlap}"] + ["validate.mirror=true", "validate.mirror_vertically=true"] * (
        len(flips) > 1
    )
    predict = ["predict", "--ckpt", scenes / "run", *settings, "predict.probabilities=true"]
    trainer(*predict, scenes / "source/val/images", "-o", tmp_path / "out")
    network = make_network().requires_grad_(False)
    network.load_state_dict(
        {key: value for key, value in Run(scenes / "run", {}).tensors("best").items() if key[0].isdigit()}
    )
    image = (torch.tensor(np.array(Image.open(scenes / "source/val/images/0.png"))).permute(2, 0, 1)[None] - 128.0) / 64
    bell = torch.exp(-0.5 * ((torch.arange(TILE) - (TILE - 1) / 2) / (TILE / 8)) ** 2)
    sums, weights = torch.zeros(3, HEIGHT, WIDTH), torch.zeros(HEIGHT, WIDTH)
    for top in starts_of(HEIGHT, overlap):
        for left in starts_of(WIDTH, overlap):
            box = np.s_[..., top : top + TILE, left : left + TILE]
            chances = sum(network(image[box].flip(axes)).flip(axes)[0].double().softmax(0) for axes in flips)
            sums[box] += chances.log() * bell.outer(bell)
            weights[box] += bell.outer(bell)
    found = np.load(tmp_path / "out/0.probabilities.npy")
    np.testing.assert_allclose(found, (sums / weights).softmax(0), atol=1e-4)
    np.testing.assert_equal(np.asarray(Image.open(tmp_path / "out/0.png")), found.argmax(0))

    expected = json_of(tmp_path, "eval", "--ckpt", scenes / "run", *settings)
    labels = [scenes / "source/val/masks", "--classes", scenes / "codes.txt"]
    scores = json_of(tmp_path, "score", tmp_path / "out", *labels)
    for key in ("miou", "class_iou", "class_names", "confusion", "class_f1"):
        assert scores[key] == expected[key]
    trainer(*predict, "--split", "val", "-o", tmp_path / "packed")
    assert sorted(results_in(tmp_path / "packed").values()) == sorted(results_in(tmp_path / "out").values())


@pytest.mark.parametrize("extension", ["png", "tif"])
def test_codes_colours_and_the_largest_component(scenes, tmp_path, extension):
    picture(7, WIDTH, HEIGHT).save(tmp_path / f"a.{extension}")

    def predict(*settings):
        out = tmp_path / f"out {settings}"
        trainer("predict", "--ckpt", scenes / "run", tmp_path / f"a.{extension}", "-o", out, *settings)
        return out / f"a.{extension}"

    numbers = Image.open(predict())
    coded = predict("predict.masks=codes", "predict.pictures=false")
    assert list(results_in(coded.parent)) == [coded.name]
    np.testing.assert_equal(
        tifffile.imread(coded) if extension == "tif" else np.asarray(Image.open(coded)), CODES[np.asarray(numbers)]
    )
    np.testing.assert_equal(
        np.asarray(Image.open(predict("predict.masks=colours"))), np.asarray(numbers.convert("RGB"))
    )

    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label in (1, 2):
        parts, _ = ndimage.label(np.asarray(numbers) == label, np.ones((3, 3)))
        expected[parts == np.bincount(parts.flat)[1:].argmax() + 1] = label
    assert (expected != np.asarray(numbers)).any()
    np.testing.assert_equal(np.asarray(Image.open(predict("predict.largest_component=true"))), expected)
