"""Sources of any kind and phase, and solving them in batches."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from wavemake.core.device import Device
from wavemake.core.errors import InputError
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.profiles import Profile
from wavemake.traveltime.sizing import NODES_KEPT, batch_size
from wavemake.traveltime.sources import Seeds, Sources
from wavemake.traveltime.teleseismic import Entries

if TYPE_CHECKING:
    from wavemake.traveltime.fields import Fields
    from wavemake.traveltime.solver import Solver

type Purpose = Literal["once", "again", "adjoint"]
"""Fields are used once; or those of points are kept, as far as there is room, to be read again; or differentiated."""


@dataclass(frozen=True)
class Shot:
    """What one field is solved from."""

    name: str
    phase: str
    place: np.ndarray | Seeds
    """A position, or nodes."""
    distant: bool = False


class Engine:
    """A medium's solvers. The options are those of `Solver`."""

    def __init__(self, medium: Medium, device: Device, earth: Profile | None = None, **options: Any) -> None:
        self.medium, self.device, self._options = medium, device, options
        self._entries = Entries(medium.grid, earth) if earth else None
        self._solvers: dict[str, Solver] = {}
        self._kept: dict[tuple[Any, ...], Fields] = {}

    def with_medium(self, medium: Medium) -> "Engine":
        """On the same grid."""
        engine = Engine(medium, self.device, **self._options)
        engine._entries = self._entries
        return engine

    def solver(self, phase: str) -> "Solver":
        from wavemake.traveltime.solver import Solver

        if phase not in self._solvers:
            self._solvers[phase] = Solver(self.medium, phase, self.device, **self._options)
        return self._solvers[phase]

    def solve(self, shots: Sequence[Shot], purpose: Purpose = "once") -> Iterator[tuple[range, "Fields"]]:
        """Each batch's positions in `shots`, and its fields."""

        def kind(number: int) -> tuple[Any, ...]:
            return shots[number].phase, shots[number].distant, isinstance(shots[number].place, Seeds)

        if purpose != "again":
            self._kept = {}
        size = batch_size(self.medium.grid, self.device, purpose == "adjoint")
        for _, alike in itertools.groupby(range(len(shots)), kind):
            for batch in itertools.batched(alike, size):
                yield range(batch[0], batch[-1] + 1), self._fields([shots[number] for number in batch], purpose)

    def _fields(self, shots: list[Shot], purpose: Purpose) -> "Fields":
        solver = self.solver(shots[0].phase)
        if purpose != "again":
            return solver.solve(self._sources(shots), keep_stages=purpose == "adjoint")
        key = shots[0].phase, np.array([shot.place for shot in shots]).tobytes()
        if (fields := self._kept.get(key)) is None:
            fields = solver.solve(self._sources(shots)).for_reading()
            if (len(self._kept) + 1) * fields.stages[0].values.size <= NODES_KEPT[self.device]:
                self._kept[key] = fields
        return fields

    def _sources(self, shots: list[Shot]) -> Sources:
        grid, phase, places = self.medium.grid, shots[0].phase, [shot.place for shot in shots]
        if isinstance(places[0], Seeds):
            return [place for place in places if isinstance(place, Seeds)]
        positions = np.array(places)
        if not shots[0].distant:
            return grid.locate(positions, "source", [shot.name for shot in shots])
        if self._entries is None:
            raise InputError("a teleseismic source needs an Earth model")
        return [self._entries.seeds(phase, position) for position in positions]
