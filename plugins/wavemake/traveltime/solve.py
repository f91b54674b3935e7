"""Times and rays from arrays."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from wavemake.core.device import (
    Array,
    Device,
    DeviceChoice,
    array_module,
    is_on_gpu,
    require_memory,
    resolve_device,
    to_device,
    to_host,
)
from wavemake.core.errors import InputError, about
from wavemake.traveltime import rays
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.labelled import labelled_parts
from wavemake.traveltime.medium import Medium, in_km_s, medium_from
from wavemake.traveltime.seeded import seeded_times
from wavemake.traveltime.shots import Engine, Shot
from wavemake.traveltime.sources import Seeds, checked_seeds
from wavemake.traveltime.teleseismic import earth_around

type Spacing = float | tuple[float, float, float] | None


def first_arrivals(
    speed: Array,
    seeds: ArrayLike,
    *,
    start_times_s: ArrayLike | None = None,
    spacing_km: Spacing = None,
    mask: Array | None = None,
    order: int = 1,
    dtype: DTypeLike = np.float32,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
) -> xr.DataArray:
    """The earliest arrival from any seed node at every node, in seconds. For point sources see `travel_times`.

    Args:
        speed: km/s at the nodes, ordered (z, y, x); 0 is a wall. Or an xarray model, as for `travel_times`.
        seeds: Indices (z, y, x) of the nodes that waves start from.
        start_times_s: One for each seed; 0 if not given.
        spacing_km: One step, or (z, y, x) steps. 1 for a plain array if not given.
        mask: Zero or False at further walls.
        keep_on_gpu: Return CuPy data, as CuPy input also does.

    Walls, and nodes that no wave reaches, are infinite.

    >>> first_arrivals(np.full((1, 1, 4), 2.0), [(0, 0, 0)]).values.ravel().round(5)
    array([0. , 0.5, 1. , 1.5], dtype=float32)
    """
    medium, where, on_gpu = _medium(speed, spacing_km, mask, device)
    nodes = checked_seeds(seeds, medium.grid.shape)
    times = np.zeros(len(nodes)) if start_times_s is None else np.atleast_1d(to_host(start_times_s)).astype(float)
    if times.shape != (len(nodes),) or not np.isfinite(times).all():
        raise InputError(f"start_times_s: expected a finite time for each of the {len(nodes)} seeds")
    result = seeded_times(medium, "P", Seeds(nodes, times), where, order, dtype, lambda t: _labelled(t, medium.grid))
    if not (keep_on_gpu or on_gpu):
        result.data = to_host(result.data)
    return result


def travel_times(
    model: Array,
    sources: ArrayLike,
    *,
    phase: str = "P",
    spacing_km: Spacing = None,
    mask: Array | None = None,
    teleseismic: str | None = None,
    order: int | None = None,
    dtype: DTypeLike = np.float32,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
) -> xr.DataArray:
    """A table of first arrivals for each point source, in seconds.

    Args:
        model: A DataArray of speeds, or a Dataset with `vp` (or `speed`) and perhaps `vs`, `xi`, `eta` and `zeta`,
            over (depth, lat, lon) or (z, y, x), or two of them. Or a plain (z, y, x) array, whose first node is at 0.
            Speeds are in km/s unless their `units` say m/s. 0 is a wall.
        sources: (depth, lat, lon) or (z, y, x) of each, in km and degrees.
        teleseismic: `ak135` or `iasp91`, to carry the waves of sources outside the grid to its faces.
        order: 1, 2 or 3. By default 2 for a smooth model, and 3 for one with kinks or jumps.

    The other arguments are those of `first_arrivals`.

    >>> travel_times(np.full((1, 1, 4), 2.0), [(0, 0, 0.5)]).values.ravel().round(5)
    array([0.25, 0.25, 0.75, 1.25], dtype=float32)
    """
    medium, where, on_gpu = _medium(model, spacing_km, mask, device)
    engine, shots = _engine(medium, where, sources, phase, teleseismic, order=order, dtype=dtype)
    home: Device = where if keep_on_gpu or on_gpu else "cpu"
    n_bytes = len(shots) * medium.grid.size * np.dtype(dtype).itemsize
    require_memory(n_bytes, home, f"holding {len(shots)} tables at once")
    tables = None
    for numbers, fields in engine.solve(shots):
        times = to_device(fields.into_times(), home)
        if len(numbers) == len(shots):
            return _labelled(times, medium.grid)
        tables = array_module(home).empty((len(shots), *times.shape[1:]), dtype) if tables is None else tables
        tables[numbers.start : numbers.stop] = times
    return _labelled(tables, medium.grid)


def arrival_times(
    model: Array,
    sources: ArrayLike,
    receivers: ArrayLike,
    *,
    angles: bool = False,
    phase: str = "P",
    spacing_km: Spacing = None,
    mask: Array | None = None,
    teleseismic: str | None = None,
    order: int | None = None,
    dtype: DTypeLike = np.float32,
    device: DeviceChoice = "auto",
) -> xr.Dataset:
    """`time (source, receiver)`, solved from whichever are fewer, and without keeping any table.

    `angles` adds each ray's `takeoff` from straight down and `azimuth` at its source; it is then solved from the
    receivers. The other arguments are those of `travel_times`.
    """
    medium, where, _ = _medium(model, spacing_km, mask, device)
    engine, shots = _engine(medium, where, sources, phase, teleseismic, order=order, dtype=dtype)
    targets, distant = medium.grid.locate(receivers, "receiver"), any(shot.distant for shot in shots)
    if angles and distant:
        raise InputError("angles: there are none for sources outside the grid")
    swapped = angles or (len(targets) < len(shots) and not distant)
    if swapped:
        shots = [Shot(f"receiver {n}", phase, place) for n, place in enumerate(medium.grid.positions(targets))]
        targets = medium.grid.locate(sources, "source")
    units = {"time": "s"} | ({"takeoff": "degrees", "azimuth": "degrees"} if angles else {})
    found = np.empty((len(units), len(shots), len(targets)))
    for numbers, fields in engine.solve(shots):
        readings = fields.read(np.repeat(np.arange(len(numbers)), len(targets)), np.tile(targets, (len(numbers), 1)))
        found[0, numbers] = readings.time.reshape(len(numbers), -1)
        if angles:
            found[1:, numbers] = rays.angles(readings).T.reshape(2, len(numbers), -1)
    parts = zip(units.items(), found.transpose(0, 2, 1) if swapped else found, strict=True)
    return xr.Dataset({name: (("source", "receiver"), values, {"units": unit}) for (name, unit), values in parts})


def ray_paths(
    model: Array,
    source: ArrayLike,
    receivers: ArrayLike,
    *,
    phase: str = "P",
    spacing_km: Spacing = None,
    mask: Array | None = None,
    teleseismic: str | None = None,
    order: int | None = None,
    device: DeviceChoice = "auto",
) -> xr.Dataset:
    """The coordinates `(receiver, point)` of rays from one source, or from where its wave enters the grid.

    A receiver that no wave reaches has NaN. The other arguments are those of `travel_times`.
    """
    medium, where, _ = _medium(model, spacing_km, mask, device)
    grid, (engine, shots) = medium.grid, _engine(medium, where, source, phase, teleseismic, order=order)
    if len(shots) != 1:
        raise InputError("source: expected one position")
    targets = grid.locate(receivers, "receiver")
    readings = next(engine.solve(shots))[1].read(np.zeros(len(targets), int), targets)
    points = grid.positions(rays.trace(readings))[:, ::-1]
    parts = zip(grid.axes, np.moveaxis(points, -1, 0), grid.units, strict=True)
    return xr.Dataset({axis: (("receiver", "point"), values, {"units": unit}) for axis, values, unit in parts})


def _engine(
    medium: Medium, device: Device, sources: ArrayLike, phase: str, teleseismic: str | None, **options: Any
) -> tuple[Engine, list[Shot]]:
    places = np.atleast_2d(to_host(sources)).astype(float)
    if places.ndim != 2 or places.shape[1] != 3 or not places.size or not np.isfinite(places).all():
        raise InputError(f"sources: expected one or more finite positions ({', '.join(medium.grid.axes)})")
    in_km_s(medium.speed(phase), "km/s")
    if not teleseismic:
        medium.grid.locate(places, "source")
    inside = medium.grid.contains(places)
    shots = [Shot(str(number), phase, place, not inside[number]) for number, place in enumerate(places)]
    return Engine(medium, device, earth_around(medium.grid, teleseismic), **options), shots


def _medium(model: Array, spacing_km: Spacing, mask: Array | None, device: DeviceChoice) -> tuple[Medium, Device, bool]:
    """With the device to solve on, and whether the model is on a GPU."""
    grid = None
    if isinstance(model, xr.DataArray | xr.Dataset):
        with about("model"):
            coordinates, spherical, arrays = labelled_parts(model, "km/s")
            grid = Grid.through(coordinates, spherical) if spacing_km is None or spherical else None
    else:
        arrays = {"speed": model if is_on_gpu(model) else np.asarray(model)}
    first = next(iter(arrays.values()))
    if grid is None:
        grid = Grid(first.shape, (0.0,) * 3, tuple(np.full(3, 1.0 if spacing_km is None else spacing_km).tolist()))
        if min(grid.steps) < 0:
            raise InputError(f"spacing_km: steps must be positive, got {spacing_km}")
    medium, where = medium_from(grid, arrays), resolve_device(device, first)
    if mask is not None:
        if isinstance(mask, xr.DataArray):
            mask = mask.variable.set_dims(grid.axes).data
        if mask.shape != grid.shape:
            raise InputError(f"mask: its shape {mask.shape} is not the speed's {grid.shape}")
        is_open, xp = to_device(mask != 0, where), array_module(where)
        speeds = {phase: xp.where(is_open, to_device(speed, where), 0) for phase, speed in medium.speeds.items()}
        medium = Medium(grid, speeds, medium.anisotropy)
    return medium.without_zero_terms(), where, is_on_gpu(first)


def _labelled(times: Array, grid: Grid) -> xr.DataArray:
    parts = zip(grid.coordinates.items(), grid.units, strict=True)
    coordinates = {axis: xr.Variable(axis, positions, {"units": unit}) for (axis, positions), unit in parts}
    return xr.DataArray(times, coordinates, ("source", *grid.axes)[-times.ndim :], "time", {"units": "s"})
