"""The ground's surface, on a grid."""

import math
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.core.text import read_table
from wavemake.traveltime import resampling
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.labelled import positions_along
from wavemake.traveltime.point_files import POSITION_COLUMNS, positions_of


def air(path: Path, grid: Grid) -> np.ndarray:
    """True at nodes a step or more above the surface. The nodes just above it carry the wave to stations on it."""
    depth = _from_grid(path, grid) if path.suffix.lower() in (".nc", ".grd", ".zarr") else _from_points(path, grid)
    return grid.coordinates[grid.axes[0]][:, None, None] <= depth - abs(grid.steps[0]) * (1 - 1e-6)


def _from_points(path: Path, grid: Grid) -> np.ndarray:
    table = read_table(path, POSITION_COLUMNS)
    with reading(path, "points on a surface"):
        points, spherical = positions_of(table)
        if spherical != grid.spherical:
            raise InputError(f"the grid needs positions as {', '.join(grid.axes[1:])}")
        used = np.array(grid.shape[1:]) > 1
        known, nodes = grid.indices(points)[:, 1:][:, used], np.indices(grid.shape[1:])[used]
        lines, places = zip(*(np.unique(axis, return_inverse=True) for axis in known.T), strict=True)
        if math.prod(map(len, lines)) == len(known):
            lattice = np.full([*map(len, lines)], np.nan)
            lattice[places] = points[:, 0]
            if not np.isnan(lattice).any():  # a terrain model's points need no triangles, which would take long
                wanted = zip(np.array(grid.shape[1:])[used], lines, strict=True)
                indices = [np.interp(np.arange(size), line, np.arange(line.size)) for size, line in wanted]
                return resampling.linear(lattice, indices).reshape(grid.shape[1:])
        return _from_scattered(known, points[:, 0], nodes.reshape(len(nodes), -1).T).reshape(grid.shape[1:])


def _from_scattered(known: np.ndarray, depths: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Linear between the points, and the nearest beyond them."""
    from scipy.interpolate import griddata

    found = griddata(known, depths, nodes).ravel()
    if (beyond := np.isnan(found)).any():
        found[beyond] = griddata(known, depths, nodes[beyond], "nearest").ravel()
    return found


def _from_grid(path: Path, grid: Grid) -> np.ndarray:
    import xarray as xr

    with reading(path, "a grid of elevations"), xr.open_dataset(path) as dataset:
        surfaces = [variable.load() for variable in dataset.data_vars.values() if variable.ndim == 2]
    with about(path):
        dims = [{"latitude": "lat", "longitude": "lon"}.get(str(d), d) for v in surfaces for d in v.dims]
        if len(surfaces) != 1 or set(dims) != set(grid.axes[1:]):
            raise InputError(f"expected one variable over {' and '.join(grid.axes[1:])}")
        surface = surfaces[0].transpose(*(surfaces[0].dims[dims.index(axis)] for axis in grid.axes[1:]))
        per_km = {"m": 1000, "meters": 1000, "metres": 1000, "km": 1}.get(surface.attrs.get("units", ""))
        if per_km is None or not set(surface.dims) <= set(surface.coords):
            raise InputError(f"{surface.name} needs units of m or km, and a coordinate for each dimension")
        coordinates = [
            positions_along(surface[dim].rename(axis)) for dim, axis in zip(surface.dims, grid.axes[1:], strict=True)
        ]
        window, indices = resampling.cut_out(resampling.fractional_indices([np.zeros(1), *coordinates], grid)[1:])
        if np.isnan(heights := surface.values[window]).any():
            raise InputError(f"{surface.name} needs a number at every node under the grid")
        return resampling.linear(-heights / per_km, indices)
