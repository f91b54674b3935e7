"""Grids, media and surveys as the variables of a store."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from wavemake.core.store.reader import Store
from wavemake.core.task import Variable
from wavemake.traveltime.grid import UNITS, Grid
from wavemake.traveltime.medium import ANISOTROPY, PHASES, SPEED_NAMES, Medium, medium_from
from wavemake.traveltime.survey import Picks, Points, Survey

_MEANINGS = {
    "speed": "P speed; 0 is a wall",
    "s_speed": "S speed; 0 is a wall",
    "xi": "anisotropy: east against north",
    "eta": "anisotropy: north-east against north-west",
    "zeta": "anisotropy: vertical against horizontal",
}
_PICK_NUMBERS = ("event", "station", "other_event", "other_station")


def grid_variables(axes: tuple[str, ...]) -> dict[str, Variable]:
    return {axis: Variable((axis,), "float64", UNITS[axis], f"{axis} of the nodes") for axis in axes}


def medium_variables(dims: tuple[str, ...], dtype: str = "float32") -> dict[str, Variable]:
    return {n: Variable(dims, dtype, "1" if n in ANISOTROPY else "km/s", text) for n, text in _MEANINGS.items()}


def position_variables(prefix: str, dims: tuple[str, ...], axes: tuple[str, ...], whose: str) -> dict[str, Variable]:
    return {f"{prefix}_{axis}": Variable(dims, "float64", UNITS[axis], f"{axis} of {whose}") for axis in axes}


def position_values(prefix: str, positions: np.ndarray, axes: tuple[str, ...]) -> dict[str, np.ndarray]:
    return {f"{prefix}_{axis}": positions[..., number] for number, axis in enumerate(axes)}


def read_positions(store: Store, prefix: str) -> np.ndarray:
    return np.stack([store.read(f"{prefix}_{axis}") for axis in Grid.from_attrs(store.attrs).axes], axis=-1)


def grid_attrs(medium: Medium) -> dict[str, Any]:
    return {"grid": asdict(medium.grid), "projection": medium.projection}


def read_medium(store: Store, index: Any = ...) -> Medium:
    arrays = {name: store.read(name, index) for name in (*SPEED_NAMES.values(), *ANISOTROPY) if name in store}
    return replace(medium_from(Grid.from_attrs(store.attrs), arrays), projection=store.attrs["projection"])


def survey_variables(axes: tuple[str, ...]) -> dict[str, Variable]:
    return {
        "station": Variable(("station",), "str", "1", "the station's name"),
        **position_variables("station", ("station",), axes, "the station"),
        "event": Variable(("event",), "str", "1", "the event's name"),
        **position_variables("event", ("event",), axes, "the event"),
        "origin_time": Variable(("event",), "float64", "s", "since 1970-01-01 UTC; NaN if not given"),
        "magnitude": Variable(("event",), "float64", "1", "as given"),
        "event_weight": Variable(("event",), "float64", "1", "as given"),
        "pick_event": Variable(("pick",), "int32", "1", "the position along `event`"),
        "pick_station": Variable(("pick",), "int32", "1", "the position along `station`"),
        "pick_other_event": Variable(("pick",), "int32", "1", "the event whose time is taken off, or -1"),
        "pick_other_station": Variable(("pick",), "int32", "1", "the station whose time is taken off, or -1"),
        "pick_phase": Variable(("pick",), "str", "1", "P or S"),
        "pick_weight": Variable(("pick",), "float64", "1", "as given"),
        "observed": Variable(("pick",), "float64", "s", "the travel time, or a difference of two; NaN without picks"),
    }


def survey_values(survey: Survey, axes: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Those of events, stations or picks are left out if there are none."""
    picks = survey.picks
    values = {
        "station": survey.stations.names,
        **position_values("station", survey.stations.positions, axes),
        "event": survey.events.names,
        **position_values("event", survey.events.positions, axes),
        "origin_time": survey.origin_time,
        "magnitude": survey.magnitude,
        "event_weight": survey.event_weight,
        **{f"pick_{name}": getattr(picks, name) for name in _PICK_NUMBERS},
        "pick_phase": np.array(PHASES)[picks.phase],
        "pick_weight": picks.weight,
        "observed": picks.time,
    }
    return {name: column for name, column in values.items() if column.size}


def stored_survey(store: Store, times: str = "observed") -> Survey:
    """With the variable `times` as the picks' times."""
    event, station, other_event, other_station = (store.read(f"pick_{name}") for name in _PICK_NUMBERS)
    phase = (store.read("pick_phase") == "S").astype(np.int8)
    return Survey(
        store.attrs["grid"]["spherical"],
        Points(store.read("station"), read_positions(store, "station")),
        Points(store.read("event"), read_positions(store, "event")),
        store.read("origin_time"),
        store.read("magnitude"),
        store.read("event_weight"),
        Picks(event, station, other_event, other_station, phase, store.read(times), store.read("pick_weight")),
    )
