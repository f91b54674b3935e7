"""First arrivals from arrays."""

import math
from importlib import import_module

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from wavemake.core.device import (
    Array,
    DeviceChoice,
    array_module,
    is_on_gpu,
    require_memory,
    resolve_device,
    to_device,
    to_host,
)
from wavemake.core.errors import InputError
from wavemake.traveltime.grid import AXES, check_off_walls, check_shape, check_speeds, checked_seeds, describe_shape
from wavemake.traveltime.kernels.tile import Field, tile_counts, tiles_near

_LARGEST_STEP_RATIO = 1e4


def first_arrivals(
    speed: Array,
    seeds: ArrayLike,
    *,
    spacing_km: float | tuple[float, float, float] | None = None,
    mask: Array | None = None,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
) -> xr.DataArray:
    """The earliest arrival from any seed at every node, in seconds, by the first-order upwind scheme.

    Args:
        speed: km/s at the nodes, ordered (z, y, x). 0 is a wall. A DataArray is taken by its
            dimension names, and its coordinates give the spacing.
        seeds: Indices (z, y, x) of the nodes where time is 0.
        spacing_km: One step, or (z, y, x) steps. 1 for a plain array if not given.
        mask: Zero or False at further walls.
        keep_on_gpu: Return CuPy data, as CuPy input also does.

    Walls, and nodes that no wave reaches, are infinite.

    >>> first_arrivals(np.full((1, 1, 4), 2.0), [(0, 0, 0)]).values.ravel().round(5)
    array([0. , 0.5, 1. , 1.5], dtype=float32)
    """
    speed, positions, steps = _grid_of(speed, spacing_km)
    nodes = checked_seeds(seeds, speed.shape)
    keep_on_gpu = keep_on_gpu or is_on_gpu(speed)
    where = resolve_device(device, speed)
    xp = array_module(where)
    require_memory(8 * speed.size, where, f"a grid of {describe_shape(speed.shape)}")
    speed = to_device(speed, where, np.float32)
    if mask is not None:
        mask = mask.transpose(*AXES).data if isinstance(mask, xr.DataArray) else mask
        if mask.shape != speed.shape:
            raise InputError(f"mask: its shape {mask.shape} is not the speed's {speed.shape}")
        speed = xp.where(to_device(mask != 0, where), speed, np.float32(0))
    time = xp.empty(speed.shape, np.float32)
    wz, wy, wx = ((steps.min() / steps) ** 2).astype(np.float32)
    field = Field(
        time.ravel(), speed.ravel(), speed.shape, tile_counts(speed.shape), np.float32(1 / steps.min()), (wz, wy, wx)
    )
    kernels = import_module(f"wavemake.traveltime.kernels.{where}")
    finish = kernels.solve(field, np.ravel_multi_index(tuple(nodes.T), speed.shape), tiles_near(nodes, speed.shape))
    coordinates = {axis: xr.Variable(axis, positions[axis], {"units": "km"}) for axis in AXES}
    result = xr.DataArray(time, coordinates, AXES, "time", {"units": "s"})  # while a GPU works
    if not finish():
        check_speeds(speed)
        check_off_walls(nodes, speed)
    if not keep_on_gpu:
        result.data = to_host(time)
    return result


def _grid_of(speed: Array, spacing_km: ArrayLike | None) -> tuple[Array, dict[str, np.ndarray], np.ndarray]:
    """The bare array, its coordinates, and its steps."""
    positions: dict[str, np.ndarray] = {}
    if isinstance(speed, xr.DataArray):
        if set(speed.dims) != set(AXES):
            raise InputError(f"speed: expected dimensions z, y and x, got {speed.dims}")
        if spacing_km is None:
            positions = {axis: speed[axis].values for axis in AXES}
        speed = speed.transpose(*AXES).data
    speed = speed if is_on_gpu(speed) else np.asarray(speed)
    check_shape(speed.shape)
    if positions:
        steps = np.array([_even_step(axis, positions[axis]) for axis in AXES])
    else:
        steps = np.full(3, 1.0 if spacing_km is None else spacing_km, float)
        positions = {axis: np.arange(n) * step for axis, n, step in zip(AXES, speed.shape, steps, strict=True)}
    used = steps[np.array(speed.shape) > 1] if speed.size > 1 else np.ones(1)
    if not (0 < used.max() < math.inf and used.max() <= _LARGEST_STEP_RATIO * used.min()):
        raise InputError(f"spacing_km: steps must be positive and within a factor of 10,000, got {steps}")
    steps[np.array(speed.shape) == 1] = used.min()  # no wave travels along such an axis
    return speed, positions, steps


def _even_step(axis: str, positions: np.ndarray) -> float:
    step = (positions[-1] - positions[0]) / max(positions.size - 1, 1)
    if not np.allclose(np.diff(positions), step, rtol=1e-3, atol=0):
        raise InputError(f"speed: the {axis} coordinate is not evenly spaced")
    return abs(float(step))
