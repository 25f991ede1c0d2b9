"""Images as `trainer inspect` reads them, against tifffile and Pillow."""

import json
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import inspect_each, picture, refused, trainer


def assert_reads_as(path, expected, tmp_path):
    trainer("inspect", path, "--json", tmp_path / "found.json")
    assert_describes(json.loads((tmp_path / "found.json").read_text()), path, expected)


def assert_describes(found, path, expected):
    expected = np.atleast_3d(expected.astype(np.uint8 if expected.dtype == bool else expected.dtype.newbyteorder("=")))
    assert (found["height"], found["width"], found["bands"], found["type"]) == (*expected.shape, expected.dtype.name), (
        path
    )
    assert found["crc32"] == zlib.crc32(expected.tobytes()), path


def by_tifffile(path):
    with tifffile.TiffFile(path) as file:
        page = file.pages[0]
        return np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()


@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [
        ("uint8", 5, {"rowsperstrip": 7}),
        ("uint8", 3, {"tile": (16, 32), "compression": "jpeg", "photometric": "rgb"}),
        ("uint8", 3, {"rowsperstrip": 16, "compression": "jpeg", "photometric": "rgb"}),
        (
            "uint16",
            4,
            {"tile": (16, 16), "planarconfig": "separate", "byteorder": ">", "compression": "lzw", "predictor": 2},
        ),
        ("int16", 2, {"planarconfig": "separate", "rowsperstrip": 5, "compression": "packbits"}),
        ("float32", 1, {"compression": "zlib", "predictor": 3, "bigtiff": True}),
        ("int32", 1, {"compression": "zstd"}),
        ("bool", 1, {}),
    ],
)
def test_tiff_in_many_forms(tmp_path, dtype, bands, options):
    values = (np.random.default_rng(0).random((37, 45, bands)) * 300).astype(int) % (2 if dtype == "bool" else 256)
    if bands > 1:
        options = {"planarconfig": "contig"} | options
    values = np.moveaxis(values, -1, 0) if options.get("planarconfig") == "separate" else values.squeeze()
    tifffile.imwrite(tmp_path / "image.tif", values.astype(dtype), **{"photometric": "minisblack"} | options)
    assert_reads_as(tmp_path / "image.tif", by_tifffile(tmp_path / "image.tif"), tmp_path)


def test_what_cannot_be_read_is_refused_by_name(tmp_path):
    path = tmp_path / "images/a.tif"
    path.parent.mkdir()
    for values, options, name in [
        (np.zeros((4, 4), np.complex64), {}, "complex"),
        (np.zeros((4, 4), np.float16), {}, "16-bit floating-point"),
        (np.zeros((4, 4, 4), np.uint8), {"photometric": "separated"}, "CMYK"),
        (np.zeros((32, 32), np.uint8), {"compression": "jpeg2000"}, "compression 34712"),
    ]:
        tifffile.imwrite(path, values, **options)
        refused("inspect", path, naming=[path, name])
    (tmp_path / "masks").mkdir()
    for name, dtype in (("a", np.uint16), ("b", np.uint8)):
        tifffile.imwrite(tmp_path / f"images/{name}.tif", np.zeros((4, 4), dtype))
        tifffile.imwrite(tmp_path / f"masks/{name}.tif", np.zeros((4, 4), np.uint8))
    refused("pack", "masks", tmp_path, "-o", tmp_path / "data", naming=[path, "uint16", "8 bits", "--range"])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_png_in_each_mode(tmp_path, mode):
    image = picture(1).convert("L" if mode == "I;16" else "RGB").convert(mode)
    image.save(tmp_path / "image.png")
    assert_reads_as(tmp_path / "image.png", np.asarray(image), tmp_path)


def test_the_real_files(real_data, tmp_path):
    tiffs = sorted(real_data("formats-tiff").rglob("*.tif*"))
    others = [path for path in real_data("formats-image").rglob("*") if path.suffix in (".jpg", ".png")]
    assert (len(tiffs), len(others)) == (23, 12)
    found = dict(zip(tiffs + others, inspect_each(tiffs + others, tmp_path), strict=True))
    for path in tiffs:
        assert_describes(found[path], path, by_tifffile(path))
    for path in others:
        image = Image.open(path)
        assert_describes(found[path], path, np.asarray(image.convert("RGB") if image.mode == "CMYK" else image))
