"""Values from one set of coordinates on another."""

import math
from collections.abc import Sequence

import numpy as np

from wavemake.core.errors import InputError
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import slowness_of

type Coordinates = Sequence[np.ndarray]
"""Monotonic positions on each axis. Along an axis with one position, values are the same everywhere."""

_ON_NODE = 1e-3  # in steps; files keep their coordinates in float32


def fractional_indices(coordinates: Coordinates, grid: Grid, margin: float = 1e-3) -> list[np.ndarray]:
    """Of the grid's nodes on each axis. They may lie `margin` steps beyond the ends."""
    found = []
    for (axis, wanted), given in zip(grid.coordinates.items(), coordinates, strict=True):
        if axis == "lon":
            given = np.unwrap(given, period=360)
            wanted = wanted - 360 * np.round((wanted - (given[0] + given[-1]) / 2) / 360)
        order, gaps = np.argsort(given, kind="stable"), np.diff(given)
        if not (np.all(gaps >= 0) or np.all(gaps <= 0)):
            raise InputError(f"its {axis} coordinate neither rises nor falls throughout")
        slack = margin * np.abs(gaps).max() if gaps.size else np.inf
        if wanted.min() < given.min() - slack or wanted.max() > given.max() + slack:
            raise InputError(
                f"it covers {axis} {given.min():g} to {given.max():g}, "
                f"and the grid needs {wanted.min():g} to {wanted.max():g}"
            )
        found.append(np.interp(wanted, given[order], order))
    return found


def cut_out(indices: Sequence[np.ndarray]) -> tuple[tuple[slice, ...], list[np.ndarray]]:
    """The given nodes that these fractional indices draw on, and the indices among those."""
    window = tuple(slice(math.floor(at.min() + _ON_NODE), math.ceil(at.max() - _ON_NODE) + 1) for at in indices)
    return window, [at.clip(part.start, part.stop - 1) - part.start for at, part in zip(indices, window, strict=True)]


def linear(values: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    for axis, at in enumerate(indices):
        lower = np.floor(at).astype(int)
        part = (at - lower).astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1 - axis))
        values = values.take(lower, axis) * (1 - part) + values.take(lower + 1, axis, mode="clip") * part
    return values


def linear_in_slowness(speed: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    """A node is a wall if the nearest given one is. Others take no part of a wall's value."""
    is_open = speed > 0
    slowness = linear(slowness_of(speed), indices)
    near_open = is_open[np.ix_(*(np.rint(at).astype(int) for at in indices))]
    weight = 1 if is_open.all() else linear(is_open.astype(speed.dtype), indices)
    return np.divide(weight, slowness, out=np.zeros_like(slowness), where=near_open)
