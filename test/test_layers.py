"""Dependencies point down the table of docs/architecture.md."""

import re

from support import ROOT

LAYERS = [
    *("app", "lib/families", "lib/bench", "lib/predict", "lib/train", "lib/family", "lib/graph", "lib/data"),
    *("lib/weights", "lib/nn", "lib/ops", "lib/comm", "lib/device", "lib/report"),
    *("data_hdf5", "lib/imaging", "lib/formats", "lib/core"),
]
ONLY_IN = {
    "mpi.h": "lib/comm/",
    "hdf5.h": "data_hdf5/library.h",
    "oneapi/": "lib/ops/conv/onednn.cpp",
    "tiffio.h": "lib/formats/",
    "nccl.h": "lib/comm/nccl_communicator.cpp",
    **dict.fromkeys(("cuda", "ATen/cuda/", "c10/cuda/"), "lib/device/cuda.cpp"),
}


def layer_of(path):
    return next(i for i, layer in enumerate(LAYERS) if path.startswith(layer + "/"))


def includes():
    for top in ("app", "lib", "data_hdf5"):
        for path in [*(ROOT / top).rglob("*.h"), *(ROOT / top).rglob("*.cpp")]:
            for bracket, name in re.findall(r'^#include ([<"])([^>"]+)', path.read_text(), re.MULTILINE):
                yield str(path.relative_to(ROOT)), name, bracket == '"'


def test_no_file_includes_a_higher_layer_or_another_family():
    ours = [(path, name) for path, name, is_ours in includes() if is_ours]
    assert len(ours) > 200
    for path, name in ours:
        assert layer_of(name) >= layer_of(path), f"{path} includes {name}"
        if path.startswith("lib/families/"):
            assert not name.startswith(("lib/train/", "lib/predict/", "lib/bench/")), (
                f"{path} must register through lib/family alone"
            )
        if name.startswith("lib/families/") and path != "app/main.cpp":
            assert path.split("/")[:3] == name.split("/")[:3], f"{path} includes {name}"


def test_libraries_stay_behind_their_layers():
    for path, name, _ in includes():
        if name.startswith(("torch/", "ATen/", "c10/")):
            assert layer_of(path) <= LAYERS.index("lib/device"), f"{path} includes {name}"
        for header, place in ONLY_IN.items():
            assert not name.startswith(header) or path.startswith(place), f"{path} includes {name}"
