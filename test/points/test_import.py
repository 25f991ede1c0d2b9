"""`pack points` and `pack meshes`."""

import json

import h5py
import numpy as np
import pytest
from clouds import as_text, on_sphere, ply, write_cloud
from support import manifest, refused, trainer


def read_split(split):
    """{name: (views, target, category)}, by h5py and docs/formats.md."""
    samples, categories = {}, manifest(split)["attributes"]["class_names"]
    for shard in manifest(split)["shards"]:
        with h5py.File(split / shard["file"], locking=False) as file:
            for row in file["samples"][:]:
                views, ends, target, name = (
                    file[f"data/{f}"][row[f"{f}.offset"] :][: row[f"{f}.shape"].prod()].reshape(row[f"{f}.shape"])
                    for f in ("input", "view_ends", "target", "name")
                )
                samples[name.tobytes().decode()] = (np.split(views, ends[:-1]), target, categories[row["category"]])
    return samples


def write_pairs(folder, count, seed=0, roles=("input", "gt")):
    """In every format."""
    pairs = {}
    for i in range(count):
        suffix = [".xyz", ".txt", ".npy", ".h5", ".pcd", ".ply"][i % 6]
        clouds = on_sphere(seed + i, 130 + i), on_sphere(seed + i + 50, 200)
        for role, cloud in zip(roles, clouds, strict=True):
            write_cloud(folder / role / f"shape{i}{suffix}", cloud)
        pairs[f"shape{i}"] = ([clouds[0]], clouds[1], "all")
    return pairs


def under(folder, pairs):
    return {f"{folder}/{name}": pair for name, pair in pairs.items()}


def test_pu1k_keeps_its_test_split_and_holds_out_another(tmp_path):
    train, test = write_pairs(tmp_path / "PU1K/train", 20), write_pairs(tmp_path / "PU1K/test", 3, seed=100)
    for ranks in (1, 3):
        trainer("pack", "points", tmp_path / "PU1K", "-o", tmp_path / f"data{ranks}", ranks=ranks)
    found = {split: read_split(tmp_path / "data3" / split) for split in ("train", "val", "test")}
    assert [len(split) for split in found.values()] == [18, 2, 3]
    np.testing.assert_equal(found["train"] | found["val"], under("train", train))
    np.testing.assert_equal(found["test"], under("test", test))
    for split in found:
        assert (
            manifest(tmp_path / "data1" / split)["content_hash"] == manifest(tmp_path / "data3" / split)["content_hash"]
        )


def test_pcn_has_views_and_categories(tmp_path):
    root, expected = tmp_path / "PCN", {}
    kinds = {"02691156": "airplane", "04379243": "table"}
    for number, (split, kind) in enumerate((split, kind) for split in ("train", "val", "test") for kind in kinds):
        views = [on_sphere(10 * number + i, 40 + i) for i in range({"train": 8}.get(split, 1))]
        for i, view in enumerate(views):
            write_cloud(root / split / "partial" / kind / ("m.pcd" if split == "test" else f"m/{i:02}.pcd"), view)
        write_cloud(root / split / "complete" / kind / "m.pcd", target := on_sphere(number, 150))
        expected.setdefault(split, {})[f"{split}/{kind}/m"] = (views, target, kinds[kind])
    lists = {"train": ["m", "lost"], "val": ["m"], "test": ["m"]}
    (root / "PCN.json").write_text(
        json.dumps([{"taxonomy_id": k, "taxonomy_name": v} | lists for k, v in kinds.items()])
    )
    refused("pack", "points", root, "-o", tmp_path / "refused", naming=[".pcd has 40 points", "--min-points"])
    assert (
        "2 models without files" in trainer("pack", "points", root, "-o", tmp_path / "data", "--min-points", 1).stdout
    )
    np.testing.assert_equal({split: read_split(tmp_path / "data" / split) for split in expected}, expected)


def test_pu_gcn_patches_and_test_folders(tmp_path):
    sets = {size: on_sphere(size, 5 * size).reshape(5, size, 3) for size in (256, 1024)}
    (tmp_path / "PU1K/train").mkdir(parents=True)
    with h5py.File(tmp_path / "PU1K/train/pu1k.h5", "w") as file:
        for size, patches in sets.items():
            file.create_dataset(f"poisson_{size}", data=patches, compression="gzip")
    test = write_pairs(tmp_path / "PU1K/test/input_2048", 2, roles=("input_2048", "gt_8192"))
    trainer("pack", "points", tmp_path / "PU1K", "-o", tmp_path / "data", "--val-share", 0)
    expected = {f"train/pu1k.h5[{i}]": ([sets[256][i]], sets[1024][i], "all") for i in range(5)}
    np.testing.assert_equal(read_split(tmp_path / "data/train"), expected)
    found = read_split(tmp_path / "data/test")
    np.testing.assert_equal([found[name][:2] for name in sorted(found)], [pair[:2] for pair in test.values()])


def test_scans_lose_their_nan_points_and_can_be_normalised(tmp_path):
    scan, shape = (np.float64(on_sphere(seed, 200)) * 30 + [4e5, 6e6, 80] for seed in (0, 1))
    scan[::20] = np.nan
    write_cloud(tmp_path / "scans/partial/a.xyz", scan)
    write_cloud(tmp_path / "scans/complete/a.npy", shape)
    pack = ["pack", "points", tmp_path / "scans", "-o", tmp_path / "data"]
    assert "dropped_points: 10" in trainer(*pack, "--normalise", "true").stdout
    ((view,), target, _), centre = read_split(tmp_path / "data/train")["a"], shape.mean(0)
    radius = np.linalg.norm(shape - centre, axis=1).max()
    np.testing.assert_allclose(view, (scan[~np.isnan(scan[:, 0])] - centre) / radius, atol=1e-6)
    np.testing.assert_allclose(target, (shape - centre) / radius, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "data", "parts"),
    [
        ("input/shape0.xyz", b"", ["no points"]),
        ("input/shape0.xyz", as_text(on_sphere(0, 5)), ["5 points", "128"]),
        ("input/shape0.xyz", as_text(np.ones((200, 3))), ["one place"]),
        ("gt/shape5.ply", ply(on_sphere(0, 200))[:-40], ["197 of the 200"]),
        ("input/alone.xyz", as_text(on_sphere(0, 200)), ["no target"]),
        ("input/shape0.ply", ply(on_sphere(0, 200)), ["shape0.xyz"]),
    ],
    ids=["empty", "small", "no extent", "cut", "unpaired", "twice"],
)
def test_a_bad_cloud_is_named_and_nothing_looks_packed(tmp_path, name, data, parts):
    write_pairs(tmp_path / "source", 6)
    (tmp_path / "source" / name).write_bytes(data)
    refused("pack", "points", tmp_path / "source", "-o", tmp_path / "data", naming=[name, *parts], ranks=2)
    assert not list(tmp_path.glob("data/*/manifest.json"))


def test_meshes_are_sampled_evenly_by_area(tmp_path):
    """A square of side 3 in three unequal triangles, and one of side 1 above it."""
    corners = [(0, 0, 0), (3, 0, 0), (3, 3, 0), (2.9, 3, 0), (0, 3, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
    for i in range(10):
        (folder := tmp_path / "meshes" / ("roof", "shelf")[i % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{i}.ply").write_bytes(ply(np.array(corners) * (1 + i), [(0, 1, 2, 3, 4), (5, 6, 7, 8)]))
    trainer("pack", "meshes", tmp_path / "meshes", "-o", tmp_path / "data", "--input-points", 5000, "--val-share", 0.2)
    train, val = (read_split(tmp_path / "data" / split) for split in ("train", "val"))
    assert sorted(category for _, _, category in val.values()) == ["roof", "shelf"]
    assert len(train | val) == 10
    for (view,), target, _ in val.values():
        assert np.linalg.norm(target, axis=1).max() == pytest.approx(1)
        assert not set(map(tuple, view)) & set(map(tuple, target))
        for cloud, count in ((view, 5000), (target, 20000)):
            in_mesh = (cloud - target.min(0)) / np.ptp(target[:, 2])
            cells = np.histogramdd(in_mesh, [[-0.1, 1, 2, 3.1]] * 2 + [[-1e-5, 1e-5, 0.99999, 1.00001]])[0]
            assert cells.sum() == count
            assert [*cells[:, :, 0].flat, cells[0, 0, 2]] == pytest.approx(
                [count / 10] * 10, abs=5 * (count / 10) ** 0.5
            )

    write_cloud(tmp_path / "meshes/roof/cloud.ply", on_sphere(0, 200))
    refused("pack", "meshes", tmp_path / "meshes", "-o", tmp_path / "other", naming=["cloud.ply", "no faces"])


@pytest.mark.parametrize(
    ("kind", "name", "sizes"), [("points", "completion-samples", [8, 1]), ("meshes", "modelnet10", [115, 13])]
)
def test_real_folders_pack(real_data, tmp_path, kind, name, sizes):
    trainer("pack", kind, real_data(name), "-o", tmp_path)
    assert [manifest(tmp_path / split)["samples"] for split in ("train", "val")] == sizes
