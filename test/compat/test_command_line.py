"""Every released command, flag, setting and output key exists. New ones may be added."""

import shutil
from pathlib import Path

import pytest
from compat.command_line import LISTS, released, settings_of


@pytest.mark.parametrize("name", LISTS)
def test_everything_in_the_released_list_exists(name, tmp_path):
    assert released(name)
    assert sorted(released(name) - set(LISTS[name](tmp_path))) == []


def test_the_check_notices_a_removed_setting(tmp_path):
    """Renames a setting in a copy of the program, which is much quicker than building one without the setting."""
    program = Path(shutil.copy(shutil.which("trainer"), tmp_path))
    program.write_bytes(program.read_bytes().replace(b"train.slow_timeout_seconds", b"train.some_other_long_name"))
    expected = {line for line in released("settings") if line.startswith("points ")}
    assert expected - set(settings_of("points", program)) == {"points train.slow_timeout_seconds = 3600.0"}
