"""A speed model's description, turned into numbers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavemake.core.device import require_memory
from wavemake.core.errors import InputError, about
from wavemake.traveltime import patterns
from wavemake.traveltime.grid import AXES, check_shape, check_speeds, describe_shape
from wavemake.traveltime.grid_files import GridFile, read_grid
from wavemake.traveltime.parameters import SpeedModel, Steps


@dataclass(frozen=True)
class Model:
    speed: np.ndarray
    """float32 km/s, (z, y, x)."""
    steps_km: np.ndarray
    origin_km: np.ndarray

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        parts = zip(AXES, self.origin_km, self.steps_km, self.speed.shape, strict=True)
        return {axis: origin + step * np.arange(size) for axis, origin, step, size in parts}


def build_model(description: SpeedModel) -> Model:
    """The checked model. Errors name the field at fault."""
    with about("file" if description.file else "shape"):
        grid = _read(description, description.file) if description.file else _generate(description)
    speed = grid.values
    if description.mask_file:
        with about("mask_file"):
            mask = read_grid(description.mask_file, description.axes).values
            with about(description.mask_file):
                if mask.shape != speed.shape:
                    raise InputError(
                        f"has {describe_shape(mask.shape)}, but the model has {describe_shape(speed.shape)}"
                    )
                if np.isnan(mask).any():
                    raise InputError("holds NaN; a mask is 0 at walls and any other number elsewhere")
        speed[mask == 0] = 0
    with about(f"file: {description.file}" if description.file else "sinusoid"):
        check_speeds(speed)

    steps, spacing = grid.steps_km, description.spacing_km
    if spacing is not None:
        steps = np.array(spacing.zyx) if isinstance(spacing, Steps) else np.full(3, spacing)
    if steps is None:
        raise InputError(
            f"spacing_km: is required, because {description.file} does not say how far apart its nodes are"
        )
    origin = np.array(description.origin_km.zyx) if description.origin_km else grid.origin_km
    return Model(speed, steps, np.zeros(3) if origin is None else origin)


def _read(description: SpeedModel, file: Path) -> GridFile:
    in_metres = description.speed_unit == "m/s"
    grid = read_grid(file, description.axes, "m" if in_metres else "km")
    require_memory(4 * grid.values.size, "cpu", f"{file}")
    with np.errstate(over="ignore"):  # reported as an infinite speed
        speed = np.array(grid.values, np.float32, order="C")
    if in_metres:
        speed /= 1000
    return GridFile(speed, grid.steps_km, grid.origin_km)


def _generate(description: SpeedModel) -> GridFile:
    assert description.shape
    shape = description.shape.zyx
    check_shape(shape)
    require_memory(4 * int(np.prod(shape)), "cpu", f"a grid of {describe_shape(shape)}")
    if wave := description.sinusoid:
        speed = patterns.sinusoid(shape, wave.mean_km_s, wave.amplitude_km_s)
    elif cubes := description.checker:
        speed = patterns.checker(shape, cubes.block_nodes, cubes.even_km_s, cubes.odd_km_s)
    else:
        speed = np.full(shape, description.constant_km_s, np.float32)
    return GridFile(speed, np.ones(3))
