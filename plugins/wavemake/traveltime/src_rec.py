"""TomoATT's `src_rec` files: an event's line, then a line for each of its data."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.core.number_tables import rows_in
from wavemake.core.tables import Table
from wavemake.core.text import read_text
from wavemake.core.words import as_word, from_word
from wavemake.traveltime.grid import distance_and_azimuth
from wavemake.traveltime.point_files import Mentions, NamedPicks, checked_phases, lat_and_lon, weights_of

if TYPE_CHECKING:
    from wavemake.traveltime.survey import Survey

_COLUMNS = 14
_KM_PER_DEGREE = 111.195
# Catalogues round up to hour 24 and second 60, and made-up events may have zeros.
_LARGEST = {"year": 9999, "month": 12, "day": 31, "hour": 24, "minute": 60, "second": 86400}


def read_src_rec(path: Path, distance_column: bool) -> tuple[Mentions, list[Mentions], NamedPicks]:
    """Stations, events and picks."""
    text = read_text(path)
    with about(path):
        try:
            table = rows_in(text, _COLUMNS)
        except InputError as error:
            raise InputError(f"{error}; it is read as src_rec, because a table of picks ends in .csv") from None
        del text
        table.require_no_more_cells(f"has more than {_COLUMNS} columns")
        is_long = table[12] != ""
        is_pair = is_long.copy()
        is_pair[is_long] = ["," in cell for cell in table[11][is_long]]
        is_event = is_long & ~is_pair
        table.require(is_event[:1], "expected an event's line, of 13 or 14 columns")
        heads, single, pairs = table.rows(is_event), table.rows(~is_long), table.rows(is_pair)
        del table
        owner, is_pair = np.cumsum(is_event)[~is_event] - 1, is_pair[~is_event]
        counts = np.bincount(owner, minlength=len(heads))
        heads.require(heads.numbers(11, meaning="the count") == counts, "the count is not that of the lines below", 11)
        events = Mentions(path, _names(heads, 12), _positions(heads, 7, 1), True, _event_details(heads))

        def merged(of_single: np.ndarray, of_pairs: np.ndarray) -> np.ndarray:
            values = np.empty((is_pair.size, *of_single.shape[1:]), of_single.dtype)
            values[~is_pair], values[is_pair] = of_single, of_pairs
            return values

        station = merged(_names(single, 2), _names(pairs, 2))
        places = merged(_positions(single, 3, -1000), _positions(pairs, 3, -1000))
        if not distance_column:
            _refuse_distances(single, events.positions[owner[~is_pair]], places[~is_pair])
        at = 8 if distance_column else 7
        single.require(single[at + 2] == "", "has too many columns; with distances, set distance_column: true")
        time = merged(single.numbers(at, meaning="the time"), pairs.numbers(12, meaning="the time"))
        weight = merged(weights_of(single, at + 1), weights_of(pairs, 13))
        label, _, kind = np.array([cell.lower().partition(",") for cell in pairs[11]], object).reshape(-1, 3).T
        phase = merged(checked_phases(single, single.text(6), 6), checked_phases(pairs, label, 11))
        pairs.require((kind == "cs") | (kind == "cr"), "expected PHASE,cs or PHASE,cr", 11)

        by_station, by_event = pairs.rows(kind == "cs"), pairs.rows(kind == "cr")
        second_stations = Mentions(path, _names(by_station, 7), _positions(by_station, 8, -1000))
        second_events = Mentions(path, _names(by_event, 7), _positions(by_event, 8, 1))
        other_event, other_station = np.full((2, is_pair.size), "", object)
        other_station[np.flatnonzero(is_pair)[kind == "cs"]] = second_stations.names
        other_event[np.flatnonzero(is_pair)[kind == "cr"]] = second_events.names
        return (
            Mentions(path, np.append(station, second_stations.names), np.vstack([places, second_stations.positions])),
            [events, second_events],
            NamedPicks(path, events.names[owner], station, other_event, other_station, phase, time, weight),
        )


def _names(table: Table, column: int) -> np.ndarray:
    return np.array([from_word(word) if "%" in word else word for word in table.text(column)], object)


def _positions(table: Table, first: int, per_km_down: float) -> np.ndarray:
    lat, lon = lat_and_lon(table, first, first + 1)
    return np.stack([table.numbers(first + 2, meaning="the depth or elevation") / per_km_down, lat, lon], axis=1)


def _event_details(heads: Table) -> dict[str, np.ndarray]:
    parts = []
    for column, (name, largest) in enumerate(_LARGEST.items(), start=1):
        parts.append(values := heads.numbers(column, meaning=f"the {name}"))
        heads.require(np.abs(values) <= largest, f"expected the {name}, up to {largest}", column)
    year, month, day, hour, minute, second = parts
    months = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    origin = months.astype("datetime64[s]").astype(float) + ((day - 1) * 24 + hour) * 3600 + minute * 60 + second
    magnitude = heads.numbers(10, np.nan, "the magnitude")
    return {"origin_time": origin, "magnitude": magnitude, "weight": weights_of(heads, 13)}


def _refuse_distances(single: Table, events: np.ndarray, stations: np.ndarray) -> None:
    if (has_more := single[8] != "").any():
        value = single.numbers(7, meaning="the time")[has_more]
        distance = distance_and_azimuth(events[has_more], stations[has_more], True)[0]
        for expected in distance, distance / _KM_PER_DEGREE:
            if np.mean(np.abs(value - expected) <= 0.05 * expected + 0.005) > 0.5:
                raise InputError(
                    f"line {single.lines[has_more][0]}: column 8 is the epicentral distance and not a time; "
                    "set distance_column: true"
                )


def write_src_rec(path: Path, survey: "Survey") -> None:
    """Picks without a finite time are left out. Unknown origin times and magnitudes are written as 1970 and 0."""
    import pandas as pd

    def text(values: np.ndarray, form: str = "%d") -> Any:
        return " " + np.array([form % value for value in values.tolist()], object)

    def describe(names: np.ndarray, positions: np.ndarray, per_km_down: float) -> tuple[Any, Any]:
        place = (
            text(positions[:, 1], "%.5f")
            + text(positions[:, 2], "%.5f")
            + text(positions[:, 0] * per_km_down + 0, "%.4f")
        )
        return " " + np.array([as_word(name) for name in names], object), place

    picks, events = survey.picks.chosen(np.isfinite(survey.picks.time)), survey.events
    event_name, event_place = describe(events.names, events.positions, 1)
    event_id = text(np.arange(len(events.names)))
    station_name, station_place = describe(survey.stations.names, survey.stations.positions, -1000)
    station = text(np.arange(len(station_name))) + station_name + station_place
    instants = pd.to_datetime(np.rint(np.nan_to_num(survey.origin_time) * 1e4).astype(np.int64) * 100, unit="us")
    heads = event_id + instants.strftime(" %Y %m %d %H %M %S.%f").str[:-2].to_numpy(object) + event_place
    heads += text(np.nan_to_num(survey.magnitude), "%.2f") + text(np.bincount(picks.event, minlength=heads.size))
    heads += event_name + text(survey.event_weight, "%g")
    phase = np.array([" P", " S"], object)[picks.phase]
    middle = np.where(picks.other_station >= 0, station[picks.other_station] + phase + ",cs", phase)
    middle = np.where(
        picks.other_event >= 0, (event_id + event_name + event_place)[picks.other_event] + phase + ",cr", middle
    )
    lines = (
        "  "
        + event_id[picks.event]
        + station[picks.station]
        + middle
        + text(picks.time, "%.4f")
        + text(picks.weight, "%g")
    )
    order = np.argsort(np.concatenate([np.arange(heads.size), picks.event]), kind="stable")
    path.write_text("\n".join(np.concatenate([heads, lines])[order]) + "\n", encoding="utf-8")
