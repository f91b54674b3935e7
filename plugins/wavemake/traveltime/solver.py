"""Solving a batch of sources in one medium."""

from typing import Any

import numpy as np

from wavemake.core.device import Array, Device, array_module, kernels_for, to_device
from wavemake.core.errors import InputError
from wavemake.traveltime.fields import Fields
from wavemake.traveltime.kernels.defect import Correct, Stencil
from wavemake.traveltime.kernels.front import Anisotropy, Front
from wavemake.traveltime.kernels.tile import layout_of, tiles_near
from wavemake.traveltime.medium import ANISOTROPY, Medium
from wavemake.traveltime.sizing import require_room
from wavemake.traveltime.sources import Sources, start_from_points, start_from_seeds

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
        self.xp, self.kernels = array_module(device), kernels_for("wavemake.traveltime", device)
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

    def solve(self, sources: Sources, keep_stages: bool = False) -> Fields:
        if isinstance(sources, np.ndarray):
            start = start_from_points(self.grid, sources, self.speed, self._tensor, self._factored, keep_stages)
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
