"""A speed model's description, turned into numbers on the solve grid."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.device import require_memory
from wavemake.core.errors import InputError, about
from wavemake.traveltime import patterns, profiles, resampling, topography
from wavemake.traveltime.grid import AXES, SPHERICAL_AXES, Grid, describe_shape
from wavemake.traveltime.grid_files import read_grid
from wavemake.traveltime.medium import ANISOTROPY, SPEED_NAMES, Medium, check_speeds, medium_from
from wavemake.traveltime.model_files import Given, placed, read_model
from wavemake.traveltime.parameters import SpeedModel
from wavemake.traveltime.profiles import Profile

if TYPE_CHECKING:
    import xarray as xr


def load_model(**description: Any) -> "xr.Dataset":
    """A model for `travel_times`, from the keys that `model` has in a config.

    >>> load_model(earth_model="ak135", grid={"z_km": [0, 28, 5], "x_km": [0, 9, 10]})["speed"].values[::4, 0, 0]
    array([5.8, 6.5], dtype=float32)
    """
    import xarray as xr

    medium = build_model(SpeedModel.parse(description))
    arrays, grid = medium.arrays(), medium.grid
    units = {name: "1" if name in ANISOTROPY else "km/s" for name in arrays}
    return xr.Dataset({name: (grid.axes, arrays[name], {"units": units[name]}) for name in arrays}, grid.coordinates)


def build_model(description: SpeedModel, dtype: str = "float32") -> Medium:
    """The checked model. Errors name the field at fault."""
    with about("grid"):
        grid = description.grid.build() if description.grid else None
        if grid:
            _require_room(grid, dtype)
    file = description.file
    if description.layers or description.earth_model or (file and file.suffix.lower() in profiles.SUFFIXES):
        medium = _layered(description, grid, dtype)
    elif file:
        with about("file"):
            given = read_model(description, file)
            with about(file):
                medium = _resampled(given, grid, dtype)
    else:
        medium = _generated(description, grid, dtype)
    medium = _with_walls(description, _with_options(description, medium, dtype))
    with about(f"file: {file}" if file else "sinusoid" if description.sinusoid else "xi, eta, zeta"):
        medium.check()
    return medium


def _require_room(grid: Grid, dtype: str) -> None:
    require_memory(np.dtype(dtype).itemsize * grid.size, "cpu", f"a grid of {describe_shape(grid.shape)}")


def _layered(description: SpeedModel, grid: Grid | None, dtype: str) -> Medium:
    if grid is None:
        raise InputError("grid: is required for a model that varies with depth alone")
    if description.earth_model:
        profile = profiles.built_in(description.earth_model)
    elif description.file:
        with about("file"):
            profile = profiles.read_profile(description.file, description.between_layers)
    else:
        depth, vp, vs = np.array([(a.depth_km, a.vp_km_s, a.vs_km_s) for a in description.layers or ()], float).T
        with about("layers"):
            speeds = {"P": vp} if np.isnan(vs).all() else {"P": vp, "S": vs}
            profile = Profile.of_layers(depth, speeds, description.between_layers)
    depths = grid.coordinates[grid.axes[0]]
    columns = {phase: profile.on_nodes(depths, grid.steps[0], phase).astype(dtype) for phase in profile.speeds}
    return Medium(grid, {phase: np.tile(v[:, None, None], (1, *grid.shape[1:])) for phase, v in columns.items()})


def _generated(description: SpeedModel, grid: Grid | None, dtype: str) -> Medium:
    if grid is None:
        assert description.shape
        with about("shape"):
            grid = placed(description, description.shape.zyx, np.ones(3), None)
            _require_room(grid, dtype)
    if wave := description.sinusoid:
        speed = patterns.sinusoid(grid.shape, wave.mean_km_s, wave.amplitude_km_s)
    elif cubes := description.checker:
        speed = patterns.checker(grid.shape, cubes.block_nodes, cubes.even_km_s, cubes.odd_km_s)
    else:
        speed = np.full(grid.shape, description.constant_km_s, dtype)
    return Medium(grid, {"P": speed.astype(dtype, copy=False)})


def _resampled(given: Given, grid: Grid | None, dtype: str) -> Medium:
    axes = SPHERICAL_AXES if given.spherical else AXES
    grid = grid or given.grid or Grid.through(dict(zip(axes, given.coordinates, strict=True)), given.spherical)
    if grid.spherical != given.spherical:
        raise InputError(f"it lies over {', '.join(axes)}, and the grid over {', '.join(grid.axes)}")
    indices = resampling.fractional_indices(given.coordinates, grid, given.margin)
    pairs = zip(indices, given.coordinates, strict=True)
    in_place = all(at.size == old.size and np.allclose(at, np.arange(at.size), 0, 1e-3) for at, old in pairs)
    # Published models are often NaN where they resolve nothing, so only the part under the grid counts.
    window, indices = resampling.cut_out(indices)
    arrays = {}
    for name, values in given.arrays.items():
        with np.errstate(over="ignore"):  # reported as an infinite speed
            arrays[name] = np.array(values[window], dtype, order="C")
        if in_place:
            continue
        if name in ANISOTROPY:
            arrays[name] = resampling.linear(arrays[name], indices)
        else:
            check_speeds(arrays[name], [part.start for part in window])
            arrays[name] = resampling.linear_in_slowness(arrays[name], indices)
    return replace(medium_from(grid, arrays), projection=given.projection)


def _with_options(description: SpeedModel, medium: Medium, dtype: str) -> Medium:
    speeds, anisotropy = dict(medium.speeds), dict(medium.anisotropy)
    if description.vp_vs:
        speeds["S"] = medium.speed("P") / description.vp_vs
    for name in ANISOTROPY:
        if (value := getattr(description, name)) is not None:
            anisotropy[name] = np.full(medium.grid.shape, value, dtype)
    return replace(medium, speeds={p: speeds[p] for p in SPEED_NAMES if p in speeds}, anisotropy=anisotropy)


def _with_walls(description: SpeedModel, medium: Medium) -> Medium:
    walls, shape = [], medium.grid.shape
    if description.mask_file:
        with about("mask_file"):
            mask = read_grid(description.mask_file, description.axes).values
            with about(description.mask_file):
                if mask.shape != shape:
                    raise InputError(f"has {describe_shape(mask.shape)}, but the model has {describe_shape(shape)}")
                if np.isnan(mask).any():
                    raise InputError("holds NaN; a mask is 0 at walls and any other number elsewhere")
        walls.append(mask == 0)
    if description.topography_file:
        with about("topography_file"):
            walls.append(topography.air(description.topography_file, medium.grid))
    for wall in walls:
        for speed in medium.speeds.values():
            speed[wall] = 0
    return medium.without_zero_terms()
