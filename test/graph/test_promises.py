"""An exported model keeps the promises of a built-in one."""

import json

import pytest
import torch
from exported import exported_weights, largest_difference, save
from small_networks import Convolutional, Transformer, UNet, Unusual
from support import assert_same_run, assert_same_tensors, picture, trainer
from torch import nn
from torch.nn import functional

CLASSES, SHAPE = 7, (3, 16, 16)


class WithDropout(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList([Convolutional(CLASSES, 0.3), Transformer(CLASSES, 0.2), Unusual(CLASSES)])

    def forward(self, x):
        x = x + 0.1 * torch.randn_like(x) if self.training else x
        return sum(part(x) for part in self.parts)


@pytest.fixture
def with_dropout(shared_folder):
    folder = shared_folder("with dropout", lambda to: save(WithDropout(), SHAPE, to / "net.pt2"))
    return "model.arch=exported", f"model.file={folder / 'net.pt2'}", "optimizer.lr=0.0078125"


def test_with_dropout_it_has_one_hash_on_any_rank_count_and_across_a_pause(new_run, with_dropout):
    settings = [*with_dropout, "train.reproducible=true", "train.steps=6"]
    run = new_run().pause_at(3, *settings, ranks=3)
    assert_same_run(run.train(*settings, ranks=3), new_run("unbroken").train(*settings))


def test_the_simulated_gpu_replays_it_as_a_graph_with_the_dropout_of_the_cpu(new_run, with_dropout):
    settings = [*with_dropout, "train.precision=fp64", "train.steps=8", "train.drop_last=true"]
    gpu = new_run("gpu").train(*settings, ranks=2, program="simulated_trainer")
    assert gpu.summary()["replayed_steps"] > 0
    assert_same_tensors(gpu.tensors(), new_run("cpu").train(*settings).tensors(), 1e-6)


@pytest.mark.parametrize("program", ["trainer", "simulated_trainer"])
def test_bf16_stays_near_float32(new_run, reference_run, with_dropout, program):
    settings = [*with_dropout, "train.steps=6", "train.drop_last=true"]
    lowered = new_run().train(*settings, "train.precision=bf16", program=program)
    found, expected = ([line["loss"] for line in run.metrics("train")] for run in (lowered, reference_run(*settings)))
    assert found != expected
    assert found == pytest.approx(expected, rel=0.03)


def test_a_model_that_reads_values_back_runs_without_a_graph(new_run, tmp_path):
    def loss(logits, target):
        return functional.cross_entropy(logits, target) + logits[logits > 0].sum() / 100

    settings = save(Convolutional(CLASSES), SHAPE, tmp_path / "net.pt2", loss)
    run = new_run().train(*settings, program="simulated_trainer")
    assert "aten::index in loss reads a value back" in run.output
    assert run.summary()["replayed_steps"] == 0


def test_dropout_drops_its_share_and_keeps_the_mean(new_run, tmp_path):
    class Ones(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(()))

        def forward(self, x):
            ones = torch.ones_like(x) * self.weight
            dropped, noise = functional.dropout(ones, 0.25, self.training).flatten(1), torch.randn_like(x).flatten(1)
            both = dropped.ne(0) & functional.dropout(ones, 0.5, self.training).flatten(1).ne(0)
            terms = dropped, dropped.eq(0), both, noise, noise.square(), torch.rand_like(noise), dropped * noise
            return torch.stack([term.float().mean(1) for term in terms], 1)

    run = new_run().train(*save(Ones(), SHAPE, tmp_path / "net.pt2"), "optimizer.lr=0", traced=True)
    means = torch.cat([batch["logits"] for batch in run.batches()])
    assert means.mean(0).tolist() == pytest.approx([1, 0.25, 0.375, 0, 1, 0.5, 0], abs=0.025)
    assert len(means[:, 3].unique()) == len(means)


def test_a_checkpoint_and_its_export_need_no_other_file(new_run, tmp_path):
    model = Transformer(CLASSES)
    run = new_run().train(*save(model, SHAPE, tmp_path / "net.pt2"), "data.val.resize=16", "data.val.center_crop=16")
    (tmp_path / "net.pt2").unlink()
    trainer("export", "--ckpt", run.latest, "-o", tmp_path / "out.pth")
    model.load_state_dict(torch.load(tmp_path / "out.pth"), strict=True)
    model.load_state_dict(exported_weights(run), strict=True)
    picture(1).save(tmp_path / "photo.png")
    trainer("predict", "--ckpt", run.latest, tmp_path / "photo.png", "-o", tmp_path / "predicted")
    trainer("eval", "--ckpt", run.folder.with_suffix(".safetensors"), "--json", tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["loss"] == pytest.approx(run.summary()["val"]["loss"])


def test_pretrained_weights_get_a_new_head_and_an_adapted_stem(new_run, tmp_path):
    model, given = Convolutional(CLASSES), Convolutional(1000)
    given.stem[0] = nn.Conv2d(4, 24, 3, bias=False)
    torch.save(given.state_dict(), tmp_path / "given.pth")
    run = new_run().pause_at(0, *save(model, SHAPE, tmp_path / "net.pt2"), f"model.pretrained={tmp_path}/given.pth")
    assert "replaced the 1000-class head" in run.output
    stem = given.stem[0].weight.detach()
    expected = given.state_dict() | {f"head.{key}": each for key, each in model.head.state_dict().items()}
    expected["stem.0.weight"] = torch.cat([stem[:, :2], stem[:, 2:].sum(1, keepdim=True)], 1)
    assert largest_difference(run.weights(), expected) < 1e-7


def test_a_segmenter_predicts_an_image_whose_size_it_does_not_take(new_run, tmp_path):
    recipe = {
        "family": "segmentation",
        "data": {"path": "synthetic", "generated": {"val_samples": 2, "size": 32}, "train": {"crop": 32}},
        "train": {"steps": 40, "global_batch": 8, "micro_batch": 4, "log_every": 4},
        "optimizer": {"name": "adam", "lr": 0.01},
    }
    settings = save(UNet(2, 3, 6, nn.BatchNorm2d, (8, 16, 16)), (3, 64, 64), tmp_path / "net.pt2")
    run = new_run(recipe=recipe).train(*settings)
    assert run.metrics("train")[-1]["loss"] < 0.7 * run.metrics("train")[0]["loss"]
    picture(1, 70, 21).save(tmp_path / "photo.png")
    assert "70x21" in trainer("predict", "--ckpt", run.latest, tmp_path / "photo.png", "-o", tmp_path / "out").stdout


@pytest.mark.parametrize("form", ["dynamic", "fixed batch", "decomposed"])
def test_a_plain_file_trains_and_validates_as_the_helpers_does(form, new_run, tmp_path):
    model, example = Convolutional(CLASSES).double(), (torch.zeros(4, *SHAPE).double(),)
    program = torch.export.export(
        model, example, dynamic_shapes=None if form == "fixed batch" else ({0: torch.export.Dim.AUTO},)
    )
    torch.export.save(program.run_decompositions({}) if form == "decomposed" else program, tmp_path / "plain.pt2")
    common = "train.precision=fp64", "train.drop_last=true"
    run = new_run().train("model.arch=exported", f"model.file={tmp_path}/plain.pt2", *common)
    expected = new_run("helper").train(*save(model, SHAPE, tmp_path / "net.pt2"), *common)
    assert_same_tensors(run.weights(), expected.weights(), 1e-9)
    assert run.summary()["val"] == pytest.approx(expected.summary()["val"])
