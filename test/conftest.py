import os
import subprocess
from pathlib import Path

import pytest
import torch
from support import TINY, Run, trainer, write_image_folder

torch.set_num_threads(1)


@pytest.fixture
def new_run(tmp_path):
    return lambda name="run", recipe=TINY: Run(tmp_path / name, recipe)


@pytest.fixture
def photos(tmp_path):
    write_image_folder(tmp_path / "photos/train")
    write_image_folder(tmp_path / "photos/val", each=2)
    return tmp_path / "photos"


@pytest.fixture
def packed(tmp_path):
    """Generated 16 x 16 images in 7 classes: 38 to train on in three shards, and 21 to validate on."""
    sizes = [f"data.generated.{key}={value}" for key, value in TINY["data"]["generated"].items()]
    trainer("pack", "generated", "classification", "-o", tmp_path / "packed", "--shard-samples", 16, *sizes)
    return tmp_path / "packed"


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Gives the folder of one real data set, unpacking it if need be."""

    def find(name):
        root = os.environ.get("LOCKSTEP_TEST_DATA")
        if not root:
            pytest.skip(f"needs the real data set {name}: set LOCKSTEP_TEST_DATA")
        if (Path(root) / name).is_dir():
            return Path(root) / name
        scratch = tmp_path_factory.mktemp("real")
        (archive,) = Path(root).glob(f"{name}.tar*")
        subprocess.run(["tar", "-xf", archive, "-C", scratch], check=True)
        return scratch / name

    return find
