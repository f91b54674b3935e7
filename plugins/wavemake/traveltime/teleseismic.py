"""Sources outside the grid: their wave is brought to its faces through a 1-D Earth."""

import numpy as np

from wavemake.core.errors import InputError
from wavemake.traveltime.grid import EARTH_RADIUS_KM, Grid, arc_degrees
from wavemake.traveltime.profiles import Profile
from wavemake.traveltime.sources import Seeds

_CORE_KM = 2891.5
_SHELL_KM = 2.0
_ARC_STEP_DEG = 0.1


class Mantle:
    """First arrivals through thin shells of constant radius over speed, down to the core.

    A first arrival goes straight up, or down to some shell, along it, and up. Along the last it is the diffracted wave.
    """

    def __init__(self, earth: Profile, phase: str) -> None:
        if phase not in earth.speeds:
            raise InputError(f"the Earth model has no {phase} speeds")
        bottom = min(_CORE_KM, earth.depth_km[-1])
        self._edges = np.union1d(np.arange(-20, bottom, _SHELL_KM), earth.depth_km[earth.depth_km <= bottom])
        middles = (self._edges[1:] + self._edges[:-1]) / 2
        speed = earth.at(middles, phase)
        if not speed.any():
            raise InputError(f"the Earth model carries no {phase} waves")
        # Fluid shells at the top take the speed of the rock below them; those at the bottom are core.
        speed = np.interp(middles, middles[speed > 0], speed[speed > 0], right=1e-3)
        critical = (EARTH_RADIUS_KM - middles) / speed
        self._least = np.minimum.accumulate(critical)
        turning = np.flatnonzero(critical == self._least)
        steep = np.linspace(self._least[-1], 0, 200)[1:]
        self._slowness = np.concatenate([critical[turning], steep])
        self._turning = np.concatenate([turning, np.zeros(steep.size, int)])
        above = np.arange(middles.size)[:, None] < np.concatenate([turning, np.full(steep.size, middles.size)])
        vertical = np.sqrt(np.maximum(critical[:, None] ** 2 - self._slowness**2, 1e-12))
        thickness = -np.diff(np.log(EARTH_RADIUS_KM - self._edges))[:, None] * above
        self._sums = np.pad(
            np.cumsum([thickness * vertical, thickness * self._slowness / vertical], axis=1), ((0, 0), (1, 0), (0, 0))
        )

    def _down_to(self, depth: float) -> np.ndarray:
        """Each ray's delay time and arc from the top."""
        position = np.interp(depth, self._edges, np.arange(self._edges.size))
        shell = min(int(position), self._edges.size - 2)
        return self._sums[:, shell] + (position - shell) * (self._sums[:, shell + 1] - self._sums[:, shell])

    def times(self, one_depth: float, other_depth: float, arcs_deg: np.ndarray) -> np.ndarray:
        shallow, deep = sorted([one_depth, other_depth])
        if deep >= self._edges[-1]:
            raise InputError(f"a depth of {deep:g} km is below the mantle of the Earth model")
        arcs, upper, lower = np.radians(arcs_deg)[:, None], self._down_to(shallow), self._down_to(deep)
        shell = max(int(np.searchsorted(self._edges, deep)) - 1, 0)
        rising = self._slowness <= self._least[shell]
        direct = (arcs * self._slowness[rising] + (lower - upper)[0, rising]).max(axis=1)
        diving = self._turning > shell
        delay, reach = (2 * self._sums[:, -1] - upper - lower)[:, diving]
        dived = np.where(reach <= arcs, arcs * self._slowness[diving] + delay, np.inf)
        return np.minimum(direct, dived.min(axis=1, initial=np.inf))


def entry_seeds(grid: Grid, mantle: Mantle, position: np.ndarray) -> Seeds:
    """The nodes of the sides and the bottom at which the wave enters."""
    if not grid.spherical:
        raise InputError("a teleseismic source needs a spherical grid")
    depths, lat, lon = grid.coordinates.values()
    arcs = arc_degrees(position, np.stack(np.broadcast_arrays(0, lat[:, None], lon), axis=-1))[0]
    samples = np.linspace(arcs.min(), arcs.max() + 1e-9, int(np.ptp(arcs) / _ARC_STEP_DEG) + 2)
    times = np.array([np.interp(arcs, samples, mantle.times(position[0], depth, samples)) for depth in depths])
    enters = np.zeros(grid.shape, bool)
    for axis in np.flatnonzero(np.array(grid.shape) > 1):
        along, marks = np.moveaxis(times, axis, 0), np.moveaxis(enters, axis, 0)
        for face, inner in (0, 1), (-1, -2):
            if axis or depths[face] > depths[inner]:
                marks[face] |= along[face] < along[inner]
    if not enters.any():
        raise InputError(f"the source at {position} lies above the grid; raise the grid's top")
    return Seeds(np.argwhere(enters), times[enters], held=True)
