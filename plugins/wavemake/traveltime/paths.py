"""The fields that a survey needs, and where each is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from wavemake.core.errors import InputError
from wavemake.traveltime.grid import Grid, cell_corners
from wavemake.traveltime.medium import PHASES, Medium
from wavemake.traveltime.shots import Engine, Purpose, Shot
from wavemake.traveltime.survey import Points, Survey

if TYPE_CHECKING:
    from wavemake.traveltime.fields import Fields

type End = Literal["auto", "stations", "events"]


class Work(NamedTuple):
    """Some shots, and the points at which each is read."""

    shots: Sequence[Shot]
    bounds: np.ndarray
    """Shot n is read at the targets from bounds[n] up to bounds[n + 1]."""
    targets: np.ndarray
    """Fractional indices."""

    def part(self, first: int, stop: int) -> "Work":
        bounds = self.bounds[first : stop + 1]
        return Work(self.shots[first:stop], bounds - bounds[0], self.targets[bounds[0] : bounds[-1]])

    def solve(self, engine: Engine, purpose: Purpose = "once") -> Iterator[tuple[range, "Fields", slice, np.ndarray]]:
        """For each batch: its shots, their fields, their targets, and each target's source in the batch."""
        for numbers, fields in engine.solve(self.shots, purpose):
            bounds = self.bounds[numbers.start : numbers.stop + 1]
            yield numbers, fields, slice(bounds[0], bounds[-1]), np.repeat(np.arange(len(numbers)), np.diff(bounds))


@dataclass(frozen=True)
class Paths:
    """The distinct (event, station, phase) among the picks, in the order of their shots."""

    work: Work
    event: np.ndarray
    station: np.ndarray
    phase: np.ndarray
    from_station: np.ndarray
    first: np.ndarray
    """Each pick's path."""
    second: np.ndarray
    """The path whose time a pick takes off, or -1."""

    def of_picks(self, times: np.ndarray) -> np.ndarray:
        return differences(times, self.first, self.second)


def differences(of_paths: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis: the values at `first`, less those at `second` where that is not -1."""
    found, pairs = of_paths.take(first, axis=-1), np.flatnonzero(second >= 0)
    with np.errstate(invalid="ignore"):
        found[..., pairs] -= of_paths.take(second[pairs], axis=-1)
    return found


def plan_paths(
    survey: Survey, grid: Grid, solve_from: End = "auto", teleseismic: bool = False, table_phases: Sequence[str] = ()
) -> Paths:
    """`auto` solves from the end that has fewer fields. For `table_phases`, every point of that end gets a field."""
    if survey.spherical != grid.spherical:
        given, wanted = ("lat and lon", "x and y")[:: 1 if survey.spherical else -1]
        raise InputError(f"its positions are {given}, but the grid's are {wanted}")
    distant = ~grid.contains(survey.events.positions) & teleseismic
    station_indices = grid.locate(survey.stations.positions, "station", survey.stations.names)
    event_indices = np.zeros((distant.size, 3))
    event_indices[~distant] = grid.locate(survey.events.positions[~distant], "event", survey.events.names[~distant])

    picks = survey.picks
    is_pair, other_event, other_station = picks.second_ends()
    ends = (picks.event, other_event), (picks.station, other_station), (picks.phase, picks.phase)
    event, station, phase = (np.concatenate([one, other[is_pair]]).astype(np.int64) for one, other in ends)
    local = ~distant[event]
    if solve_from == "auto":
        station_fields, event_fields = (np.unique((2 * end + phase)[local]).size for end in (station, event))
        solve_from = "stations" if station_fields <= event_fields else "events"
    # Points are numbered stations first, then local events, then distant ones, so that like shots are batched.
    n_stations, n_events = len(station_indices), len(event_indices)
    event_number, points = n_stations + np.arange(n_events) + n_events * distant, n_stations + 2 * n_events
    from_station = local & (solve_from == "stations")
    shot = phase * points + np.where(from_station, station, event_number[event])
    _, example, path = np.unique(
        shot * points + np.where(from_station, event, station), return_index=True, return_inverse=True
    )
    tabled = np.arange(n_stations) if solve_from == "stations" else event_number
    keys = np.unique(np.concatenate([shot, *(PHASES.index(name) * points + tabled for name in table_phases)]))
    shots = []
    for phase_number, point in zip(*np.divmod(keys, points), strict=True):
        among, number = (
            (survey.stations, point) if point < n_stations else (survey.events, (point - n_stations) % n_events)
        )
        is_distant = bool(point >= n_stations + n_events)
        shots.append(Shot(str(among.names[number]), PHASES[phase_number], among.positions[number], is_distant))

    event, station, from_station = event[example], station[example], from_station[example]
    targets = np.where(from_station[:, None], event_indices[event], station_indices[station])
    bounds = np.append(np.searchsorted(shot[example], keys), example.size)
    second = np.full(is_pair.size, -1)
    second[is_pair] = path[is_pair.size :]
    work = Work(shots, bounds, targets)
    return Paths(work, event, station, phase[example], from_station, path[: is_pair.size], second)


def check_survey_in_the_open(medium: Medium, phases: Sequence[str], survey: Survey) -> None:
    for phase in phases:
        check_in_the_open(medium, phase, survey.stations, "station")
        check_in_the_open(medium, phase, survey.events, "event")


def check_in_the_open(medium: Medium, phase: str, points: Points, kind: str) -> None:
    """Points outside the grid pass."""
    inside = np.flatnonzero(medium.grid.contains(points.positions))
    corners, parts = cell_corners(medium.grid.locate(points.positions[inside], kind), medium.grid.shape)
    is_open = ((medium.speed(phase)[*np.moveaxis(corners, -1, 0)] > 0) & (parts.prod(axis=-1) > 1e-9)).any(axis=1)
    if not is_open.all():
        name = points.names[inside[is_open.argmin()]]
        raise InputError(f"{kind} {name} is in a wall: the {phase} speed there is 0, or masked, or above the ground")
