import shutil
import subprocess
from dataclasses import dataclass

import pytest
from support import ROOT, VISIBLE_GPUS, trainer


@dataclass
class Gpu:
    """Options for `trainer()` and `Run.train()` that put the ranks on GPUs."""

    cards: int
    simulated: bool

    def options(self, ranks=None, *, shared=False, family="classification"):
        """With `shared`, all ranks see one card. Otherwise ranks share cards only if there are too few."""
        if self.simulated:
            seen = {"LOCKSTEP_SIMULATED_GPUS": "1"} if shared else {}
            return {"ranks": ranks, "program": "simulated_trainer", "env": seen}
        visible = (VISIBLE_GPUS or ",".join(map(str, range(self.cards)))).split(",")
        program = "test_trainer" if family == "ragged" else "trainer"
        if not shared and (ranks or 1) > self.cards:
            program = (str(ROOT / "test/gpu/as-own-host"), program)
        return {
            "ranks": ranks,
            "program": program,
            "env": {"CUDA_VISIBLE_DEVICES": ",".join(visible[: 1 if shared else None])},
        }


def count_cards():
    """By the driver's tool, so that a trainer which cannot use a card fails the tests instead of skipping them."""
    if VISIBLE_GPUS == "" or not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False).stdout
    cards = sum(line.startswith("GPU") for line in listing.splitlines())
    return min(cards, len(VISIBLE_GPUS.split(","))) if VISIBLE_GPUS else cards


@pytest.fixture(scope="session", params=["simulated", "cuda"])
def gpu(request):
    if request.param == "simulated":
        return Gpu(8, simulated=True)
    if not count_cards():
        pytest.skip("needs a GPU")
    if "CUDA" not in trainer("--version").stdout:
        pytest.skip("needs a build for GPUs: LOCKSTEP_CUDA=1")
    return Gpu(count_cards(), simulated=False)
