"""Patches and their augmentation against NumPy and SciPy. A range of one value takes the chance out of a step."""

import numpy as np
import pytest
from shard_files import read_split
from support import refused, trainer
from volume_steps import CHANGES, warp
from volumes import make_case, write_nnunet

STEPS = ["rotate", "scale", "noise", *CHANGES]
RECIPE = {
    "family": "volume",
    "model": {"width": 1},
    "data": {"train": {step: [0, 1, 1] for step in STEPS} | {"mirror": False, "foreground": 0}},
    "train": {"steps": 1, "global_batch": 8, "micro_batch": 8, "replacement": True, "threads": 1},
}


@pytest.fixture
def draw(tmp_path, new_run):
    """Gives the packed case, and the images and labels that training saw."""

    def patches(case, *settings):
        trainer("pack", "decathlon", write_nnunet(tmp_path / "source", {"a": case}), "-o", tmp_path / "data")
        batches = new_run(recipe=RECIPE).train(f"data.path={tmp_path / 'data'}", *settings, traced=True).batches()
        return read_split(tmp_path / "data/train")["a"], *(
            np.concatenate([batch[key] for batch in batches]) for key in ("images", "labels")
        )

    return patches


@pytest.mark.parametrize(
    ("size", "degrees", "factors"),
    [((12, 20, 16), [25] * 3, 0.8), ((16, 24, 40), [-9] * 3, 1.4), ((4, 20, 16), [130, 0, 0], [1, 1.2, 1.2])],
)
def test_rotation_and_scaling(draw, size, degrees, factors):
    factor = np.max(factors)
    steps = [f"data.train.rotate=[1,{degrees[0]},{degrees[0]}]", f"data.train.scale=[1,{factor},{factor}]"]
    case, images, labels = draw(make_case(0, size), *steps)
    image, truth = warp(case["image"], case["labels"], size, degrees, factors)
    np.testing.assert_allclose(images[0], image, atol=2e-4)
    np.testing.assert_equal(labels[0], truth.clip(0))


@pytest.mark.parametrize("step", CHANGES)
def test_a_change_of_intensity(draw, step):
    value = {"contrast": 1.25, "low_resolution": 0.625}.get(step, 0.9)
    case, images, labels = draw(make_case(0), f"data.train.{step}=[1,{value},{value}]")
    changed = [image for image in images if not np.array_equal(image, case["image"])]
    assert 0 < len(changed) < 8 if step in ("blur", "low_resolution") else len(changed) == 8
    np.testing.assert_allclose(changed[0][0], CHANGES[step](case["image"][0], value), atol=1e-4)
    assert (labels == case["labels"]).all()


def test_noise_has_its_deviation_and_spares_what_is_outside(draw):
    image, truth = make_case(0, (20, 28, 24))
    image[:, :8] = image[:, 8:, :14, :12] = truth[:8] = truth[8:, :14, :12] = 0
    case, images, _ = draw((image, truth), "data.train.noise=[1,0.07,0.07]")
    noise, inside = (images - case["image"])[:, 0], case["labels"] >= 0
    assert (noise[:, inside].mean(), noise[:, inside].std()) == pytest.approx((0, 0.07), abs=1e-3)
    assert not noise[:, ~inside].any()
    assert not np.array_equal(noise[0], noise[1])


def test_all_flips_occur_and_chances_hold(draw):
    case, images, labels = draw(
        make_case(0), "data.train.mirror=true", "data.train.brightness=[0.25,2,2]", "train.steps=25"
    )
    flips = {tuple(axis for axis in range(3) if bits >> axis & 1): 0 for bits in range(8)}
    factors = [image.max() / case["image"].max() for image in images]
    for image, truth, factor in zip(images, labels, factors, strict=True):
        (axes,) = (axes for axes in flips if np.array_equal(np.flip(image[0], axes), factor * case["image"][0]))
        np.testing.assert_equal(np.flip(truth, axes), case["labels"])
        flips[axes] += 1
    assert min(flips.values()) > 10
    assert 30 < factors.count(2) < 70


@pytest.mark.parametrize(("batch", "forced"), [(1, 0), (2, 1), (4, 1), (8, 3), (9, 3)])
def test_the_last_slots_of_the_global_batch_are_centred_on_foreground(draw, batch, forced):
    image, truth = make_case(0, (7, 60, 70), labels=())
    truth[3, 40, 68] = 1
    truth[3, 10:20, 10:20] = 2
    sizes = [f"train.global_batch={batch}", "train.micro_batch=1", "train.steps=12", "data.patch=[12,8,8]"]
    case, images, labels = draw((image, truth), "data.train.foreground=0.33", *sizes)
    # Along z the volume is too short, so the patch starts 3 before it.
    centres = labels[:, 6, 4, 4].reshape(12, batch)
    assert list((centres > 0).all(0)) == [False] * (batch - forced) + [True] * forced
    if forced:
        assert set(centres[:, -1]) == {1, 2}
        expected = np.pad(case["image"][0, :, 36:44, 64:], [(3, 2), (0, 0), (0, 2)])
        np.testing.assert_equal(images[labels[:, 6, 4, 4] == 1][0, 0], expected)


def test_a_step_that_makes_no_sense_is_refused(new_run):
    for setting in (
        "data.train.gamma=[2,1,1]",
        "data.train.blur=[0.5,2,1]",
        "data.patch=[4,4,4]",
        "data.regions=a=1,7",
    ):
        refused(*new_run(recipe=RECIPE).arguments("data.path=synthetic", setting), naming=[setting.split("=")[0]])
