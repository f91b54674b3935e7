"""Stations, events and picks, joined by name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.traveltime import point_files
from wavemake.traveltime.medium import PHASES
from wavemake.traveltime.parameters import SurveyFiles
from wavemake.traveltime.point_files import XML_SUFFIXES, Mentions, NamedPicks
from wavemake.traveltime.src_rec import read_src_rec

MAX_PAIRS = 20_000_000
# Files round one position in different ways.
_SAME_PLACE = {True: (0.002, 2e-4, 2e-4), False: (0.002,) * 3}


class Points(NamedTuple):
    names: np.ndarray
    positions: np.ndarray
    """(depth, lat, lon) or (z, y, x)."""


class Picks(NamedTuple):
    """A time from an event to a station, or that minus the time from another event or to another station."""

    event: np.ndarray
    station: np.ndarray
    other_event: np.ndarray
    """-1 if there is none."""
    other_station: np.ndarray
    phase: np.ndarray
    """0 for P and 1 for S."""
    time: np.ndarray
    weight: np.ndarray

    def chosen(self, which: Any) -> "Picks":
        return Picks(*(column[which] for column in self))

    def of_phases(self, phases: Sequence[str] | None) -> "Picks":
        return self.chosen(np.isin(self.phase, [PHASES.index(phase) for phase in phases])) if phases else self

    def second_ends(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which picks are differences, and the event and station of the time that each takes off."""
        event = np.where(self.other_event >= 0, self.other_event, self.event)
        station = np.where(self.other_station >= 0, self.other_station, self.station)
        return (self.other_event >= 0) | (self.other_station >= 0), event, station


@dataclass(frozen=True)
class Survey:
    spherical: bool
    stations: Points
    events: Points
    origin_time: np.ndarray
    """Seconds since 1970, or NaN."""
    magnitude: np.ndarray
    event_weight: np.ndarray
    picks: Picks

    @property
    def phases(self) -> list[str]:
        return [PHASES[number] for number in np.unique(self.picks.phase)]

    def with_all_pairs(self, phases: Sequence[str]) -> "Survey":
        """A pick without a time for each event, station and phase."""
        counts = len(self.events.names), len(self.stations.names), len(phases)
        if (size := counts[0] * counts[1] * counts[2]) > MAX_PAIRS:
            raise InputError(f"its events and stations make {size} pairs, and the limit is {MAX_PAIRS}")
        event, station, phase = np.indices(counts, np.int32).reshape(3, -1)
        none, numbers = np.full(size, -1, np.int32), np.array([PHASES.index(name) for name in phases], np.int8)
        return replace(
            self, picks=Picks(event, station, none, none, numbers[phase], np.full(size, np.nan), np.ones(size))
        )


def read_survey(files: SurveyFiles, phases: Sequence[str] | None = None) -> Survey:
    """With the picks of these phases, or of all. Errors name the field at fault."""
    stations, events, named = [], [], None
    if files.stations:
        with about("stations"):
            stations.append(point_files.read_stations(files.stations))
    if files.events:
        with about("events"):
            events.append(point_files.read_events(files.events))
    if files.picks:
        with about("picks"):
            if files.picks.suffix.lower() in XML_SUFFIXES:
                located, named = point_files.read_quakeml(files.picks)
                events.append(located)
            elif files.picks.suffix.lower() in (".csv", ".tsv"):
                named = point_files.read_pick_table(files.picks)
            else:
                listed, heads, named = read_src_rec(files.picks, files.distance_column)
                stations, events = [*stations, listed], [*events, *heads]
    kinds = {mentions.spherical: mentions.path for mentions in stations + events}
    if len(kinds) > 1:
        raise InputError(f"{kinds[True]} has latitudes and longitudes, and {kinds[False]} has x and y")
    spherical = next(iter(kinds), True)
    (station_points, _), (event_points, details) = (
        _merge(stations, "station", spherical),
        _merge(events, "event", spherical),
    )
    nobody = np.zeros(0, np.int32)
    picks = Picks(nobody, nobody, nobody, nobody, np.zeros(0, np.int8), np.zeros(0), np.zeros(0))
    if named:
        with about(f"picks: {named.path}"):
            picks = _numbered(named, station_points, event_points, details[0]).of_phases(phases)
            if not picks.time.size:
                raise InputError(f"has no picks of {' or '.join(phases or PHASES)}")
    return Survey(spherical, station_points, event_points, details[0], details[1], details[2], picks)


def _merge(lists: list[Mentions], kind: str, spherical: bool) -> tuple[Points, list[np.ndarray]]:
    """In the order of first mention, with origin times, magnitudes and weights."""
    import pandas as pd

    names = np.concatenate([np.zeros(0, object), *(mentions.names for mentions in lists)])
    positions = np.vstack([np.zeros((0, 3)), *(mentions.positions for mentions in lists)])
    number, distinct = pd.factorize(names)
    first = np.unique(number, return_index=True)[1]
    apart = positions - positions[first][number]
    if spherical:
        apart[:, 2] = (apart[:, 2] + 180) % 360 - 180
    if (moved := np.flatnonzero((np.abs(apart) > _SAME_PLACE[spherical]).any(axis=1))).size:
        file_of = np.repeat([mentions.path for mentions in lists], [mentions.names.size for mentions in lists])
        axes = "depth, lat, lon" if spherical else "z, y, x"
        places = (f"{tuple(positions[row].tolist())} in {file_of[row]}" for row in (first[number[moved[0]]], moved[0]))
        raise InputError(f"{kind} {names[moved[0]]} has two positions ({axes}): {' and '.join(places)}")
    details = []
    for key, default in ("origin_time", np.nan), ("magnitude", np.nan), ("weight", 1.0):
        given = np.concatenate([[], *(part.details.get(key, np.full(part.names.size, np.nan)) for part in lists)])
        if key == "origin_time" and given.size:
            spread = pd.Series(given).groupby(number).agg(["min", "max"])
            if (differs := (spread["max"] - spread["min"] > 0.01).to_numpy()).any():
                raise InputError(f"{kind} {distinct[differs.argmax()]} has two origin times")
        details.append(pd.Series(given).groupby(number).first().fillna(default).to_numpy(float))
    return Points(np.array(distinct, str), positions[first]), details


def _numbered(named: NamedPicks, stations: Points, events: Points, origin_time: np.ndarray) -> Picks:
    import pandas as pd

    def numbers(names: np.ndarray, points: Points, kind: str) -> np.ndarray:
        found = pd.Index(points.names, dtype=object).get_indexer(pd.Index(names, dtype=object))
        if (unknown := (found < 0) & (names != "")).any():
            raise InputError(f"names the {kind} {names[unknown.argmax()]}, which the {kind}s do not include")
        return found.astype(np.int32)

    event, station = numbers(named.event, events, "event"), numbers(named.station, stations, "station")
    time = named.time - origin_time[event] if named.on_the_clock else named.time
    if np.isnan(time).any():
        raise InputError(
            f"has arrival times for event {named.event[np.isnan(time).argmax()]}, which has no origin_time"
        )
    others = numbers(named.other_event, events, "event"), numbers(named.other_station, stations, "station")
    return Picks(event, station, *others, named.phase, time, named.weight)
