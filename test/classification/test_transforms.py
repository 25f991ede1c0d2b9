"""Decoding and transforms against Pillow and torchvision."""

import io
import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from shards import read_images
from support import picture, refused, trainer
from torchvision.transforms import functional

RECIPE = {
    "model": {"arch": "resnet_small", "widths": [2]},
    "train": {"micro_batch": 1, "threads": 1},
    "optimizer": {"lr": 0},
}


@pytest.fixture
def load(new_run, tmp_path):
    """Gives (Pillow's decoding, what the trainer fed to its model) for each file, by the training transforms."""

    def load_files(files, *settings, epochs=1, as_validation=False):
        (tmp_path / "train.txt").write_text("".join(f"{file} 0\n" for file in files))
        for split in ("train", "val"):
            trainer("pack", "imagelist", tmp_path / "train.txt", "-o", tmp_path / "data", "--split", split)
        cheap = "data.train.center_crop=4" if as_validation else "data.val.center_crop=4"
        settings = [
            f"data.path={tmp_path / 'data'}",
            f"train.epochs={epochs}",
            "validate.every_epochs=0",
            cheap,
            *settings,
        ]
        run = new_run(recipe=RECIPE).train(*settings, traced=True)
        stored = read_images(tmp_path / "data/train")[0]
        batches = run.batches("val" if as_validation else "train")
        assert len(batches) == epochs * len(files)
        return [
            (Image.open(io.BytesIO(stored[b["draws"][0, 0]].tobytes())), b["images"][0].numpy().astype(int))
            for b in batches
        ]

    return load_files


def difference(found, expected):
    return np.abs(found - np.asarray(expected).reshape(found.shape))


def save(tmp_path, name, image, **options):
    image.save(tmp_path / name, **options)
    return tmp_path / name


@pytest.fixture
def varied_files(tmp_path):
    large = picture(1, 203, 157)
    return [
        save(tmp_path, "420.jpg", large),
        save(tmp_path, "444.jpg", picture(2, 77, 190), subsampling=0),
        save(tmp_path, "422.jpg", picture(3, 300, 66), subsampling=1),
        save(tmp_path, "progressive.jpg", large, progressive=True),
        save(tmp_path, "grey.jpg", large.convert("L")),
        save(tmp_path, "cmyk.jpg", large.convert("CMYK")),
        save(tmp_path, "small.jpg", picture(4, 21, 17)),
        save(tmp_path, "rgb.png", large),
        save(tmp_path, "alpha.png", large.convert("RGBA")),
        save(tmp_path, "palette.png", large.convert("P")),
        save(tmp_path, "bits.png", large.convert("1")),
    ]


def assert_resized_as_pillow(pairs, resize, crop, mode="RGB", tolerance=1):
    for image, found in pairs:
        resized = functional.resize(image.convert(mode), resize) if resize else image.convert(mode)
        # Pillow rounds between its two passes, and we only at the end.
        assert difference(found, functional.center_crop(resized, crop)).max() <= (tolerance if resize else 0)


@pytest.mark.parametrize(("resize", "crop"), [(None, [50, 61]), (48, [41, 40]), (256, [224, 224]), (9, [12, 7])])
def test_resize_and_centre_crop(load, varied_files, resize, crop):
    pairs = load(varied_files, f"data.val.resize={resize or ''}", f"data.val.center_crop={crop}", as_validation=True)
    assert_resized_as_pillow(pairs, resize, crop)


def test_files_as_one_grey_channel(load, varied_files):
    pairs = load(varied_files, "model.channels=1", "data.val.center_crop=64", as_validation=True)
    for image, found in pairs:
        assert difference(found, functional.center_crop(image.convert("L"), 64)).mean() < 0.3


def test_real_photographs(load, real_data):
    files = sorted(real_data("imagenet-samples").glob("*/*.JPEG"))
    files += [
        path
        for path in real_data("formats-image").rglob("*")
        if path.suffix in (".jpg", ".png") and path.name != "i_trns.png"
    ]
    assert len(files) > 210
    assert_resized_as_pillow(
        load(files, "data.val.resize=256", "data.val.center_crop=224", as_validation=True), 256, 224
    )


def test_a_sixteen_bit_png_among_8_bit_images_is_scaled(load, tmp_path):
    values = np.arange(0, 65536, 1024, dtype=np.uint16).reshape(8, 8)
    levels = np.uint8(np.round(values / 257))
    files = [save(tmp_path, name, Image.fromarray(each)) for name, each in (("16.png", values), ("8.png", levels))]
    for _, found in load(files, as_validation=True):
        assert np.array_equal(found[:, :, 1], levels)


@pytest.mark.parametrize("side", [300, 150, 70, 30])
def test_scaled_decoding_stays_close_to_full_decoding(load, tmp_path, side):
    files = [save(tmp_path, f"{i}.jpg", picture(i, 643 + i, 321 + 2 * i)) for i in range(4)]
    for image, found in load(files, f"data.train.resize={side}", f"data.train.center_crop={side - 4}"):
        error = difference(found, functional.center_crop(functional.resize(image, side), side - 4))
        assert error.mean() < 1.5


def test_a_random_resized_crop_is_a_crop_of_the_picture(load, tmp_path):
    """The area and ratio are fixed, so that trying every place is cheap."""
    settings = ["random_resized_crop=20", "crop_area=[0.5,0.5]", "crop_ratio=[1,1]", "flip=true"]
    chosen = set()
    for image, found in load(
        [save(tmp_path, "a.jpg", picture(1, 50, 36))], *(f"data.train.{s}" for s in settings), epochs=12
    ):
        crops = {
            (x, y): np.asarray(functional.resized_crop(image, y, x, 30, 30, [20, 20]))
            for x in range(21)
            for y in range(7)
        }
        errors = {
            (place, way): difference(found, crop[:, ::way]).max() for place, crop in crops.items() for way in (1, -1)
        }
        assert min(errors.values()) <= 1
        chosen.add(min(errors, key=errors.get))
    assert len(chosen) > 9
    assert {way for _, way in chosen} == {1, -1}


def test_a_padded_random_crop_shifts_exactly(load, tmp_path):
    shifts = set()
    for image, found in load(
        [save(tmp_path, "a.png", picture(1, 12, 12))], "data.train.random_crop=12", "data.train.pad=1", epochs=80
    ):
        padded = np.pad(np.asarray(image), ((1, 1), (1, 1), (0, 0)))
        (shift,) = [(y, x) for y in range(3) for x in range(3) if np.array_equal(padded[y : y + 12, x : x + 12], found)]
        shifts.add(shift)
    assert len(shifts) == 9


CHANGES = [
    functional.adjust_brightness,
    functional.adjust_contrast,
    functional.adjust_saturation,
    functional.adjust_hue,
]


def closest(found, image, changes, amounts):
    """The least error that torchvision's changes reach, and the amounts that do."""

    def error(chosen):
        changed = functional.to_tensor(image)
        for change, amount in zip(changes, chosen, strict=True):
            changed = change(changed, float(amount))
        return (255 * changed.permute(1, 2, 0) - torch.from_numpy(found)).abs().max().item()

    best = min(itertools.product(*amounts), key=error)
    return error(best), best


@pytest.mark.parametrize("which", range(4))
def test_each_colour_change_is_torchvisions(load, tmp_path, which):
    jitter = [0.5 if i == which else 0 for i in range(4)]
    amounts = np.linspace(-0.5, 0.5, 101) + (which < 3)
    drawn = []
    for image, found in load(
        [save(tmp_path, "a.png", picture(3, 19, 13))], f"data.train.color_jitter={jitter}", epochs=6
    ):
        _, (rough,) = closest(found, image, [CHANGES[which]], [amounts])
        fine = np.clip(rough + np.linspace(-0.01, 0.01, 101), amounts[0], amounts[-1])
        assert closest(found, image, [CHANGES[which]], [fine])[0] < 0.7  # Rounding alone gives 0.5.
        drawn.append(rough)
    assert np.ptp(drawn) > 0.3


def test_images_of_several_sizes_need_a_transform(new_run, photos, tmp_path):
    trainer("pack", "imagefolder", photos, "-o", tmp_path / "data")
    arguments = [f"data.path={tmp_path / 'data'}", "train.micro_batch=8"]
    refused(*new_run("a", RECIPE).arguments(*arguments), naming=["data.train.random_resized_crop"])
    refused(
        *new_run("b", RECIPE).arguments(*arguments, "data.train.random_crop=35"),
        naming=["photo", "data.train.random_crop"],
    )
    refused(*new_run("c", RECIPE).arguments(*arguments, "data.train.random_crop=20"), naming=["data.val.center_crop"])
    assert not any((tmp_path / name).exists() for name in "abc")
