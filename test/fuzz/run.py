"""Fuzzes the parsers, from sound files of each format.

    jobs/setup.sh fuzz && PYTHONPATH=python:test:bench python test/fuzz/run.py [--seconds 60] [TARGET ...]

An input that breaks one is kept in the working folder, as fuzz-TARGET-*.
"""

import argparse
import gzip
import io
import json
import os
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import lockstep_export
import nibabel
import numpy as np
import safetensors.torch
import torch
from clouds import on_sphere, write_cloud
from PIL import Image
from scipy.io import savemat
from support import ROOT, picture
from torch import nn
from traffic import csv_lines, make_town, make_tracks, write_vector_map


def saved(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def tar_file(out):
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("long/" * 30 + "name"))


def as_json(*values):
    return [json.dumps(value).encode() for value in values]


def scenario(steps):
    """The columns of an Argoverse 2 scenario with two tracks, as read_parquet() in fuzz.cpp reads them."""
    rows = [("a", "a", step, step, 0) for step in range(steps)] + [("AV", "a", step, 3, step) for step in (48, 49)]
    return "\n".join(" ".join(map(str, column)) for column in zip(*rows, strict=True)).encode()


def lane_segment(number):
    return {
        "id": number,
        "is_intersection": False,
        "centerline": [{"x": 20 * number + x, "y": 0.5} for x in (0, 10, 20)],
        "predecessors": [number - 1],
        "successors": [number + 1],
        "left_neighbor_id": None,
        "right_neighbor_id": 3 - number,
    }


def exported_records(path):
    """The JSON records of an exported model, as read_exported_records() in fuzz.cpp reads them."""

    def shortened(tree):
        return {key: {} if key == "metadata" else value for key, value in tree.items()}

    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".json")]
        trees = [json.loads(archive.read(name), object_hook=shortened) for name in names]
    return "".join(
        f"{name.split('/', 1)[1]}\n{json.dumps(tree)}\n" for name, tree in zip(names, trees, strict=True)
    ).encode()


def seeds(scratch):
    """By target."""
    image, weights = picture(0, 40, 24), torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(weights.parameters(), momentum=0.9)
    checkpoint = {"epoch": 1, "state_dict": weights.state_dict(), "optimizer": optimizer.state_dict()}
    images = [saved(lambda out, f=form, o=options: image.save(out, f, **o)) for form, options in IMAGE_FORMS]
    volume = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    table = np.array([(1, "n01", 0)], [(name, "O") for name in ("ID", "WNID", "children")])
    masks = [Image.new(mode, (5, 3)) for mode in ("L", "P", "RGB")]
    write_vector_map(scratch, make_town())
    cloud = {
        kind: [write_cloud(scratch / f"c.{kind}", on_sphere(0, 5)).read_bytes()]
        for kind in ("xyz", "pcd", "ply", "npy")
    }
    cloud["pcd"].append(COMPRESSED_PCD)
    cloud["xyz"].append(b"// scan\n2\nTime;Easting;Northing;Height\n1;2,5;3;4\n2;#N/A;1;1\n")
    cloud["ply"].append(TEXT_PLY)
    layers, example = (
        [nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout()],
        (torch.ones(2, 1, 4, 4),),
    )
    models = scratch / "own.pt2", scratch / "plain.pt2"
    lockstep_export.save(
        nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 2)), example, models[0], nn.CrossEntropyLoss()
    )
    torch.export.save(torch.export.export(nn.Sequential(*layers, nn.Upsample(4, mode="bilinear")), example), models[1])
    return cloud | {
        "pt2": [path.read_bytes() for path in models],
        "graph": [exported_records(path) for path in models],
        "condition": [b"not max(1, batch.size()[2] // 2) % 4 == 0 or math.ceil(-L['x'].size()[3] / 2.5) ** 2 >= 7"],
        "yaml": [path.read_bytes() for path in (ROOT / "config").glob("*/small.yaml")] + [b"a: &a {b: 1}\nc: [*a, *a]"],
        "manifest": [(ROOT / "test/fixtures/v1/data/train/manifest.json").read_bytes()],
        "safetensors": [safetensors.torch.save(weights.state_dict(), {"a": "b"})],
        "torch": [
            saved(lambda out, z=z: torch.save(checkpoint, out, _use_new_zipfile_serialization=z)) for z in (0, 1)
        ],
        "mat": [saved(lambda out, z=z: savemat(out, {"synsets": table}, do_compression=z)) for z in (False, True)],
        "lzf": [b"\x02abc\xe0\x05\x02"],
        "tar": [saved(tar_file)[:3072]],
        "image": images[:3],
        "raster": images,
        "idx": [idx := struct.pack(">4B3I", 0, 0, 8, 3, 2, 2, 2) + bytes(8), gzip.compress(idx)],
        "nifti": [kind(volume, np.eye(4)).to_bytes() for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image)],
        "off": [b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"],
        "obj": [b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1/1 2//2 -1\n"],
        "imagelist": [
            b'path,label\r\n"a b.jpg",1\nc.png 2\n',
            b"A title\nid;file;ant;bee\n0;a.jpg;1;0\n",
            b"a.jpg cat\n",
        ],
        "predictions": [
            b"file,class,prob_a,prob_b\n1.jpg,a,0.7,0.3\n",
            b"id,label_0,label_1\n1,4,2\n",
            b"id;a;b\n1;0,5;2\n",
        ],
        "names": [b"a\tant\nb c, bee\n", b"ant\nbee\n"],
        "scene": ["\n".join(csv_lines(make_tracks(0))).encode()],
        "map": [next(scratch.rglob("*.xml")).read_bytes()],
        "scenario": [scenario(50), scenario(110)],
        "scenariomap": as_json({"lane_segments": {number: lane_segment(number) for number in (1, 2)}}),
        "classtable": [
            b"roof, #3C1098\nvoid, #9B9B9B\n",
            b"name;r;g;b\r\nroof;60;16;152\r\nbare land;132;41;246\r\n;;;\r\n",
            b"# label:color_rgb:parts:actions\nground:0,0,0::\nbox:5,1,3::\n",
            b"0 0 0\tground\n255 255 255\tbuilding",
            b'\xef\xbb\xbf0 "zone 1"\n255 void\n',
        ],
        "mask": [saved(lambda out, m=mask, f=form: m.save(out, f)) for mask in masks for form in ("PNG", "TIFF")]
        + [saved(lambda out: Image.new("F", (5, 3), 1).save(out, "TIFF"))],
        "flair": [
            b"../data/img/IMG_1.tif,../data/msk/MSK_1.tif\n",
            b'mask;image\r\n"D:\\msk\\MSK_1.tif";img/IMG_1.tif\r\n',
        ],
        "pcn": as_json([{"taxonomy_id": "02", "taxonomy_name": "chair", "train": ["a"], "val": ["b"]}]),
        "decathlon": as_json(NNUNET_DATASET, DECATHLON_DATASET),
        "folds": as_json([{"train": ["a"], "val": []}, {"train": [], "val": ["a"]}]),
        "results": as_json(
            {"resnet50": {"perf1": 5, "perf2": 9.5, "details2": BENCH_DETAILS}},
            {"of another program": {"perf1": 5, "details1": {"settings": 3}}},
        ),
        "override": [b"optimizer.lr=0.1", b"model.widths=[8, 16]"],
        "recipe": [
            b"net: {arch: resnet18}\ndataset: {test: {mean: [0.5]}}\ntrainer: {max_epoch: 3, lr_scheduler: %s}" % given
            for given in (
                b"{type: MultiStepLR, warmup_epochs: 1, kwargs: {milestones: [1, 2]}}",
                b"{type: CosineAnnealingWarmRestarts, kwargs: {T_0: 2, T_mult: 2}}",
            )
        ]
        + [b"experiment_name: LaneGcn\noptimizer: adamW\nnum_workers: 3\nlr: 0.001"],
    }


NNUNET_DATASET = {
    "channel_names": {"0": "CT"},
    "labels": {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3},
    "regions_class_order": [1, 2],
    "numTraining": 1,
    "file_ending": ".nii",
}
DECATHLON_DATASET = {
    "modality": {"0": "CT"},
    "labels": {"0": "background", "1": "liver"},
    "training": [{"image": "./imagesTr/a.nii", "label": "./labelsTr/a.nii"}],
}
BENCH_DETAILS = {"settings": {"train.global_batch": 8}, "system": {"hosts": 1}, "limit": "data"}
IMAGE_FORMS = [
    ("JPEG", {}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
    ("BMP", {}),
    ("TIFF", {}),
    ("TIFF", {"compression": "tiff_lzw"}),
]
COMPRESSED_PCD = (
    b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA binary_compressed\n"
    + struct.pack("<IIB3f", 13, 12, 11, 1, 2, 3)
)
TEXT_PLY = (
    b"ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\nelement face 1\n"
    b"property list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
)


def fuzz(target, samples, limit, scratch):
    corpus = scratch / f"corpus-{target}"
    corpus.mkdir()
    for number, sample in enumerate(samples):
        (corpus / str(number)).write_bytes(sample)
    limits = [limit, "-seed=1", "-timeout=20", "-rss_limit_mb=4096", "-malloc_limit_mb=4096"]
    env = os.environ | {"LOCKSTEP_FUZZ_TARGET": target, "TMPDIR": str(scratch), "ASAN_OPTIONS": "detect_leaks=0"}
    command = ["fuzz", *limits, f"-artifact_prefix=fuzz-{target}-", corpus]
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
    print(f"{target}:", done.stderr.splitlines()[-1] if done.returncode == 0 else done.stderr[-4000:], flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--runs", type=int, help="so many inputs for each instead")
    given = parser.parse_args()
    limit = f"-runs={given.runs}" if given.runs else f"-max_total_time={given.seconds}"
    with tempfile.TemporaryDirectory() as folder:
        by_target = seeds(Path(folder))
        passed = [fuzz(name, by_target[name], limit, Path(folder)) for name in given.targets or by_target]
    sys.exit(not all(passed))
