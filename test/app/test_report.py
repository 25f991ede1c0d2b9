import base64
import io
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from PIL import Image
from support import refused, trainer, write_image_folder
from volumes import make_case, write_nnunet

HOSTILE = ("<script>document.title='run'", '"><img src=x>', "=1+1 & émeu")


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.rows, self.text, self.pictures = [], [], "", []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
        if tag == "img":
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(dict(attributes)["src"].split(",")[1]))))

    def handle_endtag(self, tag):
        if tag == "table":
            self.tags.append("/table")

    def handle_data(self, data):
        self.text += data
        if self.tags and self.tags[-1] in ("td", "th", "span"):
            self.rows[-1][-1] += data.strip()

    def row(self, title):
        return next(row[1:] for row in self.rows if row[0] == title)


def report(tmp_path, *arguments):
    trainer("report", *arguments, "-o", tmp_path / "report.html")
    return Page((tmp_path / "report.html").read_text())


@pytest.fixture
def two_runs(new_run, tmp_path):
    for split in ("train", "val"):
        write_image_folder(tmp_path / "photos" / split, HOSTILE, 3)
    trainer("pack", "imagefolder", tmp_path / "photos", "-o", tmp_path / "data")
    settings = [f"data.path={tmp_path}/data", "data.val.resize=16", "data.val.center_crop=16"]
    return [new_run(name).train(*settings, f"seed={i}") for i, name in enumerate(("first", "<b>second"))]


def test_runs_stand_side_by_side_and_names_stay_text(two_runs, tmp_path):
    trainer("bench", *two_runs[0].arguments()[:2], "--output", tmp_path / "results.json")
    page = report(tmp_path, *(run.folder for run in two_runs), tmp_path / "results.json")
    assert not {"script", "b"} & set(page.tags)
    assert page.row("val top1") == [f"{run.summary()['val']['top1']:.4f}" for run in two_runs]
    by_class = [float(page.row(name)[0]) for name in HOSTILE]
    assert sum(by_class) / 3 == pytest.approx(two_runs[0].summary()["best"]["value"], abs=1e-3)
    assert page.row("best val top1") == [f"{run.summary()['best']['value']:.4f}" for run in two_runs]
    worst = two_runs[0].summary()["best_val"]["worst"]
    assert worst[0]["loss"] > worst[1]["loss"]
    assert f"{worst[0]['name']}: " in page.text
    assert page.row("seed") == ["0", "1"]
    assert [picture.size for picture in page.pictures] == [(16, 16)] * 12
    assert all(word in page.text for word in ("waiting for data", "efficiency", "<b>second, val"))

    shutil.rmtree(tmp_path / "data")
    assert "No pictures: data.path" in report(tmp_path, two_runs[0].folder).text
    refused("report", tmp_path / "photos", naming=["summary.json"])
    (tmp_path / "table.csv").write_text("file,class\n")
    refused("report", tmp_path / "table.csv", naming=["table.csv", "neither a run"])


def test_a_browser_shows_it_without_asking_for_anything_else(two_runs, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    written = report(tmp_path, *(run.folder for run in two_runs))
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--enable-logging=stderr",
    ]
    flags += [f"--user-data-dir={tmp_path}/profile", "--host-resolver-rules=MAP * ~NOTFOUND"]
    shot = [f"--screenshot={tmp_path}/page.png", "--window-size=1500,2400", "--dump-dom"]
    done = subprocess.run(
        [browser, *flags, *shot, tmp_path / "report.html"], capture_output=True, text=True, check=True
    )
    assert "CONSOLE" not in done.stderr
    assert re.search("<title>Lockstep report</title>", done.stdout)
    assert len(Page(done.stdout).pictures) == len(written.pictures)
    colours = {colour for _, colour in Image.open(tmp_path / "page.png").convert("RGB").getcolors(1 << 24)}
    assert {(0, 0x72, 0xB2), (0xD5, 0x5E, 0)} < colours


@pytest.mark.parametrize(("samples", "verdict"), [(100, "is within the sampling"), (10_000, "is beyond the sampling")])
def test_runs_are_ranked_by_their_best_checkpoints(reference_run, tmp_path, samples, verdict):
    for name, best, last in (("steady", 0.30, 0.30), ("early", 0.32, 0.278), ("elsewhere", 0.9, 0.9)):
        run = shutil.copytree(reference_run().folder, tmp_path / "runs" / name)
        summary = json.loads((run / "summary.json").read_text())
        summary["best"]["value"], summary["val"]["top1"] = best, last
        summary["best_val"] = {"samples": samples, "top1": best}
        summary["val_hash"] += name if name == "elsewhere" else ""
        (run / "summary.json").write_text(json.dumps(summary))
    page = report(tmp_path, tmp_path / "runs", "--pictures", "0")
    assert f"early has the best top1, 0.3200{', but' if samples == 100 else ', and'} its lead of 0.0200" in page.text
    assert verdict in page.text
    name, best, _, _, last, remark = page.row("1.")
    assert (name, best, last, remark) == (str(tmp_path / "runs/early"), "0.3200", "0.2780", "★ winner")
    assert page.text.count("★") == 1


def test_folds_are_pooled_by_their_samples(new_run, tmp_path):
    write_nnunet(tmp_path / "task", {f"case{i}": make_case(i) for i in range(6)})
    trainer("pack", "decathlon", tmp_path / "task", "-o", tmp_path / "data")
    (tmp_path / "folds").mkdir()
    recipe = {"family": "volume", "model": {"width": 4}, "train": {"steps": 3, "micro_batch": 2}}
    folds = [
        new_run(f"folds/fold{i}", recipe).train(f"data.path={tmp_path}/data", f"data.fold={i}").summary()["val"]
        for i in (0, 1)
    ]
    page = report(tmp_path, tmp_path / "folds")
    assert page.row("val samples") == ["2", "1", "3"]
    assert page.row("val loss")[2] == f"{(2 * folds[0]['loss'] + folds[1]['loss']) / 3:.4f}"
    assert len(page.pictures) == 6


@pytest.mark.parametrize(
    ("family", "settings", "pictures"),
    [
        ("segmentation", ["data.train.crop=64", "data.generated.size=80"], 3),
        ("points", ["data.input_points=130", "optimizer.lr=1e-4"], 1),
        ("forecasting", ["model.arch=vectornet", "optimizer.lr=1e-4"], 1),
    ],
)
def test_each_family_draws_its_predictions(new_run, tmp_path, family, settings, pictures):
    small = ["data.path=synthetic", "train.steps=1", "train.micro_batch=2", "data.generated.val_samples=1"]
    page = report(tmp_path, new_run(recipe={"family": family}).train(*small, *settings).folder)
    assert len(page.pictures) == pictures
    assert len(page.pictures[0].getcolors(1 << 24)) > 3
