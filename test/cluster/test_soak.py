import pytest
from soak import RECIPES, soak


@pytest.mark.long
@pytest.mark.parametrize("name", RECIPES)
def test_every_restart_after_a_kill_works_and_ends_in_the_same_bits(tmp_path, name):
    assert "has the unbroken run's hash" in soak(tmp_path, name, kills=8 if name == "classification" else 2, seed=3)
