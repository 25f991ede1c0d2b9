import pytest
from support import TINY, Run, trainer, write_image_folder
from volumes import make_case, write_nnunet

CLASSES = ("=SUM(A1)", "cat", "dog, brown", "n03", "n04", "émeu")


@pytest.fixture(scope="session")
def classifiers(shared_folder):
    """A folder with `photos`, their packed `data`, and the runs `a` and `b` of two seeds."""

    def fill(folder):
        for split, each in (("train", 4), ("val", 3)):
            write_image_folder(folder / "photos" / split, CLASSES, each)
        trainer("pack", "imagefolder", folder / "photos", "-o", folder / "data")
        settings = [f"data.path={folder}/data", "data.val.resize=16", "data.val.center_crop=16", "train.steps=12"]
        for seed, name in enumerate("ab"):
            Run(folder / name, TINY).train(*settings, f"seed={seed}")

    return shared_folder("classifiers", fill)


@pytest.fixture(scope="session")
def folds(shared_folder):
    """A folder with the cases in `task`, their packed `data`, and the runs `folds/fold0` and `folds/fold1`."""

    def fill(folder):
        cases = {f"case{i}": (*make_case(i, (20, 30, 26)), (1.5, 1, 1) if i else (2.2, 0.8, 0.7)) for i in range(4)}
        write_nnunet(folder / "task", cases)
        splits = '[{"train": ["case2", "case3"], "val": ["case0", "case1"]},'
        splits += ' {"train": ["case0", "case1"], "val": ["case2", "case3"]}]'
        (folder / "task/splits_final.json").write_text(splits)
        trainer("pack", "decathlon", folder / "task", "-o", folder / "data")
        recipe = {
            "family": "volume",
            "model": {"width": 4},
            "data": {"path": str(folder / "data"), "patch": [16, 16, 16], "train": {"augment": False}},
            "train": {"steps": 60, "global_batch": 2, "micro_batch": 2, "threads": 1},
            "optimizer": {"name": "adam", "lr": 0.02},
            "validate": {"every_epochs": 0},
        }
        (folder / "folds").mkdir()
        for fold in (0, 1):
            Run(folder / f"folds/fold{fold}", recipe).train(f"data.fold={fold}")

    return shared_folder("folds", fill)
