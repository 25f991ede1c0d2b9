"""The package, outside the checkout, and a family that is built against it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, Run, assert_same_tensors, trainer


def in_shell(script, folder):
    """With nothing of the checkout on the PATH."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("LOCKSTEP_")}
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=kept | {"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    build = Path(shutil.which("trainer")).parent.parent
    subprocess.run(["cpack", "--config", build / "CPackConfig.cmake", "-B", folder / "made"], check=True)
    shutil.unpack_archive(next(folder.glob("made/lockstep-*.tar.gz")), folder, filter="tar")
    return next(folder.glob("lockstep-*")).rename(folder / "prefix")


def test_the_package_trains_from_its_own_recipes_and_scripts(unpacked, tmp_path):
    small = "data.path=synthetic train.steps=2 data.generated.val_samples=8"
    output = in_shell(
        f"""{unpacked}/share/lockstep/jobs/setup.sh; . {unpacked}/share/lockstep/jobs/env.sh
        command -v trainer; trainer --version
        $LOCKSTEP_ROOT/jobs/train_cpu.sbatch -f $LOCKSTEP_ROOT/config/classification/fashion.yaml -o run {small}""",
        tmp_path,
    )
    assert all(word in output for word in (f"{unpacked}/bin/trainer", "LibTorch 2.", "MPI", "finished 2 steps"))


def test_the_example_family_builds_outside_the_tree_and_learns(unpacked, tmp_path):
    assert len((ROOT / "examples/regression/regression.cpp").read_text().splitlines()) < 150
    in_shell(
        f""". {unpacked}/share/lockstep/jobs/env.sh; cp -r $LOCKSTEP_ROOT/examples/regression .
        CC=clang CXX=clang++ cmake -S regression -B build -G Ninja -DCMAKE_PREFIX_PATH={unpacked}
        cmake --build build""",
        tmp_path,
    )
    options, runs = {"program": tmp_path / "build/regression_trainer", "cwd": tmp_path}, []
    for ranks in (1, 2):
        trainer("-f", "regression/recipe.yaml", "-o", f"on{ranks}", "train.reproducible=true", ranks=ranks, **options)
        runs.append(Run(tmp_path / f"on{ranks}", {}))
    assert runs[1].summary()["val"]["rmse"] < 0.1
    assert_same_tensors(runs[1].tensors(), runs[0].tensors(), 0)
    (tmp_path / "table.csv").write_text("y,x2,x1,x0\n0.25,0.5,0.5,0\n")
    trainer("pack", "table", "table.csv", "-o", "data", **options)
    trainer("predict", "--ckpt", runs[1].latest, "table.csv", "-o", "out", **options)
    assert float((tmp_path / "out/table.txt").read_text()) == pytest.approx(0.25, abs=0.15)
