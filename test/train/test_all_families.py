"""What the five families do through shared code: pretrained weights, generated data, --classes and predictions."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
import torch
from clouds import on_sphere, write_cloud
from PIL import Image
from safetensors.torch import save_file
from support import Run, assert_same_tensors, manifest, picture, refused, trainer
from traffic import csv_lines, make_tracks, write_lines
from volumes import make_case, save


@dataclass
class Family:
    settings: list[str]
    generated: dict  # The defaults of data.generated, in order.
    input_name: str
    write_input: Callable
    # The model that loads the weights differs from the one that made them in these settings,
    changes: list[str] = field(default_factory=list)
    # so these tensors keep their random initialisation, these are adapted, and the log has these notes.
    is_replaced: Callable = lambda key: False
    adapted: dict = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def with_zero_channels(weight, count):
    return torch.nn.functional.pad(weight, (0, 0, 0, 0, 0, count))


FAMILIES = {
    "classification": Family(
        ["model.arch=resnet_small", "model.widths=[4,8]"],
        {"samples": 4096, "val_samples": 512, "classes": None, "size": None, "channels": None, "seed": 0},
        "photo.png",
        lambda path: picture(0).save(path),
        changes=["model.classes=7", "model.channels=1"],
        is_replaced=lambda key: key.startswith("fc."),
        adapted={"conv1.weight": lambda weight: weight[:, :1] + weight[:, 1:2] + weight[:, 2:]},
        notes=[
            "replaced the 10-class head with a randomly initialised one for 7 classes",
            "adapted the first convolution, conv1.weight, from 3 to 1 input channel "
            "(the weights of the removed channels are added to the last remaining channel)",
        ],
    ),
    "segmentation": Family(
        ["data.train.crop=32"],
        {"samples": 256, "val_samples": 16, "classes": None, "size": None, "bands": 3, "seed": 0},
        "photo.png",
        lambda path: picture(0).save(path),
        changes=["model.classes=4", "data.generated.bands=5"],
        is_replaced=lambda key: key.split(".")[-2] in ("conv_out", "conv_seg"),
        adapted={
            "backbone.stem.0.weight": lambda weight: with_zero_channels(weight, 2),
            "refine_head.stdc_net.features.0.conv.weight": lambda weight: torch.cat(
                [with_zero_channels(half, 2) for half in weight.chunk(2, 1)], 1
            ),
        },
        notes=[
            "replaced the 6-class head with a randomly initialised one for 4 classes",
            "replaced the 3-band head with a randomly initialised one for 5 bands",
            "adapted the first convolution, backbone.stem.0.weight, from 3 to 5 input channels "
            "(the weights of the added channels start at zero)",
            "adapted the first convolution, refine_head.stdc_net.features.0.conv.weight, from 6 to 10 input channels "
            "(the weights of the added channels start at zero)",
        ],
    ),
    "volume": Family(
        ["model.width=2", "data.patch=[16,16,16]"],
        {"samples": 32, "val_samples": 4, "size": [], "channels": 1, "classes": 3, "seed": 0},
        "scan.nii.gz",
        lambda path: save(path, make_case(0)[0][0]),
        changes=["data.generated.classes=5"],
        is_replaced=lambda key: key.startswith("decoder.seg_layers."),
        notes=["replaced the 3-class head with a randomly initialised one for 5 classes"],
    ),
    "points": Family(
        ["data.input_points=128"],
        {"samples": 256, "val_samples": 16, "points": None, "seed": 0},
        "cloud.npy",
        lambda path: write_cloud(path, on_sphere(0, 128)),
    ),
    "forecasting": Family(
        ["model.actor_width=8", "model.map_width=8", "data.lanes=false"],
        {"samples": 256, "val_samples": 32, "roads": 6, "seed": 0},
        "1.csv",
        lambda path: write_lines(path, csv_lines(make_tracks(0))),
    ),
}


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in FAMILIES])
def untrained(request, tmp_path_factory):
    """A family, and a run of it that paused before its first step."""
    family = FAMILIES[request.param]
    recipe = {
        "family": request.param,
        "data": {"path": "synthetic"},
        "train": {"steps": 1, "global_batch": 2, "micro_batch": 2, "threads": 1},
    }
    return family, Run(tmp_path_factory.mktemp(request.param) / "run", recipe).pause_at(0, *family.settings)


def test_generated_data_has_its_settings_in_order(untrained):
    family, run = untrained
    found = [(key, value) for key, value in run.settings().items() if key.startswith("data.generated.")]
    assert found == [(f"data.generated.{key}", value) for key, value in family.generated.items()]


def test_pretrained_weights_load_and_one_line_reports_every_change(untrained, new_run, tmp_path):
    family, source = untrained
    # No initialisation gives values above 50, so they tell a loaded tensor from a random one.
    given = {key: tensor + 100 for key, tensor in source.weights().items()}
    path = tmp_path / "given.safetensors"
    save_file(given, path)
    run = new_run(recipe=source.recipe).pause_at(0, *family.settings, *family.changes, f"model.pretrained={path}")

    found = run.weights()
    replaced = sorted(filter(family.is_replaced, given))
    for key in replaced:
        assert found.pop(key).max() < 50
    assert_same_tensors(found, {key: family.adapted.get(key, torch.clone)(given[key]) for key in found}, 0)

    parts = [f"model.pretrained: {path}: loaded {len(found)} of {len(given)} tensors"]
    parts += [f"{len(replaced)} keep their random initialisation, such as {key}" for key in replaced[:1]]
    assert [line for line in run.output.splitlines() if str(path) in line] == ["; ".join(parts + family.notes)]


def test_a_prediction_that_is_not_finite_is_an_error_and_is_not_written(untrained, tmp_path):
    family, run = untrained
    weights = {key: each * torch.nan if each.is_floating_point() else each for key, each in run.weights().items()}
    save_file(weights, tmp_path / "nan.safetensors")
    path = tmp_path / family.input_name
    family.write_input(path)
    recipe = ["-f", run.folder.with_suffix(".yaml"), *family.settings]
    done = trainer("predict", "--ckpt", tmp_path / "nan.safetensors", path, "-o", tmp_path / "out", *recipe, status=1)
    assert f"the model's output for {path} is not finite" in done.stderr
    assert not list((tmp_path / "out").iterdir())


def test_a_class_file_has_columns_only_for_masks(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / "source" / folder).mkdir(parents=True)
    picture(0).save(tmp_path / "source/images/a.png")
    Image.new("RGB", (40, 30), "#804080").save(tmp_path / "source/masks/a.png")
    (tmp_path / "source/train.txt").write_text("images/a.png 1\n")
    lines = ["blue sky, #808080", "road, #804080"]
    classes = write_lines(tmp_path / "classes.txt", lines)

    for kind, names, limits in ("imagelist", lines, "1 to 1000000"), ("masks", ["blue sky", "road"], "2 to 255"):
        pack = ["pack", kind, tmp_path / "source", "-o", tmp_path / kind, "--classes"]
        refused(*pack, 0, naming=[f"--classes 0 must give from {limits} classes, but gives 0"])
        trainer(*pack, classes)
        assert manifest(tmp_path / kind / "train")["attributes"]["class_names"] == names
