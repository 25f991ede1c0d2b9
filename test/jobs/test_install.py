"""The package, outside the checkout, and a family that is built against it."""

import subprocess

import pytest
from compat.package import Package, build_folder, in_shell
from support import ROOT, Run, assert_same_tensors, trainer


@pytest.fixture
def package(shared_folder):
    return Package(shared_folder)


def files_in(folder):
    return {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}


def test_a_staged_installation_has_the_headers_of_the_package(package, tmp_path):
    """Installing twice must not touch the generated headers, or programs would rebuild."""
    prefix = tmp_path / "a prefix"
    staged = tmp_path / "stage" / prefix.relative_to("/") / "include/lockstep"
    install = [
        "cmake",
        "-E",
        "env",
        f"DESTDIR={tmp_path}/stage",
        "cmake",
        "--install",
        build_folder(),
        "--prefix",
        prefix,
    ]
    subprocess.run(install, check=True)
    assert not prefix.exists()
    expected = {name: path.read_bytes() for name, path in files_in(package.headers).items()}
    assert {name: path.read_bytes() for name, path in files_in(staged).items()} == expected

    times = {path: path.stat().st_mtime_ns for path in files_in(staged).values()}
    subprocess.run(install, check=True)
    assert {path: path.stat().st_mtime_ns for path in times} == times


def test_the_package_trains_from_its_own_recipes_and_scripts(package, tmp_path):
    unpacked = package.prefix
    small = "data.path=synthetic train.steps=2 data.generated.val_samples=8"
    output = in_shell(
        f"""{unpacked}/share/lockstep/jobs/setup.sh; . {unpacked}/share/lockstep/jobs/env.sh
        command -v trainer; trainer --version
        $LOCKSTEP_ROOT/jobs/train_cpu.sbatch -f $LOCKSTEP_ROOT/config/classification/fashion.yaml -o run {small}""",
        tmp_path,
    )
    assert all(word in output for word in (f"{unpacked}/bin/trainer", "LibTorch 2.", "MPI", "finished 2 steps"))


@pytest.mark.long
def test_the_example_family_builds_outside_the_tree_and_learns(package, tmp_path):
    assert len((ROOT / "examples/regression/regression.cpp").read_text().splitlines()) < 150
    build = package.configure(package.prefix / "share/lockstep/examples/regression")
    package.build(build, "all")
    recipe = build.parent / "source/recipe.yaml"
    options, runs = {"program": build / "regression_trainer", "cwd": tmp_path}, []
    for ranks in (1, 2):
        trainer("-f", recipe, "-o", f"on{ranks}", "train.reproducible=true", ranks=ranks, **options)
        runs.append(Run(tmp_path / f"on{ranks}", {}))
    assert runs[1].summary()["val"]["rmse"] < 0.1
    assert_same_tensors(runs[1].tensors(), runs[0].tensors(), 0)

    # LibTorch's own batch norm and dropout must keep the promise too.
    layers = ["train.reproducible=true", "model.batch_norm=true", "model.dropout=0.1", "train.micro_batch=16"]
    hashes = set()
    for ranks in (1, 2, 3):
        trainer("-f", recipe, "-o", f"layers{ranks}", *layers, "train.steps=20", ranks=ranks, **options)
        run = Run(tmp_path / f"layers{ranks}", {})
        assert run.weights()["norm.num_batches_tracked"] == 20
        hashes.add(run.summary()["weights_hash"])
    assert len(hashes) == 1

    (tmp_path / "table.csv").write_text("y,x2,x1,x0\n0.25,0.5,0.5,0\n")
    trainer("pack", "table", "table.csv", "-o", "data", **options)
    trainer("predict", "--ckpt", runs[1].latest, "table.csv", "-o", "out", **options)
    assert float((tmp_path / "out/table.txt").read_text()) == pytest.approx(0.25, abs=0.15)
