"""model.arch=script"""

import pytest
import torch
import torchvision
from safetensors.torch import load_file
from support import TINY, assert_same_run, assert_same_tensors, picture, refused, trainer
from torch import nn
from torch.nn.functional import cross_entropy

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Classifier(nn.Module):
    def __init__(self, classes=7, dropout=0.3, channels=3):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(channels, 6, 3, 2), nn.BatchNorm2d(6), nn.ReLU(), nn.AdaptiveAvgPool2d(2))
        self.drop, self.head, self.unused = nn.Dropout(dropout), nn.Linear(24, classes), nn.Linear(2, 2)

    def forward(self, x):
        return self.head(self.drop(self.body(x).view(x.shape[0], -1)))


@pytest.fixture
def scripted(tmp_path):
    def save(model, name="net.pt"):
        torch.jit.save(torch.jit.script(model), tmp_path / name)
        return "model.arch=script", f"model.file={tmp_path / name}"

    return save


def test_steps_are_pytorchs_and_the_export_loads(new_run, scripted, tmp_path):
    model = Classifier(dropout=0.0).double()
    run = new_run().train(
        *scripted(model), "train.micro_batch=16", "train.precision=fp64", "optimizer.weight_decay=0", traced=True
    )
    mean, deviation = (torch.tensor(run.settings()[key], dtype=torch.float64) for key in ("data.mean", "data.std"))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for batch in run.batches():
        optimizer.zero_grad()
        images = ((batch["images"].double() / 255 - mean) / deviation).permute(0, 3, 1, 2).contiguous()
        cross_entropy(model(images), batch["labels"]).backward()
        optimizer.step()
    trainer("export", "--ckpt", run.latest, "-o", tmp_path / "out.safetensors")
    assert_same_tensors(load_file(tmp_path / "out.safetensors"), model.state_dict(), 1e-9)


def test_with_dropout_and_batch_norm_it_resumes_and_repeats_on_any_rank_count(new_run, scripted):
    settings = [*scripted(Classifier()), "train.reproducible=true", "train.steps=8"]
    run = new_run().pause_at(5, *settings, ranks=3)
    refused(*run.arguments(*settings, *scripted(Classifier(), "other.pt")), naming=["model.file_hash"])
    assert_same_run(run.train(*settings, ranks=2), new_run("unbroken").train(*settings))


def test_it_warns_of_the_outputs_that_it_drops(new_run, scripted):
    class WithLoss(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Classifier()

        def forward(self, x):
            return {"out": self.inner(x), "loss": x.mean()}

    done = trainer(*new_run().arguments(*scripted(WithLoss())))
    assert (done.stdout + done.stderr).count('outputs ["loss"] are dropped') == 1


def test_grey_images_have_the_layout_that_view_expects(new_run, scripted):
    grey = ["data.generated.channels=1", "data.mean=0.5", "data.std=0.25"]
    assert new_run().train(*scripted(Classifier(channels=1)), *grey).summary()["status"] == "finished"


def test_it_runs_on_the_simulated_gpu(new_run, scripted):
    settings = [*scripted(Classifier(dropout=0.0)), "train.precision=fp64", "optimizer.lr=0.0625"]
    gpu = new_run("gpu").train(*settings, ranks=2, program="simulated_trainer")
    assert_same_tensors(gpu.tensors(), new_run("cpu").train(*settings).tensors(), 1e-7)


def test_a_torchvision_segmenter_learns_and_predicts(new_run, scripted, tmp_path):
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(num_classes=6, weights_backbone=None)
    recipe = {
        "family": "segmentation",
        "data": {"path": "synthetic", "generated": {"val_samples": 2, "size": 64}, "train": {"crop": 64}},
        "train": {"steps": 32, "global_batch": 8, "micro_batch": 4, "log_every": 4},
        "optimizer": {"name": "adam", "lr": 0.003},
    }
    run = new_run(recipe=recipe).train(*scripted(model), ranks=2)
    assert run.metrics("train")[-1]["loss"] < 0.7 * run.metrics("train")[0]["loss"]
    model.load_state_dict(run.weights(), strict=True)
    picture(1, 70, 40).save(tmp_path / "photo.png")
    assert "70x40" in trainer("predict", "--ckpt", run.latest, tmp_path / "photo.png", "-o", tmp_path / "out").stdout


def test_a_volume_network_learns(new_run, scripted):
    recipe = {
        "family": "volume",
        "data": {"path": "synthetic", "patch": [16, 16, 16], "generated": {"val_samples": 2, "size": [20, 14, 18]}},
        "train": {"steps": 60, "global_batch": 4, "micro_batch": 2},
        "optimizer": {"name": "adam", "lr": 0.03},
    }
    sizes = new_run("sizes", recipe).pause_at(0, "model.width=2").settings()
    torch.manual_seed(0)
    layers = nn.Conv3d(sizes["model.channels"], 8, 3, padding=1), nn.ReLU(), nn.Conv3d(8, sizes["model.classes"], 1)
    assert new_run(recipe=recipe).train(*scripted(nn.Sequential(*layers)), ranks=2).summary()["val"]["dice"] > 0.5


def test_what_does_not_fit_is_named(new_run, scripted, tmp_path):
    arguments = new_run(recipe=TINY).arguments
    refused(*arguments("model.arch=script"), naming=["model.file"])
    refused(*arguments(*scripted(Classifier(classes=5))), naming=["gives [4, 5]", "needs [4, 7]"])
    refused(*arguments(*scripted(nn.Conv2d(1, 7, 3))), naming=["net.pt fails", "channels"])
    refused(*arguments(*scripted(Classifier()), "train.sync_batch_norm=true"), naming=["sync_batch_norm", "script"])
    torch.save(Classifier().state_dict(), tmp_path / "net.pt")
    refused(*arguments("model.arch=script", f"model.file={tmp_path}/net.pt"), naming=["torch.jit.script"])
