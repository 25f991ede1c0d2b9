"""Times torchvision's JPEG pipeline on one core: baseline_data.py VARIANT SETTINGS.json RESULT.json

pillow  Pillow decodes and transforms, as in the reference script.
tensor  torchvision.io decodes, and its v2 transforms work on uint8 tensors.

Both start from files in memory and stop at a uint8 batch, where the trainer's loader stops too.
"""

import io
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from PIL import Image
from shards import read_images
from torchvision import transforms
from torchvision.io import decode_image
from torchvision.transforms import v2


def make_pipeline(variant: str, settings: dict[str, Any]) -> Any:
    def with_pillow(file: NDArray[Any]) -> Image.Image:
        return Image.open(io.BytesIO(file.data)).convert("RGB")

    def with_torchvision(file: NDArray[Any]) -> Any:
        return decode_image(torch.from_numpy(file), mode="RGB")

    library = transforms if variant == "pillow" else v2
    steps = [library.RandomResizedCrop(settings["data.train.random_resized_crop"]), library.RandomHorizontalFlip()]
    if jitter := settings["data.train.color_jitter"]:
        steps.append(library.ColorJitter(*jitter))
    ends = [with_pillow, *steps, transforms.PILToTensor()] if variant == "pillow" else [with_torchvision, *steps]
    return transforms.Compose(ends)


def main(variant: str, settings_file: str, result_file: str) -> None:
    torch.set_num_threads(1)
    settings = json.loads(Path(settings_file).read_text())
    files = itertools.cycle(read_images(Path(settings["data.path"]) / "train")[0])
    pipeline = make_pipeline(variant, settings)
    pipeline(next(files))
    start = time.perf_counter()
    for _ in range(settings["bench.steps"]):
        torch.stack([pipeline(file) for file in itertools.islice(files, settings["train.micro_batch"])])
    rate = settings["bench.steps"] * settings["train.micro_batch"] / (time.perf_counter() - start)
    Path(result_file).write_text(json.dumps({"samples_per_second": rate}))


if __name__ == "__main__":
    main(*sys.argv[1:])
