"""Each feature of travel times and tomography, at a size that can be multiplied, with a check of its result.

Grids are small where the number of sources or picks grows, so that the work outside the kernels shows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.seismic_cases import C1_SOURCE, c1, gradient_times
from benchmarks.tomography_cases import survey_of
from wavemake import tomography, traveltime
from wavemake.core.device import Device
from wavemake.core.outputs import export
from wavemake.core.project import run_job
from wavemake.core.store.reader import Store
from wavemake.traveltime import Picks, Points, Survey
from wavemake.traveltime.src_rec import write_src_rec


class Trial(NamedTuple):
    size: str
    run: Callable[[], Any]
    is_right: Callable[[Any], Any]


def _crust(nodes: float = 2e4, factor: float = 1) -> dict[str, Any]:
    """C1's speeds, in a box of 40 × 100 × 100 km."""
    side = round((2 * nodes) ** (1 / 3))
    layers = [{"depth_km": z, "vp_km_s": factor * (4 + 0.04 * z)} for z in (0, 40)]
    grid = {"z_km": [0, 40, side // 2], "y_km": [0, 100, side], "x_km": [0, 100, side]}
    return {"layers": layers, "between_layers": "linear", "grid": grid}


def _network(events: int, stations: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Events, stations, and the exact times between them."""
    random = np.random.default_rng(0)
    below, above = random.uniform((6, 10, 10), (22, 90, 90), (events, 3)), random.uniform(0, (0, 99, 99), (stations, 3))
    distance = np.linalg.norm(below[:, None] - above, axis=-1)
    return below, above, gradient_times(distance, 4 + 0.04 * below[:, :1], 4, 0.04)


def _network_job(folder: Path, events: np.ndarray, stations: np.ndarray) -> dict[str, Any]:
    for name, places in ("events", events), ("stations", stations):
        pd.DataFrame(places, columns=["z_km", "y_km", "x_km"]).to_csv(folder / f"{name}.csv", index_label="name")
    return {"model": _crust(), "survey": {name: folder / f"{name}.csv" for name in ("events", "stations")}}


def _within(found: Any, expected: Any, error: float) -> bool:
    return bool(np.abs(np.asarray(found) - expected).max() < error)


def resampling(scale: float, _device: Device, folder: Path) -> Trial:
    c1(round(100 * scale ** (1 / 3)))[0].to_dataset(name="vp").to_netcdf(folder / "model.nc")
    grid = _crust(1e6 * scale)["grid"]
    run = partial(traveltime.load_model, file=folder / "model.nc", speed_unit="km/s", grid=grid)
    return Trial(f"{1e6 * scale:.0f} nodes", run, lambda m: _within(m["speed"] - 0.04 * m["z"], 4, 1e-3))


def topography(scale: float, _device: Device, folder: Path, lattice: bool) -> Trial:
    side = round((200 if lattice else 100) * scale**0.5)
    y, x = np.indices((side, side)).reshape(2, -1) * 100 / (side - 1)
    if not lattice:
        y, x = np.random.default_rng(0).uniform(-5, 105, (2, side**2))
    pd.DataFrame({"y_km": y, "x_km": x, "z_km": 0.13 * y + 0.07 * x}).to_csv(folder / "ground.csv", index=False)

    def is_right(model: xr.Dataset) -> bool:
        height = 0.13 * model["y"] + 0.07 * model["x"] - model["z"] - model["z"][1]
        return bool((((model["speed"] == 0) == (height > 0)) | (abs(height) < 1e-4)).all())

    run = partial(traveltime.load_model, **_crust(1e6), topography_file=folder / "ground.csv")
    return Trial(f"{side**2} points", run, is_right)


def fine_table(scale: float, device: Device, _folder: Path) -> Trial:
    speed, exact = c1(round(100 * scale ** (1 / 3)) + 1)
    run = partial(traveltime.travel_times, speed, [C1_SOURCE], device=device)
    return Trial(f"{speed.size} nodes", run, lambda time: _within(time, exact, 0.01))


def arrivals(scale: float, device: Device, _folder: Path, events: int, stations: int) -> Trial:
    """The fields start from the stations. Whichever are more get more still."""
    counts = (round(events * scale), stations) if events > stations else (events, round(stations * scale))
    *ends, exact = _network(*counts)
    run = partial(traveltime.arrival_times, traveltime.load_model(**_crust()), *ends, angles=True, device=device)
    return Trial("{} events × {} stations".format(*counts), run, lambda found: _within(found["time"], exact, 0.02))


def predicted(scale: float, device: Device, folder: Path, rays: bool) -> Trial:
    events, stations, exact = _network(round((250 if rays else 5000) * scale), 20)
    job = _network_job(folder, events, stations) | {"tables": False, "rays": rays}

    def is_right(stores: dict[str, xr.Dataset]) -> bool:
        times = stores["times"]
        ends = not rays or _within(times["ray_z"][:, 0], events[:, 0].repeat(20), 1e-4)
        return ends and _within(times["predicted"], exact.ravel(), 0.02)

    return Trial(f"{exact.size} picks", partial(run_job, "traveltime", job, folder, device=device), is_right)


def teleseismic(scale: float, device: Device, _folder: Path) -> Trial:
    grid = {"depth_km": [0, 200, 24], "lat_deg": [-2, 2, 40], "lon_deg": [-2, 2, 40]}
    turn, model = np.linspace(0, 6, round(30 * scale)), traveltime.load_model(earth_model="ak135", grid=grid)
    # All lie 60° from the receiver, where the first P of ak135 takes 608.3 s.
    lat, lon = np.degrees([np.arcsin(0.75**0.5 * np.cos(turn)), np.arctan(3**0.5 * np.sin(turn))])
    events = np.column_stack([0 * turn, lat, lon])
    run = partial(traveltime.arrival_times, model, events, [(0, 0, 0)], teleseismic="ak135", device=device)
    return Trial(f"{turn.size} events", run, lambda found: _within(found["time"], 608.3, 0.3))


def table_export(scale: float, device: Device, folder: Path, kind: str, files_each: int) -> Trial:
    events, stations, _ = _network(1, round(20 * scale))
    run_job("traveltime", _network_job(folder, events, stations), folder, device=device)
    run = partial(export, kind, folder / "times.zarr", [folder / kind])
    return Trial(
        f"{len(stations)} tables", run, lambda _: len([*(folder / kind).iterdir()]) == files_each * len(stations)
    )


def pick_export(scale: float, device: Device, folder: Path) -> Trial:
    events, stations, exact = _network(round(1000 * scale), 20)
    write_src_rec(folder / "in.dat", survey_of(events / (1, 100, 100), stations / 100, exact))
    model = {"constant_km_s": 6, "grid": {"depth_km": [0, 40, 8], "lat_deg": [0, 1, 16], "lon_deg": [0, 1, 16]}}

    def there_and_back() -> Store:
        for name in "in", "out":
            job = {"model": model, "survey": {"picks": folder / f"{name}.dat"}, "tables": False}
            run_job("traveltime", job, folder / name, device=device)
            if name == "in":
                export("src_rec", folder / "in" / "times.zarr", [folder / "out.dat"])
        return Store(folder / "out" / "times.zarr")

    return Trial(f"{exact.size} picks", there_and_back, lambda times: _within(times.read("residual"), 0, 1e-3))


def _survey(events: int, stations: int, off_km: float = 0) -> Survey:
    survey = survey_of(*_network(events, stations), spherical=False)
    moves = np.random.default_rng(1).uniform(-off_km, off_km, (events, 3))
    return replace(survey, events=Points(survey.events.names, survey.events.positions + moves))


def relocation(scale: float, device: Device, _folder: Path) -> Trial:
    count = round(2500 * scale)
    run = partial(tomography.relocate, traveltime.load_model(**_crust()), _survey(count, 20, 3), device=device)
    return Trial(
        f"{count} events × 20", run, lambda result: _within(result["event_x"], _network(count, 1)[0][:, 2], 0.2)
    )


def _inversion(size: str, survey: Survey, device: Device, nodes: float = 2e4, **options: Any) -> Trial:
    """From a model that is 3% slow."""
    start = traveltime.load_model(**_crust(nodes, 0.97))
    run = partial(tomography.invert, start, survey, iterations=5, device=device, **options)
    return Trial(size, run, lambda result: result["rms"][-1, 0] < result["rms"][0, 0] / 3)


def many_picks(scale: float, device: Device, _folder: Path) -> Trial:
    count = round(2500 * scale)
    return _inversion(f"{count} events × 20", _survey(count, 20, 0.3), device, relocation=True)


def differences(scale: float, device: Device, _folder: Path) -> Trial:
    survey = _survey(count := round(1000 * scale), 20)
    picks, times = survey.picks, survey.picks.time.reshape(count, 20)
    station, event = (picks.station + 1) % 20, (picks.event + 1) % count
    by_station = picks._replace(other_station=station, time=picks.time - times[picks.event, station])
    by_event = picks._replace(other_event=event, time=picks.time - times[event, picks.station])
    both = Picks(*map(np.concatenate, zip(by_station, by_event, strict=True)))
    return _inversion(f"{both.time.size} differences", replace(survey, picks=both), device, relocation=True)


def fine_inversion(scale: float, device: Device, _folder: Path) -> Trial:
    return _inversion(f"{2e5 * scale:.0f} nodes", _survey(500, 2), device, 2e5 * scale)


def checkerboard(scale: float, device: Device, folder: Path) -> Trial:
    events, stations, exact = _network(round(1000 * scale), 20)
    job = _network_job(folder, events, stations) | {"checkerboard": {"noise_s": 0}, "iterations": 5}
    run = partial(run_job, "tomography", job, folder, device=device)
    return Trial(
        f"{exact.size} pairs", run, lambda s: (misfit := s["checkerboard"]["misfit"].values)[-1] < misfit[0] / 3
    )


FEATURES: dict[str, Callable[[float, Device, Path], Trial]] = {
    "resampling": resampling,
    "topography-lattice": partial(topography, lattice=True),
    "topography-points": partial(topography, lattice=False),
    "fine-table": fine_table,
    "many-sources": partial(arrivals, events=2, stations=100),
    "many-receivers": partial(arrivals, events=20_000, stations=10),
    "predicted": partial(predicted, rays=False),
    "rays": partial(predicted, rays=True),
    "teleseismic": teleseismic,
    "nrrd": partial(table_export, kind="nrrd", files_each=1),
    "nonlinloc": partial(table_export, kind="nonlinloc", files_each=2),
    "src_rec": pick_export,
    "relocation": relocation,
    "many-picks": many_picks,
    "differences": differences,
    "fine-inversion": fine_inversion,
    "checkerboard": checkerboard,
}
