"""Weights, the picks' roles, and the misfit."""

from typing import NamedTuple

import numpy as np

from wavemake.core.errors import InputError
from wavemake.tomography.parameters import FLAT, Inversion, Weights
from wavemake.traveltime.grid import distance_and_azimuth
from wavemake.traveltime.paths import Paths, differences
from wavemake.traveltime.survey import Survey

ROLES = ("fitted", "validation", "test", "unweighted")
FITTED, VALIDATION, TEST, UNWEIGHTED = range(4)
ABSOLUTE, COMMON_SOURCE, COMMON_RECEIVER = range(3)


class Data(NamedTuple):
    """Picks, in the order of their first path. Their misfit is a function of the paths' times.

    With a residual ramp w, a residual d costs the integral of w(|d|) d. That is w d² / 2 where w is constant; it pulls
    with w d; and, unlike w(d) d² / 2, it never rewards a worse fit. Beyond its cap a residual pulls no harder, and
    its cost rises linearly (Huber's loss).
    """

    first: np.ndarray
    second: np.ndarray
    observed: np.ndarray
    weight: np.ndarray
    kind: np.ndarray
    ramps: np.ndarray
    """For each kind."""
    caps: np.ndarray = np.full(3, np.inf)
    """For each kind. One with a ramp has none."""

    def among(self, paths: slice) -> "Data":
        """Those whose first path is one of these, with the paths numbered from 0."""
        rows = slice(*np.searchsorted(self.first, [paths.start, paths.stop]))
        second = np.where(self.second[rows] >= 0, self.second[rows] - paths.start, -1)
        rest = self.observed[rows], self.weight[rows], self.kind[rows], self.ramps, self.caps
        return Data(self.first[rows] - paths.start, second, *rest)

    def combine(self, of_paths: np.ndarray) -> np.ndarray:
        return differences(of_paths, self.first, self.second)

    def _is_flat(self) -> bool:
        return bool((self.ramps[:, 2:] == 1).all())

    def capped(self, excess: np.ndarray) -> np.ndarray:
        cap = self.caps.take(self.kind) if self.caps.min() < self.caps.max() else self.caps[0]
        return np.clip(excess, -cap, cap)

    def ramped_weights(self, excess: np.ndarray) -> np.ndarray:
        return self.weight if self._is_flat() else self.weight * _ramp(np.abs(excess), *self.ramps.T[:, self.kind])

    def weights_at(self, excess: np.ndarray) -> np.ndarray:
        """Each datum's pull over its excess."""
        held = self.capped(excess)
        return self.ramped_weights(excess) * np.divide(held, excess, out=np.ones(held.size), where=held != excess)

    def costs(self, excess: np.ndarray) -> np.ndarray:
        held = self.capped(excess)
        plain = held * (excess - held / 2)
        if self._is_flat():
            return self.weight * plain
        size, (start, end, below, above) = np.abs(excess), self.ramps.T[:, self.kind]
        rise = np.clip(size, start, end) - start
        on_ramp = rise**2 * (rise / 3 + start / 2) / np.maximum(end - start, 1e-300)
        beyond = (np.maximum(size, end) ** 2 - end**2) / 2
        return self.weight * (below * plain + (above - below) * (on_ramp + beyond))

    def misfit(self, times: np.ndarray) -> float:
        return float(self.costs(self.combine(times) - self.observed).sum())

    def pull(self, times: np.ndarray) -> np.ndarray:
        """The misfit's derivative by each path's time."""
        excess = self.combine(times) - self.observed
        return self.spread(self.ramped_weights(excess) * self.capped(excess), times.size, -1)

    def spread(self, amounts: np.ndarray, paths: int, second_sign: int) -> np.ndarray:
        pairs = self.second >= 0
        on_second = np.bincount(self.second[pairs], amounts[pairs], paths)
        return np.bincount(self.first, amounts, paths) + second_sign * on_second


def _ramp(value: np.ndarray, start: np.ndarray, end: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    return below + (above - below) * np.clip(value - start, 0, end - start + 1e-300) / (end - start + 1e-300)


def pick_kinds(survey: Survey) -> np.ndarray:
    picks = survey.picks
    return (COMMON_SOURCE * (picks.other_station >= 0) + COMMON_RECEIVER * (picks.other_event >= 0)).astype(np.int8)


def pick_weights(survey: Survey, weights: Weights) -> np.ndarray:
    """All but the residual ramps. Distances and azimuths are those of the catalogue."""
    picks, events, stations = survey.picks, survey.events.positions, survey.stations.positions
    kind, (_, other_event, other_station) = pick_kinds(survey), picks.second_ends()
    shared = np.where((kind == COMMON_RECEIVER)[:, None], stations[picks.station], events[picks.event])
    ends = [
        np.where((kind == COMMON_RECEIVER)[:, None], events[event], stations[station])
        for event, station in ((picks.event, picks.station), (other_event, other_station))
    ]
    (distance, one), (_, other) = (distance_and_azimuth(shared, end, survey.spherical) for end in ends)
    measure = np.where(kind == ABSOLUTE, distance, np.abs((one - other + 180) % 360 - 180))
    pairs = weights.common_source, weights.common_receiver
    ramps = np.array([weights.absolute.distance_ramp_km, *(pair.azimuth_ramp_deg for pair in pairs)])
    by_kind = np.array([part.weight for part in (weights.absolute, *pairs)])
    return survey.event_weight[picks.event] * picks.weight * by_kind[kind] * _ramp(measure, *ramps[kind].T)


def pick_roles(paths: Paths, weight: np.ndarray, settings: Inversion) -> np.ndarray:
    """Whole paths are held back, so that no difference brings a held-back time into the fit."""
    # The draw must not depend on which end the fields start from.
    order = np.lexsort((paths.phase, paths.station, paths.event))
    draw = np.empty(order.size)
    draw[order] = np.random.default_rng(settings.seed).permutation(order.size) / order.size
    of_path = np.select([draw < settings.test_share, draw >= 1 - settings.validation_share], [TEST, VALIDATION], FITTED)
    roles = np.maximum(of_path[paths.first], np.where(paths.second >= 0, of_path[paths.second], FITTED))
    roles = np.where(weight > 0, roles, UNWEIGHTED).astype(np.int8)
    if not (roles == FITTED).any():
        raise InputError("no pick with a weight above 0 is left to fit")
    return roles


def data_of(survey: Survey, paths: Paths, weight: np.ndarray, chosen: np.ndarray, weights: Weights) -> Data:
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(paths.first[rows], kind="stable")]
    ramps = np.array([part.residual_ramp_s or FLAT for _, part in weights])
    columns = paths.first, paths.second, survey.picks.time, weight, pick_kinds(survey)
    first, second, observed, weight, kind = (column[rows] for column in columns)
    return Data(first, second, observed, weight, kind, ramps)
