import fcntl
import gc
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from machine_load import why_busy
from support import TINY, Run, trainer, write_image_folder

torch.set_num_threads(1)
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share the cores, so a thread that waits must not spin.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption("--phase", choices=("parallel", "timing"), help="run only the tests of one phase of test/run.sh")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "quiet_machine" in item.fixturenames:
            item.add_marker("timing")
    if phase := config.getoption("phase"):
        is_left_out = {item: bool(item.get_closest_marker("timing")) != (phase == "timing") for item in items}
        config.hook.pytest_deselected(items=[item for item in items if is_left_out[item]])
        items[:] = [item for item in items if not is_left_out[item]]
    # A long test that started last would leave the other workers idle.
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    gc.freeze()  # Otherwise each garbage collection walks through all of PyTorch's modules.


@pytest.fixture(autouse=True)
def seed_torch():
    """A test must draw the same numbers whichever tests its worker has run before."""
    torch.manual_seed(0)


@pytest.fixture
def quiet_machine():
    """Skips the test if other work is using the cores before it starts, or just after it has failed."""
    if why_busy() and (reason := why_busy()):  # The first measurement may see the previous test's processes exit.
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (Exception, pytest.fail.Exception):
        if "quiet_machine" in item.fixturenames and (reason := why_busy()):
            pytest.skip(f"the test failed, but {reason}")
        raise


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """shared_folder(name, fill) calls fill(folder) once for all tests and workers. No test may change the folder."""
    root = tmp_path_factory.getbasetemp()
    root = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "shared"
    root.mkdir(exist_ok=True)

    def get(name, fill):
        folder, complete = root / name, root / f"{name}.complete"
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def reference_run(shared_folder):
    """A finished run to compare with. All tests that pass the same arguments share it, so none may change it."""

    def get(*settings, recipe=TINY, **options):
        name = hashlib.sha256(repr((settings, recipe, sorted(options.items()))).encode()).hexdigest()[:16]
        folder = shared_folder(name, lambda folder: Run(folder / "run", recipe).train(*settings, **options))
        return Run(folder / "run", recipe)

    return get


@pytest.fixture
def new_run(tmp_path):
    return lambda name="run", recipe=TINY: Run(tmp_path / name, recipe)


@pytest.fixture
def photos(tmp_path):
    write_image_folder(tmp_path / "photos/train")
    write_image_folder(tmp_path / "photos/val", each=2)
    return tmp_path / "photos"


@pytest.fixture
def packed(shared_folder, tmp_path):
    """The test's own copy of generated 16 x 16 images in 7 classes: 38 to train on in three shards, 21 to validate."""
    sizes = [f"data.generated.{key}={value}" for key, value in TINY["data"]["generated"].items()]

    def pack(folder):
        trainer("pack", "generated", "classification", "-o", folder / "packed", "--shard-samples", 16, *sizes)

    return shutil.copytree(shared_folder("generated", pack) / "packed", tmp_path / "packed")


@pytest.fixture(scope="session")
def real_data(shared_folder):
    """Gives the folder of one real data set, unpacking it if need be."""

    def find(name):
        root = os.environ.get("LOCKSTEP_TEST_DATA")
        if not root:
            pytest.skip(f"needs the real data set {name}: set LOCKSTEP_TEST_DATA")
        if (Path(root) / name).is_dir():
            return Path(root) / name
        (archive,) = Path(root).glob(f"{name}.tar*")
        return shared_folder(name, lambda to: subprocess.run(["tar", "-xf", archive, "-C", to], check=True)) / name

    return find
