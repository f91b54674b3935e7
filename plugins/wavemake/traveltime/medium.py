"""Speeds and anisotropy on a grid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from wavemake.core.device import Array, is_on_gpu, to_device
from wavemake.core.errors import InputError
from wavemake.traveltime.grid import Grid, describe_node

PHASES = ("P", "S")
SPEED_NAMES = {"P": "speed", "S": "s_speed"}
ANISOTROPY = ("xi", "eta", "zeta")
_FASTEST_MEDIAN_KM_S = 100
_SLOWEST_PEAK_KM_S = 0.02
_PER_KM_S = {"km/s": 1, "km s-1": 1, "km.s-1": 1, "km/sec": 1, "m/s": 1000, "m s-1": 1000, "m.s-1": 1000, "m/sec": 1000}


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


def check_speeds(speed: Array, first_node: Any = 0) -> None:
    """`first_node` is where they start, if they are a part of the user's array."""
    if speed.min() >= 0 and speed.max() < math.inf:  # false for NaN
        return
    faulty = ~((speed >= 0) & (speed < math.inf))
    node = np.unravel_index(int(faulty.argmax()), speed.shape)
    value = float(speed[node])
    fault = "NaN" if math.isnan(value) else "infinite" if math.isinf(value) else f"negative ({value:g})"
    raise InputError(
        f"the speed at node {describe_node(np.add(node, first_node))} is {fault}; "
        f"{int(faulty.sum())} of {speed.size} nodes have no finite speed of 0 or more (0 is a wall)"
    )


def _check_anisotropy(grid: Grid, terms: Mapping[str, Array]) -> None:
    xi, eta, zeta = (terms.get(name, 0.0) for name in ANISOTROPY)
    _require((xi * xi + eta * eta < 0.25) & (zeta > -0.5) & (zeta < 1e3), "needs hypot(xi, eta) < 0.5 and zeta > -0.5")
    if "eta" in terms:
        aspect = to_device(grid.cell_aspect()[..., None], "gpu" if is_on_gpu(eta) else "cpu", np.float32)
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


def medium_from(grid: Grid, arrays: Mapping[str, Array]) -> Medium:
    """The reverse of `Medium.arrays`."""
    speeds = {phase: arrays[name] for phase, name in SPEED_NAMES.items() if name in arrays}
    return Medium(grid, speeds, {name: arrays[name] for name in ANISOTROPY if name in arrays})
