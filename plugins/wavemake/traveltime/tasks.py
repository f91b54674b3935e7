"""The workflow's steps: model, then times."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from wavemake.core.device import Device, to_host
from wavemake.core.errors import about
from wavemake.core.parameters import InputPath
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Region, Shard, ShardCost, Task, Values, Variable, lazily
from wavemake.traveltime import stores
from wavemake.traveltime.grid import AXES, Grid
from wavemake.traveltime.model import build_model
from wavemake.traveltime.parameters import SpeedModel
from wavemake.traveltime.paths import Work
from wavemake.traveltime.profiles import earth_of
from wavemake.traveltime.request import Request
from wavemake.traveltime.shots import Engine, Shot
from wavemake.traveltime.sources import Seeds

_SHARD_NODES = 2**24
_LEAST_SHARDS = 16
_RAY_POINTS = 101


class BuildModel(Task):
    """`model.zarr`: the checked model on the solve grid. On a sphere, (depth, lat, lon) stand for (z, y, x)."""

    model: SpeedModel
    precision: Literal["float32", "float64"] = "float32"

    revision: ClassVar = 2
    accelerated: ClassVar = False
    variables: ClassVar = stores.medium_variables(AXES) | stores.grid_variables(AXES)
    draw = lazily("wavemake.traveltime.plots:draw_model")
    key_numbers = lazily("wavemake.traveltime.key_numbers:of_model")

    def plan(self) -> Plan:
        # Checking the speeds means reading them all, which leaves nothing for a worker to do.
        with about("model", joiner="."):
            medium = build_model(self.model, self.precision)
        grid, known = medium.grid, medium.arrays() | medium.grid.coordinates
        variables = stores.medium_variables(grid.axes, self.precision) | stores.grid_variables(grid.axes)
        sizes = dict(zip(grid.axes, grid.shape, strict=True))
        return Plan(sizes, {name: variables[name] for name in known}, known=known, attrs=stores.grid_attrs(medium))

    def compute(self, shard: Shard) -> Values:
        return {}


def _variables(axes: tuple[str, ...], dtype: str = "float32") -> dict[str, Variable]:
    rays = stores.position_variables("ray", ("pick", "ray_point"), axes, "the ray, from event to station")
    return {
        "time": Variable(("source", *axes), dtype, "s", "first arrival; infinite if none", compress=False),
        **stores.grid_variables(axes),
        "source": Variable(("source",), "str", "1", "its name; NAME.PHASE if there are S waves"),
        "source_name": Variable(("source",), "str", "1", "the name alone", coordinate=True),
        "source_phase": Variable(("source",), "str", "1", "P or S", coordinate=True),
        **stores.position_variables("source", ("source",), axes, "the source, or its first seed"),
        **stores.position_variables("fan", ("fan", "ray_point"), axes, "some rays of the first source"),
        **stores.survey_variables(axes),
        "predicted": Variable(("pick",), "float64", "s", "as `observed`, in the model; infinite if no wave arrives"),
        "residual": Variable(("pick",), "float64", "s", "observed - predicted"),
        "takeoff": Variable(("pick",), "float64", "degrees", "at the event, from straight down; NaN if teleseismic"),
        "azimuth": Variable(("pick",), "float64", "degrees", "at the event, clockwise from north"),
        **{name: replace(variable, compress=False) for name, variable in rays.items()},
    }


@dataclass(frozen=True)
class _TimesPlan(Plan):
    paths: Any = None


class SolveTimes(Task, Request):
    """`times.zarr`: tables and predicted times. On a sphere, (depth, lat, lon) stand for (z, y, x), in names too."""

    model: InputPath

    revision: ClassVar = 3
    variables: ClassVar = _variables(AXES)
    draw = lazily("wavemake.traveltime.plots:draw_times")
    key_numbers = lazily("wavemake.traveltime.key_numbers:of_times")

    def plan(self) -> Plan:
        medium = stores.read_medium(Store(self.model))
        work, survey, paths = self.lay_out(medium)
        grid, axes, shots = medium.grid, medium.grid.axes, work.shots
        known: dict[str, Any] = stores.survey_values(survey, axes) if survey else {}
        wanted = ["predicted", "residual"] if "observed" in known else []
        wanted += ["takeoff", "azimuth"] * self.angles + [f"ray_{axis}" for axis in axes] * self.rays
        if self.tables:
            only_p = all(shot.phase == "P" for shot in shots)
            places = [grid.positions(s.place.nodes[0]) if isinstance(s.place, Seeds) else s.place for s in shots]
            known |= {
                "source": [shot.name if only_p else f"{shot.name}.{shot.phase}" for shot in shots],
                "source_name": [shot.name for shot in shots],
                "source_phase": [shot.phase for shot in shots],
                **stores.position_values("source", np.array(places), axes),
                **grid.coordinates,
            }
            wanted += ["time"] + [f"fan_{axis}" for axis in axes] * _has_fan(shots[0])
        variables = {name: v for name, v in _variables(axes, self.precision).items() if name in known or name in wanted}
        sizes: dict[str, int | None] = dict.fromkeys(["station", "event", "pick", "fan", "ray_point"])
        sizes |= {"source": len(shots), **dict(zip(axes, grid.shape, strict=True))}
        per_shard = max(min(_SHARD_NODES // grid.size, len(shots) // _LEAST_SHARDS), 1)

        def note_for(region: Region) -> Work:
            return work.part(region["source"].start, region["source"].stop)

        gathered = {name: replace(v, gathered=True) if name != "time" else v for name, v in variables.items()}
        attrs = stores.grid_attrs(medium)
        return _TimesPlan(sizes, gathered, {"source": per_shard}, known, attrs, note_for=note_for, paths=paths)

    def shard_cost(self, plan: Plan) -> ShardCost:
        nodes = Grid.from_attrs(plan.attrs).size * plan.split["source"]
        return ShardCost(20 + 5e-6 * nodes, 12 * np.dtype(self.precision).itemsize * nodes)

    def prepare(self, device: Device) -> Engine:
        medium = stores.read_medium(Store(self.model))
        return Engine(medium, device, earth_of(self.teleseismic), order=self.order, dtype=self.precision)

    def compute(self, shard: Shard) -> Values:
        from wavemake.traveltime import rays

        engine: Engine = shard.prepared
        work: Work = shard.note
        if all(isinstance(shot.place, Seeds) for shot in work.shots):
            return {"time": _joined([self._from_seeds(engine, shot) for shot in work.shots])}
        found: dict[str, list[np.ndarray]] = {}
        for numbers, fields, rows, source in work.solve(engine):
            targets = work.targets[rows]
            readings = fields.read(source, targets)
            values = {"path_time": readings.time}
            if self.angles:
                values["path_angles"] = rays.angles(readings)
            if self.rays:
                values["path_ray"] = rays.trace(readings, _RAY_POINTS)
            if self.tables and shard.region["source"].start + numbers.start == 0 and _has_fan(work.shots[0]):
                values["fan"] = rays.fan(fields, targets[source == 0], _RAY_POINTS)
            if self.tables:
                values["time"] = to_host(fields.into_times())
            for name, part in values.items():
                found.setdefault(name, []).append(part)
        return {name: _joined(parts) for name, parts in found.items()}

    def _from_seeds(self, engine: Engine, shot: Any) -> np.ndarray:
        from wavemake.traveltime.seeded import seeded_times

        scheme = engine.device, self.order or 1, self.precision
        return to_host(seeded_times(engine.medium, shot.phase, shot.place, *scheme, lambda times: times[None]))

    def finish(self, plan: Plan, summaries: Iterator[tuple[Region, Values]]) -> Mapping[str, np.ndarray]:
        assert isinstance(plan, _TimesPlan)
        grid, paths = Grid.from_attrs(plan.attrs), plan.paths
        parts: dict[str, list[np.ndarray]] = {"path_time": [], "path_angles": [], "path_ray": [], "fan": []}
        for _, summary in summaries:
            for name in parts.keys() & summary.keys():
                parts[name].append(summary[name])
        found = {name: _joined(parts.pop(name)) for name in list(parts) if parts[name]}
        values: dict[str, np.ndarray] = {}
        if "fan" in found:
            values |= stores.position_values("fan", grid.positions(found["fan"]), grid.axes)
        if "predicted" in plan.variables:
            values["predicted"] = paths.of_picks(found["path_time"])
            values["residual"] = np.asarray(plan.known["observed"]) - values["predicted"]
        if self.angles:
            angles = np.where(paths.from_station[:, None], found["path_angles"], np.nan)
            values["takeoff"], values["azimuth"] = angles[paths.first].T
        if self.rays:
            traced = found.pop("path_ray")
            traced[~paths.from_station] = traced[~paths.from_station, ::-1]
            traced *= grid.steps
            traced += grid.origin
            values |= {name: at[paths.first] for name, at in stores.position_values("ray", traced, grid.axes).items()}
        return values


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _has_fan(shot: Shot) -> bool:
    return not isinstance(shot.place, Seeds)
