"""An inversion's data and unknowns, and evaluating them on the workers."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.tomography.misfit import ABSOLUTE, FITTED, VALIDATION, data_of, pick_roles, pick_weights
from wavemake.tomography.models import Models
from wavemake.tomography.parameters import Inversion
from wavemake.tomography.question import Posted, Question, Wanted
from wavemake.tomography.state import State
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.paths import check_survey_in_the_open, plan_paths
from wavemake.traveltime.survey import Survey
from wavemake.traveltime.teleseismic import earth_around

if TYPE_CHECKING:
    from wavemake.core.iterative import Team

_CAP_IN_MEDIANS = 3
_LEAST_CAP_IN_ERRORS = 7
_PICK_ERROR_S = 0.07
_PICK_ERROR_IN_TIMES = 0.02


def likely_pick_error(times: np.ndarray) -> float:
    """That of a good local network, or less for the short paths of a mine or a borehole."""
    return float(np.clip(_PICK_ERROR_IN_TIMES * np.median(times), 1e-9, _PICK_ERROR_S))


class Problem:
    """Making one finds every fault in the inputs that can be found without solving."""

    def __init__(self, start: Medium, survey: Survey, settings: Inversion) -> None:
        self.grid, self.settings = start.grid, settings
        earth_around(self.grid, settings.teleseismic)
        with about("survey"):
            if not survey.picks.time.size:
                raise InputError("needs picks, or for a checkerboard both stations and events")
            self.paths = plan_paths(
                survey, self.grid, "stations" if settings.relocation else "auto", bool(settings.teleseismic)
            )
            check_survey_in_the_open(start, survey.phases, survey)
            self.weight = pick_weights(survey, settings.weights)
            self.roles = pick_roles(self.paths, self.weight, settings)
        self.models = Models(start, survey.phases, settings)
        self.basis = self.models.basis
        self.distant = ~self.grid.contains(survey.events.positions)
        self.term = 2 * self.paths.station + self.paths.phase
        """Each path's place among the flattened station terms."""
        self._posted: dict[str, Posted] = {}
        self.observe(survey)
        self.mean_weight = float(self.fitted.weight.mean())
        shot = np.repeat(np.arange(len(self.paths.work.shots)), np.diff(self.paths.work.bounds))
        pairs = self.fitted.second >= 0
        self._spans_shots = bool((shot[self.fitted.first[pairs]] != shot[self.fitted.second[pairs]]).any())

    def observe(self, survey: Survey) -> None:
        """Take the picks' times from this survey."""
        self.survey = survey
        self._posted.pop("data", None)
        self.fitted, self.validation = (
            data_of(survey, self.paths, self.weight, self.roles == role, self.settings.weights)
            for role in (FITTED, VALIDATION)
        )

    def cap_outliers(self, residuals: np.ndarray, pick_error: float) -> None:
        """From the picks' residuals at the start, so that the misfit is one function throughout."""
        typical = float(np.median(np.abs(residuals[self.roles == FITTED])))
        cap = max(_CAP_IN_MEDIANS * typical, _LEAST_CAP_IN_ERRORS * pick_error)
        caps = np.array([np.inf if part.residual_ramp_s else cap for _, part in self.settings.weights])
        self._posted.pop("data", None)
        self.fitted, self.validation = self.fitted._replace(caps=caps), self.validation._replace(caps=caps)

    def path_weights(self) -> np.ndarray:
        """In fitted picks of the mean weight."""
        return self.fitted.spread(self.fitted.weight / self.mean_weight, self.paths.event.size, 1)

    def first_state(self) -> State:
        indices = self.grid.indices(self.survey.events.positions)
        return State(
            np.zeros((len(self.models.names), *self.basis.shape)),
            np.zeros((len(self.survey.stations.names), 2)),
            np.zeros(len(indices)),
            np.where(self.distant[:, None], indices, np.clip(indices, 0, np.array(self.grid.shape) - 1)),
        )

    def delays(self, state: State) -> np.ndarray:
        """What is added to each path's time."""
        return state.delays(self.term, self.paths.event)

    def solve(
        self, team: "Team", state: State, wanted: Wanted, pull: np.ndarray | None = None, of: Medium | None = None
    ) -> dict[str, np.ndarray]:
        """The workers' answers for all shots, in the state's model or the one `of`.

        Derivatives are those of sum(pull × time), or else of the misfit.
        """
        paths, work, data = self.paths, self.paths.work, None
        if pull is None and wanted in ("kernels", "gradient"):
            if self._spans_shots:  # which takes a first pass for the times
                pull = self.fitted.pull(self.solve(team, state, "times")["time"] + self.delays(state))
            else:
                data = self._post(team, "data", self.fitted._asdict())
        columns = {"event": paths.event, "term": self.term, "from_station": paths.from_station, "target": work.targets}
        posted, questions = self._post(team, "paths", columns), []
        cuts = np.linspace(0, len(work.shots), min(team.size, len(work.shots)) + 1).astype(int)
        for first, stop in pairwise(cuts):
            shots, bounds = work.shots[first:stop], work.bounds[first : stop + 1]
            own = data if pull is None else pull[bounds[0] : bounds[-1]]
            questions.append(Question(wanted, self.models.phases, state, of, shots, bounds, posted, own))
        joined: dict[str, list[np.ndarray]] = {"time": [], "slope": []}
        sums: dict[str, np.ndarray] = {}
        for answer in team.ask(questions):
            for name, values in answer.items():
                if name in joined:
                    joined[name].append(values)
                else:
                    sums[name] = sums.get(name, 0) + values.astype(float)
        return {name: np.concatenate(parts) for name, parts in joined.items() if parts} | sums

    def _post(self, team: "Team", name: str, arrays: Posted) -> Posted:
        if name not in self._posted:
            self._posted[name] = team.post(arrays)
        return self._posted[name]

    def with_distant_events_centred(self, state: State, times: np.ndarray) -> State:
        """A teleseismic event's origin time takes up the error of its path outside the grid."""
        if not self.distant.any():
            return state
        late = self.median_residuals(state, times, self.paths.event, len(self.distant))
        return replace(state, origin_shifts=state.origin_shifts + late * self.distant)

    def with_clocks_set(self, state: State, times: np.ndarray) -> State:
        """A station with mostly outliers starts from their median. Capped pulls would take long to get there."""
        late = self.median_residuals(state, times, self.term, state.station_terms.size).reshape(-1, 2)
        return replace(state, station_terms=state.station_terms + late * (np.abs(late) > self.fitted.caps[ABSOLUTE]))

    def median_residuals(self, state: State, times: np.ndarray, group_of_path: np.ndarray, groups: int) -> np.ndarray:
        """Of the absolute times; 0 for a group that has none."""
        import pandas as pd

        data, single = self.fitted, self.fitted.second < 0
        late = pd.Series((data.observed - data.combine(times + self.delays(state)))[single])
        return late.groupby(group_of_path[data.first[single]]).median().reindex(range(groups), fill_value=0).to_numpy()
