"""`trainer predict` as a job that is interrupted, and the tables of classification."""

import csv
import os
import shutil
import signal

import h5py
import numpy as np
import pytest
import torch
from exported import recipe_for, save
from live import Live, wait_for
from PIL import Image, ImageOps
from support import PAUSED, command, json_of, picture, refused, results_in, trainer
from torch import nn


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def chances_in(path):
    return np.array([[float(v) for key, v in row.items() if key.startswith("prob_")] for row in rows_of(path)])


@pytest.fixture(scope="module")
def many(shared_folder):
    def fill(folder):
        for i in range(20):
            picture(i).save(folder / f"{i}.png")
        for i in range(20, 6000):
            os.link(folder / f"{i % 20}.png", folder / f"{i}.png")

    return shared_folder("many", fill)


def journal_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob(".p.csv.lockstep-predict/*/*.journal"))


def test_a_table_is_the_same_after_kills_on_other_rank_counts(classifiers, many, tmp_path):
    predict = ["predict", "--ckpt", classifiers / "a", many, "data.val.resize=64", "data.val.center_crop=64", "-o"]
    trainer(*predict, tmp_path / "unbroken/p.csv")
    folder = tmp_path / "broken"
    for ranks in (2, None):
        before = journal_bytes(folder)
        with Live(command(*predict, folder / "p.csv", ranks=ranks)):
            wait_for(lambda before=before: journal_bytes(folder) > before + 20_000)
    with Live(command(*predict, folder / "p.csv")) as job:
        before = journal_bytes(folder)
        wait_for(lambda: journal_bytes(folder) > before)
        os.kill(job.process.pid, signal.SIGUSR1)
        assert "run the same command again" in job.finish(PAUSED)
    with max(folder.glob(".p.csv.lockstep-predict/*/*.journal")).open("ab") as torn:
        torn.write(b"\x10\0\0\0\0\0\0\0half")
    assert "of 6,000 predictions are already done" in trainer(*predict, folder / "p.csv", ranks=3).stdout
    assert results_in(folder) == results_in(tmp_path / "unbroken")
    assert len(rows_of(folder / "p.csv")) == 6000
    assert journal_bytes(folder) < 1000
    assert "6,000 of 6,000" in trainer(*predict, folder / "p.csv").stdout


def test_only_missing_results_are_made_and_others_are_never_replaced(classifiers, tmp_path):
    tmp_path /= "out"

    def predict(run):
        return ["predict", "--ckpt", classifiers / run, classifiers / "photos/val", "-o", tmp_path, "validate.batch=1"]

    trainer(*predict("a"))
    whole = results_in(tmp_path)
    (tmp_path / "cat/photo 0.json").rename(tmp_path / "cat/.photo 0.json.123.lockstep-tmp")
    assert "17 of 18" in trainer(*predict("a")).stdout
    refused(*predict("b"), naming=["not from this checkpoint", "--force"])
    assert results_in(tmp_path) == whole

    (tmp_path / "cat/photo 1.json").write_text("corrected")
    refused(*predict("a"), naming=["photo 1.json", "has changed"])
    trainer(*predict("b"), "--force")
    assert all(data != whole[name] for name, data in results_in(tmp_path).items())
    refused(*predict("a"), naming=["--force"])


def test_bad_inputs_are_listed_and_names_stay_text(classifiers, tmp_path):
    inputs = tmp_path / "in"
    inputs.mkdir()
    for name in ("=1+1.png", "a\nerror: \x1b[31m.png", "broken.png", "huge.png"):
        picture(0).save(inputs / name)
    os.truncate(inputs / "broken.png", 60)
    os.truncate(inputs / "huge.png", 2**30 + 1)
    (inputs / "notes.doc").touch()
    predict = ["predict", "--ckpt", classifiers / "a"]
    refused(*predict, inputs, "-o", tmp_path / "p.csv", naming=["broken.png", "--skip-bad"])
    output = trainer(*predict, inputs, "-o", tmp_path / "out", "--skip-bad", ranks=2).stdout
    assert "a\\nerror: \\x1b[31m.png" in output
    assert "notes.doc" in output
    broken, huge = (tmp_path / "out/skipped.txt").read_text().splitlines()
    assert ("broken.png" in broken, "larger than the limit" in huge) == (True, True)

    table = [*predict, "=1+1.png", "broken.png", "-o", tmp_path / "p.csv", "--skip-bad", "predict.top_k=6"]
    trainer(*table, cwd=inputs)
    (row,) = rows_of(tmp_path / "p.csv")
    assert row["file"] == "'=1+1.png"
    assert "'=SUM(A1)" in row.values()
    picture(1).save(inputs / "broken.png")
    trainer(*table, cwd=inputs)
    assert (len(rows_of(tmp_path / "p.csv")), (tmp_path / "p.skipped.txt").exists()) == (2, False)


def test_commands_share_a_folder_and_leave_no_stale_result(classifiers, tmp_path):
    for name in ("first/0.png", "first/1.png", "second/2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture(0).save(tmp_path / name)

    def predict(run, *arguments):
        trainer("predict", "--ckpt", classifiers / run, *arguments, "-o", "out", cwd=tmp_path)
        return list(results_in(tmp_path / "out"))

    assert predict("a", "first") == ["0.json", "1.json"]
    os.truncate(tmp_path / "first/1.png", 60)
    assert predict("b", "first", "--force", "--skip-bad") == ["0.json", "skipped.txt"]
    predict("b", "second")
    assert predict("b", "second") == ["0.json", "2.json", "skipped.txt"]


def test_the_table_and_the_hdf5_file_agree_with_the_head_and_with_eval(classifiers, tmp_path):
    predict = ["predict", "--ckpt", classifiers / "a"]
    trainer(*predict, classifiers / "photos/val", "-o", tmp_path / "p.csv")
    trainer(*predict, classifiers / "photos/val", "-o", tmp_path / "p.h5", ranks=2)
    trainer("export", "--ckpt", classifiers / "a", "-o", tmp_path / "a.pth")
    weights = torch.load(tmp_path / "a.pth")
    with h5py.File(tmp_path / "p.h5") as file:
        logits = torch.tensor(file["embeddings"][()]) @ weights["fc.weight"].T + weights["fc.bias"]
        np.testing.assert_allclose(file["logits"], logits, atol=1e-5)
        assert list(file["files"].asstr()) == [row["file"] for row in rows_of(tmp_path / "p.csv")]
    np.testing.assert_allclose(chances_in(tmp_path / "p.csv"), logits.softmax(1), atol=1e-5)

    trainer(*predict, classifiers / "data/val", "-o", tmp_path / "packed.csv")
    trainer(*predict, "--split", "val", "-o", tmp_path / "json files")
    expected = json_of(tmp_path, "eval", "--ckpt", classifiers / "a")
    for name in ("p.csv", "p.h5", "packed.csv", "json files"):
        scores = json_of(tmp_path, "score", tmp_path / name, classifiers / "photos/val")
        for key in ("samples", "top1", "top5", "class_names", "class_top1", "class_f1", "confusion", "macro_f1"):
            assert scores[key] == expected[key], (name, key)
        assert "loss" not in scores

    (tmp_path / "folder.csv").mkdir()
    trainer(*predict, classifiers / "photos/val/cat", "-o", tmp_path / "folder.csv")
    assert len(results_in(tmp_path / "folder.csv")) == 3


def test_ensembles_and_flips_average_the_probabilities(classifiers, tmp_path):
    for folder in ("plain", "flipped"):
        (tmp_path / folder).mkdir()
    for i in range(3):
        picture(i, 16, 16).save(tmp_path / f"plain/{i}.png")
        ImageOps.mirror(Image.open(tmp_path / f"plain/{i}.png")).save(tmp_path / f"flipped/{i}.png")

    def chances(folder, *arguments):
        trainer("predict", *arguments, tmp_path / folder, "-o", tmp_path / "p.csv", "--force")
        return chances_in(tmp_path / "p.csv")

    both = ["--ckpt", classifiers / "a", "--ckpt", classifiers / "b", "validate.mirror=true"]
    each = [chances(folder, "--ckpt", classifiers / run) for run in "ab" for folder in ("plain", "flipped")]
    np.testing.assert_allclose(chances("plain", *both), np.mean(each, 0), atol=1e-6)

    of_val = chances(classifiers / "photos/val", *both)
    loss = -np.log(of_val[np.arange(18), np.arange(18) // 3]).mean()
    assert json_of(tmp_path, "eval", *both, ranks=2)["loss"] == pytest.approx(loss, abs=1e-5)
    assert "was trained on 24 of the 24" in trainer("eval", *both, "--split", "train").stdout
    refused("eval", "--ckpt", classifiers, naming=["not the folds"])


def test_an_exported_models_embeddings_are_its_heads_input(new_run, tmp_path):
    recipe = recipe_for("classification", 8)
    classes = recipe["data"]["generated"]["classes"]
    model = nn.Sequential(nn.Conv2d(3, 6, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, classes))
    run = new_run(recipe=recipe).train(*save(model, (3, 8, 8), tmp_path / "net.pt2"))
    trainer("predict", "--ckpt", run.latest, "--split", "val", "-o", tmp_path / "p.h5")
    with h5py.File(tmp_path / "p.h5") as file:
        logits = torch.tensor(file["embeddings"][()]) @ run.weights()["4.weight"].T + run.weights()["4.bias"]
        np.testing.assert_allclose(file["logits"], logits, atol=1e-5)


def test_readable_names_change_no_hash_and_reach_the_results(classifiers, new_run, tmp_path):
    shutil.copytree(classifiers / "data", tmp_path / "data")
    (tmp_path / "words.txt").write_text("n01\tunused\nn04\tgold, fish\nn03\ttench\ncat;Cat\n")
    pack = ["pack", "imagefolder", classifiers / "photos", "-o", tmp_path / "data"]
    refused(*pack, "--classes", tmp_path / "words.txt", naming=["--names"])
    assert "already packed" in trainer(*pack, "--names", tmp_path / "words.txt").stdout
    run = new_run().train(f"data.path={tmp_path}/data", "data.val.resize=16", "data.val.center_crop=16")
    trainer("predict", "--ckpt", run.folder, "--split", "val", "-o", tmp_path / "p.csv", "predict.top_k=6")
    row = rows_of(tmp_path / "p.csv")[0]
    names = {row[key]: row[key.replace("class", "name")] for key in row if key.startswith("class")}
    assert (names["n04"], names["cat"], names["émeu"]) == ("gold, fish", "Cat", "émeu")
    for arguments in ([run.folder], [classifiers / "a", "--names", tmp_path / "words.txt"]):
        trainer("report", *arguments, "-o", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert ("<td>tench<" in page, "<td>n03<" in page) == (True, False)
