"""The scripts' ways of getting things, against stand-ins on this machine."""

import gzip
import hashlib
import os
import re
import shutil
import subprocess

import pytest
from support import ROOT, Run

FILES = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
TOOLS = "bash cat chmod curl cut dirname basename grep gzip id mkdir mv realpath rm sed sha256sum tail touch uname wget"


@pytest.fixture
def shell(tmp_path):
    """Runs the scripts' functions with no package manager on the PATH but those that the test puts in bin/."""
    if not shutil.which("curl"):
        pytest.skip("needs curl, to fetch from file: addresses")
    (tmp_path / "bin").mkdir()
    for tool in filter(shutil.which, TOOLS.split()):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    environment = {
        "PATH": str(tmp_path / "bin"),
        "LOCKSTEP_HOME": str(tmp_path / "home"),
        "LOCKSTEP_BUILD": str(tmp_path / "build"),
        "LOCKSTEP_FASHION_DIR": str(tmp_path / "system"),
        "LOCKSTEP_FASHION_URL": (tmp_path / "makers").as_uri(),
        "LOCKSTEP_MICROMAMBA_URL": (tmp_path / "release").as_uri(),
    }
    (tmp_path / "home").mkdir()
    prelude = "".join(f'. "{ROOT}/jobs/{name}.sh"; ' for name in ("env", "common", "conda", "fashion_mnist"))
    return lambda line: subprocess.run(
        ["bash", "-euc", prelude + line], env=environment, capture_output=True, text=True, check=False
    )


def write_program(path, body):
    path.write_text(f"#!{shutil.which('bash')}\n{body}\n")
    path.chmod(0o755)


def write_fashion(folder, content=b"clothes"):
    folder.mkdir()
    for name in FILES:
        (folder / name).write_bytes(gzip.compress(content))


FIND = (
    "".join(f"FASHION_SHA256[{name}]={hashlib.sha256(b'clothes').hexdigest()}; " for name in FILES)
    + "find_fashion_mnist"
)


def test_fashion_mnist_comes_from_the_first_source_that_is_sound(shell, tmp_path):
    assert shell(FIND).returncode == 1

    write_fashion(tmp_path / "makers", b"something else")
    done = shell(FIND)
    assert (done.returncode, "wrong checksum" in done.stderr) == (1, True)

    shutil.rmtree(tmp_path / "makers")
    write_fashion(tmp_path / "makers")
    assert shell(FIND).stdout.strip() == str(tmp_path / "home/fashion-mnist")

    write_fashion(tmp_path / "system")
    assert shell(FIND).stdout.strip() == str(tmp_path / "system")


def test_a_downloaded_micromamba_is_run_only_if_its_checksum_is_right(shell, tmp_path):
    write_program(tmp_path / "release", 'mkdir -p "$4"; touch "$4/made"')
    done = shell("create_environment")
    assert (done.returncode, "SHA-256" in done.stderr) == (1, True)
    assert not list(tmp_path.glob("home/bin/*")) + list(tmp_path.glob("home/env-*"))

    checksum = hashlib.sha256((tmp_path / "release").read_bytes()).hexdigest()
    assert shell(f"MICROMAMBA_SHA256={checksum}; create_environment").returncode == 0
    assert list(tmp_path.glob("home/env-*/made"))


@pytest.mark.parametrize("installer", ["mamba", "conda"])
def test_an_installed_manager_is_used_and_a_failed_attempt_is_repeated(shell, tmp_path, installer):
    write_program(tmp_path / "bin" / installer, 'mkdir -p "$4"; touch "$4/half"; echo no space left; exit 1')
    done = shell("create_environment")
    assert (done.returncode, "no space left" in done.stderr) == (1, True)
    write_program(tmp_path / "bin" / installer, 'mkdir "$4"; touch "$4/whole"')
    assert shell("create_environment; create_environment").returncode == 0
    assert [path.name for path in tmp_path.glob("home/env-*/[!.]*")] == ["whole"]


def test_set_up_chooses_cuda_by_the_gpu_and_its_driver_and_remembers(shell, tmp_path):
    def choose(wish=""):
        line = f'LOCKSTEP_CUDA={wish}; chosen=$(choose_cuda); remember_cuda "$chosen"; echo "$chosen"'
        return shell(line).stdout.strip()

    def forget():
        (tmp_path / "build/cuda-version").unlink()

    assert choose() == "0"
    write_program(tmp_path / "bin/nvidia-smi", '[ "$1" = --list-gpus ] && echo "GPU 0: A100" || echo 550.54.15')
    assert [choose(), choose(13), choose(), choose(1), choose(0), choose()] == [
        "12.9",
        "13.0",
        "13.0",
        "13.0",
        "0",
        "0",
    ]
    forget()
    (tmp_path / "bin/nvidia-smi").unlink()
    assert [choose(1), choose()] == ["13.0", "13.0"]
    assert shell('[ "$LOCKSTEP_ENV" = "$(lockstep_environment 13.0)" ]').returncode == 0
    assert "libtorch=2.10.0=cuda130_mkl*" in shell("lockstep_packages 13.0").stdout
    assert "must be 0, 1, 12 or 13" in shell("LOCKSTEP_CUDA=yes choose_cuda").stderr


@pytest.mark.long
def test_the_bundle_is_small_and_has_a_working_mpi_and_the_libraries(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    subprocess.run([ROOT / "jobs/bundle.sh", tmp_path / "bundle.tar.xz"], check=True)
    assert (tmp_path / "bundle.tar.xz").stat().st_size <= 50 << 20
    subprocess.run(["tar", "-xf", "bundle.tar.xz"], cwd=tmp_path, check=True)

    def on_node(line):
        bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
        script = ["bash", "-ec", f". lockstep/jobs/env.sh; {line}"]
        return subprocess.run(script, cwd=tmp_path, env=bare, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert sorted(on_node("mpirun --oversubscribe -np 2 printenv OMPI_COMM_WORLD_RANK").split()) == ["0", "1"]
    assert "not found" not in on_node("ldd lockstep/bundled/lib/*.so*")
    # NCCL must find the node's own libibverbs, which has the drivers.
    assert not list((tmp_path / "lockstep/bundled/lib").glob("libibverbs*"))
    assert "/bundled/rdma" not in on_node(
        "cp -r lockstep/bundled/rdma own; export LD_LIBRARY_PATH=$PWD/own; . lockstep/jobs/env.sh; "
        "ldd lockstep/bundled/lib/libmpi.so"
    )
    # A library that the trainer comes to need must be added to jobs/bundle.py.
    listing = subprocess.check_output(["readelf", "--dynamic", shutil.which("trainer")], text=True)
    of_the_node = re.compile(r"lib(torch|c10|cu|nccl|nv|dnnl|g?omp|pthread|[cm]\.|dl\.|rt\.)")
    needed = [name for name in re.findall(r"Shared library: \[(.*)\]", listing) if not of_the_node.match(name)]
    assert len(needed) > 8
    assert [name for name in needed if not (tmp_path / "lockstep/bundled/lib" / name).exists()] == []


@pytest.mark.long
def test_the_quickstart_reaches_its_score(tmp_path):
    if not os.environ.get("LOCKSTEP_TEST_DATA"):
        pytest.skip("trains on the real Fashion-MNIST: set LOCKSTEP_TEST_DATA")
    no_makers = {"LOCKSTEP_FASHION_URL": (tmp_path / "absent").as_uri()}
    subprocess.run(
        [ROOT / "jobs/quickstart.sh"], cwd=tmp_path, env=os.environ | no_makers, stdin=subprocess.DEVNULL, check=True
    )
    if (tmp_path / "runs/generated").exists():
        pytest.skip("Fashion-MNIST is neither on this system nor among its packages")
    summary = Run(tmp_path / "runs/fashion", {}).summary()
    assert (summary["ranks"], summary["val"]["samples"]) == (2, 10_000)
    assert summary["val"]["top1"] >= 0.90
