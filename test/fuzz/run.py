"""Fuzzes the parsers, from sound files of each format.

    jobs/setup.sh fuzz && PYTHONPATH=test:bench python test/fuzz/run.py [--seconds 60] [TARGET ...]

An input that breaks one is kept in the working folder, as fuzz-TARGET-*.
"""

import argparse
import gzip
import io
import os
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import safetensors.torch
import torch
from clouds import on_sphere, write_cloud
from scipy.io import savemat
from support import ROOT, picture
from traffic import csv_lines, make_town, make_tracks, write_vector_map


def saved(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def tar_file(out):
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("long/" * 30 + "name"))


def seeds(scratch):
    """By target."""
    image, weights = picture(0, 40, 24), torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(weights.parameters(), momentum=0.9)
    checkpoint = {"epoch": 1, "state_dict": weights.state_dict(), "optimizer": optimizer.state_dict()}
    images = [saved(lambda out, f=form, o=options: image.save(out, f, **o)) for form, options in IMAGE_FORMS]
    volume = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    table = np.array([(1, "n01", 0)], [(name, "O") for name in ("ID", "WNID", "children")])
    write_vector_map(scratch, make_town())
    cloud = {
        kind: [write_cloud(scratch / f"c.{kind}", on_sphere(0, 5)).read_bytes()]
        for kind in ("xyz", "pcd", "ply", "npy")
    }
    cloud["pcd"].append(COMPRESSED_PCD)
    cloud["ply"].append(TEXT_PLY)
    return cloud | {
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
        "imagelist": [b'path,label\r\n"a b.jpg",1\nc.png 2\n'],
        "scene": ["\n".join(csv_lines(make_tracks(0))).encode()],
        "map": [next(scratch.rglob("*.xml")).read_bytes()],
    }


IMAGE_FORMS = [
    ("JPEG", {}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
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
