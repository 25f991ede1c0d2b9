"""The YAML, flags and checkpoints of AIChipBenchmark's imagenet_example.

test/unit/translation_test.cpp has the tables of schedulers and of mistakes.
"""

import json

import pytest
import torch
import torchvision
import yaml
from exported import inputs_of
from models import make_model
from support import PAUSED, Run, assert_same_tensors, refused, trainer

RECIPE = """
seed: 99
net:
  arch: resnet18
  kwargs: {num_classes: 3}
dataset:
  train:
    meta_file: meta/train.txt
    image_dir: photos/train
    random_resize_crop: 32
    colorjitter: [0.2, 0.2, 0.2, 0.1]
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    mirror: True
  test:
    meta_file: meta/val.txt
    image_dir: photos/val
    resize: 36
    center_crop: [32, 32]
    colorjitter:
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    mirror: False
  batch_size: 9
  workers: 1
trainer:
  max_epoch: 3
  test_freq: 1
  log_freq: 1
  optimizer:
    type: SGD
    kwargs: {lr: 0.01, momentum: 0.9, weight_decay: 0.0001}
  lr_scheduler:
    warmup_epochs: 1
    type: MultiStepLR
    kwargs: {milestones: [1, 2], gamma: 0.1}
saver:
  pretrian_model:
  resume_model:
  save_dir: checkpoints/resnet18
monitor:
  type: pavi
  _taskid:
  kwargs: {project: default, task: resnet18, model: resnet18}
"""


@pytest.fixture
def script(photos, tmp_path):
    (tmp_path / "meta").mkdir()
    for split in ("train", "val"):
        names = sorted(path.relative_to(photos / split) for path in (photos / split).glob("*/*.jpg"))
        labels = sorted({name.parent.name for name in names})
        (tmp_path / f"meta/{split}.txt").write_text(
            "".join(f"{name} {labels.index(name.parent.name)}\n" for name in names)
        )

    def write(change=lambda recipe: None):
        recipe = yaml.safe_load(RECIPE)
        change(recipe)
        (tmp_path / "configs").mkdir(exist_ok=True)
        (tmp_path / "configs/resnet50.yaml").write_text(yaml.safe_dump(recipe))
        return Run(tmp_path / "checkpoints/resnet18", {})

    return write


def test_it_trains_tests_and_measures(script, tmp_path):
    run = script()
    refused("--test", cwd=tmp_path, naming=["no weights"])
    assert (
        "once for all runs"
        in trainer("--config", "configs/resnet50.yaml", "--port", 1, "--rank", 0, cwd=tmp_path).stdout
    )
    rates = [line["lr"] for line in run.metrics("train")]
    assert rates == pytest.approx([0.005, 0.01, 0.01, 0.01, 1e-3, 1e-3, 1e-4, 1e-4])
    assert f"top1 {run.summary()['best']['value']:.4f}" in trainer("--test", cwd=tmp_path).stdout

    (tmp_path / "result.json").write_text('{"resnet18": {"perf1": 5}}')
    assert "once for all runs" not in trainer("--output", "result.json", "bench.steps=2", cwd=tmp_path, ranks=2).stdout
    refused("--output", "result.json", cwd=tmp_path, naming=["unrecorded settings", "--force"])
    results = json.loads((tmp_path / "result.json").read_text())["resnet18"]
    assert (results["perf1"], results["details2"]["settings"]["train.global_batch"]) == (5, 18)


def test_inception_keeps_the_scripts_key_and_says_whose_it_is(script, tmp_path):
    script(lambda recipe: recipe["net"].update(arch="inception_v3", kwargs={"num_classes": 3, "aux_logits": False}))
    small = ["data.train.random_resized_crop=75", "train.micro_batch=2", "bench.steps=1", "bench.warmup_steps=3"]
    assert "torchvision's" in trainer("--output", "result.json", *small, cwd=tmp_path).stdout
    assert "torchvision's" in json.loads((tmp_path / "result.json").read_text())["inceptionv3"]["details1"]["network"]


def test_the_scripts_inception_is_built_and_an_earlier_run_keeps_its_own(script, tmp_path):
    script(lambda recipe: recipe["net"].update(arch="inception_v3", kwargs={"num_classes": 1000}))
    small = [
        "data.train.random_resized_crop=75",
        "data.val.resize=75",
        "data.val.center_crop=75",
        "train.micro_batch=2",
    ]
    output = trainer("--output", "result.json", *small, "bench.steps=1", "bench.warmup_steps=3", cwd=tmp_path).stdout
    assert "25,346,120 parameters" in output
    network = json.loads((tmp_path / "result.json").read_text())["inceptionv3"]["details1"]["network"]
    assert network == "the reference script's Inception-v3"

    small.append("model.inception.auxiliary=false")
    trainer(*small, "model.inception.form=torchvision", "train.stop_after_steps=0", cwd=tmp_path, status=PAUSED)
    output = trainer(*small, "train.stop_after_steps=1", cwd=tmp_path, status=PAUSED).stdout
    assert "23,834,568 parameters" in output
    assert "top1" in trainer("--test", *small, cwd=tmp_path).stdout


def test_it_times_an_epoch_and_records_the_accuracy(script, tmp_path):
    run = script(lambda recipe: recipe["trainer"].update(max_epoch=1))
    small = ["model.arch=resnet_small", "model.widths=[4]"]
    assert "pass --output inception_result.json" in trainer(*small, cwd=tmp_path).stdout
    accuracy = {"accuracy_top-1": 100 * run.summary()["best"]["value"]}
    assert json.loads((tmp_path / "inception_result.json").read_text()) == {"resnet_small": {"accu": accuracy}}
    lists = tmp_path / "meta/train.txt"
    lists.write_text(5 * lists.read_text())
    trainer("--output", "result.json", *small, "train.micro_batch=2", cwd=tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())["resnet_small"]
    assert (result["details1"]["warmup_steps"] + result["details1"]["steps"], result["accu"]) == (45, accuracy)


@pytest.mark.parametrize(
    "options", [{}, {"three_phase": True, "anneal_strategy": "linear", "div_factor": 10, "max_momentum": 0.9}]
)
def test_one_cycle_dampening_and_bypass_last_bn_train_as_in_pytorch(script, tmp_path, options):
    options = {"max_lr": 0.02, "total_steps": 7, **options}

    def change(recipe):
        recipe["net"]["kwargs"]["bypass_last_bn"] = True
        recipe["trainer"].update(max_epoch=7, test_freq=0, lr_scheduler={"type": "OneCycleLR", "kwargs": options})
        recipe["trainer"]["optimizer"]["kwargs"].update(dampening=0.3, weight_decay=0.05)

    run = script(change)
    (tmp_path / "checkpoints/resnet18.trace").mkdir(parents=True)
    settings = ["model.arch=resnet_small", "model.widths=[4]", "train.precision=fp64"]
    trainer(*settings, "train.stop_after_steps=0", cwd=tmp_path, status=PAUSED)
    assert not run.weights()["layer1.0.bn2.weight"].any()
    model = make_model(run.settings()).double()
    model.load_state_dict(run.weights())
    translated = ["-f", run.folder / "config.yaml", "-o", run.folder]  # The test program takes only our own recipes.
    trainer(*translated, cwd=tmp_path, program="test_trainer", env={"LOCKSTEP_TRACE": "checkpoints/resnet18.trace"})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, dampening=0.3, weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, **options)
    assert len(run.batches()) == 14
    for step, batch in enumerate(run.batches()):
        images, labels = inputs_of(batch, run.settings(), torch.float64)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        if step % 2 == 1:
            scheduler.step()
    assert_same_tensors(run.weights(), model.state_dict(), 1e-9)


def test_pytorchs_schedulers(script, tmp_path):
    scheduler = {"type": "CosineAnnealingWarmRestarts", "kwargs": {"T_0": 2, "T_mult": 2}, "warmup_epochs": 1}
    run = script(lambda recipe: recipe["trainer"].update(max_epoch=9, test_freq=0, lr_scheduler=scheduler))
    trainer("model.arch=resnet_small", cwd=tmp_path)
    optimizer, expected = torch.optim.SGD([torch.zeros(1)], lr=0.01), [0.005, 0.01]
    theirs = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, **scheduler["kwargs"])
    for _ in range(9):
        expected += 2 * theirs.get_last_lr()
        optimizer.step()
        theirs.step()
    assert [line["lr"] for line in run.metrics("train")] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r["trainer"].update(max_epochs=3), ["trainer.max_epochs", "did you mean 'trainer.max_epoch'"]),
        (lambda r: r["dataset"]["train"].update(meta_file="absent.txt"), ["absent.txt"]),
    ],
)
def test_mistakes_are_named(script, tmp_path, change, words):
    script(change)
    refused("--config", "configs/resnet50.yaml", cwd=tmp_path, naming=words)


@pytest.mark.parametrize("best", [torch.tensor(99.5), 99.5])
def test_its_checkpoint_gives_epoch_momentum_and_best_score(script, tmp_path, best):
    model = torch.nn.DataParallel(torchvision.models.resnet18(num_classes=3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    model(torch.randn(2, 3, 32, 32)).square().sum().backward()
    optimizer.step()
    saved = {"epoch": 2, "arch": "resnet18", "state_dict": model.state_dict(), "best_acc1": best}
    torch.save(saved | {"optimizer": optimizer.state_dict()}, tmp_path / "old.pth")
    torch.save(model.state_dict(), tmp_path / "weights.pth")

    run = script(lambda recipe: recipe["saver"].update(resume_model="old.pth"))
    refused("checkpoint.resume_from=weights.pth", cwd=tmp_path, naming=["weights.pth", "model.pretrained"])
    assert "resuming after step 6 of 8" in trainer("train.stop_after_steps=7", cwd=tmp_path, status=PAUSED).stdout
    momenta = {
        f"optimizer.{k}.momentum_buffer": optimizer.state[p]["momentum_buffer"]
        for k, p in model.module.named_parameters()
    }
    assert_same_tensors(run.tensors("step-6"), model.module.state_dict() | momenta, 0)
    assert run.summary()["best"]["value"] == 0.995
    assert run.metrics("train")[0]["lr"] == pytest.approx(1e-4)
    assert "top1" in trainer("--test", cwd=tmp_path).stdout
