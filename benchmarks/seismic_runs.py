"""Whole seismic jobs, most through `snakemake`, with start-up and figures. They work in TMPDIR."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.seismic_cases import C1_SOURCE, T2_SOURCE, gradient_times, t2
from benchmarks.timing import wall_seconds
from benchmarks.tomography_cases import california_model
from benchmarks.workflows import public_folder, run_snakemake
from wavemake.core.device import Device, array_module, to_host
from wavemake.tomography import invert
from wavemake.traveltime import arrival_times, load_model, travel_times
from wavemake.traveltime.parameters import SurveyFiles
from wavemake.traveltime.survey import read_survey

type Lines = Iterator[tuple[str, bool]]
"""What was measured, and whether the result is right."""


def _run(folder: Path, device: Device, section: str, name: str, job: dict[str, Any]) -> tuple[Path, str]:
    """The folder of results, and when each was finished."""
    start, results = time.time(), folder / "results" / section / name
    seconds, peak = run_snakemake(folder, {"device": device, section: {name: job}})
    ends = sorted((path.stat().st_mtime - start, path.name) for path in results.glob("[!.]*"))
    steps = ", ".join(f"{step} at {end:.1f}" for end, step in ends)
    return results, f"{seconds:.1f} s ({steps}), {peak:.2f} GB in the largest process"


def _tables(folder: Path, device: Device, count: int, side: int) -> tuple[str, bool]:
    """Of T2, whose own source is the first station."""
    (model, exact), name = t2((side,) * 3), f"tables{count}"
    model.astype(np.float32).to_netcdf(folder / f"{name}.nc")
    places = np.vstack([T2_SOURCE, np.random.default_rng(0).uniform((0, 30, 100), (0, 40, 112), (count - 1, 3))])
    pd.DataFrame(places, columns=["depth_km", "lat", "lon"]).to_csv(folder / f"{name}.csv", index_label="name")
    job = {"model": {"file": f"{name}.nc", "speed_unit": "km/s"}, "survey": {"stations": f"{name}.csv"}}
    results, text = _run(folder, device, "traveltime", name, job)
    first, last = xr.open_zarr(results / "times.zarr")["time"][[0, -1]].values
    right = np.abs(first - exact).max() < 0.0055 * (100 / (side - 1)) ** 2 and np.isfinite(last).all()
    return f"{count} tables of {side}³: {text}", bool(right)


def stations(device: Device, folder: Path) -> Lines:
    """The first run compiles whatever is not cached."""
    yield _tables(folder, device, 2, 101)
    yield _tables(folder, device, 1000 if device == "gpu" else 20, 101)


def compilation(device: Device, folder: Path) -> Lines:
    """A tiny inversion, with an empty cache of our kernels and then with a full one."""
    model = {"constant_km_s": 5, "grid": {"z_km": [0, 9, 10], "y_km": [0, 9, 10], "x_km": [0, 9, 10]}}
    for name, depth in ("stations", 0), ("events", 6):
        (folder / f"{name}.csv").write_text(f"name,z_km,y_km,x_km\na,{depth},1,{depth}\nb,{depth},8,8\n")
    job = {"model": model, "survey": {"stations": "stations.csv", "events": "events.csv"}}
    with patch.dict(os.environ, WAVEMAKE_CACHE_DIR=str(folder / "kernels")):
        for name in "cold", "warm":
            results, text = _run(folder, device, "tomography", name, job | {"checkerboard": True, "iterations": 2})
            misfit = xr.open_zarr(results / "checkerboard.zarr")["misfit"].values
            yield f"{name}: {text}", bool(misfit[-1] < misfit[0])


def california(device: Device, folder: Path, **options: Any) -> Lines:
    """On a CPU the grid is coarser."""
    shape = (61, 121, 91) if device == "gpu" else (24, 32, 24)
    job = {"model": california_model(shape), "survey": {"picks": _california_picks()}, "relocation": True}
    _run(folder, device, "tomography", "compiling", job | {"model": california_model((8, 8, 8)), "iterations": 1})
    results, text = _run(
        folder, device, "tomography", "california", job | {"iterations": 30, "test_share": 0.1} | options
    )
    figures, is_right = _california_figures(xr.open_zarr(results / "inversion.zarr").load())
    yield f"{shape}: {text}; {figures}", is_right


def _california_picks() -> Path:
    return public_folder() / "traveltime" / "src_rec_california.dat"


def _california_figures(result: xr.Dataset) -> tuple[str, bool]:
    (fitted, _, test), covered = result["rms"].values[[0, -1]].T, result["coverage"] > 5
    change = abs(result["speed"] / result["speed_history"][0] - 1).where(covered).max().item()
    text = f"RMS of test picks {test[0]:.3f} to {test[1]:.3f} s, of fitted ones {fitted[0]:.3f} to {fitted[1]:.3f} s"
    text += (
        f"; where covered, changes up to {change:.0%} and speeds up to {result['speed'].where(covered).max():.2f} km/s"
    )
    if "station_term" in result:
        text += f"; the least station terms are {np.sort(result['station_term'].values[:, 0])[:4].round(2)} s"
    return text, bool(test[1] < 0.75 * test[0])


def california_layers(device: Device, _folder: Path) -> Lines:
    """Whether the layers under the densest events, and the fast rock below 25 km, are in the data."""
    survey, keys = read_survey(SurveyFiles(picks=_california_picks())), california_model((24, 32, 24))
    start = load_model(**keys)
    crust = [(0, 4.5), (5, 5.7), (15, 6.3), (24, 6.75), (24, 7.8), (35, 8.0)]
    with_moho = load_model(**keys | {"layers": [{"depth_km": z, "vp_km_s": v} for z, v in crust]})
    ends, picks = (survey.events.positions, survey.stations.positions), survey.picks
    times = arrival_times(with_moho, *ends, order=2, device=device)["time"].values[picks.event, picks.station]
    cases = {
        "even stations": (start, picks.chosen(picks.station % 2 == 0)),
        "odd stations": (start, picks.chosen(picks.station % 2 == 1)),
        "from a start with a Moho at 24 km": (with_moho, picks),
        "synthetic picks of that model": (start, picks._replace(time=np.random.default_rng(0).normal(times, 0.07))),
    }
    under = {"lat": np.median(ends[0][:, 1]), "lon": np.median(ends[0][:, 2]), "depth": [6, 13, 21]}
    for name, (model, chosen) in cases.items():
        result = invert(model, replace(survey, picks=chosen), relocation=True, test_share=0.1, device=device)
        text, is_right = _california_figures(result)
        yield f"{name}: {result['speed'].interp(under).values.round(2)} km/s at {under['depth']} km; {text}", is_right


def largest(device: Device, _folder: Path) -> Lines:
    """C1, from and to the device."""
    xp, side = array_module(device), 1024 if device == "gpu" else 256
    axis = np.linspace(0, 100, side)
    speed = xp.empty((side,) * 3, np.float32)
    speed[:] = xp.asarray(4 + 0.04 * axis)[:, None, None]
    solve = partial(travel_times, speed, [C1_SOURCE], spacing_km=axis[1], device=device)
    seconds, top = wall_seconds(lambda: to_host(solve().data[0, 0]), 1)
    distance = np.sqrt(C1_SOURCE[0] ** 2 + (axis[:, None] - C1_SOURCE[1]) ** 2 + (axis - C1_SOURCE[2]) ** 2)
    error = np.abs(top - gradient_times(distance, 4, 4 + 0.04 * C1_SOURCE[0], 0.04)).max()
    memory = f", {xp.get_default_memory_pool().total_bytes() / 1e9:.1f} GB" if device == "gpu" else ""
    yield f"{side}³: {seconds:.2f} s{memory}, off by at most {1e3 * error:.3f} ms at the top", bool(error < 1e-3)


RUNS: dict[str, Callable[[Device, Path], Lines]] = {
    "stations": stations,
    "california": california,
    "california-no-terms": partial(california, station_terms=False),
    "california-layers": california_layers,
    "compilation": compilation,
    "largest": largest,
}
