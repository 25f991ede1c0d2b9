"""`pack decathlon` and `pack brats` against NumPy and SciPy."""

import json

import numpy as np
import pytest
from scipy import ndimage
from shard_files import read_split
from support import manifest, refused, trainer
from volume_steps import by_masks, resize
from volumes import make_case, save, write_nnunet


def pack(source, *flags, kind="decathlon", name="data", **options):
    trainer("pack", kind, source, "-o", source.parent / name, *flags, **options)
    return read_split(source.parent / name / "train"), manifest(source.parent / name / "train")


def z_score(values):
    return (values - values.mean()) / values.std()


def test_the_decathlons_folder_with_its_clutter_on_any_rank_count(tmp_path):
    root = tmp_path / "Task"
    cases = {f"case_{i}": make_case(i, (12 + i, 20, 37), channels=2) for i in range(7)}
    for name, (image, truth) in cases.items():
        save(root / f"imagesTr/{name}.nii.gz", image)
        save(root / f"labelsTr/{name}.nii.gz", truth.astype(np.float32))
    (root / "imagesTr/._case_0.nii.gz").write_bytes(b"\0\5\26\7")
    listed = [{key: f"./{key}sTr/{name}.nii.gz" for key in ("image", "label")} for name in [*cases, "._case_0"]]
    labels = {"0": "background", "1": "Anterior", "2": "Posterior"}
    (root / "dataset.json").write_text(
        json.dumps({"modality": {"0": "T2", "1": "ADC"}, "labels": labels, "training": listed})
    )
    found, one = pack(root)
    assert pack(root, "--shard-samples", 2, name="other", ranks=3)[1]["content_hash"] == one["content_hash"]
    assert (one["attributes"]["patch"], one["attributes"]["label_names"]) == ([16, 20, 40], list(labels.values()))

    order = np.random.RandomState(12345).permutation(sorted(cases))
    for fold, names in enumerate(np.array_split(order, 5)):
        for name in names:
            case, (image, truth) = found.pop(name), cases[name]
            assert (case["val_folds"], case["train_folds"]) == (1 << fold, 31 - (1 << fold))
            np.testing.assert_allclose(case["image"], [z_score(channel) for channel in image], atol=1e-5)
            np.testing.assert_equal([case["labels"], case["truth"]], [truth, truth])
            indexed = np.split(case["foreground"], case["foreground_ends"][:-1])
            np.testing.assert_equal(
                [np.sort(some) for some in indexed], [np.flatnonzero(truth == label) for label in (1, 2)]
            )
    assert not found


def test_each_scheme_normalises_the_crop(tmp_path):
    image, truth = make_case(0, (30, 44, 40), channels=5)
    head = np.linalg.norm(np.moveaxis(np.indices(truth.shape), 0, -1) - [14, 20, 21], axis=-1) < 13
    image, truth = image * head, truth * head
    image[:, 13:15, 19:22, 20] = truth[13:15, 19:22, 20] = 0  # A hole, which is inside.
    names = ["T1", "ct", "noNorm", "rescale_to_0_1", "rgb_to_0_1"]
    found, packed = pack(write_nnunet(tmp_path / "source", {"a": (image, truth)}, names))
    (box,) = ndimage.find_objects(head.astype(int))
    image, truth, inside = image[:, *box], truth[box], ndimage.binary_fill_holes(image.any(0))[box]
    np.testing.assert_equal(found["a"]["crop"], [[part.start for part in box], truth.shape])
    np.testing.assert_equal(found["a"]["labels"], np.where(inside, truth.astype(int), -1))

    ct, labelled = packed["attributes"]["channels"][1], image[1][truth > 0]
    exact = [*np.percentile(labelled, [0.5, 99.5]), labelled.mean(), labelled.std()]
    assert [ct[key] for key in ("low", "high", "mean", "std")] == pytest.approx(exact, rel=0.03)
    masked = np.zeros(truth.shape)
    masked[inside] = z_score(image[0][inside])
    expected = [
        masked,
        (image[1].clip(ct["low"], ct["high"]) - ct["mean"]) / ct["std"],
        image[2],
        image[3] / image[3].max(),
        image[4] / 255,
    ]
    np.testing.assert_allclose(found["a"]["image"], expected, atol=1e-5)


def test_cases_are_resampled_to_the_median_spacing(tmp_path):
    spacings = {"usual": (1.5, 1, 1), "same": (1.5, 1, 1), "other": (2, 0.75, 2)}
    cases = {name: (*make_case(i, (9, 30, 13)), spacing) for i, (name, spacing) in enumerate(spacings.items())}
    found, _ = pack(write_nnunet(tmp_path / "source", cases))
    (image,), truth, _ = cases["other"]
    size = (12, 22, 26)  # 22.5 rounds to even.
    np.testing.assert_allclose(found["other"]["image"][0], resize(z_score(image), size, 3), atol=1e-4)
    np.testing.assert_equal(found["other"]["labels"], by_masks(truth, lambda mask, _: resize(mask, size, 1)))
    np.testing.assert_equal(found["other"]["truth"], truth)
    assert found["usual"]["labels"].shape == truth.shape


def test_thick_slices_come_first_and_are_not_interpolated(tmp_path):
    cases = {
        f"c{i}": (*make_case(i, (40, 36, 6)), (side, side, thickness))
        for i, (side, thickness) in enumerate([(1, 4), (0.8, 8), (1, 9)])
    }
    found, packed = pack(write_nnunet(tmp_path / "source", cases))
    assert (packed["attributes"]["axes"], packed["attributes"]["spacing"]) == ([2, 0, 1], pytest.approx([4.8, 1, 1]))
    (image,), truth, _ = cases["c1"]

    def by_slices(values, order):
        return resize(
            np.stack([resize(plane, (32, 29), order) for plane in values.transpose(2, 0, 1)]), (10, 32, 29), 0
        )

    np.testing.assert_allclose(found["c1"]["image"][0], by_slices(z_score(image), 3), atol=1e-4)
    np.testing.assert_equal(found["c1"]["labels"], by_masks(truth, lambda mask, _: by_slices(mask, 1)))


def test_regions_the_ignore_label_given_folds_and_a_later_split(tmp_path, new_run):
    cases = {name: make_case(i, labels=(1, 2, 3)) for i, name in enumerate("abcd")}
    labels = {"background": 0, "whole organ": [1, 2], "lesion": 2, "ignore": 3}
    source = write_nnunet(tmp_path / "source", cases, labels=labels, regions_class_order=[1, 2])
    (source / "splits_final.json").write_text(
        json.dumps([{"train": ["a", "b"], "val": ["d"]}, {"train": ["d"], "val": ["a", "c"]}])
    )
    found, packed = pack(source)
    assert packed["attributes"]["regions"] == "whole_organ=1,2 lesion=2"
    np.testing.assert_equal(found["a"]["labels"], np.where(cases["a"][1] == 3, 127, cases["a"][1]))

    recipe = {
        "family": "volume",
        "model": {"width": 2},
        "data": {"path": str(tmp_path / "data")},
        "train": {"steps": 1, "micro_batch": 1},
    }
    run = new_run(recipe=recipe).train("data.fold=1")
    assert "(fold 1), 1 sample" in run.output
    assert (list(run.summary()["val"]["cases"]), run.summary()["val"]["class_names"]) == (
        ["a", "c"],
        ["whole_organ", "lesion"],
    )
    refused(*run.arguments("data.fold=0"), naming=["data.fold"])
    refused(*new_run("none", recipe).arguments("data.fold=2"), naming=["data.fold", "2 folds"])
    refused(*new_run("order", recipe).arguments("data.region_order=[2,1]"), naming=["lesion", "region_order"])
    assert "set data.fold to hold out" in new_run("all", recipe).train().output

    later = write_nnunet(tmp_path / "later", {"e": (*make_case(9), (2, 1, 1))}, labels=labels)
    trainer("pack", "decathlon", later, "-o", tmp_path / "data", "--split", "test")
    assert read_split(tmp_path / "data/test")["e"]["labels"].shape == (24, 20, 16)
    assert "1 sample" in trainer("eval", "--ckpt", run.latest, "--split", "test").stdout
    ct = write_nnunet(tmp_path / "ct", {"f": make_case(9)}, ["CT"], labels=labels)
    refused("pack", "decathlon", ct, "-o", tmp_path / "data", "--split", "more", naming=["CT", "MRI"])
    trainer("pack", "decathlon", later, "-o", tmp_path / "apart", "--split", "test")
    refused("eval", "--ckpt", run.latest, "--split", "test", f"data.path={tmp_path / 'apart'}", naming=["spacing"])


@pytest.mark.parametrize(
    ("suffixes", "enhancing"),
    [(["_flair", "_t1", "_t1ce", "_t2", "_seg"], 4), (["-t2f", "-t1n", "-t1c", "-t2w", "-seg"], 3)],
)
def test_brats(tmp_path, suffixes, enhancing):
    image, truth = make_case(0, channels=4, labels=(2, 1, enhancing))
    for values, suffix in zip([*image, truth], suffixes, strict=True):
        save(tmp_path / f"BraTS/BraTS-GLI_007/BraTS-GLI_007{suffix}.nii.gz", values)
    found, packed = pack(tmp_path / "BraTS", kind="brats")
    np.testing.assert_allclose(found["BraTS-GLI_007"]["image"], [z_score(channel) for channel in image], atol=1e-5)
    assert packed["attributes"]["regions"] == f"WT=1,2,{enhancing} TC=1,{enhancing} ET={enhancing}"
    next(tmp_path.glob(f"BraTS/*/*{suffixes[2]}.nii.gz")).unlink()
    refused("pack", "brats", tmp_path / "BraTS", "-o", tmp_path / "other", naming=["case BraTS-GLI_007", "T1ce"])


IMAGE, LABELS = "imagesTr/odd_0001.nii.gz", "labelsTr/odd.nii.gz"
FAULTS = {
    "cut": (IMAGE, lambda path: path.write_bytes(path.read_bytes()[:-500]), "end of file"),
    "channel": (IMAGE, lambda path: path.unlink(), "channel ADC"),
    "no labels": (LABELS, lambda path: path.unlink(), "lacks its labels"),
    "nan": (IMAGE, lambda path: save(path, np.where(make_case(0)[1] == 1, np.nan, 1)), "NaN"),
    "shape": (LABELS, lambda path: save(path, np.zeros((12, 20, 15), np.uint8)), "15 x 20 x 12"),
    "label": (LABELS, lambda path: save(path, make_case(0, labels=(1, 5))[1]), "label 5"),
    "fraction": (LABELS, lambda path: save(path, make_case(0)[1] / 2), "label 0.5"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_case_is_named(tmp_path, fault):
    source = write_nnunet(
        tmp_path / "source", {name: make_case(1, channels=2) for name in ("fine", "odd")}, ["T2", "ADC"]
    )
    (source / "imagesTr/._fine_0000.nii.gz").write_bytes(b"\0\5\26\7")
    name, damage, part = FAULTS[fault]
    damage(source / name)
    refused("pack", "decathlon", source, "-o", tmp_path / "data", naming=["case odd", name, part], ranks=2)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"labels": {"background": 0}},
        {"labels": {"a": 300}},
        {"labels": None},
        {"channel_names": {"1": "CT"}},
        {"file_ending": ".mha"},
    ],
    ids=str,
)
def test_a_bad_description_is_named(tmp_path, change):
    source = write_nnunet(tmp_path / "source", {"a": make_case(0)}, **change)
    refused("pack", "decathlon", source, "-o", tmp_path / "data", naming=["dataset.json"])
