"""Stations, events and picks as files list them; and reading them from CSV, StationXML and QuakeML."""

import difflib
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.core.instants import instants_of
from wavemake.core.tables import Table
from wavemake.core.text import read_table

XML_SUFFIXES = (".xml", ".qml", ".quakeml", ".stationxml")
POSITION_COLUMNS = {
    **dict.fromkeys(["lat", "lat_deg", "latitude", "latitude_deg"], "lat"),
    **dict.fromkeys(["lon", "lon_deg", "long", "longitude", "longitude_deg"], "lon"),
    **{f"{axis}_{unit}": f"{axis}_{unit}" for axis in ("x", "y", "z", "depth", "elevation") for unit in ("km", "m")},
    "elev_m": "elevation_m",
    "elev_km": "elevation_km",
}
_STATION_COLUMNS = POSITION_COLUMNS | dict.fromkeys(["name", "station", "sta", "code"], "name")
_EVENT_COLUMNS = {
    **POSITION_COLUMNS,
    **dict.fromkeys(["name", "event", "id", "event_id"], "name"),
    **dict.fromkeys(["origin_time", "time"], "origin_time"),
    **dict.fromkeys(["magnitude", "mag"], "magnitude"),
    "weight": "weight",
}
_PICK_COLUMNS = {
    **{name: name for name in ("event", "station", "phase", "time_s", "arrival_time", "weight")},
    **{name: name for name in ("other_event", "other_station")},
    "event_id": "event",
    "travel_time_s": "time_s",
}
_FIRST_ARRIVAL = re.compile(r"([PS])(?:[gnb1*]|diff?)?", re.IGNORECASE | re.ASCII)
_log = logging.getLogger("wavemake")


@dataclass(frozen=True)
class Mentions:
    """Points as a file gives them. A name may come many times."""

    path: Path
    names: np.ndarray
    positions: np.ndarray
    spherical: bool = True
    details: dict[str, np.ndarray] = field(default_factory=dict)
    """Of events: any of origin_time, magnitude and weight."""


@dataclass(frozen=True)
class NamedPicks:
    path: Path
    event: np.ndarray
    station: np.ndarray
    other_event: np.ndarray
    """Empty, but for a difference of two events' times at one station."""
    other_station: np.ndarray
    phase: np.ndarray
    """0 for P and 1 for S."""
    time: np.ndarray
    weight: np.ndarray
    on_the_clock: bool = False
    """Whether times are instants, from which origin times are still to be taken."""


def phase_numbers(labels: Any) -> np.ndarray:
    """0 for a first P, 1 for a first S, and -1 for any other label."""
    import pandas as pd

    codes, distinct = pd.factorize(np.asarray(labels, object))
    matches = [_FIRST_ARRIVAL.fullmatch(label) for label in distinct]
    return np.array(["PS".index(match[1].upper()) if match else -1 for match in matches], np.int8)[codes]


def checked_phases(table: Table, labels: Any, column: Any) -> np.ndarray:
    numbers = phase_numbers(labels)
    table.require(numbers >= 0, "expected a first arrival (P, Pg, Pn, S, Sg, Sn and the like)", column)
    return numbers


def positions_of(table: Table) -> tuple[np.ndarray, bool]:
    """(depth, lat, lon) or (z, y, x), and whether they are the former."""

    def length(*names: str) -> np.ndarray | None:
        if column := table.one_of(*(f"{name}_{unit}" for name in names for unit in ("km", "m"))):
            sign = -1 if column.startswith("elevation") else 1
            return sign * table.numbers(column) / (1 if column.endswith("km") else 1000)
        return None

    if (down := length("depth", "z", "elevation")) is None:
        raise InputError("needs a column with its unit in its name: depth_km, depth_m, z_km or elevation_m")
    if "lat" in table or "lon" in table:
        return np.stack([down, *lat_and_lon(table, "lat", "lon")], axis=1), True
    y, x = length("y"), length("x")
    if x is None and y is None:
        raise InputError("needs columns lat and lon, or x_km and y_km")
    for axis, values in ("y", y), ("x", x):  # a missing one is 0, which suits a 2-D grid
        if values is None and any(re.match(rf"{axis}(?![a-z])", column) for column in table.columns):
            raise InputError(f"needs the unit in the name of column {axis}: {axis}_km or {axis}_m")
    return np.stack([down, 0 * down if y is None else y, 0 * down if x is None else x], axis=1), False


def lat_and_lon(table: Table, lat_column: Any, lon_column: Any) -> tuple[np.ndarray, np.ndarray]:
    lat, lon = table.numbers(lat_column, meaning="lat"), table.numbers(lon_column, meaning="lon")
    table.require(np.abs(lat) <= 90, "a latitude lies within ±90°, so lat and lon may be swapped", lat_column)
    table.require(np.abs(lon) <= 720, "expected a longitude in degrees", lon_column)
    return lat, lon


def _refuse_misspelt(table: Table, *optional: str) -> None:
    """Other columns are ignored, and without one of these the numbers would mean something else."""
    for name in optional:
        if name not in table and (near := difflib.get_close_matches(name, table.columns, 1, 0.85)):
            raise InputError(f"has a column {near[0]!r}; call it {name}, or something less like that")


def read_stations(path: Path) -> Mentions:
    if path.suffix.lower() in XML_SUFFIXES:
        with reading(path, "StationXML"), path.open("rb") as file:
            sites = [(net.code, site) for net in _obspy().read_inventory(file, "STATIONXML") for site in net]
            positions = [(-site.elevation / 1000, site.latitude, site.longitude) for _, site in sites]
            if not sites:
                raise InputError("has no stations")
            return Mentions(path, np.array([f"{net}.{site.code}" for net, site in sites], object), np.array(positions))
    table = read_table(path, _STATION_COLUMNS)
    with about(path):
        return Mentions(path, table.text("name"), *positions_of(table))


def read_events(path: Path) -> Mentions:
    if path.suffix.lower() in XML_SUFFIXES:
        return read_quakeml(path)[0]
    table = read_table(path, _EVENT_COLUMNS)
    with about(path):
        _refuse_misspelt(table, "weight")
        details = {
            "origin_time": instants_of(table, "origin_time"),
            "magnitude": table.numbers("magnitude", np.nan),
            "weight": weights_of(table, "weight"),
        }
        return Mentions(path, table.text("name"), *positions_of(table), details)


def weights_of(table: Table, column: Any) -> np.ndarray:
    weights = table.numbers(column, 1, "the weight")
    table.require(weights >= 0, "a weight cannot be negative", column)
    return weights


def read_pick_table(path: Path) -> NamedPicks:
    table = read_table(path, _PICK_COLUMNS)
    with about(path):
        _refuse_misspelt(table, "weight", "other_event", "other_station")
        others = [table.text(column, optional=True) for column in ("other_event", "other_station")]
        table.require((others[0] == "") | (others[1] == ""), "give other_event or other_station, not both")
        if on_the_clock := "arrival_time" in table and "time_s" not in table:
            table.require((others[0] == "") & (others[1] == ""), "give a difference as time_s")
        return NamedPicks(
            path,
            table.text("event"),
            table.text("station"),
            others[0],
            others[1],
            checked_phases(table, table.text("phase"), "phase"),
            instants_of(table, "arrival_time", need_seconds=True) if on_the_clock else table.numbers("time_s"),
            weights_of(table, "weight"),
            on_the_clock,
        )


def read_quakeml(path: Path) -> tuple[Mentions, NamedPicks]:
    """Each event's preferred origin. Stations are named NETWORK.STATION; picks of later phases are left out."""
    with reading(path, "QuakeML"), path.open("rb") as file:
        catalogue = _obspy().read_events(file, "QUAKEML")
        if not catalogue:
            raise InputError("has no events")
        names = [re.split("[/=]", event.resource_id.id)[-1] for event in catalogue]
        if len(set(names)) < len(names):
            names = [event.resource_id.id for event in catalogue]
        rows, picks = [], []
        for name, event in zip(names, catalogue, strict=True):
            origin = event.preferred_origin() or next(iter(event.origins), None)
            if origin is None or any(origin[key] is None for key in ("depth", "latitude", "longitude", "time")):
                raise InputError(f"event {name} has no origin with a position, depth and time")
            size = event.preferred_magnitude() or next(iter(event.magnitudes), None)
            rows.append(
                (origin.depth / 1000, origin.latitude, origin.longitude, origin.time.timestamp, size and size.mag)
            )
            arrivals = {arrival.pick_id.id: arrival for arrival in origin.arrivals}
            for pick in event.picks:
                arrival, stream = arrivals.get(pick.resource_id.id), pick.waveform_id
                if (arrival or not arrivals) and pick.evaluation_status != "rejected":
                    weight = 1 if arrival is None or arrival.time_weight is None else arrival.time_weight
                    label = (arrival and arrival.phase) or pick.phase_hint or ""
                    picks.append(
                        (name, f"{stream.network_code}.{stream.station_code}", label, pick.time.timestamp, weight)
                    )
    numbers, columns = np.array(rows, float), np.array(picks, object).reshape(-1, 5).T
    details = {"origin_time": numbers[:, 3], "magnitude": numbers[:, 4]}
    phase = phase_numbers(columns[2])
    if (phase < 0).any():
        _log.info(f"{path}: {(phase < 0).sum()} picks that are not of a first P or S are left out")
    event, station, _, time, weight = columns[:, phase >= 0]
    none = np.full(event.size, "", object)
    found = NamedPicks(
        path, event, station, none, none, phase[phase >= 0], time.astype(float), weight.astype(float), True
    )
    return Mentions(path, np.array(names, object), numbers[:, :3], True, details), found


def _obspy() -> Any:
    try:
        import obspy
    except ImportError:
        raise InputError("reading it needs ObsPy; install wavemake's obspy extra") from None
    return obspy
