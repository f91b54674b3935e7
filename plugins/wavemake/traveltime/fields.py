"""Solved fields, and their values at points."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from wavemake.core.device import Array, to_device, to_host
from wavemake.traveltime.kernels.defect import Unfactor
from wavemake.traveltime.kernels.front import Front
from wavemake.traveltime.kernels.points import HEADING, PLANES, SLOPE, TIME, Probe, Read
from wavemake.traveltime.sources import Start

if TYPE_CHECKING:
    from wavemake.traveltime.solver import Solver


@dataclass(frozen=True)
class Fields:
    solver: "Solver"
    start: Start
    stages: list[Front]
    """The last is the result."""

    def read(self, source: np.ndarray, indices: np.ndarray) -> "Readings":
        """Each point, given in fractional indices, is read in the field of its own source of the batch."""
        return Readings(self, source, indices)

    def for_reading(self) -> Self:
        """Without what only solving and the adjoint need."""
        return replace(self, stages=[self.stages[-1]._replace(speed=self.solver.speed.ravel())])

    def into_times(self) -> Array:
        """The (source, z, y, x) times, on the device. They take the place of the fields, so read those first."""
        front = self.stages.pop()
        self.solver.kernels.for_each_node(Unfactor(front))
        times = front.values.reshape(-1, *self.solver.grid.shape)
        for source in np.flatnonzero(self.start.delays):
            times[source] += self.solver.dtype(self.start.delays[source])
        return times


class Readings:
    """Fields at points. Only what is asked for is computed, and comes to the host."""

    def __init__(self, fields: Fields, source: np.ndarray, indices: np.ndarray) -> None:
        self.solver, self._delays, self._indices = fields.solver, fields.start.delays[source], indices
        device = self.solver.device
        places = to_device(source, device, np.int64), to_device(indices, device, np.float64).ravel()
        self.probe = Probe(fields.stages[-1], self.solver.speed.ravel(), *places, len(source))

    @cached_property
    def _planes(self) -> Array:
        planes = self.solver.xp.empty((PLANES, self.probe.points))
        self.solver.kernels.for_each_point(Read(self.probe, planes.ravel()))
        return planes

    @cached_property
    def time(self) -> np.ndarray:
        """Infinite where no wave arrives."""
        return to_host(self._planes[TIME]) + self._delays if self.probe.points else self._delays

    def gradient(self) -> np.ndarray:
        """s/km along down, north and east."""
        return to_host(self._planes[SLOPE : SLOPE + 3]).T / self.solver.grid.steps_at(self._indices)

    def heading(self) -> np.ndarray:
        """Where energy goes, along down, north and east."""
        return to_host(self._planes[HEADING : HEADING + 3]).T * self.solver.grid.steps_at(self._indices)
