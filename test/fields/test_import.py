"""`trainer pack fields` and `trainer inspect` against NumPy, xarray and the netCDF library."""

import csv

import h5py
import netCDF4
import numpy as np
import pytest
from field_files import drifting, write_hdf5, write_weather
from shard_files import read_records
from support import json_of, manifest, refused, trainer

RANDOM = np.random.default_rng(0)


def values(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def pack(source, *flags, split="train", **options):
    """Returns the split's frames by field, its attributes, and the log."""
    data = source.parent / "data"
    output = trainer("pack", "fields", source, "-o", data, *flags, **options).stdout
    records = read_records(data / split)
    fields = {key: np.stack([record[key] for record in records]) for key in records[0] if key != "name"}
    return fields, manifest(data / split)["attributes"], output


def test_the_public_netcdf_files_have_their_values(real_data, tmp_path):
    folder = real_data("fields") / "formats-netcdf"
    rows = list(csv.DictReader((folder / "expected.tsv").open(), delimiter="\t"))
    refused("inspect", folder / "geocat/uv300.nc", naming=["classic netCDF", "nccopy -k nc4"])
    found = {
        name: json_of(tmp_path, "inspect", folder / name) for name in {r["file"] for r in rows} - {"geocat/uv300.nc"}
    }
    for row in (row for row in rows if row["file"] in found):
        own = found[row["file"]]["variables"][row["variable"]]
        assert ["x".join(map(str, own["shape"])), own["stored"], str(own["missing"])] == [
            row[key] for key in ("shape", "stored", "missing")
        ]
        assert [own[key] for key in ("min", "max", "mean")] == pytest.approx(
            [float(row[key]) for key in ("min", "max", "mean")], rel=2e-6
        )


def test_packed_and_missing_values_are_those_of_the_netcdf_library(tmp_path):
    stored = RANDOM.integers(-100, 100, (3, 4, 5))
    kinds = {
        "scaled": ("i2", {"scale_factor": 0.5, "add_offset": 10.0, "_FillValue": stored[0, 0, 0]}),
        "unsigned": ("i1", {"_Unsigned": "true", "scale_factor": 2.0, "_FillValue": -1}),
        "limited": ("f4", {"valid_range": np.float32([-50, 50]), "missing_value": np.float32([7, 8])}),
        "bounded": ("i4", {"valid_min": np.int32(0)}),
        "unwritten": ("f8", {}),
    }
    with netCDF4.Dataset(tmp_path / "kinds.nc", "w") as file:
        for name, size in zip(("time", "y", "x"), stored.shape, strict=True):
            file.createDimension(name, size)
        for name, (kind, attributes) in kinds.items():
            variable = file.createVariable(
                name, kind, ("time", "y", "x"), fill_value=attributes.pop("_FillValue", None)
            )
            variable.set_auto_maskandscale(False)
            variable[: 2 if name == "unwritten" else 3] = stored[: 2 if name == "unwritten" else 3]
            variable.setncatts(attributes)
        file.createVariable("turned", "f4", ("time", "x", "y"))[:] = stored.transpose(0, 2, 1)
    with netCDF4.Dataset(tmp_path / "kinds.nc") as file:
        expected = np.stack([file[name][:].astype(float).filled(np.nan) for name in kinds], 1)
    fields, attributes, _ = pack(tmp_path / "kinds.nc", "--inputs", ", ".join(kinds), "--targets", "turned")
    np.testing.assert_array_equal(fields["inputs"], expected)
    np.testing.assert_array_equal(fields["targets"][:, 0], stored)
    assert attributes["input_mean"] == pytest.approx(np.nanmean(expected, (0, 2, 3)))
    assert attributes["input_std"] == pytest.approx(np.nanstd(expected, (0, 2, 3)))


def test_files_join_where_their_times_continue_and_nowhere_else(tmp_path):
    series = drifting(40, 5, 8)
    hours = {
        "train/b.nc": range(6),
        "train/a.nc": [6, 7, 8, 20, 21, 22],
        "train/c.nc": range(30, 34),
        "valid/d.nc": range(34, 40),
    }
    for number, (name, own) in enumerate(hours.items()):
        encoding = {"dtype": "int16", "scale_factor": 0.001 * (number + 1), "add_offset": 280, "_FillValue": -32767}
        write_weather(tmp_path / "source" / name, own, series[own], encoding, height=(("lat", "lon"), series[0] - 280))
    fields, attributes, _ = pack(
        tmp_path / "source", "--inputs", "height,t2m", "--next-step", "--shard-samples", 5, ranks=2
    )
    in_order = [*range(9), 20, 21, 22, *range(30, 34)]
    np.testing.assert_allclose(fields["inputs"][:, 0], series[in_order], atol=3e-3)
    np.testing.assert_array_equal(fields["inputs"][7, 1], series[0] - 280)
    assert fields["step"].tolist() == [*range(9), *range(3), *range(4)]
    changes = np.diff(fields["inputs"][:, 0].astype(float), axis=0)[fields["step"][1:] > 0]
    assert attributes["target_std"] == pytest.approx([changes.std()])
    assert (attributes["periodic"], attributes["latitude_axis"], attributes["interval"]) == ([False, True], 0, 3600)

    recipe = ["bench", "data", "family=fields", f"data.path={tmp_path / 'data'}", "bench.steps=1"]
    refused(*recipe, "data.history=9", naming=["data.history is 9", "at most 9 time steps"])


def write_the_well(path, samples=2):
    density, velocity, wall = values(samples, 4, 6, 5), values(samples, 4, 6, 5, 2), values(6)
    arrays = {"t0_fields/density": density, "t0_fields/wall": wall, "t1_fields/velocity": velocity}
    arrays |= {"dimensions/time": np.arange(4.0), "dimensions/x": np.arange(6.0), "dimensions/y": np.arange(5.0)}
    with h5py.File(write_hdf5(path, arrays | {"boundary_conditions/x_periodic/mask": np.ones(6, bool)}), "a") as file:
        file.create_group("t2_fields").attrs["field_names"] = []
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        file["boundary_conditions/x_periodic"].attrs.update(bc_type="PERIODIC", associated_dims=["x"])
        file["t0_fields"].attrs["field_names"], file["t1_fields"].attrs["field_names"] = (
            ["wall", "density"],
            ["velocity"],
        )
        for name in list(arrays)[:3]:
            varies = "wall" not in name
            file[name].attrs.update(sample_varying=varies, time_varying=varies, dim_varying=[True, varies])
    constant = np.broadcast_to(wall[:, None], density.shape)
    return np.stack([density, velocity[..., 0], velocity[..., 1], constant], 2).reshape(-1, 4, 6, 5)


def test_the_well_needs_no_names(tmp_path):
    frames = {split: write_the_well(tmp_path / f"set/data/{split}/a.hdf5") for split in ("train", "valid", "test")}
    fields, attributes, output = pack(tmp_path / "set", "--next-step", split="val")
    np.testing.assert_array_equal(fields["inputs"], frames["valid"])
    assert (fields["step"].tolist(), attributes["periodic"]) == ([0, 1, 2, 3] * 2, [True, False])
    assert attributes["input_mean"] == pytest.approx(frames["train"].mean((0, 2, 3), float))
    assert "warning" not in output


def pdebench_1d():
    data = values(10, 7, 9)
    return {"tensor": data, "x-coordinate": np.arange(9.0), "t-coordinate": np.arange(8.0)}, "tensor", data[:, :, None]


def pdebench_flow():
    density, speed = values(10, 5, 5, 5), values(10, 5, 5, 5)
    coordinates = {"x-coordinate": np.arange(5.0), "y-coordinate": np.arange(5.0), "t-coordinate": np.arange(6.0)}
    return {"density": density, "Vx": speed} | coordinates, "density,Vx", np.stack([density, speed], 2)


def pdebench_groups():
    data, arrays = values(10, 4, 6, 6, 2), {}
    for i, own in enumerate(data):
        arrays |= {f"{i:04}/data": own} | {
            f"{i:04}/grid/{axis}": np.arange(n) / 3 for axis, n in zip("txy", own.shape, strict=False)
        }
    return arrays, "data", np.moveaxis(data, -1, 2)


def pdebench_incompressible():
    velocity, force = values(10, 4, 16, 16, 2), values(10, 16, 16, 2)
    both = np.concatenate([velocity, np.broadcast_to(force[:, None], velocity.shape)], -1)
    return (
        {"velocity": velocity, "force": force, "t": np.tile(np.arange(4.0), (10, 1))},
        "force,velocity",
        np.moveaxis(both, -1, 2),
    )


@pytest.mark.parametrize("make", [pdebench_1d, pdebench_flow, pdebench_groups, pdebench_incompressible])
def test_pdebenchs_series_need_only_their_names(tmp_path, make):
    arrays, names, expected = make()
    source = write_hdf5(tmp_path / "set.hdf5", arrays, compression="lzf", shuffle=True)
    fields, _, _ = pack(source, "--inputs", names, "--next-step", "--val-first", 0.1)
    np.testing.assert_array_equal(fields["inputs"], expected[1:].reshape(-1, *expected.shape[2:]))
    assert fields["step"].tolist() == list(range(expected.shape[1])) * 9
    assert len(read_records(tmp_path / "data/val")) == expected.shape[1]


def test_pdebenchs_darcy_flow(tmp_path):
    arrays = {"nu": values(5, 6, 6), "tensor": values(5, 1, 6, 6), "x-coordinate": values(6), "y-coordinate": values(6)}
    fields, _, _ = pack(write_hdf5(tmp_path / "darcy.hdf5", arrays), "--inputs", "nu", "--targets", "tensor")
    np.testing.assert_array_equal(fields["targets"], arrays["tensor"])


def test_fourcastnets_years_stay_apart(tmp_path):
    years = {name: values(3, 2, 9, 16) for name in ("train/1979", "train/1980", "test/2016", "out_of_sample/2018")}
    for name, data in years.items():
        write_hdf5(tmp_path / f"era5/{name}.h5", {"fields": data})
    fields, _, output = pack(tmp_path / "era5", "--inputs", "fields", "--next-step")
    np.testing.assert_array_equal(fields["inputs"], np.concatenate([years["train/1979"], years["train/1980"]]))
    assert fields["step"].tolist() == [0, 1, 2] * 2
    assert [text in output for text in ("as tcxy", "--axes", "2018.h5: left out")] == [True] * 3


def test_cosmoflows_cubes_are_one_sample_a_file(tmp_path):
    cubes, numbers = RANDOM.integers(0, 99, (3, 8, 8, 8, 4), np.int16), values(3, 4)
    for i in range(3):
        write_hdf5(tmp_path / f"cubes/{i}.h5", {"x": cubes[i], "y": numbers[i]})
    fields, attributes, _ = pack(tmp_path / "cubes", "--inputs", "x", "--targets", "y")
    np.testing.assert_array_equal(fields["inputs"], np.moveaxis(cubes, -1, 1))
    assert (fields["targets"].tolist(), attributes["task"]) == (numbers.tolist(), "numbers")


def test_axes_are_given_and_one_series_is_split_in_time(tmp_path):
    data = values(4, 5, 10)
    source = write_hdf5(tmp_path / "one.h5", {"u": data})
    fields, _, output = pack(source, "--inputs", "u", "--next-step", "--axes", "XYT", "--val-last", 0.3, split="val")
    np.testing.assert_array_equal(fields["inputs"][:, 0], np.moveaxis(data, -1, 0)[7:])
    assert "warning" not in output


def test_a_finer_grid_becomes_a_split_of_its_own(tmp_path):
    for name, side in (("train", 4), ("val", 4), ("val8", 8)):
        write_hdf5(tmp_path / f"set/{name}.h5", {"x": values(3, side, side), "y": values(3, side, side)})
    fields, _, output = pack(tmp_path / "set", "--inputs", "x", "--targets", "y", split="val8")
    assert (fields["inputs"].shape, len(read_records(tmp_path / "data/val"))) == ((3, 1, 8, 8), 3)
    assert "becomes the split val8" in output


@pytest.mark.parametrize(
    ("flags", "naming"),
    [
        ("--targets y", ["--inputs is missing", "trainer inspect"]),
        ("--inputs x", ["--targets", "--next-step"]),
        ("--inputs X --targets y", ["no variable 'X'", "other, "]),
        ("--inputs x --targets x", ["named twice"]),
        ("--inputs x --targets other", ["'other'", "grid"]),
        ("--inputs x --targets short", ["short", "--axes"]),
        ("--inputs x --targets words", ["words", "numbers"]),
        ("--inputs x --targets void", ["void", "no valid value"]),
        ("--inputs x --targets y --axes nxq", ["--axes", "nxq"]),
        ("--inputs x --next-step --axes nxy", ["no two time steps"]),
        ("--inputs x --targets y --val-last 2", ["--val-last", "between 0 and 1"]),
    ],
)
def test_mistakes_are_named(tmp_path, flags, naming):
    arrays = {"x": values(3, 4, 4), "y": values(3, 4, 4), "other": values(3, 5, 5), "short": values(2, 4, 4)}
    source = write_hdf5(tmp_path / "set.h5", arrays | {"words": [b"a"], "void": np.full((3, 4, 4), np.nan)})
    refused("pack", "fields", source, "-o", tmp_path / "data", *flags.split(), naming=naming)
    assert not (tmp_path / "data/train").exists()
