"""Runs the programs that test our CUDA kernels, which are in kernels/."""

import os
import re
import subprocess

from support import ROOT


def test_the_kernels_match_libtorch(gpu):
    program = "simulated_kernel_tests" if gpu.simulated else "gpu_kernel_tests"
    env = os.environ | gpu.options()["env"]
    done = subprocess.run([program], capture_output=True, text=True, env=env, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "is not used" not in done.stderr
    if gpu.simulated:  # The test that removes each barrier must have reached them all.
        source = "".join(path.read_text() for path in (ROOT / "lib/ops/gpu").glob("*.cu*"))
        assert int(re.search(r"(\d+) barriers", done.stdout)[1]) == source.count("__syncthreads()")
