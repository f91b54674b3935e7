"""Speeds and anisotropy on a grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from wavemake.core.device import Array, is_on_gpu
from wavemake.core.errors import InputError, about
from wavemake.traveltime.grid import AXES, SPHERICAL_AXES, Grid, check_speeds, describe_node

PHASES = ("P", "S")
SPEED_NAMES = {"P": "speed", "S": "s_speed"}
ANISOTROPY = ("xi", "eta", "zeta")
_FASTEST_MEDIAN_KM_S = 100
_SLOWEST_PEAK_KM_S = 0.02
_PER_KM_S = {"km/s": 1, "km s-1": 1, "km.s-1": 1, "km/sec": 1, "m/s": 1000, "m s-1": 1000, "m.s-1": 1000, "m/sec": 1000}
_ALIASES = {
    **dict.fromkeys(["vp", "vel", "velocity", "v"], "speed"),
    **dict.fromkeys(["vs"], "s_speed"),
    "latitude": "lat",
    "longitude": "lon",
    "dep": "depth",
}


@dataclass(frozen=True)
class Medium:
    """Arrays have the grid's shape, on either device."""

    grid: Grid
    speeds: Mapping[str, Array]
    """km/s by phase. 0 is a wall."""
    anisotropy: Mapping[str, Array] = field(default_factory=dict)
    """Any of xi, eta and zeta. They hold for both phases."""
    projection: str = "TRANSFORM  NONE"
    """As a NonLinLoc header has it."""

    def speed(self, phase: str) -> Array:
        if phase not in self.speeds:
            raise InputError(f"the model has no {phase} speeds; give it vs, or vp_vs")
        return self.speeds[phase]

    def arrays(self) -> dict[str, Array]:
        """By the names that they have in a store."""
        return {**{SPEED_NAMES[phase]: speed for phase, speed in self.speeds.items()}, **self.anisotropy}

    def tensor_terms(self) -> dict[str, Array]:
        """The anisotropy that acts: in a section, nothing couples north and east."""
        return {n: values for n, values in self.anisotropy.items() if n != "eta" or min(self.grid.shape[1:]) > 1}

    def without_zero_terms(self) -> Self:
        return replace(self, anisotropy={name: values for name, values in self.anisotropy.items() if values.any()})

    def check(self) -> None:
        for speed in self.speeds.values():
            check_speeds(speed)
        if terms := self.tensor_terms():
            _check_anisotropy(self.grid, terms)


def _check_anisotropy(grid: Grid, terms: Mapping[str, Array]) -> None:
    xi, eta, zeta = (terms.get(name, 0.0) for name in ANISOTROPY)
    _require((xi * xi + eta * eta < 0.25) & (zeta > -0.5) & (zeta < 1e3), "needs hypot(xi, eta) < 0.5 and zeta > -0.5")
    if "eta" in terms:
        _, north, east = grid.steps_km(*np.ogrid[: grid.shape[0], : grid.shape[1]])
        aspect = np.broadcast_to(np.abs(north / east), grid.shape[:2])[..., None].astype(np.float32)
        if is_on_gpu(eta):
            import cupy

            aspect = cupy.asarray(aspect)
        _require(
            (2 * abs(eta) * aspect < 1 - 2 * xi) & (2 * abs(eta) < (1 + 2 * xi) * aspect),
            "is too strong for cells of this shape; make the north and east steps more alike",
        )


def _require(holds: Array, fault: str) -> None:
    if not holds.all():
        node = np.unravel_index(int(holds.argmin()), holds.shape)
        raise InputError(f"the anisotropy at node {describe_node(node)} {fault}")


def slowness_of(speed: np.ndarray) -> np.ndarray:
    """0 at walls."""
    return np.divide(1, speed, out=np.zeros_like(speed), where=speed > 0)


def in_km_s(speed: Array, unit: str) -> Array:
    """Refuses speeds that can only be in the other unit."""
    if unit.strip().lower() not in _PER_KM_S:
        raise InputError(f"expected speeds in km/s or m/s, not {unit!r}")
    divisor = _PER_KM_S[unit.strip().lower()]
    sample = speed[tuple(slice(None, None, -(-size // 24)) for size in speed.shape)]
    if (sample := sample[sample > 0]).size:
        if divisor == 1 and (typical := float(np.median(sample))) > _FASTEST_MEDIAN_KM_S:
            raise InputError(f"a typical speed is {typical:g} km/s, so these look like m/s; state that unit")
        if divisor > 1 and (peak := float(sample.max())) < _SLOWEST_PEAK_KM_S * divisor:
            raise InputError(f"speeds reach only {peak:g} m/s, so these look like km/s; state that unit")
    return speed if divisor == 1 else speed / np.float32(divisor)


def labelled_parts(model: Any, unit: str | None) -> tuple[dict[str, np.ndarray], bool, dict[str, Array]]:
    """An xarray object's coordinates in km and degrees, whether it is spherical, and its arrays by our names.

    `unit` is that of speeds without a `units` attribute.
    """
    dataset = model if hasattr(model, "data_vars") else model.to_dataset(name="speed")
    names = {name: _ALIASES.get(str(name).lower(), str(name).lower()) for name in [*dataset.variables, *dataset.dims]}
    if len(set(names.values())) < len(names):
        raise InputError(f"two of {', '.join(map(str, names))} name the same quantity; keep one")
    dataset = dataset.rename({old: new for old, new in names.items() if old != new})
    speeds = [name for name in SPEED_NAMES.values() if name in dataset.data_vars]
    if not speeds:
        raise InputError(f"expected a variable vp, vs, vel or speed, found {', '.join(map(str, dataset.data_vars))}")
    dims = set(dataset[speeds[0]].dims)
    spherical = bool(dims & {"lat", "lon"})
    if not spherical and "depth" in dims:
        dataset, dims = dataset.rename(depth="z"), dims - {"depth"} | {"z"}
    axes = SPHERICAL_AXES if spherical else AXES
    if not dims <= set(axes):
        raise InputError(f"expected dimensions among z, y, x or depth, lat, lon; found {dataset[speeds[0]].dims}")
    coordinates = {}
    for axis in axes:
        positions = np.atleast_1d(dataset[axis].values).astype(float) if axis in dims | set(dataset.coords) else None
        length = "km" if positions is None or axis in axes[1:] * spherical else dataset[axis].attrs.get("units", "km")
        if not (in_metres := length.lower() in ("m", "meters", "metres")) and not length.lower().startswith("k"):
            raise InputError(f"{axis}: expected units of km or m, found {length!r}")
        coordinates[axis] = np.zeros(1) if positions is None else positions / (1000 if in_metres else 1)
    arrays, shape = {}, tuple(map(len, coordinates.values()))
    for name in [*speeds, *(name for name in ANISOTROPY if name in dataset.data_vars)]:
        variable = dataset[name].variable.set_dims(dict(dataset[speeds[0]].sizes))
        data = variable.transpose(*(axis for axis in axes if axis in dims)).data
        arrays[name] = (data if is_on_gpu(data) else np.asarray(data)).reshape(shape)
        if name in speeds:
            with about(name):
                if not (stated := dataset[name].attrs.get("units", unit)):
                    raise InputError("has no units attribute; give speed_unit")
                arrays[name] = in_km_s(arrays[name], stated)
    return coordinates, spherical, arrays


def medium_from(grid: Grid, arrays: Mapping[str, Array]) -> Medium:
    """The reverse of `Medium.arrays`."""
    speeds = {phase: arrays[name] for phase, name in SPEED_NAMES.items() if name in arrays}
    return Medium(grid, speeds, {name: arrays[name] for name in ANISOTROPY if name in arrays})
