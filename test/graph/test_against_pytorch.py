"""model.arch=exported takes the steps that PyTorch takes. all_networks.py does the same for well-known networks."""

import pytest
import torch
from exported import (
    CLASSES,
    IGNORED,
    VOLUME_CHANNELS,
    VOLUME_CLASSES,
    compare_in_float64,
    exported_weights,
    inputs_of,
    largest_difference,
    recipe_for,
    save,
    steps_in_pytorch,
)
from small_networks import Convolutional, Transformer, UNet, Unusual
from torch import nn
from torch.nn import functional

CLASSIFIERS = pytest.mark.parametrize("network", [Convolutional, Transformer, Unusual])


@CLASSIFIERS
def test_classifiers_in_float64_on_one_rank_and_on_three(network, tmp_path):
    assert max(compare_in_float64(tmp_path, "classification", network(CLASSES), 16)) < 1e-9


@CLASSIFIERS
def test_the_tuned_kernels_take_the_same_steps_and_score_as_pytorch_does(network, new_run, tmp_path):
    model = network(CLASSES)
    run = new_run(recipe=recipe_for("classification", 16)).train(
        *save(model, (3, 16, 16), tmp_path / "net.pt2"), traced=True
    )
    weights = exported_weights(run)
    assert largest_difference(weights, steps_in_pytorch(model.double(), run)[0]) < 1e-5
    model.load_state_dict(weights, strict=True)
    if network is Unusual:
        model.calls += 3  # It is in no state dict.
    batch = run.batches("val")[-1]
    images, _ = inputs_of(batch, run.settings(), torch.float64)
    torch.testing.assert_close(batch["logits"].double(), model.eval()(images), rtol=0, atol=1e-5)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = UNet(2, 3, 8, nn.BatchNorm2d, (4, 8))
        self.main, self.auxiliary = nn.Conv2d(8, CLASSES, 3, 2), nn.Conv2d(8, CLASSES, 3, padding=2, dilation=2)

    def forward(self, x):
        features = self.body(x)
        logits = functional.interpolate(self.main(features), x.shape[2:], mode="bilinear")
        return {"aux": self.auxiliary(features), "out": logits}


class LearnedBalance(nn.Module):
    """A loss with a parameter and a buffer of its own."""

    def __init__(self):
        super().__init__()
        self.balance, self.weighted = (
            nn.Parameter(torch.tensor(0.2)),
            nn.CrossEntropyLoss(torch.rand(CLASSES), ignore_index=IGNORED, reduction="none"),
        )

    def forward(self, output, target):
        main = functional.cross_entropy(output["out"], target, ignore_index=IGNORED)
        return main + (self.balance.exp() * self.weighted(output["aux"], target).mean((1, 2)) - self.balance)


@pytest.mark.parametrize("loss", [lambda: None, lambda: LearnedBalance().double()], ids=["family's loss", "own loss"])
def test_a_segmenter_with_two_heads(loss, tmp_path):
    assert max(compare_in_float64(tmp_path, "segmentation", TwoHeads(), 16, loss())) < 1e-9


def dice_loss(logits, masks):
    chances = logits.softmax(1)
    return 1 - (2 * (chances * masks).sum((2, 3, 4)) / (chances + masks).sum((2, 3, 4))).mean(1)


@pytest.mark.parametrize(
    ("loss", "as_target"),
    [
        (None, None),
        (dice_loss, lambda labels: functional.one_hot(labels, VOLUME_CLASSES).movedim(-1, 1).double()),
        (
            lambda logits, labels: functional.cross_entropy(logits, labels[:, 0].long()),
            lambda labels: labels[:, None].double(),
        ),
    ],
    ids=["family's loss", "one-hot target", "target with a channel axis"],
)
def test_a_volume_network_with_instance_norm(loss, as_target, tmp_path):
    model = UNet(3, VOLUME_CHANNELS, VOLUME_CLASSES, nn.InstanceNorm3d, (4, 8))
    target = as_target(torch.zeros(2, 8, 8, 8).long()) if loss else None
    assert max(compare_in_float64(tmp_path, "volume", model, 8, loss, target, as_target)) < 1e-9
