"""Validation shares, folds and balanced sampling of data that was packed as one split."""

import csv
from collections import Counter

import pytest
from support import TINY, json_of, picture, refused, trainer
from traffic import make_town, write_argoverse

COUNTS = {"cat": 40, "dog": 20, "emu": 10}


@pytest.fixture(scope="module")
def clinic(shared_folder):
    """Each patient has five pictures."""

    def write_and_pack(folder):
        for label, (name, count) in enumerate(COUNTS.items()):
            (folder / "photos" / name).mkdir(parents=True)
            for i in range(count):
                picture(100 * label + i, 16, 16).save(folder / f"photos/{name}/patient{label}{i // 5}_{i % 5}.png")
        trainer("pack", "imagefolder", folder / "photos", "-o", folder / "data")

    return shared_folder("clinic", write_and_pack)


@pytest.fixture
def recipe(clinic):
    return TINY | {"data": {"path": str(clinic / "data")}, "train": {"steps": 1, "micro_batch": 8, "threads": 1}}


def predicted(table, *arguments):
    trainer("predict", *arguments, "-o", table)
    with table.open() as rows:
        return {"/".join(row.pop("file").split("/")[-2:]): row for row in csv.DictReader(rows)}


def names_in(run, split):
    return set(predicted(run.folder / f"{split}.csv", "--ckpt", run.folder, "--split", split))


def test_a_share_of_each_class_is_held_out(new_run, recipe):
    run = new_run(recipe=recipe).train("data.val_share=0.2", ranks=3)
    held_out, trained = names_in(run, "val"), names_in(run, "train")
    assert Counter(name[:3] for name in held_out) == {"cat": 8, "dog": 4, "emu": 2}
    assert (len(trained), len(trained | held_out)) == (56, 70)
    assert names_in(new_run("seed", recipe).train("data.val_share=0.2", "seed=5"), "val") == held_out
    assert names_in(new_run("split", recipe).train("data.val_share=0.2", "data.split_seed=5"), "val") != held_out


def test_folds_keep_patients_together_and_predict_what_they_held_out(new_run, recipe, clinic, tmp_path):
    (tmp_path / "folds").mkdir()
    settings = ["data.folds=2", "data.group_by=patient([0-9]+)"]
    runs = [new_run(f"folds/fold{fold}", recipe).train(*settings, f"data.fold={fold}") for fold in range(2)]
    alone = [predicted(run.folder / "val.csv", "--ckpt", run.folder, "--split", "val") for run in runs]
    for rows in alone:
        assert Counter(name[:3] for name in rows) == {"cat": 20, "dog": 10, "emu": 5}
        assert set(Counter(name.split("_")[0] for name in rows).values()) == {5}
    together = predicted(tmp_path / "all.csv", "--ckpt", tmp_path / "folds", clinic / "photos", "--held-out")
    assert together.keys() == alone[0].keys() | alone[1].keys()
    for name, row in (alone[0] | alone[1]).items():
        assert float(together[name]["prob_cat"]) == pytest.approx(float(row["prob_cat"]), abs=1e-6)
    assert json_of(tmp_path, "eval", "--ckpt", tmp_path / "folds")["samples"] == 70


def test_held_out_recognises_scenes_by_name_and_nameless_samples_by_their_split(new_run, packed, tmp_path):
    write_argoverse(tmp_path / "av", make_town(), (("train", 4),))
    trainer("pack", "argoverse", tmp_path / "av", "-o", tmp_path / "scenes")
    recipe = {"family": "forecasting", "model": {"arch": "vectornet"}, "data": {"path": str(tmp_path / "scenes")}}
    run = new_run("forecaster", recipe).train("data.folds=2", "data.fold=0")
    assert (
        "4 of the 4 inputs"
        in trainer(
            "predict", "--ckpt", run.folder, tmp_path / "av/train", "-o", tmp_path / "paths", "--held-out"
        ).stdout
    )
    run = new_run().train(f"data.path={packed}", "data.folds=2", "data.fold=0")
    for split, known in (("train", "38 of the 38"), ("val", "0 of the 21")):
        assert (
            known
            in trainer(
                "predict", "--ckpt", run.folder, packed / split, "-o", tmp_path / f"{split}.csv", "--held-out"
            ).stdout
        )


def test_balanced_sampling_draws_all_classes_alike(new_run, recipe):
    run = new_run(recipe=recipe).train(
        "train.balanced_sampling=true", "train.steps=9", "train.micro_batch=70", traced=True
    )
    drawn = Counter(label for batch in run.batches() for label in batch["labels"].tolist())
    assert [drawn[label] for label in range(3)] == pytest.approx([210] * 3, abs=40)
    assert len({index for batch in run.batches() for index in batch["draws"][:, 0].tolist()}) > 65


def test_class_weights_come_from_the_samples_that_are_trained_on(new_run, recipe):
    run = new_run(recipe=recipe).train("loss.class_balance=1", "data.val_share=0.2", ranks=2)
    assert run.settings()["loss.class_weights"] == pytest.approx([56 / (3 * count) for count in (32, 16, 8)], rel=1e-3)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("segmentation", ["data.train.crop=32"]),
        ("points", ["data.input_points=130"]),
        ("volume", ["model.width=4", "data.patch=[16,16,16]"]),
        ("forecasting", ["model.arch=vectornet"]),
    ],
)
def test_every_family_can_hold_out_a_share(new_run, family, settings):
    recipe = {"family": family, "data": {"path": "synthetic", "generated": {"samples": 8}, "val_share": 0.25}}
    run = new_run(recipe=recipe).train(*settings, "train.steps=1", "train.micro_batch=2", "optimizer.lr=1e-4")
    assert "(without the held-out share), 6 samples" in run.output
    assert run.summary()["val"]["samples"] == 2


@pytest.mark.parametrize(
    ("settings", "naming"),
    [
        (["data.folds=3"], ["data.fold must choose", "0 to 2"]),
        (["data.fold=1"], ["set data.folds"]),
        (["data.val_share=0.001"], ["70 samples, too few"]),
        (["data.folds=4", "data.fold=0", "data.group_by=[a-z]+"], ["3 groups, too few for data.folds=4"]),
        (["data.val_share=0.2", "data.group_by=tile"], ["finds no group", "patient"]),
        (["data.val_share=0.2", "data.group_by=*_"], ["not a regular expression"]),
        (["data.val_share=0.2", "data.train_split=val"], ["name of the held-out samples"]),
        (["data.group_by=x"], ["needs data.val_share or data.folds"]),
    ],
)
def test_bad_settings(new_run, recipe, settings, naming):
    refused(*new_run(recipe=recipe).arguments(*settings), naming=naming)
