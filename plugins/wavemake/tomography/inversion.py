"""The loop: runs of L-BFGS, with relocation between them."""

import logging
import time
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.errors import InputError
from wavemake.tomography.misfit import FITTED, TEST, VALIDATION
from wavemake.tomography.objective import Objective
from wavemake.tomography.problem import Problem, likely_pick_error
from wavemake.tomography.question import Wanted
from wavemake.tomography.relocation import Located, Locator
from wavemake.tomography.replay import Arrays, Replay
from wavemake.tomography.state import State

if TYPE_CHECKING:
    from wavemake.core.iterative import Team

_log = logging.getLogger("wavemake")
_LARGEST_FIRST_CHANGE = 0.05
_PASSES_BETWEEN_RUNS, _PASSES_AT_THE_END = 3, 10


@dataclass(frozen=True)
class Step:
    """Where an iteration ended."""

    state: State
    misfit: float
    validation_misfit: float
    rms: list[float]
    """Of the fitted, validation and test picks."""
    evaluations: int


@dataclass
class Outcome:
    before: np.ndarray
    """Each pick's residual in the start model."""
    coverage: Arrays = field(default_factory=dict)
    """In the result. Its rays are not the start model's: they shun slow rock, and skim the top of fast rock."""
    steps: list[Step] = field(default_factory=list)
    best: int = 0
    after: np.ndarray = field(default_factory=lambda: np.zeros(0))
    located: Located | None = None


class Run:
    def __init__(self, problem: Problem, team: "Team", replay: Replay) -> None:
        self._problem, self._team, self._replay, self._settings = problem, team, replay, problem.settings
        self._state, self._evaluations, self._pace = problem.first_state(), 0, 0.0
        self._started = time.monotonic()

    def finish(self) -> Outcome:
        problem, settings = self._problem, self._settings
        first = self._survey_the_rays(self._state)
        self._state = problem.with_distant_events_centred(self._state, first["time"])
        self._outcome = outcome = Outcome(self._residuals(first["time"]))
        problem.cap_outliers(outcome.before, likely_pick_error(first["time"]))
        self._locator = Locator(problem, settings.relocation) if settings.relocation else None
        self._record(first["time"])
        if settings.iterations:
            if settings.station_terms:
                self._state = problem.with_clocks_set(self._state, first["time"])
            objective = Objective(problem, self._team, self._replay, first, self._state)
            every = settings.relocation.every if settings.relocation else settings.iterations
            while (done := len(outcome.steps) - 1) < settings.iterations and not self._is_overfitting():
                self._descend(objective, min(every, settings.iterations - done))
                if len(outcome.steps) - 1 == done:
                    _log.info("no step lowers the misfit further")
                    break
                if self._locator:
                    self._relocate(len(outcome.steps) - 1, _PASSES_BETWEEN_RUNS)
        if self._locator:
            self._relocate(outcome.best, _PASSES_AT_THE_END)
        if settings.iterations:
            outcome.coverage = self._survey_the_rays(outcome.steps[outcome.best].state)
        if self._replay.replayed:
            _log.info(f"{self._replay.replayed} evaluations were replayed from an earlier run")
        return outcome

    def _survey_the_rays(self, state: State) -> Arrays:
        """Times, and for an inversion the weighted length of ray at each node."""
        problem = self._problem
        wanted: Wanted = "kernels" if self._settings.iterations else "slopes"
        found = self._solve(state, wanted, problem.path_weights() if self._settings.iterations else None)
        if not np.isfinite(found["time"]).all():
            path, survey = found["time"].argmax(), problem.survey
            ends = survey.events.names[problem.paths.event[path]], survey.stations.names[problem.paths.station[path]]
            raise InputError("no wave gets from event {} to station {}".format(*ends))
        return found

    def _solve(self, state: State, wanted: Wanted, pull: np.ndarray | None = None) -> Arrays:
        solve = partial(self._problem.solve, self._team, state, wanted, pull)
        return self._replay.recall(wanted, [state.coefficients, state.hypocentres], solve)

    def _residuals(self, times: np.ndarray) -> np.ndarray:
        problem = self._problem
        return problem.survey.picks.time - problem.paths.of_picks(times + problem.delays(self._state))

    def _record(self, times: np.ndarray, instead_of: int | None = None) -> None:
        problem, outcome, residuals = self._problem, self._outcome, self._residuals(times)
        delayed = times + problem.delays(self._state)
        squares = [residuals[problem.roles == role] ** 2 for role in (FITTED, VALIDATION, TEST)]
        rms = [float(np.sqrt(part.mean())) if part.size else np.nan for part in squares]
        number = len(outcome.steps) if instead_of is None else instead_of
        evaluations = self._evaluations if instead_of is None else outcome.steps[number].evaluations
        step = Step(self._state, problem.fitted.misfit(delayed), problem.validation.misfit(delayed), rms, evaluations)
        best = outcome.steps[outcome.best] if outcome.steps else step
        outcome.steps[number : number + 1] = [step]
        # Without validation picks that misfit is always 0, and the last iteration wins.
        if number == outcome.best or step.validation_misfit <= best.validation_misfit:
            outcome.best, outcome.after = number, residuals
        if self._replay.computed:
            held, left = f", validation {rms[1]:.4f} s" * bool(squares[1].size), self._settings.iterations - number
            pace = (time.monotonic() - self._started) / self._replay.computed * self._evaluations / max(number, 1)
            _log.info(
                f"iteration {number} of {self._settings.iterations}{', relocated' * (instead_of is not None)}: "
                f"RMS {rms[0]:.4f} s{held}" + f"; about {pace * left:.0f} s left" * (pace * left > 10)
            )

    def _is_overfitting(self) -> bool:
        return len(self._outcome.steps) - 1 - self._outcome.best >= self._settings.patience

    def _descend(self, objective: Objective, iterations: int) -> None:
        from scipy.optimize import minimize

        origin = self._state
        value, gradient, _ = objective(origin)
        if not (steepness := np.linalg.norm(gradient)):
            return
        # L-BFGS-B's first step has length 1, so the variables are scaled to make that a good one.
        if not self._pace:
            largest = np.abs(objective.moved(origin, gradient).coefficients - origin.coefficients).max()
            self._pace = min(value / steepness**2, _LARGEST_FIRST_CHANGE / max(largest, 1e-300))
        unit, last = self._pace * steepness, (np.zeros(gradient.size), gradient)

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
            self._evaluations += 1
            value, gradient, _ = objective(objective.moved(origin, unit * x))
            return value, unit * gradient

        def accept(intermediate_result: Any) -> None:
            nonlocal last
            step = unit * intermediate_result.x
            self._state = objective.moved(origin, step)
            _, gradient, times = objective(self._state)
            change = gradient - last[1]
            if (curved := (step - last[0]) @ change) > 0:
                self._pace = curved / (change @ change)
            last = step, gradient
            self._record(times)
            if self._is_overfitting():
                raise StopIteration

        options = {"maxiter": iterations, "maxcor": 20, "maxls": 6, "ftol": 0, "gtol": 0}
        minimize(evaluate, np.zeros(gradient.size), jac=True, method="L-BFGS-B", callback=accept, options=options)

    def _relocate(self, number: int, passes: int) -> None:
        assert self._locator

        def read(trial: State) -> tuple[np.ndarray, np.ndarray]:
            found = self._solve(trial, "slopes")
            return found["time"], np.ascontiguousarray(found["slope"].T, float)

        self._state, times, self._outcome.located = self._locator.locate(
            self._outcome.steps[number].state, read, passes
        )
        self._record(times, number)
