"""NIfTI files in any orientation, against nibabel."""

import itertools
import json

import nibabel
import numpy as np
import pytest
from support import ROOT, Run, manifest, refused, trainer
from volumes import make_case

# Slightly oblique, with three different voxel sizes.
AFFINE = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.1, -0.2, 0.15) * [1, 1.25, 1.5], [-80, 31, 7])
ORIENTATIONS = [
    np.column_stack([axes, flips])
    for axes in itertools.permutations(range(3))
    for flips in itertools.product((1, -1), repeat=3)
]
RAS, LPS = ORIENTATIONS[0], ORIENTATIONS[6]
IMAGE, TRUTH = make_case(0, (12, 14, 16))
NETWORK = {"family": "volume", "model": {"width": 8}, "train": {"steps": 12, "global_batch": 2, "threads": 1}}


def save(path, values, orientation=RAS, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values.T, affine).as_reoriented(orientation), path)


def write_cases(source, cases, **lists):
    """`cases` is {name: (arguments of save() for the image, and for the labels)}."""
    for name, (of_image, of_labels) in cases.items():
        save(source / f"images/{name}.nii.gz", IMAGE[0], *of_image)
        save(source / f"labels/{name}.nii.gz", TRUTH, *of_labels)
    entries = {
        key: [{part: f"{part}s/{name}.nii.gz" for part in ("image", "label")} for name in names]
        for key, names in (lists or {"training": cases}).items()
    }
    (source / "dataset.json").write_text(
        json.dumps({"modality": {"0": "MRI"}, "labels": {"0": "none", "1": "a", "2": "b"}} | entries)
    )
    return source


def test_all_48_orientations_pack_and_predict_alike(tmp_path, pack):
    cases = {f"c{i}": ([way], [ORIENTATIONS[7 * i % 48]]) for i, way in enumerate(ORIENTATIONS)}
    packed = pack("decathlon", write_cases(tmp_path / "source", cases), "--preview", tmp_path / "page.html")
    assert not packed.warnings
    found = packed.by_name()
    for case in found.values():
        np.testing.assert_equal(case["truth"], TRUTH)
        np.testing.assert_equal(case["image"], found["c0"]["image"])

    run = Run(tmp_path / "run", NETWORK).train(f"data.path={packed.folder}")
    trainer("predict", "--ckpt", run.latest, tmp_path / "source/images", "-o", tmp_path / "out")
    in_ras = nibabel.load(tmp_path / "out/c0.nii.gz").get_fdata()
    assert 0 < np.count_nonzero(in_ras) < in_ras.size
    for name in cases:
        given, predicted = (nibabel.load(tmp_path / folder / f"{name}.nii.gz") for folder in ("source/images", "out"))
        np.testing.assert_equal((predicted.shape, predicted.affine), (given.shape, given.affine))
        np.testing.assert_equal(nibabel.as_closest_canonical(predicted).get_fdata(), in_ras)


def test_headers_that_disagree_are_reported_but_not_their_rounding(tmp_path, pack):
    def moved(millimetres):
        return nibabel.affines.from_matvec(np.eye(3), [millimetres, 0, 0]) @ AFFINE

    cases = {"rounded": ([], [RAS, moved(2e-5)]), "shifted": ([], [RAS, moved(6)])}
    (warning,) = pack("decathlon", write_cases(tmp_path / "source", cases)).warnings.splitlines()
    assert "case shifted: by their headers" in warning
    assert "up to 6 mm" in warning


def test_labels_with_a_default_header_follow_their_image(tmp_path, pack):
    in_lps = AFFINE @ np.diag([-1, -1, 1, 1])
    packed = pack("decathlon", write_cases(tmp_path / "source", {"a": ([RAS, in_lps], [RAS, np.eye(4)])}))
    np.testing.assert_equal(packed.by_name()["a"]["truth"], TRUTH[:, ::-1, ::-1])
    assert "(RAS)" in packed.warnings
    assert "(LPS)" in packed.warnings


def test_a_checkpoint_from_data_of_version_1_keeps_the_stored_order(tmp_path):
    """The fixture was trained on its one scan, which is stored as LPS, by a trainer that reoriented nothing."""
    fixture = ROOT / "test/fixtures/not_reoriented"
    trainer("predict", "--ckpt", fixture / "latest.safetensors", fixture / "scan.nii.gz", "-o", tmp_path / "out")
    found, released = (
        nibabel.load(path).get_fdata() for path in (tmp_path / "out/scan.nii.gz", fixture / "predicted.nii.gz")
    )
    assert (found == released).mean() > 0.999


def test_monais_validation_list_becomes_a_split_and_a_bad_case_can_be_skipped(tmp_path, pack):
    cases = dict.fromkeys("abcde", ([LPS], [LPS]))
    source = write_cases(tmp_path / "source", cases, training="ab", validation="cd", test="e")
    packed = pack("decathlon", source)
    assert packed.sizes() == {"train": 2, "val": 2}
    assert "left out 1 case with labels" in packed.warnings
    (source / "labels/a.nii.gz").unlink()
    refused("pack", "decathlon", source, "-o", tmp_path / "data", naming=["case a lacks its labels"])
    assert pack("decathlon", source, "--skip-bad").sizes() == {"train": 1, "val": 2}


@pytest.mark.parametrize(("highest", "regions"), [(3, "WT=1,2,3 TC=1,3 ET=3"), (4, "WT=1,2,3 TC=1,3 ET=3 RC=4")])
def test_brats_2024_adds_the_resection_cavity(tmp_path, pack, highest, regions):
    for name in ("t2f", "t1n", "t1c", "t2w"):
        save(tmp_path / f"source/BraTS-GLI-1/BraTS-GLI-1-{name}.nii.gz", IMAGE[0])
    save(tmp_path / "source/BraTS-GLI-1/BraTS-GLI-1-seg.nii.gz", np.where(TRUTH == 2, np.uint8(highest), TRUTH))
    assert manifest(pack("brats", tmp_path / "source").folder / "train")["attributes"]["regions"] == regions
