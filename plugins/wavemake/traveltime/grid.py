"""Regular grids, flat or on the sphere."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError

AXES = ("z", "y", "x")
SPHERICAL_AXES = ("depth", "lat", "lon")
UNITS = dict.fromkeys([*AXES, "depth"], "km") | {"lat": "degrees_north", "lon": "degrees_east"}
EARTH_RADIUS_KM = 6371.0
MAX_NODES = 2**33
_LARGEST_STEP_RATIO = 1e4
_HIGHEST_LATITUDE = 89.0
UPPER = np.array(list(np.ndindex(2, 2, 2)))
"""For each corner of a cell, 1 on the axes where it is the upper one."""
_SLACK = 1e-4
"""In cells: how far outside a face a point may lie, because of rounding in a file."""


@dataclass(frozen=True)
class Grid:
    """Triples are (z, y, x) in km with z down, or (depth, lat, lon) in km and degrees. A step may be negative."""

    shape: tuple[int, ...]
    origin: tuple[float, ...]
    steps: tuple[float, ...]
    spherical: bool = False

    def __post_init__(self) -> None:
        check_shape(self.shape)
        lengths = [abs(step) for step, size in zip(self.steps, self.shape, strict=True) if size > 1] or [1]
        if self.spherical:
            depth, lat, lon = self.coordinates.values()
            if depth.max() >= EARTH_RADIUS_KM or np.abs(lat).max() > _HIGHEST_LATITUDE or np.ptp(lon) > 360:
                raise InputError("a spherical grid must lie above the centre, within ±89° and within one turn")
        ratio = math.inf if self.spherical else _LARGEST_STEP_RATIO
        if not all(0 < length < math.inf and length <= ratio * min(lengths) for length in lengths):
            raise InputError(f"spacing_km: steps must be positive and within a factor of 10,000, got {self.steps}")

    @classmethod
    def spanning(cls, ranges: Sequence[Sequence[float]], shape: Sequence[int], spherical: bool) -> Self:
        """From each axis's first and last position. Longitudes run eastwards, across the date line if need be."""
        spans = [last - first for first, last, *_ in ranges]
        if spherical and spans[2] < 0:
            spans[2] %= 360
        steps = tuple(span / (size - 1) if size > 1 else 1.0 for span, size in zip(spans, shape, strict=True))
        return cls(tuple(map(int, shape)), tuple(float(first) for first, *_ in ranges), steps, spherical)

    @classmethod
    def through(cls, coordinates: Mapping[str, Any], spherical: bool) -> Self:
        """From evenly spaced coordinates, in the order of the axes."""
        origin, steps = [], []
        for axis, given in coordinates.items():
            positions = np.unwrap(np.asarray(given, float), period=360) if axis == "lon" else np.asarray(given, float)
            step = (positions[-1] - positions[0]) / (positions.size - 1) if positions.size > 1 else 1.0
            if not np.allclose(np.diff(positions), step, rtol=1e-2, atol=0):
                raise InputError(f"the {axis} coordinate is not evenly spaced; resample it onto a grid")
            origin.append(float(positions[0]))
            steps.append(float(step))
        return cls(tuple(map(len, coordinates.values())), tuple(origin), tuple(steps), spherical)

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        grid = attrs["grid"]
        return cls(tuple(grid["shape"]), tuple(grid["origin"]), tuple(grid["steps"]), grid["spherical"])

    @property
    def axes(self) -> tuple[str, ...]:
        return SPHERICAL_AXES if self.spherical else AXES

    @property
    def units(self) -> tuple[str, ...]:
        return tuple(UNITS[axis] for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        parts = zip(self.axes, self.origin, self.steps, self.shape, strict=True)
        return {axis: origin + step * np.arange(size, dtype=float) for axis, origin, step, size in parts}

    def steps_km(self, z: ArrayLike, y: ArrayLike) -> tuple[Any, Any, Any]:
        """The signed steps down, north and east, at fractional indices."""
        # No wave travels along an axis of one node; a like step keeps the weights moderate.
        down, north, east = self.steps
        if self.spherical:
            radius = EARTH_RADIUS_KM - self.origin[0] - down * np.asarray(z)
            latitude = np.radians(self.origin[1] + north * np.asarray(y))
            north, east = radius * np.radians(north), radius * np.cos(latitude) * np.radians(east)
        steps = down, north, east
        used = min((abs(step) for step, size in zip(self.steps, self.shape, strict=True) if size > 1), default=1)
        down, north, east = (step if size > 1 else used for step, size in zip(steps, self.shape, strict=True))
        return down, north, east

    def cell_aspect(self) -> np.ndarray:
        """The northward step over the eastward one, by (z, y)."""
        _, north, east = self.steps_km(*np.ogrid[: self.shape[0], : self.shape[1]])
        return np.broadcast_to(np.abs(north / east), self.shape[:2])

    def steps_at(self, indices: np.ndarray) -> np.ndarray:
        """`steps_km` for (n, 3) indices, in that shape."""
        return np.stack(np.broadcast_arrays(*self.steps_km(indices[:, 0], indices[:, 1]), indices[:, 0])[:3], axis=-1)

    def indices(self, points: ArrayLike) -> np.ndarray:
        """Fractional indices, which may lie outside. A longitude is taken on the turn nearest the grid."""
        offsets = np.asarray(points, float) - self.origin
        if self.spherical:
            middle = self.steps[2] * (self.shape[2] - 1) / 2
            offsets[..., 2] -= 360 * np.round((offsets[..., 2] - middle) / 360)
        return offsets / self.steps

    def positions(self, indices: ArrayLike) -> np.ndarray:
        return np.asarray(indices) * self.steps + self.origin

    def contains(self, points: ArrayLike) -> np.ndarray:
        indices = self.indices(points)
        return np.all((indices >= -_SLACK) & (indices <= np.array(self.shape) - 1 + _SLACK), axis=-1)

    def locate(self, points: ArrayLike, kind: str, names: Any = None) -> np.ndarray:
        """Fractional indices of points that must lie inside."""
        points = np.atleast_2d(np.asarray(points, float))
        if points.ndim != 2 or points.shape[1] != 3:
            raise InputError(f"a {kind} needs three coordinates: {', '.join(self.axes)}")
        if (outside := np.flatnonzero(~self.contains(points))).size:
            first = outside[0]
            place = ", ".join(f"{axis} {value + 0:g}" for axis, value in zip(self.axes, points[first], strict=True))
            span = ", ".join(f"{axis} {at[0]:g} to {at[-1]:g}" for axis, at in self.coordinates.items())
            others = f", as are {outside.size - 1} more" if outside.size > 1 else ""
            name = first if names is None else names[first]
            raise InputError(f"{kind} {name} ({place}) is outside the grid ({span}){others}")
        return np.clip(self.indices(points), 0, np.array(self.shape) - 1)


def cell_corners(indices: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes (n, 8, 3) around points, and each one's linear weight along each axis."""
    last = np.array(shape) - 1
    first = np.clip(np.floor(indices).astype(np.int64), 0, np.maximum(last - 1, 0))
    part = (indices - first)[:, None]
    return np.minimum(first[:, None] + UPPER, last), np.where(UPPER, part, 1 - part)


def flat_index(nodes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (nodes[..., 0].astype(np.int64) * shape[1] + nodes[..., 1]) * shape[2] + nodes[..., 2]


def arc_degrees(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angle between (depth, lat, lon) points, and the azimuth from the first to the second."""
    start, end, turn = np.radians(one[..., 1]), np.radians(other[..., 1]), np.radians(other[..., 2] - one[..., 2])
    east = np.cos(end) * np.sin(turn)
    north = np.cos(start) * np.sin(end) - np.sin(start) * np.cos(end) * np.cos(turn)
    along = np.sin(start) * np.sin(end) + np.cos(start) * np.cos(end) * np.cos(turn)
    return np.degrees(np.arctan2(np.hypot(east, north), along)), np.degrees(np.arctan2(east, north)) % 360


def distance_and_azimuth(one: np.ndarray, other: np.ndarray, spherical: bool) -> tuple[np.ndarray, np.ndarray]:
    """Along the surface in km, and in degrees clockwise from north."""
    if spherical:
        arc, azimuth = arc_degrees(one, other)
        return np.radians(arc) * EARTH_RADIUS_KM, azimuth
    north, east = other[..., 1] - one[..., 1], other[..., 2] - one[..., 2]
    return np.hypot(north, east), np.degrees(np.arctan2(east, north)) % 360


def describe_node(node: ArrayLike) -> str:
    z, y, x = np.asarray(node)
    return f"(x={x}, y={y}, z={z})"


def describe_shape(shape: tuple[int, ...]) -> str:
    return "{2} × {1} × {0} nodes (x, y, z)".format(*shape)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or 0 in shape:
        raise InputError(f"expected a 3-D grid with at least one node, got shape {shape}")
    if math.prod(shape) > MAX_NODES or max(shape) >= 2**30:
        raise InputError(f"{describe_shape(shape)} are more than the limit of 2^33 nodes, or 2^30 on one axis")
