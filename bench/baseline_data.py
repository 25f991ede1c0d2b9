"""Times a Python loader on one core: baseline_data.py VARIANT SETTINGS.json RESULT.json

pillow  Pillow decodes and transforms, as in the reference script.
tensor  torchvision.io decodes, and its v2 transforms work on uint8 tensors.
scipy   NumPy and SciPy augment a volume that is no larger than the patch, so that no filtered voxel is wasted.

All start from memory and stop at a batch, where the trainer's loader stops too.
"""

import io
import itertools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from shards import read_images
from torchvision import transforms
from torchvision.io import decode_image
from torchvision.transforms import v2
from volume_steps import augment


def make_pipeline(variant: str, settings: dict[str, Any]) -> Any:
    def with_pillow(file: NDArray[Any]) -> Image.Image:
        return Image.open(io.BytesIO(file.data)).convert("RGB")

    def with_torchvision(file: NDArray[Any]) -> Any:
        return decode_image(torch.from_numpy(file), mode="RGB")

    library = transforms if variant == "pillow" else v2
    steps = [library.RandomResizedCrop(settings["data.train.random_resized_crop"]), library.RandomHorizontalFlip()]
    if jitter := settings["data.train.color_jitter"]:
        steps.append(library.ColorJitter(*jitter))
    if settings["data.train.trivial_augment"]:
        steps.append(library.TrivialAugmentWide())
    ends = [with_pillow, *steps, transforms.PILToTensor()] if variant == "pillow" else [with_torchvision, *steps]
    return transforms.Compose(ends)


def make_source(variant: str, settings: dict[str, Any]) -> Callable[[], torch.Tensor]:
    if variant != "scipy":
        files = itertools.cycle(read_images(Path(settings["data.path"]) / "train")[0])
        pipeline = make_pipeline(variant, settings)
        return lambda: pipeline(next(files))
    random = np.random.default_rng(0)
    image = random.standard_normal((settings["model.channels"], *settings["data.patch"]), np.float32)
    labels = (np.indices(image.shape[1:])[0] * settings["model.classes"] // image.shape[1]).astype(np.int8)
    return lambda: torch.from_numpy(augment(image, labels, settings, random)[0])


def main(variant: str, settings_file: str, result_file: str) -> None:
    torch.set_num_threads(1)
    settings = json.loads(Path(settings_file).read_text())
    next_sample = make_source(variant, settings)
    next_sample()
    start = time.perf_counter()
    for _ in range(settings["bench.steps"]):
        torch.stack([next_sample() for _ in range(settings["train.micro_batch"])])
    rate = settings["bench.steps"] * settings["train.micro_batch"] / (time.perf_counter() - start)
    Path(result_file).write_text(json.dumps({"samples_per_second": rate}))


if __name__ == "__main__":
    main(*sys.argv[1:])
