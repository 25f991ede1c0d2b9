"""Masks and layouts as labelling tools and well-known data sets have them."""

import html

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import refused

BOX = np.zeros((24, 32), np.uint8)
BOX[3:13, 5:17] = 1
PHOTO = np.uint8(40 + 150 * BOX[..., None] + np.random.default_rng(0).integers(0, 20, (24, 32, 3)))


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def write_pairs(source, masks):
    for number, mask in enumerate(masks):
        save(source / f"images/{number}.png", PHOTO)
        save(source / f"masks/{number}.png", mask)
    return source


def assert_boxes(packed, sizes):
    assert packed.sizes() == sizes
    for split in sizes:
        for record in packed.records(split):
            np.testing.assert_equal(record["mask"], BOX)


SMOOTHED = np.asarray(Image.fromarray(255 * BOX[::3, ::3]).resize((32, 24), Image.Resampling.BILINEAR))


@pytest.mark.parametrize(
    ("mask", "expected", "said"),
    [
        (255 * BOX, BOX, "255 is taken as class 1"),
        (np.dstack([255 * BOX] * 3), BOX, "255 is taken as class 1"),
        (np.dstack([0 * BOX] * 3 + [255 * BOX]), BOX, "warning: only the alpha channel"),
        (np.dstack([0 * BOX] * 3 + [2 * BOX]), 2 * BOX, "warning: only the alpha channel"),
        (np.uint16(BOX) * 65535, BOX, "255 is taken as class 1"),
        (SMOOTHED, SMOOTHED >= 128, "warning: the masks are black and white with smoothed edges"),
        (128 * BOX, 128 * BOX, "warning: the masks of train have only the values 0, 128"),
        (0 * BOX, 0 * BOX, "warning: the masks of train have one class only"),
    ],
    ids=["grey", "rgb", "alpha", "classes in alpha", "16 bits", "smoothed", "grey levels", "empty"],
)
def test_masks_that_are_not_class_numbers(tmp_path, pack, mask, expected, said):
    packed = pack("masks", write_pairs(tmp_path / "source", [mask] * 2))
    np.testing.assert_equal(packed.records()[0]["mask"], expected)
    assert said in packed.log


def test_255_stays_ignored_if_any_mask_has_a_class_number(tmp_path, pack):
    packed = pack("masks", write_pairs(tmp_path / "source", [255 * BOX] * 10 + [BOX]), ranks=2)
    np.testing.assert_equal(packed.by_name()["images/0.png"]["mask"], 255 * BOX)
    assert "10 have only 0 and the ignored 255" in packed.warnings


def test_each_exif_orientation_is_applied_as_pillow_does(tmp_path, pack):
    upright = {}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        save(path := tmp_path / f"source/images/{orientation}.jpg", PHOTO, exif=exif)
        upright[f"images/{path.name}"] = np.asarray(ImageOps.exif_transpose(Image.open(path)))
        save(tmp_path / f"source/masks/{orientation}.png", np.uint8(upright[f"images/{path.name}"][..., 0] > 120))
    packed = pack("masks", tmp_path / "source")
    np.testing.assert_equal({name: record["image"] for name, record in packed.by_name().items()}, upright)
    assert "EXIF orientation" in packed.log


def write_geotiff(path, values, east=500_000.0, nodata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = [(33550, "d", 3, (10.0, 10.0, 0.0)), (33922, "d", 6, (0, 0, 0, east, 4e6, 0))]
    tifffile.imwrite(path, values, extratags=tags + ([(42113, "s", 0, nodata)] if nodata else []))


def test_the_positions_of_geotiffs_are_compared(tmp_path, pack):
    for name, east in (("rounded", 500_000.000001), ("shifted", 500_100.0)):
        write_geotiff(tmp_path / f"source/images/{name}.tif", PHOTO)
        write_geotiff(tmp_path / f"source/masks/{name}.tif", BOX, east)
    (warning,) = pack("masks", tmp_path / "source").warnings.splitlines()
    assert "masks/shifted.tif: by their georeferencing, it lies 10 pixels" in warning


def test_further_pages_of_a_tiff_are_warned_of(tmp_path, pack):
    source = write_pairs(tmp_path / "source", [BOX])
    (source / "images/0.png").unlink()
    tifffile.imwrite(source / "images/0.tif", np.uint16(PHOTO.transpose(2, 0, 1)), imagej=True)
    assert "several pages" in pack("masks", source).warnings


def test_nodata_is_left_out_of_the_masks_and_the_statistics(tmp_path, pack):
    image, mask = PHOTO.copy(), BOX + 1
    image[16:] = mask[:, 28:] = 0
    write_geotiff(tmp_path / "source/images/a.tif", image, nodata="0")
    write_geotiff(tmp_path / "source/masks/a.tif", mask, nodata="0")
    packed = pack("masks", tmp_path / "source")
    np.testing.assert_equal(packed.records()[0]["mask"], np.where((mask > 0) & image.any(2), mask, 255))
    assert packed.attributes()["band_mean"] == pytest.approx(PHOTO[:16].mean((0, 1)), abs=1e-3)


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("{split}/{n}_jpg.rf.1f.jpg", ["{split}/{n}_jpg.rf.1f_mask.png"]),
        ("{split}/{n}_sat.jpg", ["{split}/{n}_mask.png"]),
        ("{split}/{n}_img.png", ["{split}/{n}_seg.png"]),
        ("{split}/{n}.jpg", ["{split}/{n}.png"]),
        ("{split}/case{n}.jpg", ["{split}/case{n}_drawn.png"]),
        ("images/{split}/ISIC_{n}.jpg", ["masks/{split}/ISIC_{n}_segmentation.png"]),
        ("{split}/images/{n}_training.tif", ["{split}/labels/{n}_manual1.bmp"]),
        ("{split}/images/caf\u00e9{n}.jpg", ["{split}/masks/cafe\u0301{n}.png"]),
        (
            "leftImg8bit/{split}/ulm/ulm_{n}_leftImg8bit.png",
            [f"gtFine/{{split}}/ulm/ulm_{{n}}_gtFine_{kind}.png" for kind in ("labelTrainIds", "labelIds", "color")],
        ),
    ],
)
def test_masks_are_found_by_their_names(tmp_path, pack, image, masks):
    for n, split in ((1, "train"), (10, "train"), (11, "valid")):
        save(tmp_path / "source" / image.format(split=split, n=n), PHOTO)
        for rank, mask in enumerate(masks):
            save(tmp_path / "source" / mask.format(split=split, n=n), BOX + 7 * rank)
    packed = pack("masks", tmp_path / "source")
    assert_boxes(packed, {"train": 2, "val": 1})
    assert not packed.warnings


def test_two_possible_suffixes_need_the_flag(tmp_path, pack):
    save(tmp_path / "source/images/a.png", PHOTO)
    save(tmp_path / "source/masks/a_first.png", 1 - BOX)
    save(tmp_path / "source/masks/a_second.png", BOX)
    refused(
        "pack", "masks", tmp_path / "source", "-o", tmp_path / "data", naming=["_first", "_second", "--mask-suffix"]
    )
    assert_boxes(pack("masks", tmp_path / "source", "--mask-suffix", "_second"), {"train": 1})


def test_cityscapes_as_downloaded_has_19_classes(tmp_path, pack):
    ids = np.where(BOX, 26, 7).astype(np.uint8)
    ids[-1] = 1
    for split in ("train", "test"):
        save(tmp_path / f"source/leftImg8bit/{split}/ulm/ulm_0_leftImg8bit.png", PHOTO)
        for kind in ("labelIds", "instanceIds", "color"):
            save(tmp_path / f"source/gtFine/{split}/ulm/ulm_0_gtFine_{kind}.png", ids)
    packed = pack("masks", tmp_path / "source")
    assert packed.sizes() == {"train": 1}
    np.testing.assert_equal(packed.records()[0]["mask"], np.select([ids == 26, ids == 7], [13, 0], 255))
    assert packed.attributes()["class_names"][13] == "car"


def test_pascal_voc_with_its_split_lists(tmp_path, pack):
    root = tmp_path / "VOCdevkit/VOC2012"
    mask = Image.fromarray(BOX)
    mask.putpalette([0, 0, 0, 128, 0, 0])
    for n in range(5):
        save(root / f"JPEGImages/2007_{n}.jpg", PHOTO)
        for folder in ("SegmentationClass", "SegmentationObject") * (n < 3):
            save(root / f"{folder}/2007_{n}.png", mask)
    (lists := root / "ImageSets/Segmentation").mkdir(parents=True)
    for name, numbers in {"train": [0, 2], "val": [1], "trainval": [0, 1, 2], "test": [4]}.items():
        (lists / f"{name}.txt").write_text("".join(f"2007_{n}\r\n" for n in numbers))
    packed = pack("masks", tmp_path / "VOCdevkit")
    assert_boxes(packed, {"train": 2, "val": 1})
    assert "2007_3.jpg" in packed.log
    assert not packed.warnings


def test_the_class_tables_of_cvat_and_roboflow_are_found(tmp_path, pack):
    save(tmp_path / "cvat/JPEGImages/a.jpg", PHOTO)
    save(tmp_path / "cvat/SegmentationClass/a.png", BOX[..., None] * np.uint8([50, 110, 30]))
    (tmp_path / "cvat/labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nred box:50,110,30::\n"
    )
    save(tmp_path / "roboflow/train/a.jpg", PHOTO)
    save(tmp_path / "roboflow/train/a_mask.png", BOX)
    (tmp_path / "roboflow/train/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, red box\n")
    for source in ("cvat", "roboflow"):
        packed = pack("masks", tmp_path / source)
        assert_boxes(packed, {"train": 1})
        assert packed.attributes()["class_names"] == ["background", "red box"]


def test_loveda_is_recognised_and_its_table_fits(tmp_path, pack, pytestconfig):
    for split in ("Train", "Val"):
        save(tmp_path / f"source/{split}/Rural/images_png/1.png", PHOTO)
        save(tmp_path / f"source/{split}/Rural/masks_png/1.png", BOX + 1)
    flags = pack("masks", tmp_path / "source").warnings.split("pass ")[1].split()
    assert_boxes(pack("masks", tmp_path / "source", *flags, cwd=pytestconfig.rootpath), {"train": 1, "val": 1})


def test_skip_bad_passes_over_an_image_without_its_mask_and_the_preview_shows_the_rest(tmp_path, pack):
    source = write_pairs(tmp_path / "source", [BOX] * 3)
    (source / "masks/0.png").unlink()
    for folder in ("images", "masks"):
        (source / folder / "1.png").rename(source / folder / "<b>.png")
    refused("pack", "masks", source, "-o", tmp_path / "data", naming=["images/0.png has no mask", "--skip-bad"])
    packed = pack("masks", source, "--skip-bad", "--preview", tmp_path / "page.html")
    assert_boxes(packed, {"train": 2})
    assert "images/0.png has no mask" in (packed.folder / "skipped.txt").read_text()
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 2
    assert "<b>.png" in html.unescape(page)
    assert "<b>" not in page
