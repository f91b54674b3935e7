"""Sources of any kind and phase, and solving them in batches."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.device import Device
from wavemake.core.errors import InputError
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.profiles import Profile
from wavemake.traveltime.sizing import batch_size
from wavemake.traveltime.sources import Seeds, Sources
from wavemake.traveltime.teleseismic import Mantle, entry_seeds

if TYPE_CHECKING:
    from wavemake.traveltime.solver import Fields, Solver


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
        self.medium, self.device, self._earth, self._options = medium, device, earth, options
        self._solvers: dict[str, Solver] = {}
        self._mantles: dict[str, Mantle] = {}

    def with_medium(self, medium: Medium) -> "Engine":
        engine = Engine(medium, self.device, self._earth, **self._options)
        engine._mantles = self._mantles
        return engine

    def solver(self, phase: str) -> "Solver":
        from wavemake.traveltime.solver import Solver

        if phase not in self._solvers:
            self._solvers[phase] = Solver(self.medium, phase, self.device, **self._options)
        return self._solvers[phase]

    def solve(self, shots: Sequence[Shot], keep_stages: bool = False) -> Iterator[tuple[range, "Fields"]]:
        """Each batch's positions in `shots`, and its fields."""

        def kind(number: int) -> tuple[Any, ...]:
            return shots[number].phase, shots[number].distant, isinstance(shots[number].place, Seeds)

        size = batch_size(self.medium.grid, self.device, keep_stages)
        for (phase, *_), alike in itertools.groupby(range(len(shots)), kind):
            for batch in itertools.batched(alike, size):
                numbers = range(batch[0], batch[-1] + 1)
                yield numbers, self.solver(phase).solve(self._sources([shots[n] for n in numbers]), keep_stages)

    def _sources(self, shots: list[Shot]) -> Sources:
        grid, phase, places = self.medium.grid, shots[0].phase, [shot.place for shot in shots]
        if isinstance(places[0], Seeds):
            return [place for place in places if isinstance(place, Seeds)]
        positions = np.array(places)
        if not shots[0].distant:
            return grid.locate(positions, "source", [shot.name for shot in shots])
        if self._earth is None:
            raise InputError("a teleseismic source needs an Earth model")
        if phase not in self._mantles:
            self._mantles[phase] = Mantle(self._earth, phase)
        return [entry_seeds(grid, self._mantles[phase], position) for position in positions]
