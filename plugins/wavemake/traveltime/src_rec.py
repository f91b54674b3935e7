"""TomoATT's `src_rec` files: an event's line, then a line for each of its data."""

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.errors import InputError, reading
from wavemake.core.text import read_text
from wavemake.traveltime.grid import distance_and_azimuth
from wavemake.traveltime.point_files import Mentions, NamedPicks, checked_phases, weights_of
from wavemake.traveltime.tables import Table

if TYPE_CHECKING:
    from wavemake.traveltime.survey import Survey

_COLUMNS = 14
_KM_PER_DEGREE = 111.195


def read_src_rec(path: Path, distance_column: bool) -> tuple[Mentions, list[Mentions], NamedPicks]:
    """Stations, events and picks."""
    import pandas as pd

    text = re.sub(r"(?m)^[ \t]*#.*$", "", read_text(path).replace("\N{MINUS SIGN}", "-"))
    with reading(path, "src_rec"):
        options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "quoting": csv.QUOTE_NONE}
        cells = pd.read_csv(io.StringIO("\n" + text), sep=r"\s+", names=range(_COLUMNS), index_col=False, **options)
        cells = cells[cells[0] != ""]
        is_long = (cells[12] != "").to_numpy()
        is_pair = is_long.copy()
        is_pair[is_long] = cells[11][is_long].str.contains(",").to_numpy()
        is_event = is_long & ~is_pair
        if not is_event[:1].any():
            Table(cells).require(is_event[:1], "expected an event's line, of 13 or 14 columns")
            raise InputError("has no events")
        heads, data = Table(cells[is_event]), Table(cells[~is_event])
        owner, is_pair = np.cumsum(is_event)[~is_event] - 1, is_pair[~is_event]
        counts = np.bincount(owner, minlength=len(heads.cells))
        heads.require(heads.numbers(11, meaning="the count") == counts, "the count is not that of the lines below", 11)
        events = Mentions(path, heads.text(12), _positions(heads, 7, 1), True, _event_details(heads))
        stations = _positions(data, 3, -1000)

        single, pairs = Table(data.cells[~is_pair]), Table(data.cells[is_pair])
        time, weight, phase = np.empty(is_pair.size), np.empty(is_pair.size), np.empty(is_pair.size, np.int8)
        if not distance_column:
            _refuse_distances(single, events.positions[owner[~is_pair]], stations[~is_pair])
        at = 8 if distance_column else 7
        single.require(single.cells[at + 2] == "", "has too many columns; with distances, set distance_column: true")
        time[~is_pair], weight[~is_pair] = single.numbers(at, meaning="the time"), weights_of(single, at + 1)
        time[is_pair], weight[is_pair] = pairs.numbers(12, meaning="the time"), weights_of(pairs, 13)
        phase[~is_pair] = checked_phases(single, single.cells[6], 6)
        label, kind = (pairs.cells[11].str.split(",").str[part].to_numpy(object) for part in (0, 1))
        phase[is_pair] = checked_phases(pairs, label, 11)
        pairs.require((kind == "cs") | (kind == "cr"), "expected PHASE,cs or PHASE,cr", 11)

        other_event, other_station = np.full((2, is_pair.size), "", object)
        second_stations, second_events = Table(pairs.cells[kind == "cs"]), Table(pairs.cells[kind == "cr"])
        other_station[np.flatnonzero(is_pair)[kind == "cs"]] = second_stations.text(7)
        other_event[np.flatnonzero(is_pair)[kind == "cr"]] = second_events.text(7)
        names = np.concatenate([data.text(2), second_stations.text(7)])
        return (
            Mentions(path, names, np.vstack([stations, _positions(second_stations, 8, -1000)])),
            [events, Mentions(path, second_events.text(7), _positions(second_events, 8, 1))],
            NamedPicks(path, events.names[owner], data.text(2), other_event, other_station, phase, time, weight),
        )


def _positions(table: Table, first: int, per_km_down: float) -> np.ndarray:
    meanings = ("the latitude", "the longitude", "the depth or elevation")
    lat, lon, down = (table.numbers(first + n, meaning=meaning) for n, meaning in enumerate(meanings))
    table.require(np.abs(lat) <= 90, "a latitude lies within ±90°", first)
    return np.stack([down / per_km_down, lat, lon], axis=1)


def _event_details(heads: Table) -> dict[str, np.ndarray]:
    year, month, day, hour, minute, second = (heads.numbers(n, meaning="the origin time") for n in range(1, 7))
    months = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    origin = months.astype("datetime64[s]").astype(float) + ((day - 1) * 24 + hour) * 3600 + minute * 60 + second
    magnitude = heads.numbers(10, meaning="the magnitude")
    return {"origin_time": origin, "magnitude": magnitude, "weight": weights_of(heads, 13)}


def _refuse_distances(single: Table, events: np.ndarray, stations: np.ndarray) -> None:
    if (has_more := (single.cells[8] != "").to_numpy()).any():
        value = single.numbers(7, meaning="the time")[has_more]
        distance = distance_and_azimuth(events[has_more], stations[has_more], True)[0]
        for expected in distance, distance / _KM_PER_DEGREE:
            if np.mean(np.abs(value - expected) <= 0.05 * expected + 0.005) > 0.5:
                raise InputError(
                    f"line {single.cells.index[has_more][0]}: column 8 is the epicentral distance and not a time; "
                    "set distance_column: true"
                )


def write_src_rec(path: Path, survey: "Survey") -> None:
    """Picks without a finite time are left out. Unknown origin times and magnitudes are written as 1970 and 0."""
    import pandas as pd

    def text(values: np.ndarray, form: str = "%d") -> Any:
        return " " + np.char.mod(form, values).astype(object)

    def describe(names: np.ndarray, positions: np.ndarray, per_km_down: float) -> tuple[Any, Any]:
        place = (
            text(positions[:, 1], "%.5f")
            + text(positions[:, 2], "%.5f")
            + text(positions[:, 0] * per_km_down + 0, "%.4f")
        )
        return " " + np.array(["_".join(name.split()) for name in names], object), place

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
