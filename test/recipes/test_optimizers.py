"""Parameter groups, freezing, LARS, LAMB, Muon and the moving average, against PyTorch and timm in float64."""

import exported
import pytest
import timm.optim
import torch
import torchvision
from models import make_model
from support import TINY, assert_same_run, assert_same_tensors, json_of, refused, trainer
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import get_ema_multi_avg_fn

EXACT = ("train.precision=fp64", "train.micro_batch=16", "validate.every_epochs=0", "optimizer.lr=0.01")
NO_DECAY = "optimizer.decay_norms_and_biases=false"
GROUPS = "optimizer.groups=[{pattern: fc, lr_factor: 3, weight_decay: 0.2}, {pattern: '*.conv2.*', lr_factor: 0.5}]"


def twin_of(run, *settings):
    """Trains the run, and returns a PyTorch model with its first weights."""
    run.pause_at(0, *EXACT, *settings, traced=True)
    model = make_model(run.settings()).double()
    model.load_state_dict(run.weights())
    run.train(*EXACT, *settings, traced=True)
    return model


def take_steps(model, run, *steps):
    assert len(run.batches()) == run.summary()["step"]
    for batch in run.batches():
        images, labels = exported.inputs_of(batch, run.settings(), torch.float64)
        model.zero_grad()
        cross_entropy(model(images), labels).backward()
        for step in steps:
            step()


def groups_of(model, layer_decay=1.0):
    later_layers = {"conv1": 3, "bn1": 3, "layer1": 2, "layer2": 1, "fc": 0}
    for key, parameter in model.named_parameters():
        factor, decay = layer_decay ** later_layers[key.split(".")[0]], 0.01 if parameter.dim() > 1 else 0
        if key.startswith("fc."):
            factor, decay = 3 * factor, 0.2
        elif ".conv2." in key:
            factor /= 2
        yield {"params": [parameter], "lr": 0.01 * factor, "weight_decay": decay}


OPTIMIZERS = {
    "sgd": lambda groups: torch.optim.SGD(groups, momentum=0.9),
    "adamw": torch.optim.AdamW,
    "lars": lambda groups: timm.optim.Lars(groups, momentum=0.9),
    "lamb": lambda groups: timm.optim.Lamb(groups, eps=1e-8, max_grad_norm=None),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_groups_and_layer_decay(new_run, name):
    run = new_run()
    model = twin_of(run, f"optimizer.name={name}", NO_DECAY, GROUPS, "optimizer.layer_decay=0.7")
    take_steps(model, run, OPTIMIZERS[name](list(groups_of(model, 0.7))).step)
    assert_same_tensors(run.weights(), model.state_dict(), 1e-9)
    assert "learning rate times 3 and weight decay 0.2 for 119 parameters in 2 tensors" in run.output


def muon_step(matrices, momenta):
    """Jordan et al.'s update, with Liu et al.'s scale."""
    for weight, momentum in zip(matrices, momenta, strict=True):
        momentum.mul_(0.9).add_(weight.grad)
        x = (weight.grad + 0.9 * momentum).flatten(1)
        u, s, v = torch.linalg.svd(x / x.norm(), full_matrices=False)
        for _ in range(5):
            s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
        weight.data -= 0.01 * (0.2 * max(x.shape) ** 0.5 * (u * s @ v).view_as(weight) + 0.01 * weight.data)


def test_muon(new_run):
    run = new_run()
    model = twin_of(run, "optimizer.name=muon")
    hidden = {key: each for key, each in model.named_parameters() if each.dim() > 1 and key.startswith("layer")}
    others = [each for key, each in model.named_parameters() if key not in hidden]
    momenta = [torch.zeros_like(each) for each in hidden.values()]
    adamw = torch.optim.AdamW(others, lr=0.01, weight_decay=0.01)
    take_steps(model, run, adamw.step, lambda: muon_step(hidden.values(), momenta))
    assert_same_tensors(run.weights(), model.state_dict(), 1e-8)


def test_muon_in_float32_stays_near_float64(new_run):
    settings = ["optimizer.name=muon", "train.steps=1", "model.widths=[32,64]"]
    single, double = (new_run(name).train(*EXACT, *settings, f"train.precision={name}") for name in ("fp32", "fp64"))
    for key in ("layer1.0.conv1.weight", "layer2.0.conv2.weight", "layer2.0.downsample.0.weight"):
        torch.testing.assert_close(single.weights()[key].double(), double.weights()[key], rtol=0, atol=1e-4)


def test_frozen_layers_keep_their_weights_and_statistics(new_run):
    run = new_run()
    model = twin_of(run, "model.freeze=[*1,layer[2].*.bias]", "model.unfreeze=[layer2.0.*[nv]1]")
    for key, parameter in model.named_parameters():
        is_early = key.startswith(("conv1", "bn1", "layer1"))
        parameter.requires_grad_(not is_early and key not in ("layer2.0.bn2.bias", "layer2.0.downsample.1.bias"))
    for module in (model.bn1, model.layer1, model.layer2[0].downsample[1].requires_grad_(False)):
        module.eval()
    take_steps(model, run, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=0.01).step)
    assert_same_tensors(run.weights(), model.state_dict(), 1e-10)
    assert "optimizer.conv1.weight.momentum_buffer" not in run.tensors()
    assert "the running statistics of 4 batch norms" in run.output


def test_an_exported_model_is_frozen_alike(new_run, tmp_path):
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4, num_classes=5).double()
    settings = [*exported.save(model, (3, 32, 32), tmp_path / "net.pt2"), "train.precision=fp64"]
    run = new_run(recipe=exported.recipe_for("classification", 32))
    run.train(*settings, "model.freeze=[layer2,layer4]", traced=True)
    for layer in (model.layer2, model.layer4):
        layer.requires_grad_(False).eval()
    assert exported.largest_difference(exported.exported_weights(run), exported.steps_in_pytorch(model, run)[0]) < 1e-9


def test_the_moving_average_is_what_is_validated_and_exported(new_run, tmp_path):
    run = new_run()
    model = twin_of(run, "train.ema_decay=0.5")
    average = {key: value.clone() for key, value in model.state_dict().items() if value.is_floating_point()}

    def update():
        get_ema_multi_avg_fn(0.5)(list(average.values()), [model.state_dict()[key] for key in average], None)

    take_steps(model, run, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=0.01).step, update)
    assert_same_tensors(
        {key: run.tensors()[f"optimizer.{key}.unaveraged"] for key in average},
        {key: model.state_dict()[key] for key in average},
        1e-10,
    )
    assert_same_tensors(exported.exported_weights(run), model.state_dict() | average, 1e-10)
    assert json_of(tmp_path, "eval", "--ckpt", run.folder)["loss"] == run.summary()["val"]["loss"]


def test_validating_the_average_leaves_training_alone(new_run, reference_run):
    averaged = new_run().train("train.ema_decay=0.9")
    assert "59 % of the moving average will still be the first weights" in averaged.output
    assert [line["loss"] for line in averaged.metrics("train")] == [
        line["loss"] for line in reference_run().metrics("train")
    ]


EVERYTHING = (
    *(NO_DECAY, GROUPS, "optimizer.layer_decay=0.8", "model.freeze=[conv1,bn1]", "train.ema_decay=0.8"),
    *(
        "data.train.mixup=0.2",
        "data.train.cutmix=1",
        "data.train.trivial_augment=true",
        "data.train.rand_augment=[2,9]",
    ),
    *("data.train.random_erasing=0.5", "data.train.start_size=8", "data.train.growth=[0.4,0.4]"),
    *("loss.class_balance=0.5", "loss.focal_weight=1", "loss.bce_weight=1", "train.balanced_sampling=true"),
    *("data.generated.samples=80", "data.val_share=0.2", "validate.patience=9", "optimizer.lr=0.01"),
)


@pytest.mark.parametrize("name", ["lars", "lamb", "muon"])
def test_all_features_give_the_same_bits_on_any_rank_count_and_across_a_pause(new_run, name):
    settings = [*EVERYTHING, f"optimizer.name={name}", "train.reproducible=true", "train.steps=9"]
    resumed = new_run("three").pause_at(2, *settings, ranks=3).pause_at(6, *settings, ranks=2).train(*settings, ranks=3)
    assert_same_run(resumed, new_run("one").train(*settings))
    assert ("the ranks divide Muon's tensors" in resumed.output) == (name == "muon")


@pytest.mark.parametrize("name", ["adamw", "lars", "muon"])
def test_all_features_replay_as_a_graph_for_each_image_size(new_run, name):
    settings = [
        *EVERYTHING,
        f"optimizer.name={name}",
        "train.steps=24",
        "train.drop_last=true",
        "schedule.name=one_cycle",
    ]
    replayed, eager = (
        new_run(graph).train(*settings, f"train.graph={graph}", program="simulated_trainer")
        for graph in ("true", "false")
    )
    assert replayed.summary()["replayed_steps"] == 20
    assert_same_tensors(replayed.tensors(), eager.tensors(), 0)


def test_the_gpu_kernel_applies_groups(new_run):
    settings = [NO_DECAY, GROUPS, "train.steps=2"]
    run = new_run("gpu")
    assert "differs from the reference" not in trainer(*run.arguments(*settings), program="simulated_trainer").stderr
    assert_same_tensors(run.weights(), new_run("cpu").train(*settings).weights(), 1e-4)


@pytest.mark.parametrize("name", ["lars", "lamb", "muon"])
def test_a_skipped_step_changes_nothing(new_run, name):
    settings = [f"optimizer.name={name}", "train.ema_decay=0.5", "train.precision=fp16", "train.loss_scale=1e30"]
    run = new_run().pause_at(0, *settings)
    before = {key: value for key, value in run.tensors().items() if "scale" not in key and "skipped" not in key}
    after = run.pause_at(2, *settings).tensors()
    assert_same_tensors({key: after[key] for key in before}, before, 0)


@pytest.mark.parametrize(
    ("settings", "naming"),
    [
        (["model.freeze=[layer9]"], ["model.freeze", "'layer9' matches no key", "layer2"]),
        (["model.freeze=[*]"], ["no parameter to train", "model.unfreeze"]),
        (["model.unfreeze=[fc]"], ["model.freeze, which is unset"]),
        (["optimizer.groups=[{pattern: head}]"], ["optimizer.groups", "'head' matches no key"]),
        (["optimizer.groups=[{pattern: '*'}, {pattern: fc}]"], ["'fc'", "earlier groups"]),
        (["optimizer.groups=[{pattern: fc, lr: 2}]"], ["optimizer.groups", "unknown setting 'lr'"]),
        (["optimizer.groups=[{pattern: *.bias}]"], ["needs quotes"]),
        (["optimizer.groups=[fc]"], ["a group is written"]),
        (["optimizer.name=lars", "optimizer.weight_decay=0"], ["set optimizer.weight_decay"]),
        (["data.train.mixup=1", "train.sync_batch_norm=true"], ["data.train.mixup", "train.sync_batch_norm=false"]),
    ],
)
def test_bad_settings(new_run, settings, naming):
    refused(*new_run().arguments(*settings), naming=naming)


def test_groups_in_a_recipe_survive_in_the_stored_settings(new_run):
    groups = [{"pattern": "*.bias", "weight_decay": 0}, {"pattern": "layer[12]", "lr_factor": 0.1}]
    run = new_run(recipe=TINY | {"optimizer": TINY["optimizer"] | {"groups": groups}}).pause_at(2).train()
    assert "learning rate times 0.1 and weight decay 0.01 for" in run.output
