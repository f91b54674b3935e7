"""Models with known times, for benchmarks and tests."""

from typing import Any

import numpy as np
import xarray as xr

C1_SOURCE = (20.0, 50.0, 50.0)
T2_SOURCE = (101.3, 34.83, 106.21)
_RADIUS = 6371.0


def gradient_times(distance: Any, speed: Any, source_speed: float, gradient: float) -> np.ndarray:
    """Exact where speed is linear in position."""
    return 2 * np.arcsinh(gradient * distance / (2 * np.sqrt(speed * source_speed))) / gradient


def c1(n: int, source: tuple[float, ...] = C1_SOURCE) -> tuple[xr.DataArray, np.ndarray]:
    """The speed, and the exact times."""
    axis = np.linspace(0, 100, n)
    z, y, x = np.meshgrid(axis, axis, axis, indexing="ij", sparse=True)
    distance = np.sqrt((z - source[0]) ** 2 + (y - source[1]) ** 2 + (x - source[2]) ** 2)
    speed = np.broadcast_to(4 + 0.04 * z, distance.shape).copy()
    exact = gradient_times(distance, speed, 4 + 0.04 * source[0], 0.04)
    return xr.DataArray(speed, dict.fromkeys("zyx", axis), ("z", "y", "x")), exact


def _frame(lat: Any, lon: Any) -> list[np.ndarray]:
    """Up, north and east."""
    lat, lon = np.broadcast_arrays(np.radians(lat), np.radians(lon))
    up = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    north = -np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)
    return [np.stack(vector, axis=-1) for vector in (up, north, (-np.sin(lon), np.cos(lon), 0 * lon))]


def t2(
    shape: tuple[int, ...],
    ranges: Any = ((0, 400), (30, 40), (100, 112)),
    source: tuple[float, ...] = T2_SOURCE,
    v0: float = 7.0,
    g: float = 0.002,
    strength: float = 0.05,
) -> tuple[xr.Dataset, np.ndarray]:
    """An anisotropic model on the sphere that is made to have the times of a linear speed; and those times."""
    axes = ("depth", "lat", "lon")
    coordinates = {axis: np.linspace(a, b, n) for axis, (a, b), n in zip(axes, ranges, shape, strict=True)}
    depth, lat, lon = np.meshgrid(*coordinates.values(), indexing="ij", sparse=True)
    (up, north, east), outward = _frame(lat, lon), _frame(*source[1:])[0]
    offset = (_RADIUS - depth)[..., None] * up - (_RADIUS - source[0]) * outward
    linear, square = v0 - g * offset @ outward, (offset**2).sum(axis=-1)
    normal = 2 * offset + (g * square / linear)[..., None] * outward
    normal /= np.maximum(np.linalg.norm(normal, axis=-1, keepdims=True), 1e-30)
    to_north, to_east = (normal * north).sum(axis=-1), (normal * east).sum(axis=-1)
    xi = strength * np.sin(2 * np.pi * (lat - source[1]) / 5) * np.cos(np.pi * (depth - source[0]) / 400) + 0 * linear
    eta = strength * np.sin(2 * np.pi * (lon - source[2]) / 6) + 0 * linear
    speed = linear / np.sqrt(1 + 2 * xi * (to_east**2 - to_north**2) + 4 * eta * to_north * to_east)
    model = xr.Dataset({"speed": (axes, speed), "xi": (axes, xi), "eta": (axes, eta)}, coordinates)
    return model, gradient_times(np.sqrt(square), linear, v0, g)
