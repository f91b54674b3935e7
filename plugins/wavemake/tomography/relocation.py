"""Hypocentres and origin times by damped Gauss-Newton steps, for all events at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from wavemake.tomography.misfit import ABSOLUTE, COMMON_RECEIVER
from wavemake.tomography.parameters import Relocation
from wavemake.tomography.problem import Problem
from wavemake.tomography.state import State
from wavemake.traveltime.paths import differences

FLAGS = ("relocated", "too few picks", "held at an edge", "teleseismic", "not settled")
RELOCATED, TOO_FEW_PICKS, AT_AN_EDGE, TELESEISMIC, NOT_SETTLED = range(5)
_STEPS_IN_A_PASS = 4
_SETTLED_KM = 0.02
_FIRST_REACH_KM = 10.0
_LEAST_VARIANCE = 1e-8
_EVENTS_TO_LEARN_FROM = 50
_TIGHTEST = 10
_TAIL_FREEDOM = 4
_CAP_IN_DEVIATIONS = 2.5
_BLUNDER_IN_CAPS = 10

type Reader = Callable[[State], tuple[np.ndarray, np.ndarray]]
"""Each path's time, and its gradient at the event as (axis, path)."""


@dataclass(frozen=True)
class Located:
    flag: np.ndarray
    deviation: np.ndarray
    """(event, 4): down, north, east and origin time."""


class Locator:
    """Each pass solves all stations' fields once, and takes several steps on the wavefronts that it found."""

    def __init__(self, problem: Problem, settings: Relocation) -> None:
        self._problem, self._data, self._event = problem, problem.fitted, problem.paths.event
        data, grid, survey = problem.fitted, problem.grid, problem.survey
        self._catalogue = problem.first_state().hypocentres
        self._steps = grid.steps_at(np.clip(self._catalogue, 0, np.array(grid.shape) - 1))
        self._loosest = np.array([settings.prior_km] * 3 + [settings.prior_s]) ** -2.0
        self._tail = np.ones((len(self._catalogue), 1))
        self._prior = self._loosest * self._tail
        # A row for each datum and event, in the order of the events. A difference between two events has two.
        between = data.kind == COMMON_RECEIVER
        twice, path = np.flatnonzero(between), np.concatenate([data.first, data.second[between]])
        order = np.argsort(self._event[path], kind="stable")
        self._datum, self._path = np.concatenate([np.arange(between.size), twice])[order], path[order]
        self._taken_off = np.where(between, -1, data.second)[self._datum]
        self._sign = np.where(order < between.size, 1.0, -1.0)
        # Both events of a pair move at once, so each may close only half of the gap.
        self._stiffness = 1.0 + between[self._datum]
        self._owners, self._starts = np.unique(self._event[self._path], return_index=True)
        self._free = (self._sum(np.ones(order.size)) >= settings.least_picks) & ~problem.distant

        self._lower, self._upper = np.zeros(self._catalogue.shape), np.array(grid.shape) - 1.0 + 0 * self._catalogue
        highest = settings.least_depth_km
        if highest is None:
            highest = min(survey.stations.positions[:, 0].min(), survey.events.positions[:, 0].min())
        top = np.clip((highest - grid.origin[0]) / grid.steps[0], 0, grid.shape[0] - 1)
        (self._lower if grid.steps[0] > 0 else self._upper)[:, 0] = top

    def _sum(self, of_rows: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(self._catalogue))
        sums[self._owners] = np.add.reduceat(of_rows, self._starts)
        return sums

    def _excess(self, state: State, times: np.ndarray) -> np.ndarray:
        return self._data.combine(times + self._problem.delays(state)) - self._data.observed

    def _departure(self, state: State) -> np.ndarray:
        return np.column_stack([(state.hypocentres - self._catalogue) * self._steps, state.origin_shifts])

    def _cost(self, state: State, times: np.ndarray, variance: float) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            of_data = self._sum(self._data.costs(self._excess(state, times))[self._datum])
        return of_data + variance / 2 * (self._departure(state) ** 2 * self._prior).sum(axis=1)

    def _leave_out_blunders(self, state: State, times: np.ndarray) -> None:
        """Times far from the rest of their event's. At the nearest station, even a capped pull would set the depth."""
        data, excess = self._problem.fitted, self._excess(state, times)
        is_far = (data.kind == ABSOLUTE) & (np.abs(excess) > (limit := _BLUNDER_IN_CAPS * data.caps[ABSOLUTE]))
        if is_far.any():
            late = self._problem.median_residuals(state, times, self._event, len(self._catalogue))
            is_far &= np.abs(excess + late[self._event[data.first]]) > limit
        self._data = self._data._replace(weight=np.where(is_far, 0, data.weight))

    def _variance(self, state: State, times: np.ndarray) -> float:
        """Of a pick with weight 1. The caps close in on it, as an event has too few picks to outvote a strong pull."""
        excess, unknowns, caps = self._excess(state, times), 4 * self._free.sum(), self._problem.fitted.caps
        squares = np.sum(self._data.ramped_weights(excess) * self._data.capped(excess) ** 2)
        variance = max(squares / max(excess.size - unknowns, excess.size / 4), _LEAST_VARIANCE)
        closer = np.minimum(caps, _CAP_IN_DEVIATIONS * np.sqrt(variance / self._problem.mean_weight))
        self._data = self._data._replace(caps=np.where(caps < np.inf, closer, caps))
        return variance

    def _normal_equations(
        self, state: State, times: np.ndarray, slopes: np.ndarray, variance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        excess = self._excess(state, times)
        rows = [*differences(slopes, self._path, self._taken_off), self._taken_off < 0]
        weight = self._data.weights_at(excess)[self._datum]
        pull, weight = weight * excess[self._datum] * self._sign, weight * self._stiffness
        gradient, weighted = np.column_stack([self._sum(row * pull) for row in rows]), [row * weight for row in rows]
        matrix = np.empty((len(gradient), 4, 4))
        for one, other in combinations_with_replacement(range(4), 2):
            matrix[:, one, other] = matrix[:, other, one] = self._sum(weighted[one] * rows[other])
        damping = variance * self._prior
        return matrix + damping[:, None] * np.eye(4), gradient + damping * self._departure(state)

    def _stepped(self, state: State, matrix: np.ndarray, gradient: np.ndarray, reach: np.ndarray) -> State:
        outward = -gradient[:, :3] * self._steps
        held = ((state.hypocentres <= self._lower) & (outward < 0)) | (
            (state.hypocentres >= self._upper) & (outward > 0)
        )
        moves = np.column_stack([~held, np.ones(len(held))]) * self._free[:, None]
        matrix = matrix * moves[:, None] * moves[:, :, None] + np.eye(4) * (1 - moves[:, None])
        step = -np.linalg.solve(matrix, (gradient * moves)[..., None])[..., 0]
        step *= (reach / np.maximum(np.linalg.norm(step[:, :3], axis=1), reach))[:, None]
        inside = np.clip(state.hypocentres + step[:, :3] / self._steps, self._lower, self._upper)
        hypocentres = np.where(self._free[:, None], inside, state.hypocentres)
        return replace(state, hypocentres=hypocentres, origin_shifts=state.origin_shifts + step[:, 3])

    def _proposal(
        self, state: State, times: np.ndarray, slopes: np.ndarray, variance: float, reach: np.ndarray
    ) -> State:
        # A front that is a sphere, as it would be in uniform rock: the square of its time is a parabola.
        curvature, first_tilt = np.einsum("ap,ap->p", slopes, slopes), times * slopes
        trial, near, near_slopes = state, times, slopes
        for step in range(_STEPS_IN_A_PASS):
            if step:
                move = ((trial.hypocentres - state.hypocentres) * self._steps).T.take(self._event, axis=1)
                tilt = first_tilt + curvature * move
                near = np.sqrt(np.maximum(times**2 + np.einsum("ap,ap->p", first_tilt + tilt, move), 1e-12))
                near_slopes = tilt / near
            equations = self._normal_equations(trial, near, near_slopes, variance)
            trial = self._stepped(trial, *equations, reach / _STEPS_IN_A_PASS)
        return trial

    def _learn_prior(self, state: State, deviation: np.ndarray) -> bool:
        """Tighten the damping to the errors that the catalogue turns out to have. Returns whether it changed much.

        This is MacKay's evidence update: the squared moves, over the number of them that the picks determine. The
        errors are taken to have heavy tails (Student's t), so an event that is far off is not held back by the rest.
        """
        if self._free.sum() < _EVENTS_TO_LEARN_FROM:
            return False
        squares, old = self._departure(state) ** 2, self._prior
        determined = (1 - deviation**2 * old)[self._free].sum(axis=0)
        typical = determined / np.maximum((self._tail * squares)[self._free].sum(axis=0), 1e-30)
        typical = np.clip(typical, self._loosest, _TIGHTEST**2 * self._loosest)
        self._tail = (_TAIL_FREEDOM + 4) / (_TAIL_FREEDOM + ((squares + deviation**2) @ typical)[:, None])
        self._prior = np.maximum(typical * self._tail, self._loosest)
        return bool(np.abs(np.log(self._prior / old))[self._free].mean() > 0.1)

    def locate(self, state: State, read: Reader, passes: int) -> tuple[State, np.ndarray, Located]:
        """The new state, its times, and how well the events are known."""
        (times, slopes), reach = read(state), np.full(len(self._catalogue), _FIRST_REACH_KM)
        self._leave_out_blunders(state, times)
        variance = self._variance(state, times)
        for _ in range(passes):
            trial = self._proposal(state, times, slopes, variance, reach)
            new_times, new_slopes = read(trial)
            better = self._cost(trial, new_times, variance) <= self._cost(state, times, variance)
            length = np.linalg.norm((trial.hypocentres - state.hypocentres) * self._steps, axis=1)
            reach = np.where(better, reach, np.maximum(length / 3, 1e-6))
            state = replace(
                state,
                hypocentres=np.where(better[:, None], trial.hypocentres, state.hypocentres),
                origin_shifts=np.where(better, trial.origin_shifts, state.origin_shifts),
            )
            times = np.where(better[self._event], new_times, times)
            slopes = np.where(better[self._event], new_slopes, slopes)
            variance = self._variance(state, times)
            matrix, _ = self._normal_equations(state, times, slopes, variance)
            deviation = np.sqrt(variance * np.linalg.inv(matrix).diagonal(axis1=1, axis2=2))
            unsettled = length > np.maximum(np.linalg.norm(deviation[:, :3], axis=1) / 3, _SETTLED_KM)
            if not (self._learn_prior(state, deviation) or unsettled.any()):
                break
        extended = np.array(self._problem.grid.shape) > 1
        at_an_edge = (((state.hypocentres <= self._lower) | (state.hypocentres >= self._upper)) & extended).any(axis=1)
        faults = [self._problem.distant, ~self._free, at_an_edge, unsettled]
        flag = np.select(faults, [TELESEISMIC, TOO_FEW_PICKS, AT_AN_EDGE, NOT_SETTLED], RELOCATED).astype(np.int8)
        return state, times, Located(flag, np.where(self._free[:, None], deviation, np.nan))
