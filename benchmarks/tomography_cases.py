"""Inversions, for benchmarks and tests."""

from typing import Any

import numpy as np
import xarray as xr

from wavemake.traveltime import Picks, Points, Survey, arrival_times

CHECKERBOARD_RANGES = ((-10, 50), (30, 32), (100, 102))


def california_model(shape: tuple[int, ...]) -> dict[str, Any]:
    """The keys of the start model for the public California picks."""
    layers = [{"depth_km": z, "vp_km_s": v} for z, v in ((0, 4.5), (5, 5.7), (15, 6.3), (25, 6.8), (35, 7.8))]
    grid = {"depth_km": [-5, 35, shape[0]], "lat_deg": [-2, 0.5, shape[1]], "lon_deg": [-0.9, 0.9, shape[2]]}
    return {"layers": layers, "between_layers": "linear", "grid": grid}


def survey_of(events: np.ndarray, stations: np.ndarray, times: Any, spherical: bool = True) -> Survey:
    """With a P pick for each (event, station) of `times`."""
    event, station = np.indices(np.shape(times)).reshape(2, -1)
    none, count = np.full(event.size, -1), len(events)
    picks = Picks(event, station, none, none, np.zeros(event.size, np.int8), np.ravel(times), np.ones(event.size))
    named = [Points(np.arange(len(places)).astype(str), places) for places in (stations, events)]
    return Survey(spherical, named[0], named[1], np.zeros(count), np.zeros(count), np.ones(count), picks)


def checkerboard_models(shape: Any, ranges: Any = CHECKERBOARD_RANGES, anisotropy: float = 0) -> list[xr.Dataset]:
    """The start model and the true one. The patterns of xi and eta have squares twice as wide as that of speed."""
    parts = zip(("depth", "lat", "lon"), ranges, shape, strict=True)
    axes = {axis: xr.DataArray(np.linspace(a, b, n), dims=axis) for axis, (a, b), n in parts}
    depth, lat, lon = xr.broadcast(*axes.values())
    start, north, east = 5.5 + 0.04 * depth.clip(0), np.pi * (lat - lat.min()), np.pi * (lon - lon.min())
    layers = np.sin(np.pi * depth.clip(0) / 20)
    true: dict[str, Any] = {"speed": start * (1 + 0.04 * np.sin(2 * north) * np.sin(2 * east) * layers)}
    if anisotropy:
        true["xi"] = anisotropy * np.sin(north) * np.sin(east) * layers
        true["eta"] = anisotropy * np.cos(north) * np.sin(east) * layers
    return [xr.Dataset({"speed": start}, axes), xr.Dataset(true, axes)]


def synthetic_survey(true: xr.Dataset, events: np.ndarray, stations: np.ndarray, noise_s: float = 0) -> Survey:
    times = arrival_times(true, events, stations)["time"].values
    return survey_of(events, stations, times + np.random.default_rng(0).normal(0, noise_s, times.shape))


def correlation(found: xr.DataArray, true: xr.DataArray) -> float:
    """Down to 35 km, and within 0.8° of the centre."""
    lat, lon = (abs(true[axis] - true[axis].mean()) <= 0.8 + 1e-9 for axis in ("lat", "lon"))
    region = {"depth": (true["depth"] >= 0) & (true["depth"] <= 35), "lat": lat, "lon": lon}
    return float(np.corrcoef([field.isel(region).values.ravel() for field in (found, true)])[0, 1])
