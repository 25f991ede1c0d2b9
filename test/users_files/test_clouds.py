"""Point clouds and meshes as scanners, spreadsheets and MeshLab write them."""

import json

import numpy as np
from support import inspect_each, refused, trainer

POINTS = np.random.default_rng(0).normal(0, 1, (130, 3)).round(3) + np.array([400_000, 5_800_000, 40])


def rows(pattern):
    return "".join(pattern.format(n=n, x=x, y=y, z=z) for n, (x, y, z) in enumerate(POINTS))


def test_the_coordinates_of_a_text_cloud_are_found(tmp_path):
    texts = {
        "count.xyz": "//X Y Z\n130\n" + rows("{x} {y} {z}\n"),
        "scanner.pts": "130\n" + rows("{x} {y} {z} -1200 90 90 90\n"),
        "survey.csv": "Site 4,,,\nTime,Northing,Easting,Elevation (m)\n" + rows("{n},{y},{x},{z}\r\n,,,\r\n"),
        "sheet.csv": "id,x,y,z\n-,m,m,m\n" + rows("{n},{x},{y},{z}\n") + "Total,1,2,3\n",
        "gaps.tsv": "id\tname\tx\ty\tz\ti\n" + rows("{n}\t\t{x}\t{y}\t{z}\t5\n"),
        "comments.xyz": "# id x y z\n# all values in metres\n" + rows("{n} {x} {y} {z}\n"),
        "units.txt": "Scan 12 of 20 taken 2024\n% ID X [m] Y [m] Z [m]\n" + rows("{n} {x} {y} {z}\n"),
        "r.txt": '"x" "y" "z"\n' + rows('"{n}" {x} {y} {z}\n'),
        "pandas.csv": ",0,1,2\n" + rows("{n},{x},{y},{z}\n"),
        "german.txt": "Nr;Z;Y;X\n" + rows("{n};{z};{y};{x}\n").replace(".", ","),
        "commented.asc": "# exported\n# x y z\n" + rows("{x}\t{y}\t{z}\n") + "#DIV/0!\t1\t2\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, newline="")
    for name, found in zip(texts, inspect_each([tmp_path / name for name in texts], tmp_path), strict=True):
        assert (found["points"], found["dropped"]) == (130, name == "commented.asc"), name
        np.testing.assert_allclose([found["min"], found["max"]], [POINTS.min(0), POINTS.max(0)], rtol=0, atol=1e-6)


def test_faces_may_have_more_values_than_the_header_declares(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 3\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 1 0\n"
    (tmp_path / "mesh.ply").write_text(header + "3 0 1 2 192 192 192 255\n")
    log = trainer("inspect", tmp_path / "mesh.ply", "--json", tmp_path / "found.json").stdout
    assert json.loads((tmp_path / "found.json").read_text())["triangles"] == 1
    assert "8 fields where the header declares 4" in log
    (tmp_path / "mesh.ply").write_text(header + "3 0 1 3 192\n")
    refused("inspect", tmp_path / "mesh.ply", naming=["mesh.ply"])


def test_utm_coordinates_keep_their_detail_and_las_is_named(tmp_path, pack):
    for role in ("input", "gt"):
        (tmp_path / "source" / role).mkdir(parents=True)
        np.savetxt(tmp_path / "source" / role / "a.xyz", POINTS)
        (tmp_path / "source" / role / "b.las").write_bytes(b"LASF")
    packed = pack("points", tmp_path / "source", "--preview", tmp_path / "page.html")
    np.testing.assert_allclose(packed.records()[0]["input"], POINTS - POINTS.mean(0), atol=1e-6)
    assert "400000, 5800000, 40" in packed.log
    assert "b.las: skipped, because it is a LAS point cloud" in packed.warnings
    assert "(1 more like it)" in packed.warnings
