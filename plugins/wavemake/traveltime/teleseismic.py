"""Sources outside the grid: their wave is brought to its faces through a 1-D Earth."""

from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.traveltime.grid import EARTH_RADIUS_KM, Grid, arc_degrees
from wavemake.traveltime.profiles import Profile, earth_of
from wavemake.traveltime.sources import Seeds

_CORE_KM = 2891.5
_SHELL_KM = 2.0
_ARC_STEP_DEG = 0.1
_SEEDS_KEPT = 2**23


def earth_around(grid: Grid, choice: str | Path | None) -> Profile | None:
    """The Earth that the key `teleseismic` names, if any."""
    with about("teleseismic"):
        if (earth := earth_of(choice)) and not grid.spherical:
            raise InputError("needs a spherical grid")
    return earth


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

    def _down_to(self, depths: np.ndarray) -> np.ndarray:
        """Each ray's delay time and arc from the top, as (2, depth, ray)."""
        position = np.interp(depths, self._edges, np.arange(self._edges.size))
        shell = np.minimum(position.astype(int), self._edges.size - 2)
        above = self._sums[:, shell]
        return above + (position - shell)[:, None] * (self._sums[:, shell + 1] - above)

    def times(self, source_depth: float, depths: np.ndarray, arcs_deg: np.ndarray) -> np.ndarray:
        """(depth, arc), for rising arcs. Each ray is a line in arc; only those that can be the first are compared."""
        deeper = np.maximum(depths, source_depth)
        if deeper.max() >= self._edges[-1]:
            raise InputError(f"a depth of {deeper.max():g} km is below the mantle of the Earth model")
        arcs, slowness = np.radians(arcs_deg), self._slowness
        at_source, at_nodes = self._down_to(np.array([source_depth])), self._down_to(depths)
        shell = np.maximum(np.searchsorted(self._edges, deeper) - 1, 0)[:, None]

        delay = np.where(slowness <= self._least[shell], np.abs(at_nodes[0] - at_source[0]), -np.inf)
        farthest, nearest = ((arc * slowness + delay).argmax(axis=1) for arc in arcs[[-1, 0]])
        rays = np.arange(min(farthest.min(), nearest.min()), max(farthest.max(), nearest.max()) + 1)
        direct = (arcs[:, None] * slowness[rays] + delay[:, None, rays]).max(axis=2)

        delay, reach = 2 * self._sums[:, -1:] - at_source - at_nodes
        delay[(self._turning <= shell) | (reach > arcs[-1])] = np.inf
        # No first arrival is later than the line that leads at the nearest arc. A steeper one never overtakes that.
        at_nearest = np.where(reach <= arcs[0], arcs[0] * slowness + delay, np.inf)
        leader = at_nearest.argmin(axis=1)[:, None]
        at_farthest = at_nearest.min(axis=1, keepdims=True) + np.ptp(arcs) * slowness[leader] + 1e-9
        may_lead = (reach > arcs[0]) | (arcs[-1] * slowness + delay <= at_farthest)
        rays = np.flatnonzero((may_lead & np.isfinite(delay)).any(axis=0))
        dived = arcs[:, None] * slowness[rays] + delay[:, None, rays]
        return np.minimum(direct, dived.min(axis=2, initial=np.inf, where=reach[:, None, rays] <= arcs[:, None]))


class Entries:
    """Where and when distant sources' waves enter a grid. An inversion asks again and again, so some are kept."""

    def __init__(self, grid: Grid, earth: Profile) -> None:
        self._grid, self._earth = grid, earth
        self._mantles: dict[str, Mantle] = {}
        self._kept: dict[tuple[str, bytes], Seeds] = {}

    def seeds(self, phase: str, position: np.ndarray) -> Seeds:
        if kept := self._kept.get(key := (phase, position.tobytes())):
            return kept
        if phase not in self._mantles:
            self._mantles[phase] = Mantle(self._earth, phase)
        seeds = _entry_seeds(self._grid, self._mantles[phase], position)
        if len(self._kept) * seeds.times.size < _SEEDS_KEPT:
            self._kept[key] = seeds
        return seeds


def _entry_seeds(grid: Grid, mantle: Mantle, position: np.ndarray) -> Seeds:
    """The nodes of the sides and the bottom at which the wave enters."""
    depths, lat, lon = grid.coordinates.values()
    arcs = arc_degrees(position, np.stack(np.broadcast_arrays(0, lat[:, None], lon), axis=-1))[0]
    samples = np.linspace(arcs.min(), arcs.max() + 1e-9, int(np.ptp(arcs) / _ARC_STEP_DEG) + 2)
    table = mantle.times(position[0], depths, samples)
    place = (arcs - samples[0]) / (samples[1] - samples[0])
    lower = np.minimum(place.astype(int), samples.size - 2)

    def plane(axis: int, index: int) -> tuple[list[np.ndarray], np.ndarray]:
        z, y, x = np.ix_(*([index] if other == axis else range(size) for other, size in enumerate(grid.shape)))
        before, part = table[z, lower[y, x]], place[y, x] - lower[y, x]
        return [z, y, x], before + part * (table[z, lower[y, x] + 1] - before)

    nodes, times = [np.zeros((0, 3), np.int32)], [np.zeros(0)]
    for axis, size in enumerate(grid.shape):
        for face, inner in ((0, 1), (size - 1, size - 2)) * (size > 1):
            if axis or depths[face] > depths[inner]:
                indices, time = plane(axis, face)
                enters = time < plane(axis, inner)[1]
                nodes.append(np.stack([at[enters] for at in np.broadcast_arrays(*indices)], axis=1, dtype=np.int32))
                times.append(time[enters])
    if not any(map(len, times)):
        raise InputError(f"the source at {position} lies above the grid; raise the grid's top")
    return Seeds(np.concatenate(nodes), np.concatenate(times), held=True)
