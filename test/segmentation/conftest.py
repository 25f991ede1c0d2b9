import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_scenes():
    """Blocks of three classes and the ignored 255, each in a noisy colour. Gives {name: (image, mask)}."""

    def write(folder, sizes, seed=0, block=10):
        random = np.random.default_rng(seed)
        scenes = {}
        for part in ("images", "masks"):
            (folder / part).mkdir(parents=True)
        for number, (height, width) in enumerate(sizes):
            blocks = random.choice([0, 1, 2, 255], (height // block + 1, width // block + 1), p=[0.4, 0.3, 0.2, 0.1])
            mask = blocks.repeat(block, 0).repeat(block, 1)[:height, :width].astype(np.uint8)
            image = (np.eye(4)[mask.clip(0, 3), :3] * 150 + random.integers(0, 100, (height, width, 3))).astype(
                np.uint8
            )
            Image.fromarray(image).save(folder / f"images/scene{number}.png")
            Image.fromarray(mask).save(folder / f"masks/scene{number}.png")
            scenes[f"scene{number}"] = (image, mask)
        return scenes

    return write
