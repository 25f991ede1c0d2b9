"""Writes fields as users have them, and computes their metrics with NumPy."""

import h5py
import numpy as np
import xarray


def drifting(steps, *grid, seed=0):
    """[steps, grid...]: a random pattern that moves along its last axis, far from 0."""
    pattern = np.random.default_rng(seed).normal(size=grid)
    return np.stack([280 + 3 * np.roll(pattern, step, -1) for step in range(steps)]).astype(np.float32)


def write_hdf5(path, arrays, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
    return path


def write_weather(path, hours, values, encoding=None, **others):
    """`values` is [time, latitude, longitude] around the globe. xarray counts the time from each file's first step."""
    _, rows, columns = values.shape
    coordinates = {
        "time": np.datetime64("2020-02-28T00", "ns") + np.array(hours) * np.timedelta64(1, "h"),
        "lat": ("lat", np.linspace(80, -60, rows), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(columns) * 360 / columns, {"units": "degrees_east"}),
    }
    data = xarray.Dataset({"t2m": (tuple(coordinates), values, {"units": "K"}), **others}, coordinates)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.to_netcdf(path, engine="netcdf4", encoding={"t2m": encoding or {}})
    return path


def metrics_of(predicted, truth, latitudes=None):
    """Both are [samples, channels, grid...], with any latitudes along the grid's first axis."""
    error = predicted.astype(float) - truth
    truth, axes = np.where(np.isnan(error), np.nan, truth.astype(float)), tuple(range(2, truth.ndim))
    squares = np.nanmean(error**2, axes)
    by_field = {
        "rmse": np.sqrt(squares),
        "mae": np.nanmean(np.abs(error), axes),
        "relative_l2": np.sqrt(squares / np.nanmean(truth**2, axes)),
        "vrmse": np.sqrt(squares / (np.nanvar(truth, axes, ddof=1) + 1e-7)),
    }
    if latitudes is not None:
        cosines = np.cos(np.radians(latitudes))
        by_field["latitude_rmse"] = np.sqrt(np.nanmean((cosines / cosines.mean())[:, None] * error**2, axes))
    return {name: values.mean() for name, values in by_field.items()}
