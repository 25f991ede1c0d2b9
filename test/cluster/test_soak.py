import pytest
from soak import soak


@pytest.mark.long
def test_every_restart_after_a_kill_works_and_ends_in_the_same_bits(tmp_path):
    assert "has the unbroken run's hash" in soak(tmp_path, kills=8, seed=3)
