"""Clouds and meshes, through `trainer inspect`."""

import io
import json

import numpy as np
import pytest
from clouds import as_text, on_sphere, pcd, ply, read_geometry, write_cloud
from support import inspect_each, refused, trainer

POINTS = on_sphere(0, 41) * np.float32([1, 20, 300])
FACES = [(0, 1, 2), (3, 4, 5, 6), (40, 1, 7)]
TEXT = as_text(POINTS)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def assert_reads_as(path, scratch, points, triangles=0):
    result = scratch / f"{path.parent.name}-{path.name}.json"
    trainer("inspect", path, "--json", result)
    assert_describes(json.loads(result.read_text()), path, points, triangles)


def assert_describes(found, path, points, triangles=0):
    finite = points[np.isfinite(points).all(1)].astype(float)
    assert [found[key] for key in ("points", "dropped", "triangles")] == [
        len(finite),
        len(points) - len(finite),
        triangles,
    ], path
    for key in ("min", "max", "mean"):
        np.testing.assert_allclose(found[key], getattr(finite, key)(0), rtol=1e-12, atol=1e-10, err_msg=str(path))


CLOUDS = {
    "plain.xyz": TEXT,
    "spreadsheet.TXT": b"\xef\xbb\xbfid,X,Y,Z\r\n"
    + b"".join(b"5," + line.replace(b" ", b",") + b"\r\n" for line in TEXT.splitlines()),
    "normals.xyz": b"# x y z and normals\n" + as_text(np.hstack([POINTS, POINTS])).replace(b" ", b"\t"),
    "float32.npy": npy(POINTS),
    "by-column.npy": npy(np.asfortranarray(POINTS.astype(">f8"))),
    **{f"{data}.pcd": pcd(POINTS, data) for data in ("ascii", "binary", "binary_compressed")},
}
MESHES = {
    **{f"{form}.ply": ply(POINTS, FACES, form) for form in ("ascii", "binary_little_endian", "binary_big_endian")},
    "plain.off": b"OFF\n41 3 0\n" + TEXT + b"3 0 1 2\n4 3 4 5 6\n3 40 1 7 255 0 0\n",
    "joined.off": b"OFF41 3 0\n" + TEXT + b"3 0 1 2\n4 3 4 5 6\n3 40 1 7\n",
    "plain.obj": b"".join(b"v " + line + b"\n" for line in TEXT.splitlines())
    + b"vn 0 0 1\nf 1 2 3\nf 4//1 5//1 6//1 \\\n 7//1\nf -1/1 2/1 8/1\n",
}


@pytest.mark.parametrize("name", CLOUDS | MESHES)
def test_a_file_reads_whole_and_is_refused_when_cut(tmp_path, name):
    path, data = tmp_path / name, (CLOUDS | MESHES)[name]
    path.write_bytes(data)
    assert_reads_as(path, tmp_path, POINTS, 4 if name in MESHES else 0)
    # Where no header has a count, only a cut within a line can show.
    within_a_line = data.index(b"\n", len(data) // 2) + 5
    for size in (0, 3, within_a_line if path.suffix in (".xyz", ".TXT", ".obj") else len(data) * 2 // 3):
        path.write_bytes(data[:size])
        refused("inspect", path, naming=[name])


@pytest.mark.parametrize("name", [name for name in CLOUDS | MESHES if name.endswith((".pcd", ".ply", ".off", ".npy"))])
@pytest.mark.parametrize("claim", [b"99", b"2000000000"])
def test_a_header_that_claims_too_much_is_refused(tmp_path, name, claim):
    data = (CLOUDS | MESHES)[name]
    for before in (b"POINTS ", b"vertex ", b"OFF\n", b"OFF", b"'shape': ("):
        data = data.replace(before + b"41", before + claim)
    (tmp_path / name).write_bytes(data)
    refused("inspect", tmp_path / name, naming=[name])


@pytest.mark.parametrize("suffix", [".xyz", ".npy", ".h5", ".pcd", ".ply"])
def test_points_that_are_not_finite_are_dropped_and_counted(tmp_path, suffix):
    points = POINTS.copy()
    points[3], points[9, 1], points[40, 2] = np.nan, np.nan, -np.inf
    assert_reads_as(write_cloud(tmp_path / f"scan{suffix}", points), tmp_path, points)
    refused("inspect", write_cloud(tmp_path / f"blind{suffix}", points * np.nan), naming=["blind", "no points"])


@pytest.mark.parametrize(
    ("name", "data", "parts"),
    [
        ("word.xyz", b"1 2 3\n4 five 6\n", ["word.xyz:2", "five"]),
        ("sheet.txt", b"1,2,3\n,,\nnone,5,6\n", ["sheet.txt:3", "none"]),
        ("flat.npy", npy(POINTS[:, :2]), ["[41, 2]"]),
        ("objects.npy", npy(np.array([[{}] * 3])), ["type"]),
        ("far.obj", b"v 0 0 0\nv 1 0 0\nf 1 2 3\n", ["far.obj:3", "2 vertices"]),
        ("far.ply", ply(POINTS, [(0, 1, 41)]), ["vertex 41"]),
        ("text.h5", TEXT, ["HDF5"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_faults_are_named(tmp_path, name, data, parts):
    (tmp_path / name).write_bytes(data)
    refused("inspect", tmp_path / name, naming=[name, *parts])


@pytest.mark.parametrize(
    ("name", "count"), [("formats-pcd", 10), ("formats-ply", 8), ("completion-samples", 24), ("modelnet10", 128)]
)
def test_real_files_read_as_numpy_reads_them(real_data, tmp_path, name, count):
    paths = [path for path in real_data(name).rglob("*") if path.suffix in (".pcd", ".ply", ".off")]
    assert len(paths) == count
    for path, found in zip(paths, inspect_each(paths, tmp_path), strict=True):
        assert_describes(found, path, *read_geometry(path))
