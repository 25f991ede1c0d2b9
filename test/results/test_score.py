"""`trainer score` on files as other programs write them, against NumPy."""

import numpy as np
import pytest
from clouds import on_sphere
from PIL import Image
from support import json_of, refused, trainer

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(0, 7, 200)
CHANCES = RANDOM.dirichlet(np.ones(7), 200) + 0.2 * np.eye(7)[TRUTH]
BEST = CHANCES.argmax(1)


def by_numpy(truth, predicted, classes):
    matrix = np.zeros((classes, classes), int)
    np.add.at(matrix, (truth, predicted), 1)
    hits, rows, columns = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    scores = {"class_precision": hits / columns, "class_recall": hits / rows, "class_f1": 2 * hits / (rows + columns)}
    return scores | {"confusion": matrix, "class_count": rows, "macro_f1": scores["class_f1"].mean()}


def assert_has(scores, expected):
    for key, value in expected.items():
        np.testing.assert_allclose(scores[key], value, rtol=0, atol=1e-9, err_msg=key)


def with_chances(i, separator=","):
    return separator.join(f"{chance:.6f}" for chance in CHANCES[i])


TABLES = {
    "timm": ("filename,index,prob", lambda i: f"/data/val/{i}.jpg,{BEST[i]},0.5"),
    "kaggle": ("Id,Label", lambda i: f"{i},{NAMES[BEST[i]]}"),
    "no heading": ("", lambda i: f"{i}.jpg {NAMES[BEST[i]]}"),
    "with the truth": ("file,label,pred_label", lambda i: f"{i}.jpg,{NAMES[TRUTH[i]]},{NAMES[BEST[i]].upper()}"),
    "own heading": ("file,species,confidence", lambda i: f"{i}.jpg,{NAMES[BEST[i]]},0.5"),
    "pandas columns": (
        "index,file," + ",".join(f"class_{i}" for i in range(7)),
        lambda i: f"{i},{i}.jpg,{with_chances(i)}",
    ),
    "truth and columns": (
        "file,label," + ",".join(f"prob_{name}" for name in NAMES),
        lambda i: f"{i}.jpg,{NAMES[TRUTH[i]]},{with_chances(i)}",
    ),
    "columns": ("image," + ",".join(NAMES), lambda i: f"{i}.jpg,{with_chances(i)}"),
    "spreadsheet": (
        "\ufeffMy results\r\n\r\nFILE;CLASS;" + ";".join(f"prob_{name}" for name in NAMES),
        lambda i: f"val\\{i}.jpg;{NAMES[BEST[i]]};{with_chances(i, ';').replace('.', ',')}\r\n;;",
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_of_classes(tmp_path, form):
    heading, row = TABLES[form]
    (tmp_path / "p.csv").write_text("\n".join([heading, *map(row, range(200))]))
    (tmp_path / "labels.csv").write_text("".join(f"{i}.jpg,{NAMES[label]}\n" for i, label in enumerate(TRUTH)))
    scores = json_of(tmp_path, "score", tmp_path / "p.csv", tmp_path / "labels.csv")
    right = BEST == TRUTH
    assert_has(scores, by_numpy(TRUTH, BEST, 7) | {"top1": right.mean(), "samples": 200})
    assert scores["standard_error"]["top1"] == pytest.approx(right.std(ddof=1) / 200**0.5)
    assert scores["cases"]["3.jpg"]["predicted"] == NAMES[BEST[3]]
    in_top5 = (np.argsort(-CHANCES)[:, :5] == TRUTH[:, None]).any(1).mean()
    assert scores.get("top5") == (in_top5 if form.endswith(("columns", "spreadsheet")) else None)


def test_names_without_a_partner_are_reported_and_never_mismatched(tmp_path):
    for name in ("cat/1.png", "cat/2.png", "dog/1.png", "dog/3.png"):
        (tmp_path / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "val" / name).touch()
    (tmp_path / "p.csv").write_text("file,class\nx/dog/1.png,dog\nx/cat/2.png,dog\nx/cat/3.png,cat\n")
    output = trainer("score", tmp_path / "p.csv", tmp_path / "val").stdout
    assert all(part in output for part in ("name: x/cat/3.png", "name: cat/1.png, dog/3.png", "top1 0.5000"))
    (tmp_path / "p.csv").write_text("file,label,guess\ndog/1.png,dog,cat\ndog/3.png,dog,\n")
    refused("score", tmp_path / "p.csv", tmp_path / "val", naming=["--predicted"])
    scores = json_of(tmp_path, "score", tmp_path / "p.csv", tmp_path / "val", "--predicted", "guess")
    assert (scores["top1"], scores["labels_without_prediction"]) == (0, 3)
    (tmp_path / "p.csv").write_text("file,class\ndog/1.png,wolf\n")
    refused("score", tmp_path / "p.csv", tmp_path / "val", naming=["'wolf'", "none in common"])
    (tmp_path / "p.csv").write_text("file,class\n9.png,dog\n")
    refused("score", tmp_path / "p.csv", tmp_path / "val", naming=["'9.png'", "'cat/1.png'"])


@pytest.mark.parametrize("form", ["numbers", "colours", "codes"])
def test_masks(tmp_path, form):
    truth, predicted = np.random.default_rng(1).integers(0, 3, (2, 4, 9, 11), dtype=np.uint8)
    truth[:, 0] = 3
    values = {
        "numbers": np.array([0, 1, 2, 255], np.uint8),
        "colours": np.array([[0, 0, 9], [0, 200, 0], [250, 0, 0], [255, 255, 255]], np.uint8),
        "codes": np.array([111, 211, 512, 0], np.uint16),
    }[form]
    for folder, masks, suffix in (("out", predicted, ""), ("labels", truth, "_mask")):
        (tmp_path / folder).mkdir()
        for i, mask in enumerate(masks):
            Image.fromarray(values[mask]).save(tmp_path / folder / f"{i}{suffix}.png")
    Image.new("RGB", (2, 2)).save(tmp_path / "out/0.overlay.png")
    (tmp_path / "codes.txt").write_text("111 town\n211 field\n512 lake\n")
    flags = {"colours": ["--ignore", "#ffffff"], "codes": ["--classes", tmp_path / "codes.txt", "--ignore", "0"]}
    scores = json_of(tmp_path, "score", tmp_path / "out", tmp_path / "labels", *flags.get(form, []))
    expected = by_numpy(truth[:, 1:], predicted[:, 1:], 3)
    iou = expected["class_f1"] / (2 - expected["class_f1"])
    assert_has(scores, expected | {"class_iou": iou, "miou": iou.mean()})
    assert scores["cases"]["2"]["pixel_accuracy"] == pytest.approx((truth == predicted)[2, 1:].mean())
    assert scores["worst"][0]["name"] == min(scores["cases"], key=lambda name: scores["cases"][name]["miou"])


def test_class_numbers_are_not_mistaken_for_folders_that_are_named_by_numbers(tmp_path):
    for name in ("1", "2", "3"):
        (tmp_path / "val" / name).mkdir(parents=True)
        (tmp_path / "val" / name / f"of{name}.png").touch()
    (tmp_path / "p.csv").write_text("filename,index\nof1.png,0\nof2.png,1\nof3.png,2\n")
    (tmp_path / "classes.txt").write_text("1\n2\n3\n")
    score = ["score", tmp_path / "p.csv", tmp_path / "val"]
    assert "no label has the class of 1 prediction" in trainer(*score).stdout
    assert json_of(tmp_path, *score, "--classes", tmp_path / "classes.txt")["top1"] == 1


def test_one_mask_in_different_encodings(tmp_path):
    mask = np.eye(6, dtype=np.uint8)
    images = {"numbers": Image.fromarray(mask), "white": Image.fromarray(255 * mask)}
    for name, indices, palette in (("red", mask, [0, 0, 0, 200, 0, 0]), ("swapped", 1 - mask, [200, 0, 0, 0, 0, 0])):
        images[name] = Image.fromarray(indices)
        images[name].putpalette(palette)
    for name, image in (images | {"rgb": images["red"].convert("RGB")}).items():
        image.save(tmp_path / f"{name}.png")
    for pair in ("white numbers", "numbers white", "white red", "swapped red", "red rgb"):
        assert json_of(tmp_path, "score", *(tmp_path / f"{name}.png" for name in pair.split()))["miou"] == 1, pair
    refused("score", tmp_path / "numbers.png", tmp_path / "rgb.png", naming=["--classes"])


def test_point_clouds(tmp_path):
    clouds = {"out": on_sphere(0, 300), "labels": on_sphere(1, 400)}
    for folder, points in clouds.items():
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", points.astype(np.float64) + 1e6)
    Image.new("RGB", (2, 2)).save(tmp_path / "out/a.png")
    squares = ((clouds["out"][:, None] - clouds["labels"]) ** 2).sum(2)
    scores = json_of(tmp_path, "score", tmp_path / "out", tmp_path / "labels")
    assert scores["chamfer"] == pytest.approx(1000 * (squares.min(0).mean() + squares.min(1).mean()), rel=1e-5)
