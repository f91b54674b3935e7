"""Solving a batch of sources in one medium, and reading the fields."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, array_module, to_device, to_host
from wavemake.core.errors import InputError
from wavemake.traveltime.grid import UPPER, cell_corners, flat_index
from wavemake.traveltime.kernels.defect import Correct, Stencil, Unfactor
from wavemake.traveltime.kernels.front import CEILING, Anisotropy, Front
from wavemake.traveltime.kernels.tile import layout_of, tiles_near
from wavemake.traveltime.medium import ANISOTROPY, Medium
from wavemake.traveltime.sizing import require_room
from wavemake.traveltime.sources import Sources, Start, distances, start_from_points, start_from_seeds

# Larger parts sharpen smooth fronts no further, and overshoot at kinks.
_LIMIT = 0.3
_ROUGH = 0.04
_NODES_IN_A_SLAB = 2**24


class Solver:
    """One phase of a medium, held on a device.

    Each order takes one more solve. Without `order`, it is 2 for a smooth model and 3 for one with kinks or jumps,
    but 1 for seeds. `factored` is the medium whose anisotropy shapes the factored distance; an inversion holds it
    still, so that the scheme does not change under it.
    """

    def __init__(
        self,
        medium: Medium,
        phase: str,
        device: Device,
        *,
        order: int | None = None,
        dtype: Any = np.float32,
        factored: Medium | None = None,
    ) -> None:
        if order not in (None, 1, 2, 3):
            raise InputError(f"order: expected 1, 2 or 3, not {order!r}")
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise InputError(f"dtype: expected float32 or float64, not {dtype!r}")
        self.grid, self.device, self.dtype = medium.grid, device, np.dtype(dtype).type
        require_room(self.grid, bool(medium.anisotropy), dtype, device)
        self.xp, self.kernels = array_module(device), import_module(f"wavemake.traveltime.kernels.{device}")
        self.speed = to_device(medium.speed(phase), device, dtype)
        self._tensor = {name: to_device(values, device, dtype) for name, values in medium.tensor_terms().items()}
        Medium(self.grid, {phase: self.speed}, self._tensor).check()
        self._factored = factored.tensor_terms() if factored else self._tensor
        self._automatic = order is None
        self.order = order or (3 if _is_rough(self.speed) else 2)
        self.stencil = Stencil(self.dtype(_LIMIT), self.dtype(2 / 3 if self.order == 3 else 0))

        nz, ny, _ = self.grid.shape
        down, north, east = self.grid.steps_km(*np.ogrid[:nz, :ny])
        down = abs(down)
        self._metric = (
            self.dtype(1 / down),
            to_device(np.broadcast_to(down / north, (nz, 1)).ravel(), device, dtype),
            to_device(np.broadcast_to(down / east, (nz, ny)).ravel(), device, dtype),
        )
        self.anisotropy = None
        if self._tensor:
            zero = self.xp.zeros(self.grid.shape if len(self._tensor) < 3 else 1, dtype)
            self.anisotropy = Anisotropy(*(self._tensor.get(name, zero).ravel() for name in ANISOTROPY))

    def ray_directions(self, indices: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Where energy goes, along down, north and east, for gradients of time at these places."""
        if self.anisotropy is None:
            return gradient
        corners, parts = cell_corners(indices, self.grid.shape)
        nodes, weights = flat_index(corners, self.grid.shape), parts.prod(axis=-1)
        xi, eta, zeta = (2 * (to_host(values[nodes]) * weights).sum(axis=1) for values in self.anisotropy)
        down, north, east = gradient.T
        return np.stack([(1 + zeta) * down, (1 - xi) * north + eta * east, (1 + xi) * east + eta * north], axis=-1)

    def solve(self, sources: Sources, keep_stages: bool = False) -> "Fields":
        if isinstance(sources, np.ndarray):
            start = start_from_points(self.grid, sources, self.speed, self._tensor, self._factored, self.dtype)
        else:
            start = start_from_seeds(self.grid, self.speed, sources)
        xp, layout = self.xp, layout_of(self.grid.shape)
        speed = xp.empty((len(sources), self.grid.size), self.dtype)
        speed[:] = self.speed.ravel()
        speed = speed.ravel()
        speed[start.nodes[start.held]] = 0
        origins = to_device(start.origins.ravel(), self.device, self.dtype)
        front = Front(xp.empty(speed.size, self.dtype), layout, speed, origins, *self._metric, self.anisotropy)
        nodes, values = to_device(start.nodes, self.device), to_device(start.values, self.device, self.dtype)
        first_tiles, stages = tiles_near(start.nodes, layout), []
        # The error at a lone seed is of first order whatever follows.
        for stage in range(1 if self._automatic and not start.held.any() else self.order):
            if stage:
                if keep_stages:
                    stages.append(front._replace(values=front.values.copy(), speed=speed.copy()))
                self.kernels.for_each_node(Correct(front, self.stencil, self.speed.ravel()))
            front.values.fill(np.inf)
            front.values[nodes] = values
            self.kernels.converge(front, first_tiles)
        return Fields(self, start, [*stages, front])


def _is_rough(speed: Array) -> bool:
    """Whether the model has kinks or jumps. One correction leaves much of their error."""
    planes = max(_NODES_IN_A_SLAB // speed[0].size, 1)
    for first in range(0, len(speed), planes):
        for axis in range(3):
            slab = speed[first : first + planes + 2].swapaxes(0, axis)
            if len(slab) > 2:
                bend = slab[2:] + slab[:-2]
                if (bend > (2 + _ROUGH) * slab[1:-1]).any() or (bend < (2 - _ROUGH) * slab[1:-1]).any():
                    return True
    return False


class Readings(NamedTuple):
    """Fields at points, and what the adjoint needs of how they were read."""

    time: np.ndarray
    """Infinite where no wave arrives."""
    gradient: np.ndarray
    """s/km along down, north and east."""
    nodes: np.ndarray
    """(point, corner): flat indices into the batch."""
    by_value: np.ndarray
    by_slowness: np.ndarray


@dataclass(frozen=True)
class Fields:
    solver: Solver
    start: Start
    stages: list[Front]
    """The last is the result."""

    def read(self, source: np.ndarray, indices: np.ndarray) -> Readings:
        """Each point, given in fractional indices, is read in the field of its own source of the batch.

        T / d is interpolated, as it is smooth at the source. Its excess over the ceiling is interpolated as time.
        """
        grid, origins = self.solver.grid, self.start.origins[source]
        corners, parts = cell_corners(indices, grid.shape)
        flat = flat_index(corners, grid.shape)
        nodes = source[:, None] * grid.size + flat
        ratio = to_host(self.stages[-1].values[nodes]) + origins[:, 11:]
        reached = np.isfinite(ratio)
        weights = parts.prod(axis=-1) * reached
        total = weights.sum(axis=1, keepdims=True)
        weights /= np.maximum(total, 1e-300)
        mean = (weights * np.where(reached, ratio, 0)).sum(axis=1, keepdims=True)
        ratio = np.where(reached, ratio, mean)
        distance, direction = distances(origins, indices)
        beyond = distances(origins[:, None], corners)[0] - distance[:, None]
        ceiling = CEILING / np.maximum(to_host(self.solver.speed.ravel()[flat]).astype(float), 1e-30)
        capped = weights * beyond * (ratio > ceiling)
        time = self.start.delays[source] + distance * mean[:, 0] + (capped * (ratio - ceiling)).sum(axis=1)

        slopes = (2 * UPPER - 1) * parts[..., [1, 2, 0]] * parts[..., [2, 0, 1]]
        by_index = mean * direction + distance[:, None] * np.einsum("pc,pca->pa", ratio, slopes)
        gradient = by_index / grid.steps_at(indices)
        time[total[:, 0] == 0] = np.inf
        return Readings(time, gradient, nodes, weights * distance[:, None] + capped, -CEILING * capped)

    def into_times(self) -> Array:
        """The (source, z, y, x) times, on the device. They take the place of the fields, so read those first."""
        front = self.stages.pop()
        self.solver.kernels.for_each_node(Unfactor(front))
        times = front.values.reshape(-1, *self.solver.grid.shape)
        for source in np.flatnonzero(self.start.delays):
            times[source] += self.solver.dtype(self.start.delays[source])
        return times
