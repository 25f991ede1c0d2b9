"""Mixed targets, class weights and the further losses, against PyTorch and torchvision in float64."""

import math

import exported
import pytest
import torch
from support import assert_same_tensors, refused
from torch import nn
from torch.nn import functional
from torchvision.transforms import v2

WEIGHTS = [0.5, 2, 1, 0, 3]
ALL_TERMS = ("loss.cross_entropy_weight=0.5", "loss.bce_weight=2", "loss.focal_weight=3", "loss.focal_gamma=1.5")
FOR_MASKS = ("loss.dice_weight=0.7", "loss.hard_pixel_weight=0.4", "loss.hard_pixel_share=0.1")


def classifier():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(4 * 14 * 14, 5)).double()


def train_both(run, model, shape, settings, loss_of, loss=None, target=None):
    """`loss_of(images, labels, batch)` is the loss in PyTorch."""
    file = exported.save(model, shape, run.folder.with_suffix(".pt2"), loss, target)
    run.train(*file, "train.precision=fp64", *settings, traced=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=0.01)
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        value = loss_of(*exported.inputs_of(batch, run.settings(), torch.float64), batch)
        assert line["loss"] == pytest.approx(value.item(), abs=1e-9)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
    assert_same_tensors(exported.exported_weights(run), model.state_dict(), 1e-10)


def mixed_by_torchvision(images, labels, batch):
    for image, (left, right, top, bottom) in zip(images, batch["erased"].tolist(), strict=True):
        image.copy_(v2.functional.erase(image, top, left, bottom - top, right - left, torch.tensor(0.0)))
    (left, right, top, bottom), (blended, of_labels) = batch["pasted"][0].tolist(), batch["mixed"].tolist()
    assert of_labels == pytest.approx(blended + (right - left) * (bottom - top) / 16**2)
    mixer = v2.MixUp(num_classes=5) if blended else v2.CutMix(num_classes=5)
    drawn = {"lam": 1 - blended, "box": (left, top, right, bottom), "lam_adjusted": 1 - of_labels}
    drawn |= {"batch_size": len(images), "labels": functional.one_hot(labels, 5).double()}
    return mixer.transform(images, drawn), mixer.transform(drawn["labels"], drawn)


MIXING = ("data.train.mixup=1", "data.train.cutmix=1", "data.train.random_erasing=0.7", "train.steps=6")


def test_mixing_with_class_weights_and_smoothing(new_run):
    run, model, weights = (
        new_run(recipe=exported.recipe_for("classification", 16)),
        classifier(),
        torch.tensor(WEIGHTS).double(),
    )

    def loss_of(*batch):
        images, targets = mixed_by_torchvision(*batch)
        return functional.cross_entropy(model(images), targets, weights, label_smoothing=0.1)

    train_both(run, model, (3, 16, 16), [*MIXING, f"loss.class_weights={WEIGHTS}", "loss.label_smoothing=0.1"], loss_of)
    assert {bool(batch["mixed"][0]) for batch in run.batches()} == {False, True}


def test_a_users_loss_gets_the_mixed_targets(new_run, tmp_path):
    run, model, loss = new_run(recipe=exported.recipe_for("classification", 16)), classifier(), nn.BCEWithLogitsLoss()

    def loss_of(*batch):
        images, targets = mixed_by_torchvision(*batch)
        return loss(model(images), targets)

    train_both(run, model, (3, 16, 16), MIXING, loss_of, loss, torch.rand(2, 5).double())
    of_numbers = exported.save(model, (3, 16, 16), tmp_path / "numbers.pt2", nn.CrossEntropyLoss())
    other = new_run("other", run.recipe)
    refused(*other.arguments(*of_numbers, *MIXING), naming=["target=torch.rand(2, 5)"])
    refused(*other.arguments(*of_numbers, "loss.cross_entropy_weight=2"), naming=["has its own loss"])


def all_terms(logits, labels, weights):
    """`logits` is [N, classes, positions]. Returns ALL_TERMS, and the mean of each sample's hardest tenth."""
    counted, weights = labels != 255, torch.tensor(weights).double()
    entropies = functional.cross_entropy(logits, labels, weights, ignore_index=255, reduction="none")
    rows, classes = logits.movedim(1, -1)[counted], labels[counted]
    targets = functional.one_hot(classes, len(weights)).double()
    focal = (1 - rows.softmax(1)[targets.bool()]) ** 1.5 * entropies[counted]
    bce = functional.binary_cross_entropy_with_logits(rows, targets, pos_weight=weights)
    hardest = sum(
        each.topk(math.ceil(0.1 * n)).values.mean() * n
        for each, n in zip(entropies, counted.sum(1).tolist(), strict=True)
    )
    return 0.5 * entropies[counted].mean() + 2 * bce + 3 * focal.mean(), hardest / counted.sum()


def test_classification(new_run):
    run, model = new_run(recipe=exported.recipe_for("classification", 16)), classifier()

    def loss_of(images, labels, _):
        return all_terms(model(images).unsqueeze(2), labels.unsqueeze(1), WEIGHTS)[0]

    train_both(run, model, (3, 16, 16), [*ALL_TERMS, f"loss.class_weights={WEIGHTS}"], loss_of)


def test_segmentation(new_run):
    run, model = new_run(recipe=exported.recipe_for("segmentation", 16)), nn.Conv2d(3, 5, 4, 2, 1).double()

    def loss_of(images, labels, _):
        logits, labels = functional.interpolate(model(images), (16, 16), mode="bilinear").flatten(2), labels.flatten(1)
        terms, hardest = all_terms(logits, labels, WEIGHTS)
        assert (labels == 255).any()
        chances, truth = logits.softmax(1).movedim(1, -1)[labels != 255], functional.one_hot(labels[labels != 255], 5)
        dice = (2 * (chances * truth).sum(0) + 1) / (chances.sum(0) + truth.sum(0) + 1)
        return terms + 0.4 * hardest + 0.7 * (1 - dice.mean())

    train_both(
        run, model, (3, 16, 16), [*ALL_TERMS, *FOR_MASKS, f"loss.class_weights={WEIGHTS}", "data.ignore=[1]"], loss_of
    )


def test_volumes(new_run):
    run, model = new_run(recipe=exported.recipe_for("volume", 8)), nn.Conv3d(1, 3, 3, padding=1).double()

    def loss_of(images, labels, _):
        logits = model(images)
        terms, hardest = all_terms(logits.flatten(2), labels.flatten(1), WEIGHTS[:3])
        return terms + 0.4 * hardest - 0.7 * exported.loss_terms([logits], labels, by_batch=False)["soft_dice"]

    train_both(run, model, (1, 8, 8, 8), [*ALL_TERMS, *FOR_MASKS, f"loss.class_weights={WEIGHTS[:3]}"], loss_of)


ISDNET = {
    "family": "segmentation",
    "data": {"path": "synthetic", "generated": {"samples": 12, "val_samples": 1, "size": 48}},
    "train": {"global_batch": 6, "micro_batch": 2, "log_every": 1, "threads": 1},
    "optimizer": {"lr": 0.001},
}
IMBALANCE = (
    *ALL_TERMS,
    *FOR_MASKS,
    "loss.class_balance=0.5",
    "data.train.crop=32",
    "data.train.scale=[0.5,2]",
    "data.train.rare_class_crops=0.5",
)


def test_segmentation_keeps_its_bits_on_three_ranks_and_across_a_pause(new_run):
    settings = [*IMBALANCE, "train.steps=2", "train.reproducible=true"]
    three = new_run("three", ISDNET).pause_at(1, *settings, ranks=3).train(*settings, ranks=3)
    one = new_run("one", ISDNET).train(*settings)
    assert [one.summary()[key] for key in ("weights_hash", "val")] == [
        three.summary()[key] for key in ("weights_hash", "val")
    ]


def test_segmentation_is_still_replayed_as_a_graph(new_run, tmp_path):
    file = exported.save(nn.Conv2d(3, 6, 4, 2, 1), (3, 32, 32), tmp_path / "net.pt2")
    assert (
        new_run(recipe=ISDNET)
        .train(*IMBALANCE, *file, "train.steps=5", program="simulated_trainer")
        .summary()["replayed_steps"]
        == 2
    )


@pytest.mark.parametrize(
    ("settings", "naming"),
    [(["loss.class_weights=[1,2]"], ["2 values", "7 classes"]), (["loss.cross_entropy_weight=0"], ["no other loss"])],
)
def test_bad_settings(new_run, settings, naming):
    refused(*new_run().arguments(*settings), naming=naming)
