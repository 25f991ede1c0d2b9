"""`pack masks` and `pack flair`, on files from Pillow and tifffile.

test/unit/class_table_test.cpp has the tables of notations, bad mask values and FLAIR's mappings.
"""

import shutil

import numpy as np
import pytest
import shard_files
import tifffile
from PIL import Image
from support import ROOT, manifest, refused, trainer

COLOURS = np.array([[60, 16, 152], [132, 41, 246], [9, 9, 9], *[[155, 155, 155]] * 253], dtype=np.uint8)


def read_split(split):
    """{name: (image, mask)}"""
    return {name: (record["image"], record["mask"]) for name, record in shard_files.read_split(split).items()}


def assert_holds(split, scenes, prefix="images/"):
    np.testing.assert_equal(read_split(split), {f"{prefix}{name}.png": scene for name, scene in scenes.items()})


def test_mixed_sizes_and_their_statistics_on_any_rank_count(tmp_path, write_scenes):
    scenes = write_scenes(tmp_path / "source", [(40, 50), (300, 270), (17, 9), (64, 64)])
    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "one")
    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "three", "--shard-samples", 1, ranks=3)
    assert_holds(tmp_path / "three/train", scenes)
    assert manifest(tmp_path / "one/train")["content_hash"] == manifest(tmp_path / "three/train")["content_hash"]

    found = manifest(tmp_path / "one/train")["attributes"]
    pixels = np.concatenate([image.reshape(-1, 3) for image, _ in scenes.values()])
    labels = np.concatenate([mask.ravel() for _, mask in scenes.values()])
    assert found["band_mean"] == pytest.approx(pixels.mean(0), abs=1e-4)
    assert found["band_std"] == pytest.approx(pixels.std(0), abs=1e-4)
    assert found["class_shares"] == pytest.approx(np.bincount(labels[labels < 255]) / (labels < 255).sum())
    assert found["ignored_share"] == pytest.approx((labels == 255).mean())


def test_an_interrupted_pack_counts_the_shards_that_it_keeps(tmp_path, write_scenes):
    write_scenes(tmp_path / "source", [(20, 20)] * 4)
    arguments = ["pack", "masks", tmp_path / "source", "--shard-samples", 1, "-o"]
    trainer(*arguments, tmp_path / "whole")
    last = list(read_split(tmp_path / "whole/train"))[-1].replace("images", "masks")
    sound = (tmp_path / "source" / last).read_bytes()
    (tmp_path / "source" / last).write_bytes(sound[:60])
    refused(*arguments, tmp_path / "data", naming=[last, "broken PNG"])
    (tmp_path / "source" / last).write_bytes(sound)
    assert "kept 3 shards" in trainer(*arguments, tmp_path / "data").stdout
    assert manifest(tmp_path / "data/train")["content_hash"] == manifest(tmp_path / "whole/train")["content_hash"]


def test_masks_of_every_kind_with_a_colour_table(tmp_path, write_scenes):
    scenes = write_scenes(tmp_path / "source", [(30, 40)] * 5)
    masks, folder = [mask for _, mask in scenes.values()], tmp_path / "source/masks"
    Image.fromarray(COLOURS[masks[0]]).save(folder / "scene0.png")
    shuffled = Image.fromarray(3 - masks[1].clip(0, 3))
    shuffled.putpalette(COLOURS[3::-1].tobytes())
    shuffled.save(folder / "scene1.png")
    for number in (2, 3):
        (folder / f"scene{number}.png").unlink()
    Image.fromarray(COLOURS[masks[2]]).convert("RGBA").save(folder / "scene2_mask.png")
    tifffile.imwrite(folder / "scene3.tif", masks[3].astype(np.float32), byteorder=">")
    (tmp_path / "classes.txt").write_text("roof, #3C1098\nbare land, #8429f6\ntar, #090909\nvoid, #9B9B9B\n")
    trainer(
        "pack",
        "masks",
        tmp_path / "source",
        "-o",
        tmp_path / "data",
        "--classes",
        tmp_path / "classes.txt",
        "--ignore",
        "Void",
    )
    assert_holds(tmp_path / "data/train", scenes)
    found = manifest(tmp_path / "data/train")["attributes"]
    assert (found["class_names"], found["class_colours"]) == (
        ["roof", "bare land", "tar"],
        ["#3C1098", "#8429F6", "#090909"],
    )


def test_a_table_can_give_255_a_class(tmp_path, write_scenes, new_run):
    ((_, mask),) = write_scenes(tmp_path / "source", [(30, 40)]).values()
    Image.fromarray(np.uint8(255 * (mask == 1))).save(tmp_path / "source/masks/scene0.png")
    (tmp_path / "classes.txt").write_text("ground,0\nbuilding,255\n")
    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "data", "--classes", tmp_path / "classes.txt")
    np.testing.assert_equal(read_split(tmp_path / "data/train")["images/scene0.png"][1], mask == 1)

    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "plain", "--classes", 2, "--ignore", 255)
    refused(*new_run(recipe={"family": "segmentation"}).arguments(f"data.path={tmp_path / 'plain'}"), naming=["255"])


@pytest.mark.parametrize(
    ("images", "masks", "flags"),
    [
        ("{}", "{}annot", []),
        ("{}/img", "{}/labels", []),
        ("images/{}", "annotations/{}", []),
        ("{}_images", "{}_masks", []),
        ("Tile {}/images", "Tile {}/masks", ["--val", "Tile val"]),
    ],
)
def test_folder_layouts(tmp_path, write_scenes, images, masks, flags):
    for count, split in enumerate(("val", "train"), 1):
        write_scenes(tmp_path / split, [(20, 20)] * count)
        shutil.copytree(tmp_path / split / "images", tmp_path / "source" / images.format(split))
        shutil.copytree(tmp_path / split / "masks", tmp_path / "source" / masks.format(split))
    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "data", *flags)
    assert [manifest(tmp_path / "data" / split)["samples"] for split in ("val", "train")] == [1, 2]


def test_bad_masks_are_named_with_the_value(tmp_path, write_scenes, new_run):
    write_scenes(tmp_path / "source", [(30, 40)] * 2)
    mask = tmp_path / "source/masks/scene1.png"
    pack = ["pack", "masks", tmp_path / "source", "-o", tmp_path / "data"]
    Image.new("L", (40, 31)).save(mask)
    refused(*pack, naming=[mask, "40x31", "40x30"])
    Image.new("L", (40, 30)).save(mask, "JPEG")
    refused(*pack, naming=[mask, "JPEG"])
    tifffile.imwrite(mask, np.full((30, 40), -9999, np.int16))
    refused(*pack, naming=[mask, "-9999", "--ignore"])
    mask.unlink()
    refused(*pack, naming=["images/scene1.png", "has no mask"])
    Image.new("L", (40, 30), 7).save(mask)
    assert not (tmp_path / "data/train/manifest.json").exists()

    trainer(*pack)
    run = new_run(recipe={"family": "segmentation", "data": {"path": str(tmp_path / "data")}})
    refused(*run.arguments("model.classes=3"), naming=["scene1.png", "class 7", "data.ignore"])
    refused(*run.arguments("data.bands=[1,4]"), naming=["data.bands", "3 bands"])


def write_flair(root):
    """Patches with the layout and the tags of FLAIR #1, in several of TIFF's forms. Gives {name: (image, mask)}."""
    random, patches = np.random.default_rng(1), {}
    places = [("D006_2020", "train"), ("D007_2020", "train"), ("D004_2021", "train"), ("D012_2019", "test")]
    for number, (domain, part) in enumerate(places):
        image, mask = (
            random.integers(0, 256, (32, 32, 5), dtype=np.uint8),
            random.integers(1, 20, (32, 32), dtype=np.uint8),
        )
        roots = [f"flair_{kind}_train" if part == "train" else f"flair_1_{kind}_test" for kind in ("aerial", "labels")]
        paths = [
            f"{roots[0]}/{domain}/Z10_AU/img/IMG_{number:06}.tif",
            f"{roots[1]}/{domain}/Z10_AU/msk/MSK_{number:06}.tif",
        ]
        for path in paths:
            (root / path).parent.mkdir(parents=True)
        form = {"planarconfig": "separate" if number % 2 else "contig", "compression": "lzw" if number else None}
        tifffile.imwrite(
            root / paths[0], image.transpose(2, 0, 1) if number % 2 else image, photometric="minisblack", **form
        )
        tifffile.imwrite(root / paths[1], mask, compression="zlib", tile=(16, 16))
        with (root.parent / f"flair-1-paths-{['train', 'train', 'val', 'test'][number]}.csv").open("a") as listing:
            listing.write(",".join(f"../data/{path}" for path in paths[:: -1 if number % 2 else 1]) + "\n")
        patches[f"IMG_{number:06}.tif"] = (image, mask)
    return patches


def test_flair_from_its_tree_and_from_its_lists(tmp_path):
    mapping, classes = "ign15", {value: value - 1 for value in range(1, 15)} | {18: 14}
    patches = write_flair(tmp_path / "source/FLAIR")
    trainer("pack", "flair", tmp_path / "source/FLAIR", "-o", tmp_path / "tree", "--mapping", mapping)
    trainer(
        "pack",
        "flair",
        tmp_path / "source",
        "-o",
        tmp_path / "lists",
        "--mapping",
        mapping,
        "--root",
        tmp_path / "source/FLAIR",
    )
    table = np.array([classes.get(value, 255) for value in range(20)])
    for split, numbers in {"train": (0, 1), "val": (2,), "test": (3,)}.items():
        names = [f"IMG_{number:06}.tif" for number in numbers]
        np.testing.assert_equal(
            read_split(tmp_path / "tree" / split), {n: (patches[n][0], table[patches[n][1]]) for n in names}
        )
        assert (
            manifest(tmp_path / "lists" / split)["content_hash"] == manifest(tmp_path / "tree" / split)["content_hash"]
        )
    assert len(manifest(tmp_path / "tree/train")["attributes"]["class_names"]) == max(classes.values()) + 1


def test_the_flair_recipe_runs_on_five_bands_and_faults_are_named(tmp_path):
    write_flair(tmp_path / "source/FLAIR")
    trainer("pack", "flair", tmp_path / "source/FLAIR", "-o", tmp_path / "data/flair")
    small = ["train.steps=2", "train.global_batch=2", "data.train.crop=32", "data.bands=[1,2,3,4,5]"]
    assert (
        "impervious surface"
        in trainer("-f", ROOT / "config/segmentation/flair.yaml", *small, cwd=tmp_path, ranks=2).stdout
    )

    pack = ["pack", "flair", "-o", tmp_path / "other"]
    refused(*pack, tmp_path / "source", naming=["flair-1-paths-test.csv:1", "IMG_000003.tif", "--root"])
    (mask,) = tmp_path.rglob("MSK_000001.tif")
    tifffile.imwrite(mask, np.full((32, 32), 77, np.uint8))
    refused(*pack, tmp_path / "source/FLAIR", naming=[mask, "77"])
    mask.unlink()
    refused(*pack, tmp_path / "source/FLAIR", naming=["IMG_000001.tif", "has no mask"])


def test_the_real_data_sets(real_data, tmp_path):
    tables = ROOT / "config/segmentation"
    camvid, dubai = real_data("camvid"), real_data("dubai-aerial")
    trainer(
        "pack",
        "masks",
        camvid,
        "-o",
        tmp_path / "camvid",
        "--classes",
        tables / "camvid_classes.txt",
        "--ignore",
        "unlabelled",
    )
    found = read_split(tmp_path / "camvid/val")
    assert (len(found), manifest(tmp_path / "camvid/train")["samples"]) == (30, 110)
    for name, (image, mask) in found.items():
        expected = np.asarray(Image.open(camvid / name.replace("val/", "valannot/")))
        np.testing.assert_equal(
            (image, mask), (np.asarray(Image.open(camvid / name)), np.where(expected == 11, 255, expected))
        )

    flags = ["--classes", tables / "dubai_classes.txt", "--ignore", "unlabelled,#000000", "--val", "Tile 2,Tile 3"]
    trainer("pack", "masks", dubai, "-o", tmp_path / "dubai", *flags)
    found = read_split(tmp_path / "dubai/val")
    assert len(found) == 18
    for name, (_, mask) in found.items():
        colours = np.asarray(Image.open(dubai / name.replace("images", "masks").replace("jpg", "png")).convert("RGB"))
        np.testing.assert_equal(mask == 4, (colours == (0xE2, 0xA9, 0x29)).all(2))
