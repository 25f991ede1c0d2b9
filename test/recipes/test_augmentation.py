"""TrivialAugment, RandAugment, the draws of erasing and mixing, and progressive resizing."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from support import picture, refused, trainer
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2.functional import pil_to_tensor

SIZE = (37, 45)


@pytest.fixture
def augmented(new_run, tmp_path):
    """Gives one picture, and 512 augmented copies of it."""

    def load(setting):
        image = pil_to_tensor(picture(3, SIZE[1], SIZE[0])) // 2 + torch.randint(20, 60, (3, *SIZE), dtype=torch.uint8)
        (tmp_path / "photos/a").mkdir(parents=True)
        v2.functional.to_pil_image(image).save(tmp_path / "photos/a/one.png")
        trainer("pack", "imagefolder", tmp_path / "photos", "-o", tmp_path / "data")
        recipe = {"model": {"arch": "resnet_small", "widths": [2]}, "data": {"path": str(tmp_path / "data")}}
        run = new_run(recipe=recipe).train(setting, "train.replacement=true", "train.micro_batch=512", traced=True)
        return image, run.batches()[0]["images"].permute(0, 3, 1, 2)

    return load


def operations_of(policy, magnitudes):
    """Each operation of torchvision's policy at these magnitudes, with its name and with either sign."""
    for name, (list_amounts, is_signed) in policy._AUGMENTATION_SPACE.items():
        amounts = list_amounts(31, *SIZE)
        for magnitude, sign in itertools.product(magnitudes, (1, -1)[: 1 + is_signed]):
            amount = (
                0.0 if amounts is None else sign * round(float(amounts[magnitude]), 5)
            )  # float32 has 15.999 for 16.
            yield (
                name,
                lambda image, name=name, amount=amount: policy._apply_image_or_video_transform(
                    image, name, amount, InterpolationMode.NEAREST, policy._fill
                ),
            )


def find_matches(found, candidates):
    """For each image, the candidates that equal it but for ties, and torchvision's two roundings down."""
    candidates = torch.stack(candidates).short()
    return [
        ((candidates - image).abs() > 2).flatten(1).float().mean(1).le(0.01).nonzero()[:, 0].tolist() for image in found
    ]


def test_trivial_augment_takes_torchvisions_operations_equally_often(augmented):
    image, found = augmented("data.train.trivial_augment=true")
    names, operations = zip(*operations_of(v2.TrivialAugmentWide(), range(31)), strict=True)
    matches = find_matches(found, [operation(image) for operation in operations])
    assert all(matches)
    # The smallest magnitudes look like the identity, which is first.
    counts = Counter(names[each[0]] for each in matches)
    assert counts.keys() == set(names)
    assert all(15 < count < 60 for name, count in counts.items() if name != "Identity")
    assert len({each[0] for each in matches}) > 200


def test_rand_augment_matches_torchvision(augmented):
    image, found = augmented("data.train.rand_augment=[1,17]")
    names, operations = zip(*operations_of(v2.RandAugment(), [17]), strict=True)
    matches = find_matches(found, [operation(image) for operation in operations])
    assert all(matches)
    assert {each[0] for each in matches} == set(range(len(names)))


def test_the_draws_follow_torchvisions_distributions(new_run):
    settings = ["data.train.mixup=0.4", "data.train.cutmix=2", "data.train.random_erasing=0.5", "train.micro_batch=2"]
    batches = new_run().train(*settings, "train.steps=60", "validate.every_epochs=0", traced=True).batches()
    blended, of_labels = torch.stack([batch["mixed"] for batch in batches]).T
    is_mixup = blended > 0
    assert stats.binomtest(int(is_mixup.sum()), len(batches)).pvalue > 1e-3
    assert stats.kstest(blended[is_mixup], stats.beta(0.4, 0.4).cdf).pvalue > 1e-3
    image = torch.zeros(3, 16, 16)
    pasted = [1 - v2.CutMix(alpha=2.0).make_params([image])["lam_adjusted"] for _ in range(2000)]
    assert stats.ks_2samp(of_labels[~is_mixup], pasted).pvalue > 1e-3
    left, right, top, bottom = torch.cat([batch["erased"] for batch in batches]).T
    erased = [int(v2.RandomErasing(value=1)(image)[0].sum()) for _ in range(2000)]
    assert stats.ks_2samp((right - left) * (bottom - top), np.array(erased)).pvalue > 1e-3


def test_images_grow_in_steps_of_16(new_run):
    settings = ["data.train.random_resized_crop=56", "data.train.start_size=16", "data.train.growth=[0.2,0.7]"]
    run = new_run().train(*settings, "train.steps=10", "train.micro_batch=16", traced=True)
    assert [batch["images"].shape[1] for batch in run.batches()] == [16, 16, 16, 32, 32, 48, 48, 56, 56, 56]
    refused(*new_run("large").arguments("data.train.start_size=32"), naming=["random_resized_crop that is at least"])
