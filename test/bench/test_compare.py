"""That the comparison runs. Its figures are no business of a test."""

import json
import subprocess

import pytest
from live import on_two_hosts, output_of
from support import ROOT, trainer


def compare(tmp_path, *arguments):
    subprocess.run(
        [ROOT / "bench/compare", *map(str, arguments), "--rounds=1", "--json", tmp_path / "table.json"], check=True
    )
    table = json.loads((tmp_path / "table.json").read_text())
    for row in table.values():
        assert row["ratio"] == pytest.approx(table["lockstep"]["samples_per_second"] / row["samples_per_second"])
    return list(table)


@pytest.mark.long
def test_training(tmp_path):
    trainer(
        "pack",
        "generated",
        "classification",
        "-o",
        tmp_path / "data",
        "data.generated.channels=1",
        "data.generated.size=12",
    )
    arguments = [
        "quickstart",
        "--data",
        tmp_path / "data",
        "--skip=compiled",
        "--set=bench.steps=3",
        "--set=bench.warmup_steps=2",
    ]
    assert compare(tmp_path, *arguments) == ["lockstep", "stock", "eager", "planar", "onednn", "tuned"]


def test_bf16_is_also_set_against_float32(tmp_path):
    arguments = ["resnet18", "--precision=bf16", "--only=eager", "--only=eager-fp32", "--ranks=1"]
    arguments += [f"--set={each}" for each in ("model.arch=resnet_small", "bench.steps=2", "bench.warmup_steps=2")]
    assert compare(tmp_path, *arguments) == ["lockstep", "eager", "eager-fp32", "tuned"]


def test_threads(tmp_path):
    arguments = ["resnet18", "--rounds=1", "--predict=4", "--regions=3", "--json", tmp_path / "figures.json"]
    arguments += [f"--set={each}" for each in ("model.arch=resnet_small", "bench.steps=2", "bench.warmup_steps=2")]
    output = output_of([ROOT / "bench/threads", *arguments])
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert 0 < figures["serial_fraction"] < 1
    assert figures["amdahl_speed_up"] == pytest.approx(4 / (1 + 3 * figures["serial_fraction"]))
    assert "ops::" in output


def test_loading(tmp_path, photos):
    trainer("pack", "imagefolder", photos, "-o", tmp_path / "data")
    assert compare(tmp_path, "jpeg-jitter", "--data", tmp_path / "data", "--set=bench.steps=1") == [
        "lockstep",
        "pillow",
        "tensor",
    ]


def test_training_on_two_hosts(tmp_path):
    trainer("pack", "generated", "classification", "-o", tmp_path / "data", "data.generated.channels=1")
    arguments = ["quickstart", "--hosts", "--data", tmp_path / "data", "--rounds=1", "--set=bench.steps=3"]
    arguments += ["--set=bench.warmup_steps=2", "--skip=compiled", "--skip=planar", "--skip=onednn", "--skip=stock"]
    output = output_of(on_two_hosts(ROOT / "bench/compare", *arguments))
    assert "round 1: lockstep" in output
    assert "eager" in output
