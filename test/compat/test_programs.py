"""Programs that were written for the release still build against the package, and train."""

import json

import pytest
from support import ROOT, Run, trainer

pytestmark = pytest.mark.long


def built(package, folder, target):
    build = package.configure_compat()
    package.build(build, target)
    return build / "frozen" / folder / target


def test_the_released_example_builds_and_learns(package, tmp_path):
    recipe = ROOT / "test/compat/frozen/regression/recipe.yaml"
    trainer("-f", recipe, "-o", tmp_path / "run", program=built(package, "regression", "regression_trainer"))
    assert Run(tmp_path / "run", {}).summary()["val"]["rmse"] < 0.1


def test_every_released_way_to_take_steps_gives_the_released_weights(package, tmp_path):
    trainer(tmp_path, ranks=2, program=built(package, "embedded", "embedded"))
    found = json.loads((tmp_path / "weights.json").read_text())
    released = json.loads((ROOT / "test/compat/release/embedded_weights.json").read_text())
    assert found.keys() == released.keys()
    for way, weights in found.items():
        assert weights == found["train"], way
        assert weights == pytest.approx(released[way], rel=0, abs=1e-7), way  # Another processor may round otherwise.
