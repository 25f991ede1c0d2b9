"""State dicts as other training programs save them."""

import pytest
import torch
from support import TINY, Run, assert_same_tensors, refused, trainer

pytestmark = pytest.mark.xdist_group("weights_from_elsewhere")
FROZEN = ("train.steps=1", "optimizer.lr=0")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("weights") / "run", TINY).train().weights()


def with_prefix(weights, prefix):
    return {prefix + key: tensor for key, tensor in weights.items()}


def parameters_of(weights):
    return {key: tensor for key, tensor in weights.items() if key.endswith((".weight", ".bias"))}


@pytest.mark.parametrize(
    ("wrap", "said"),
    [
        (lambda weights: with_prefix(weights, "module._orig_mod."), "_orig_mod."),
        (lambda weights: {"network_weights": weights, "current_epoch": 3}, "network_weights"),
        (lambda weights: {"state_dict": with_prefix(weights, "net.") | {"criterion.weight": torch.ones(7)}}, "net."),
        (
            lambda weights: {"model": weights, "model_ema": {key: 0 * value for key, value in weights.items()}},
            "model_ema",
        ),
    ],
    ids=["compiled", "nnU-Net", "Lightning", "EMA"],
)
def test_the_state_dict_is_found_and_the_log_says_how(tmp_path, weights, wrap, said):
    torch.save(wrap(weights), tmp_path / "weights.pth")
    run = Run(tmp_path / "run", TINY).train(f"model.pretrained={tmp_path / 'weights.pth'}", *FROZEN)
    assert_same_tensors(parameters_of(run.weights()), parameters_of(weights), 0)
    assert said in run.output


def test_a_mismatch_shows_keys_of_both_sides(tmp_path, weights):
    torch.save({key.replace("bn", "norm"): tensor for key, tensor in weights.items()}, tmp_path / "weights.pth")
    arguments = Run(tmp_path / "run", TINY).arguments(f"model.pretrained={tmp_path / 'weights.pth'}")
    refused(*arguments, naming=["bn1.", "norm1."])


def test_weights_of_other_classes_than_the_data_are_warned_of(tmp_path, weights):
    torch.save(weights, tmp_path / "weights.pth")
    recipe = Run(tmp_path / "run", TINY).arguments()[:2]
    done = trainer("eval", "--ckpt", tmp_path / "weights.pth", *recipe, "model.classes=7", "data.generated.classes=3")
    assert "has 7 classes, but the data has 3" in done.stdout
