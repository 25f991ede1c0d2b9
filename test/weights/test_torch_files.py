"""Files from the real torch.save, read through `trainer inspect`."""

import argparse
import json
import os
from collections import OrderedDict

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import refused, trainer

FORMATS = {"zip": {}, "legacy": {"_use_new_zipfile_serialization": False}, "protocol 5": {"pickle_protocol": 5}}


@pytest.fixture
def inspect(tmp_path):
    def describe(path):
        trainer("inspect", path, "--json", tmp_path / "found.json")
        return json.loads((tmp_path / "found.json").read_text())

    return describe


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def varied_tensors():
    shared = torch.randn(6, 50)
    kinds = (
        torch.float64,
        torch.float16,
        torch.bfloat16,
        torch.int64,
        torch.int32,
        torch.int16,
        torch.int8,
        torch.uint8,
        torch.bool,
    )
    return OrderedDict(
        {
            "conv.weight": torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last),
            "rows": shared[2:4],
            "turned": shared.T[::7],
        }
        | {"parameter": torch.nn.Parameter(torch.randn(70000)), "scalar": torch.tensor(3), "empty": torch.zeros(0, 2)}
        | {f"größe.{kind}": (shared * 9).to(kind) for kind in kinds}
    )


@pytest.mark.parametrize("form", FORMATS)
def test_state_dicts_however_they_are_wrapped(inspect, tmp_path, form):
    tensors = varied_tensors()
    save_file(
        {key: value.detach().contiguous().clone() for key, value in tensors.items()}, tmp_path / "plain.safetensors"
    )
    expected = inspect(tmp_path / "plain.safetensors")
    assert expected["shapes"]["turned"] == [8, 6]

    circle = [1.5, None, True, 2**70, -300, b"bytes", {1, 2}, np.arange(3), argparse.Namespace(lr=0.1)]
    circle.append(circle)
    others = {
        "extras": circle,
        "code": MakesAFolder(tmp_path / "ran"),
        "best": torch.tensor(0.5),
        "optimizer": {"state": {0: torch.ones(1)}},
    }
    prefixed = {f"module.{key}": value for key, value in tensors.items()}
    wrapped = [others | {key: prefixed} for key in ("state_dict", "model", "model_state_dict", "module")]
    for contents in [tensors, *wrapped, {"model": {"state_dict": tensors}}]:
        torch.save(contents, tmp_path / "weights.pth", **FORMATS[form])
        assert inspect(tmp_path / "weights.pth") == expected
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_files_that_hold_no_whole_state_dict_are_refused(tmp_path, form):
    path = tmp_path / "weights.pth"
    torch.save(torch.nn.Linear(2, 2), path, **FORMATS[form])
    refused("inspect", path, naming=[path, "state_dict()"])
    torch.save(varied_tensors(), path, **FORMATS[form])
    whole = path.read_bytes()
    for length in (100, 900, len(whole) - 10):
        path.write_bytes(whole[:length])
        refused("inspect", path, naming=[path, "truncated"])
