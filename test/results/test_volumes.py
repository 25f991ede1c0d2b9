"""Folds, probabilities and memory in the predictions of volumes."""

import shutil

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from support import json_of, refused, results_in, trainer
from volumes import save


def values_of(path):
    return np.asarray(nibabel.load(path).dataobj)


def test_held_out_predictions_score_as_the_folds_validations_do(folds, tmp_path):
    predict = ["predict", "--ckpt", folds / "folds", folds / "task/imagesTr", "-o"]
    assert "trained on 4 of these" in trainer(*predict, tmp_path / "ensemble", "predict.pictures=false").stdout
    assert list(results_in(tmp_path / "ensemble")) == [f"case{i}.nii.gz" for i in range(4)]
    assert "trained on" not in trainer(*predict, tmp_path / "out", "--held-out", ranks=2).stdout

    scores = json_of(tmp_path, "score", tmp_path / "out", folds / "task/labelsTr")
    expected = json_of(tmp_path, "eval", "--ckpt", folds / "folds")
    alone = json_of(tmp_path, "eval", "--ckpt", folds / "folds/fold1")
    assert expected["dice"] > 0.3
    assert alone["cases"] == {name: expected["cases"][name] for name in ("case2", "case3")}
    for key in ("samples", "dice", "hd95", "class_dice", "class_precision", "class_recall", "confusion"):
        np.testing.assert_allclose(scores[key], expected[key], rtol=0, atol=1e-6, err_msg=key)
    assert [case["name"] for case in scores["worst"]] == [case["name"] for case in expected["worst"]]
    found, truth = (values_of(folder / "case0.nii.gz") == 2 for folder in (tmp_path / "out", folds / "task/labelsTr"))
    assert scores["cases"]["case0"]["dice"][1] == pytest.approx(2 * (found & truth).sum() / (found.sum() + truth.sum()))

    assert "trained on 2 of the 2" in trainer("eval", "--ckpt", folds / "folds/fold0", "data.fold=1").stdout
    trainer("predict", "--ckpt", folds / "folds", "--split", "train", "--held-out", "-o", tmp_path / "packed")
    np.testing.assert_equal(values_of(tmp_path / "packed/case0.nii.gz"), values_of(tmp_path / "out/case0.nii.gz"))


def test_probabilities_and_components_in_any_orientation_and_with_any_memory(folds, tmp_path):
    image = nibabel.load(folds / "task/imagesTr/case0_0000.nii.gz")
    values = np.pad(image.get_fdata(dtype=np.float32), 2)
    values[values > 0] += np.random.default_rng(0).normal(0, 25, (values > 0).sum())
    turned = nibabel.Nifti1Image(values, image.affine).as_reoriented([[2, -1], [0, 1], [1, -1]])
    nibabel.save(turned, tmp_path / "scan.nii")
    predict = ["predict", "--ckpt", folds / "folds", tmp_path / "scan.nii", "predict.probabilities=true", "-o"]
    trainer(*predict, tmp_path / "whole")
    trainer(*predict, tmp_path / "columns", "validate.memory_gib=0.00001")
    labels, chances = (values_of(tmp_path / "whole" / name) for name in ("scan.nii", "scan.probabilities.nii"))
    np.testing.assert_equal(values_of(tmp_path / "columns/scan.nii"), labels)
    np.testing.assert_allclose(values_of(tmp_path / "columns/scan.probabilities.nii"), chances, atol=1e-6)
    np.testing.assert_allclose(chances.sum(3), 1, atol=1e-5)
    np.testing.assert_equal(chances.argmax(3), labels)
    np.testing.assert_equal(
        *(nibabel.load(tmp_path / name).affine for name in ("whole/scan.probabilities.nii", "scan.nii"))
    )

    trainer(*predict, tmp_path / "largest", "predict.largest_component=true")
    expected = np.zeros_like(labels)
    for label in (1, 2):
        parts, _ = ndimage.label(labels == label, np.ones((3, 3, 3)))
        expected[parts == np.bincount(parts.flat)[1:].argmax() + 1] = label
    assert (expected != labels).any()
    np.testing.assert_equal(values_of(tmp_path / "largest/scan.nii"), expected)


@pytest.mark.parametrize("output", ["inner", "."])
def test_results_among_the_inputs_are_not_taken_for_inputs(folds, tmp_path, output):
    shutil.copy(folds / "task/imagesTr/case0_0000.nii.gz", tmp_path)
    for _ in range(2):
        done = trainer("predict", "--ckpt", folds / "folds/fold0", ".", "-o", output, cwd=tmp_path)
        assert "wrote 1 prediction " in done.stdout


def test_a_lack_of_memory_names_the_file_and_the_setting(new_run, tmp_path):
    recipe = {"family": "volume", "model": {"width": 4}, "train": {"steps": 1, "micro_batch": 1}}
    recipe["data"] = {"path": "synthetic", "patch": [16] * 3, "generated": {"classes": 100, "val_samples": 1}}
    run = new_run(recipe=recipe).train()
    scan = save(tmp_path / "wide.nii", np.ones((17, 800, 800), np.uint8))
    predict = ["predict", "--ckpt", run.latest, scan, "-o", tmp_path / "out", "validate.memory_gib=9"]
    error = trainer(*predict, status=1, program=("prlimit", "--as=4000000000", "trainer")).stderr
    assert "wide.nii; lower validate.memory_gib" in error


def test_regions_an_ignored_label_and_another_orientation(tmp_path):
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 6, 7, 8), dtype=np.uint8)
    truth[0] = 9
    label = nibabel.load(save(tmp_path / "labels/a.nii.gz", truth))
    save(tmp_path / "out/a.nii", predicted)
    nibabel.save(label.as_reoriented([[1, -1], [0, 1], [2, -1]]), tmp_path / "labels/a.nii.gz")
    score = ["score", tmp_path / "out", tmp_path / "labels"]
    scores = json_of(tmp_path, *score, "--regions", "all=1,2,3 core=2,3", "--ignore", "9")
    masks = [(truth[1:] >= least, predicted[1:] >= least) for least in (1, 2)]
    assert scores["class_dice"] == pytest.approx([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks])
    assert scores["class_recall"] == pytest.approx([(a & b).sum() / a.sum() for a, b in masks])
    save(tmp_path / "out/a.nii", predicted.astype(np.float32) / 7)
    refused(*score, naming=["a.nii", "other than the labels"])
