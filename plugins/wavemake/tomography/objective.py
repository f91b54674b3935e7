"""The function that L-BFGS minimises, in variables that are scaled by how well the data constrain them."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wavemake.tomography.problem import Problem, likely_pick_error
from wavemake.tomography.replay import Arrays, Replay
from wavemake.tomography.state import State
from wavemake.traveltime.medium import slowness_of

if TYPE_CHECKING:
    from wavemake.core.iterative import Team

# As a part of the mean: lifts the curvature of unknowns that few rays see, so that they are not thrown about.
_WATER_LEVEL = 0.3
_STATION_DAMPING = 0.1
"""As a part of one pick that asks for no change."""
# The default damping is that of a coarse node that is good to 5%, against picks that are good to the residuals' RMS.
# Picks can be fitted better than they are known, so their likely error is added to that.
_LIKELY_CHANGE = 0.05


class Objective:
    """The misfit at a mean weight of 1, with damping.

    Its variables are the coefficients, station terms, and teleseismic origin times.
    """

    def __init__(self, problem: Problem, team: "Team", replay: Replay, rays: Arrays, first: State) -> None:
        """`rays` has the start model's `time` for each path, and for each phase the length of ray at each node."""
        self._first_terms = first.station_terms
        self._problem, self._team, self._replay = problem, team, replay
        given, models, weights = problem.settings.regularisation.damping_s, problem.models, problem.path_weights()
        self._damping = (
            likely_pick_error(rays["time"]) / _LIKELY_CHANGE if given is None else given
        ) ** 2 / problem.basis.sets
        self._damping_by_misfit = (
            (given is None) * 2 / problem.fitted.weight.size / _LIKELY_CHANGE**2 / problem.basis.sets
        )
        # The row sums of the Gauss-Newton matrix, if all rays took the same time inside the grid.
        spent = {phase: rays[phase].clip(0) * slowness_of(models.start.speed(phase)) for phase in models.phases}
        rows = [problem.basis.project(spent[p]) * spent[p].sum() / weights.sum() for p in models.phases]
        rows += [sum(rows) / 2] * (len(models.names) - len(rows))
        curvature = np.array([row + _WATER_LEVEL * row.mean() + self._damping + 1e-30 for row in rows])
        by_station, by_event = self._by_delay(weights)
        self.scale = np.concatenate(
            [
                curvature.ravel() ** -0.5,
                (by_station.ravel() + 1) ** -0.5 * problem.settings.station_terms,
                (by_event + 1) ** -0.5 * problem.distant,
            ]
        )

    def _by_delay(self, of_paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        paths, survey = self._problem.paths, self._problem.survey
        by_station = np.bincount(self._problem.term, of_paths, 2 * len(survey.stations.names))
        return by_station.reshape(-1, 2), np.bincount(paths.event, of_paths, len(survey.events.names))

    def moved(self, state: State, step: np.ndarray) -> State:
        olds = state.arrays()[:3]
        parts = np.split(step * self.scale, np.cumsum([old.size for old in olds[:2]]))
        coefficients, terms, shifts = (old + part.reshape(old.shape) for old, part in zip(olds, parts, strict=True))
        return replace(state, coefficients=coefficients, station_terms=terms, origin_shifts=shifts)

    def __call__(self, state: State) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its gradient by the step of `moved`, and the paths' times."""
        problem = self._problem
        found = self._replay.recall("gradient", state.arrays(), lambda: problem.solve(self._team, state, "gradient"))
        delayed = found["time"] + problem.delays(state)
        misfit, squares = problem.fitted.misfit(delayed) / problem.mean_weight, np.sum(state.coefficients**2)
        damping = self._damping + self._damping_by_misfit * misfit
        by_misfit = (1 + self._damping_by_misfit * squares / 2) / problem.mean_weight
        by_station, by_event = self._by_delay(by_misfit * problem.fitted.pull(delayed))
        by_model = by_misfit * np.array([found[name] for name in problem.models.names]) + damping * state.coefficients
        terms = state.station_terms - self._first_terms
        gradient = [by_model.ravel(), (by_station + _STATION_DAMPING * terms).ravel(), by_event]
        penalty = damping * squares + _STATION_DAMPING * np.sum(terms**2)
        return misfit + penalty / 2, np.concatenate(gradient) * self.scale, found["time"]
