"""What a worker is asked. It stays small however many nodes and picks there are."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from wavemake.tomography.misfit import Data
from wavemake.tomography.state import State
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.paths import Work
from wavemake.traveltime.shots import Shot

type Wanted = Literal["times", "slopes", "kernels", "gradient"]
"""Beside `time`: nothing; `slope` at each target; kernels by slowness (`P`, `S`), `xi` and `eta` at each node; or the
same by the coefficients."""
type Posted = Mapping[str, np.ndarray]


class Question(NamedTuple):
    wanted: Wanted
    phases: list[str]
    state: State
    medium: Medium | None
    """In place of the state's."""
    shots: Sequence[Shot]
    bounds: np.ndarray
    """Of each shot's paths."""
    paths: Posted
    """The `event`, `term`, `from_station` and first `target` of all paths."""
    pull: np.ndarray | Posted | None
    """For derivatives: the misfit's by the shots' times; or all `Data`, none of which span two shots."""

    @property
    def rows(self) -> slice:
        return slice(self.bounds[0], self.bounds[-1])

    def work(self) -> Work:
        event, from_station, targets = (self.paths[name][self.rows] for name in ("event", "from_station", "target"))
        targets = np.where(from_station[:, None], self.state.hypocentres.take(event, axis=0), targets)
        return Work(self.shots, self.bounds - self.bounds[0], targets)

    def own_pull(self) -> np.ndarray | Data | None:
        """Data are those of the shots, less the state's delays."""
        if not isinstance(self.pull, Mapping):
            return self.pull
        data = Data(**self.pull).among(self.rows)
        delays = self.state.delays(self.paths["term"][self.rows], self.paths["event"][self.rows])
        return data._replace(observed=data.observed - data.combine(delays))
