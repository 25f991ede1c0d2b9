"""Training against PyTorch, pretrained weights, scores and predictions."""

import json
import math

import numpy as np
import pytest
import tifffile
import torch
import torchvision
from isdnet import IsdNet, total_loss
from models import make_model
from PIL import Image
from safetensors.torch import save_file
from support import ROOT, Run, assert_same_tensors, refused, trainer

RECIPE = {
    "family": "segmentation",
    "model": {"classes": 3, "dropout": 0},
    "data": {"path": "synthetic", "generated": {"samples": 8, "val_samples": 1}, "train": {"crop": 32}},
    "train": {"steps": 2, "global_batch": 4, "sync_batch_norm": True, "log_every": 1, "threads": 1},
    "optimizer": {"lr": 0.001, "momentum": 0},
}


def normalised(images, settings, dtype):
    mean, std = (torch.tensor(settings[key], dtype=dtype) for key in ("data.mean", "data.std"))
    return ((images.to(dtype) - mean) / std).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (["train.precision=fp64", "data.train.crop=67", "data.generated.size=60"], 1e-8),
        (
            [
                "train.precision=fp64",
                "data.train.crop=64",
                "model.stem=7x7",
                "model.deep_downscale=3",
                "data.generated.bands=5",
                "data.bands=[5,1,2,4]",
            ],
            1e-8,
        ),
        (["data.train.crop=96", "train.steps=1"], 1e-4),
    ],
)
def test_steps_match_pytorch(new_run, settings, tolerance):
    run = new_run(recipe=RECIPE).pause_at(0, *settings)
    dtype = run.weights()["decode_head.conv_seg.bias"].dtype
    model = make_model(run.settings()).to(dtype)
    model.load_state_dict(run.weights(), strict=True)
    run.train(*settings, traced=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        images, side = normalised(batch["images"], run.settings(), dtype), batch["extents"][0, 0]
        images[:, :, side:] = images[:, :, :, side:] = 0
        terms = model(images, batch["masks"].long())
        terms["loss"] = total_loss(terms)
        assert {name: line[name] for name in terms} == pytest.approx(
            {k: v.item() for k, v in terms.items()}, abs=tolerance
        )
        optimizer.zero_grad()
        terms["loss"].backward()
        optimizer.step()
    assert_same_tensors(run.weights(), model.state_dict(), tolerance)


def test_three_ranks_with_dropout_and_an_idle_rank_match_one(new_run):
    settings = ["train.precision=fp64", "model.dropout=0.1", "data.generated.samples=6", "data.train.crop=40"]
    one, three = (new_run(f"run{ranks}", RECIPE).train(*settings, ranks=ranks) for ranks in (1, 3))
    assert_same_tensors(three.tensors(), one.tensors(), 1e-7)


def test_a_batch_that_is_all_ignored_has_a_finite_loss(new_run):
    (line, _) = new_run(recipe=RECIPE).train("data.ignore=[0,1,2]").metrics("train")
    assert line["ce_out"] == 0
    assert 0 < line["loss"] < math.inf


def test_pretrained_branches_load_by_key_and_widen(new_run, tmp_path):
    resnet = torchvision.models.resnet18().state_dict()
    resnet["bn1.running_var"] += 0.5
    save_file(resnet, tmp_path / "resnet18.safetensors")
    stdc = IsdNet(3, 3, "v1c", 0).refine_head.stdc_net.state_dict() | {
        "features.0.conv.weight": torch.randn(32, 3, 3, 3),
        "fc.weight": torch.ones(2, 2),
    }
    torch.save({"epoch": 1, "state_dict": stdc}, tmp_path / "STDCNet813M.tar", _use_new_zipfile_serialization=False)
    files = [
        f"model.pretrained_backbone={tmp_path}/resnet18.safetensors",
        f"model.pretrained_stdc={tmp_path}/STDCNet813M.tar",
    ]

    run = new_run(recipe=RECIPE)
    refused(*run.arguments(*files), naming=["resnet18.safetensors", "7x7 stem", "model.stem"])
    refused(
        *run.arguments(f"model.pretrained_backbone={tmp_path}/STDCNet813M.tar"),
        naming=["STDCNet813M.tar", "another model"],
    )
    assert not run.folder.exists()
    settings = [*files, "model.stem=7x7", "data.generated.bands=5"]
    found = run.pause_at(0, *settings).weights()
    assert "loaded 120 of 120 tensors; 2 in the file are not used, such as fc.bias" in run.output
    for key in ("bn1.running_var", "layer4.1.conv2.weight"):
        assert torch.equal(found[f"backbone.{key}"], resnet[key])
    widened = torch.nn.functional.pad(resnet["conv1.weight"], (0, 0, 0, 0, 0, 2))
    assert torch.equal(found["backbone.conv1.weight"], widened)
    widened = torch.nn.functional.pad(stdc["features.0.conv.weight"], (0, 0, 0, 0, 0, 2))
    assert torch.equal(found["refine_head.stdc_net.features.0.conv.weight"], widened.repeat(1, 2, 1, 1))

    (tmp_path / "resnet18.safetensors").unlink()
    assert run.train(*settings).summary()["status"] == "finished"


def test_a_whole_network_loads_with_new_heads(new_run, tmp_path):
    given = IsdNet(3, 15, "v1c", 0).state_dict()
    alias = {"refine_head.stdc_net.x2.0.conv.weight": given["refine_head.stdc_net.features.0.conv.weight"]}
    torch.save({"model_state_dict": given | alias, "miou": np.float64(0.5)}, tmp_path / "best.pth")
    run = new_run(recipe=RECIPE).pause_at(0, f"model.pretrained={tmp_path}/best.pth")
    assert "10 keep their random initialisation" in run.output
    assert "not used" not in run.output
    assert sum(torch.equal(tensor, given[key]) for key, tensor in run.weights().items()) == len(given) - 10


def scores_by_numpy(pairs, classes):
    truth, predicted = (np.concatenate([pair[i][pair[0] < 255] for pair in pairs]) for i in (0, 1))
    unions = [((truth == c) | (predicted == c)).sum() for c in range(classes)]
    ious = [((truth == c) & (predicted == c)).sum() / unions[c] if unions[c] else None for c in range(classes)]
    return {
        "class_iou": ious,
        "miou": np.mean([iou for iou in ious if iou is not None]),
        "pixel_accuracy": (truth == predicted).mean(),
    }


def test_scores_on_any_rank_count_are_those_of_the_predicted_files(new_run, tmp_path, write_scenes):
    write_scenes(tmp_path / "source/train", [(64, 64)] * 8, block=24)
    scenes = write_scenes(
        tmp_path / "source/val", [(48, 48), (130, 75), (9, 200), (41, 33), (50, 49)], seed=1, block=24
    )
    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "data")
    settings = [
        f"data.path={tmp_path / 'data'}",
        "model.classes=4",
        "data.train.crop=48",
        "train.steps=120",
        "optimizer.name=adamw",
    ]
    run = new_run(recipe=RECIPE).train(*settings, "validate.every_epochs=0", "validate.batch=2", "train.threads=2")
    expected = run.summary()["val"]
    assert (expected["class_iou"][3], run.summary()["best"]["score"]) == (None, "miou")
    assert expected["miou"] > 0.3
    scored = []
    for ranks in (1, 2, 3):
        trainer("eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", "train.threads=1", ranks=ranks)
        scored.append(json.loads((tmp_path / "val.json").read_text()))
    assert scored[0] == scored[1] == scored[2]
    trainer(
        "eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", "train.threads=1", "validate.absent_classes=zero"
    )
    assert json.loads((tmp_path / "val.json").read_text())["miou"] == pytest.approx(scored[0]["miou"] * 3 / 4)

    predict = ["predict", "--ckpt", run.latest, tmp_path / "source/val/images", "train.threads=1", "-o"]
    trainer(*predict, tmp_path / "out", ranks=2)
    files = {name: Image.open(tmp_path / f"out/{name}.png") for name in scenes}
    found = scores_by_numpy([(scenes[name][1], np.asarray(file)) for name, file in files.items()], 4)
    assert {key: scored[0][key] for key in found} == pytest.approx(found, abs=1e-14)
    overlay = (scenes["scene1"][0].astype(int) + np.asarray(files["scene1"].convert("RGB")) + 1) // 2
    np.testing.assert_equal(np.asarray(Image.open(tmp_path / "out/scene1.overlay.png")), overlay)

    # One whole tile, and the corners of the first and the last of many.
    model = make_model(run.settings()).eval()
    model.load_state_dict(run.weights())
    for name, tile, own in [
        ("scene0", np.s_[:, :], np.s_[:, :]),
        ("scene1", np.s_[:48, :48], np.s_[:30, :30]),
        ("scene1", np.s_[-48:, -48:], np.s_[-30:, -30:]),
    ]:
        logits = model(normalised(torch.from_numpy(scenes[name][0][tile])[None], run.settings(), torch.float32))
        assert (logits[0].argmax(0).numpy()[own] == np.asarray(files[name])[own]).mean() > 0.995

    refused(*predict, tmp_path / "out", "validate.blend=false", naming=["scene0.png", "--force"])
    refused(*predict, tmp_path / "source/val/images", "--force", naming=["is an input"])


def test_a_geotiff_keeps_its_place_on_the_earth(new_run, tmp_path):
    run = new_run(recipe=RECIPE).pause_at(0, "data.generated.bands=4")
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1026, 34737, 11, 0, 3072, 0, 1, 2154)
    tags = [
        (33550, "d", 3, (0.2, 0.2, 0)),
        (33922, "d", 6, (0, 0, 0, 478208, 6275328, 0)),
        (34735, "H", 16, keys),
        (34737, "s", 0, "Lambert-93|"),
    ]
    pixels = np.random.default_rng(0).integers(0, 256, (70, 45, 4), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "zone.v1.tif", pixels, tile=(16, 16), extratags=tags, byteorder=">")
    Image.fromarray(pixels[:, :, :3]).save(tmp_path / "photo.png")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "zone.v1.tif").read_bytes()[:-1500])
    predict = ["predict", "--ckpt", run.latest, "-o", tmp_path / "out"]
    trainer(*predict, tmp_path / "zone.v1.tif")
    with tifffile.TiffFile(tmp_path / "zone.v1.tif") as given, tifffile.TiffFile(tmp_path / "out/zone.v1.tif") as found:
        assert found.geotiff_metadata == given.geotiff_metadata
        assert found.geotiff_metadata["ProjectedCSTypeGeoKey"] == 2154
        assert (found.asarray().shape, found.pages[0].photometric.name) == ((70, 45), "PALETTE")
    refused(*predict, tmp_path / "photo.png", naming=["photo.png", "3 bands"])
    refused(*predict, tmp_path / "cut.tif", naming=["cut.tif", "broken TIFF"])
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["zone.v1.overlay.png", "zone.v1.tif"]


@pytest.mark.long
def test_the_small_recipe_learns_camvid(real_data, tmp_path):
    """A tenth of it. Always saying "road" scores 0.03."""
    trainer("pack", "masks", real_data("camvid"), "-o", tmp_path / "data/camvid")
    trainer("-f", ROOT / "config/segmentation/small.yaml", "train.steps=52", cwd=tmp_path, ranks=2)
    scores = Run(tmp_path / "runs/small", {}).summary()["val"]
    assert (scores["samples"], len(scores["class_iou"])) == (30, 11)
    assert scores["miou"] > 0.15
