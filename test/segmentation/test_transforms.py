"""What the loader feeds to ISDNet, against NumPy and torchvision."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import trainer
from torchvision.transforms import InterpolationMode, functional


@pytest.fixture
def load(new_run, tmp_path, write_scenes):
    """Gives one scene, and many training samples of it as (image, mask)."""

    def load_samples(size, *settings, count=24):
        (scene,) = write_scenes(tmp_path / "source", [size]).values()
        trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "data", "--classes", 3)
        train = {"steps": 1, "micro_batch": count, "replacement": True}
        recipe = {
            "family": "segmentation",
            "data": {"path": str(tmp_path / "data"), "train": {"crop": 32}},
            "train": train,
        }
        (batch,) = new_run(recipe=recipe).train(*settings, traced=True).batches()
        return scene, list(zip(batch["images"].numpy(), batch["masks"].numpy(), strict=True))

    return load_samples


def test_crops_are_mixed_where_they_can_be_and_image_and_mask_go_together(load):
    (image, mask), samples = load((290, 60), "data.train.flip=true", "data.train.largest_class=0.5", "data.bands=[3,1]")
    windows = np.lib.stride_tricks.sliding_window_view(image[:, :, [2, 0]], (32, 32, 2))[:, :, 0]
    places = set()
    for found, labels in samples:
        ((way, y, x),) = [
            (way, *place) for way in (1, -1) for place in np.argwhere((windows == found[:, ::way]).all((2, 3, 4)))
        ]
        np.testing.assert_equal(labels[:, ::way], mask[y : y + 32, x : x + 32])
        assert np.bincount(labels[labels < 255]).max() < 0.5 * (labels < 255).sum()
        places.add((way, y, x))
    assert len(places) > 20
    assert {way for way, _, _ in places} == {1, -1}


@pytest.mark.parametrize("degrees", [90, 180, 131.5])
def test_rotation_and_padding(load, degrees):
    (image, mask), ((found, labels), _) = load(
        (26, 30), "data.train.rotate=1", f"data.train.rotate_degrees=[{degrees},{degrees}]", count=2
    )
    turned = functional.rotate(torch.from_numpy(image).permute(2, 0, 1).float(), -degrees, InterpolationMode.BILINEAR)
    assert np.abs(found[:26, :30] - turned.permute(1, 2, 0).numpy()).max() < 1
    np.testing.assert_equal(
        labels[:26, :30], functional.rotate(torch.from_numpy(mask)[None], -degrees, fill=255)[0].numpy()
    )
    assert (labels[26:] == 255).all()
    assert (labels[:, 30:] == 255).all()


def test_photometric_changes_leave_the_mask_and_one_sample_in_sixteen(load):
    (image, mask), samples = load((32, 32), "data.train.photometric=true", count=96)
    assert all((labels == mask).all() for _, labels in samples)
    changes = np.array([np.abs(found.astype(int) - image).mean() for found, _ in samples])
    assert 1 <= (changes == 0).sum() <= 15
    assert 10 < changes.mean() < 40


@pytest.mark.parametrize(("factor", "size"), [(0.5, (24, 20)), (1.25, (25, 30))])
def test_scaling_resizes_image_and_mask_together(load, factor, size):
    source = (round(size[0] / factor), round(size[1] / factor))
    (image, mask), ((found, labels), _) = load(source, f"data.train.scale=[{factor},{factor}]", count=2)
    resized = functional.resize(torch.from_numpy(image).permute(2, 0, 1).float(), size).permute(1, 2, 0).numpy()
    assert np.abs(found[: size[0], : size[1]] - resized).max() < 1.01
    nearest = functional.resize(torch.from_numpy(mask)[None], size, InterpolationMode.NEAREST_EXACT)[0].numpy()
    np.testing.assert_equal(labels[: size[0], : size[1]], nearest)
    assert (labels[size[0] :] == 255).all()


def test_crops_find_a_rare_class(new_run, tmp_path):
    mask = np.zeros((200, 200), np.uint8)
    mask[150, 37] = 1
    for folder in ("images", "masks"):
        (tmp_path / "source" / folder).mkdir(parents=True)
        Image.fromarray(mask).save(tmp_path / "source" / folder / "a.png")
    trainer("pack", "masks", tmp_path / "source", "-o", tmp_path / "data", "--classes", 2)
    data = {"path": str(tmp_path / "data"), "train": {"crop": 16, "rare_class_crops": 1}}
    run = new_run(recipe={"family": "segmentation", "data": data, "train": {"micro_batch": 100, "replacement": True}})
    places = run.train(traced=True).batches()[0]["masks"].nonzero()[:, 1:]
    assert 35 < len(places) < 65
    assert len(places.unique(dim=0)) > 25
