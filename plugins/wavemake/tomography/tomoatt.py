"""To and from TomoATT: its input YAML as our config, and our result as its model file."""

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from wavemake.core import registry
from wavemake.core.errors import InputError, about, reading
from wavemake.core.numbers import number_from
from wavemake.core.store.reader import Store
from wavemake.core.yaml_files import read_yaml
from wavemake.traveltime import stores

_AXES = {"dep": "depth_km", "lat": "lat_deg", "lon": "lon_deg"}
# Their section, switch, geometric ramp and weight; our key for that ramp.
_DATA = {
    "absolute": ("abs_time", "use_abs_time", "distance_weight", "abs_time_weight", "distance_ramp_km"),
    "common_source": ("cs_dif_time", "use_cs_time", "azimuthal_weight", "cs_dif_time_local_weight", "azimuth_ramp_deg"),
    "common_receiver": (
        "cr_dif_time",
        "use_cr_time",
        "azimuthal_weight",
        "cr_dif_time_local_weight",
        "azimuth_ramp_deg",
    ),
}
_REQUIRED = object()
_MOST_KNOTS = 10_000
_HYBRID_ORDER = 999


def export_model(store: Path, output: Path) -> None:
    """TomoATT's axes are radius, latitude and longitude, all rising. It has one speed: P, or S if there is no P."""
    import h5py

    medium = stores.read_medium(Store(store))
    if not medium.grid.spherical:
        raise InputError("TomoATT's files are for spherical grids, and this one is Cartesian")
    rising = tuple(slice(None, None, int(sign)) for sign in np.sign(medium.grid.steps) * (-1, 1, 1))
    fitted = "P" if "speed_history" in Store(store) or "S" not in medium.speeds else "S"
    arrays = {"vel": medium.speed(fitted), "xi": 0, "eta": 0, **medium.anisotropy}
    with h5py.File(output, "w") as file:
        for name, values in arrays.items():
            file[name] = np.broadcast_to(values, medium.grid.shape)[rising].astype(np.float64)


class _Keys:
    """A YAML file's values by dotted name, and which of them were never taken."""

    def __init__(self, content: Any) -> None:
        self.left = dict(self._leaves(content, ""))

    def _leaves(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._leaves(item, f"{name}.{key}" if name else str(key))
        elif value is not None:
            yield name, value if name.endswith(("_file", "_path", "_dir")) else _as_number(value)

    def take(self, name: str, default: Any = _REQUIRED) -> Any:
        if name not in self.left and default is _REQUIRED:
            raise InputError(f"{name}: is required")
        return self.left.pop(name, default)

    def take_list(self, name: str, length: int) -> list[Any]:
        if not isinstance(values := self.take(name), list) or len(values) != length:
            raise InputError(f"{name}: expected a list of {length} numbers, found {values!r:.60}")
        return values


def _as_number(value: Any) -> Any:
    """YAML 1.1 leaves 1e7 as text."""
    if isinstance(value, list):
        return [_as_number(item) for item in value]
    if not isinstance(value, str) or "," in value or math.isnan(number := number_from(value)):
        return value
    return int(number) if number.is_integer() else number


def convert(content: Any, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our config, and the keys that it has no place for."""
    keys = _Keys(content)
    if keys.take("version", 3) != 3 or "inversion.run_mode" in keys.left:
        raise InputError("version: expected 3; update an older file with TomoATT's own script first")
    counts = keys.take_list("domain.n_rtp", 3)
    grid = {
        _AXES[axis]: [*keys.take_list(f"domain.min_max_{axis}", 2), n] for axis, n in zip(_AXES, counts, strict=True)
    }
    job: dict[str, Any] = {
        "model": {"file": keys.take("model.init_model_path"), "grid": grid},
        "survey": {"picks": keys.take("source.src_rec_file")},
    }
    if keys.take("have_tele_data", False):
        is_known = keys.left.get("model.model_1d_name") in ("ak135", "iasp91")
        job["teleseismic"] = keys.take("model.model_1d_name") if is_known else "ak135"
    if order := keys.take("calculation.stencil_order", None):
        job["order"] = 3 if order == _HYBRID_ORDER else order
    mode = keys.take("run_mode", 0)
    if mode not in (0, 1, 2, 3):
        raise InputError(f"run_mode: expected 0 to 3, found {mode!r}; there is no 1-D inversion here")
    if mode == 0:
        job |= {"tables": False, "export": ["src_rec"]}
    else:
        job |= _model_update(keys) if mode != 2 else {"iterations": 0}
        job["weights"] = _weights(keys, "relocation" if mode == 2 else "model_update")
        job |= _relocation(keys, mode) if mode > 1 else {}
        job["export"] = ["tomoatt", "src_rec"]
    section = "tomography" if mode else "traveltime"
    with about("as our config"):
        registry.load("job", section).parse(job)
    return {section: {name: job}}, keys.left


def _model_update(keys: _Keys) -> dict[str, Any]:
    """Keys that are left out get TomoATT's defaults."""
    job = {
        "iterations": keys.take("model_update.max_iterations", 1),
        "anisotropy": keys.take("model_update.update_azi_ani", False),
        "station_terms": keys.take("model_update.use_sta_correction", False),
        "regularisation": {"grids": keys.take("model_update.n_inversion_grid", 1)},
    }
    if keys.left.get("model_update.update_slowness"):
        keys.take("model_update.update_slowness")
    knots, counts = {}, keys.left.get("model_update.n_inv_dep_lat_lon")
    for number, (axis, ours) in enumerate(_AXES.items()):
        listed, span = f"model_update.{axis}_inv", f"model_update.min_max_{axis}_inv"
        is_listed = keys.take(f"model_update.type_invgrid_{axis}", bool(keys.left.get(listed)))  # the earlier switch
        if keys.take(f"model_update.uniform_inv_grid_{axis}", not is_listed):
            if counts and span in keys.left:
                if not 2 <= counts[number] <= _MOST_KNOTS:
                    raise InputError(f"model_update.n_inv_dep_lat_lon: expected counts from 2 to {_MOST_KNOTS}")
                first, last = keys.take_list(span, 2)
                knots[ours] = np.linspace(first, last, counts[number]).round(9).tolist()
                keys.take("model_update.n_inv_dep_lat_lon", None)
        else:
            knots[ours] = keys.take(listed)
    if knots:
        job["regularisation"]["knots"] = knots
    return job


def _weights(keys: _Keys, section: str) -> dict[str, Any]:
    weights = {}
    uses_any = any(keys.left.get(f"{section}.{theirs}.{switch}") for theirs, switch, *_ in _DATA.values())
    for kind, (theirs, switch, ramp, weight, our_ramp) in _DATA.items():
        found = {"weight": 0}
        if keys.take(f"{section}.{theirs}.{switch}", kind == "absolute" and not uses_any):
            if (section, kind) == ("relocation", "absolute"):
                weight = "abs_time_local_weight"
            found["weight"] = keys.take(f"{section}.global_weight.{weight}", 1)
            for given, ours in ("residual_weight", "residual_ramp_s"), (ramp, our_ramp):
                if values := keys.take(f"{section}.{theirs}.{given}", None):
                    found[ours] = values
        weights[kind] = found
    return weights


def _relocation(keys: _Keys, mode: int) -> dict[str, Any]:
    job: dict[str, Any] = {"relocation": {"least_picks": keys.take("relocation.min_Ndata", 4)}}
    if mode == 3:
        # Strategy 0 takes turns, and 1 moves the events with every update of the model.
        strategy = f"inversion_strategy.inv_mode_{keys.take('inversion_strategy.inv_mode', 1)}"
        every = job["relocation"]["every"] = keys.take(f"{strategy}.model_update_N_iter", 1)
        job["iterations"] = int(keys.take(f"{strategy}.max_loop", 10)) * int(every)
    return job


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="wavemake-from-tomoatt",
        description="Print a TomoATT input file as a wavemake config. Keys that cannot be carried over are listed.",
    )
    parser.add_argument("input", type=Path)
    parser.add_argument("--job", default="converted", help="the job's name")
    options = parser.parse_args(arguments)
    try:
        content = read_yaml(options.input)
        with reading(options.input, "a TomoATT input file"):
            config, left = convert(content, options.job)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    print(yaml.safe_dump(config, sort_keys=False, default_flow_style=None), end="")
    for key, value in left.items():
        print(f"not carried over: {key}: {value}", file=sys.stderr)
    return 0
