"""The workflow's steps: model, then times."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from wavemake.core.device import Device, to_device, to_host
from wavemake.core.errors import about
from wavemake.core.parameters import InputPath, Name
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Shard, Task, Values, Variable
from wavemake.traveltime.grid import AXES, check_off_walls, checked_seeds
from wavemake.traveltime.model import build_model
from wavemake.traveltime.parameters import Source, SpeedModel

_COORDINATES = {axis: Variable((axis,), "float64", "km", f"{axis} of the nodes") for axis in AXES}
_SHARD_BYTES = 64 * 2**20


class BuildModel(Task):
    """`model.zarr`: the checked speeds, with the mask applied."""

    model: SpeedModel

    accelerated: ClassVar = False
    variables: ClassVar = {"speed": Variable(AXES, "float32", "km/s", "speed; 0 is a wall"), **_COORDINATES}

    def plan(self) -> Plan:
        # Checking the speeds means reading them all, which leaves nothing for a worker to do.
        with about("model", joiner="."):
            model = build_model(self.model)
        known = {"speed": model.speed, **model.coordinates}
        sizes = dict(zip(AXES, model.speed.shape, strict=True))
        return Plan(sizes, self.variables, known=known, attrs={"steps_zyx_km": model.steps_km.tolist()})

    def compute(self, shard: Shard) -> Values:
        return {}


class SolveTimes(Task):
    """`times.zarr`: a field of first arrivals for each source."""

    model: InputPath
    sources: dict[Name, Source] = Field(min_length=1)

    variables: ClassVar = {
        "time": Variable(("source", *AXES), "float32", "s", "first arrival; infinite if none", compress=False),
        "source": Variable(("source",), "str", "1", "the source's name"),
        **_COORDINATES,
        "seed_source": Variable(("seed",), "int32", "1", "the position along `source` of each seed's source"),
        "seed_node": Variable(("seed", "zyx"), "int32", "1", "each seed's node"),
    }

    def plan(self) -> Plan:
        model = Store(self.model)
        shape = model.array("speed").shape
        seeds = checked_sources(self.sources, shape)
        known: dict[str, Any] = {
            "source": list(self.sources),
            **{axis: model.read(axis) for axis in AXES},
            "seed_source": np.repeat(np.arange(len(seeds)), [len(nodes) for nodes in seeds]),
            "seed_node": np.concatenate(seeds),
        }
        sizes = {"source": len(seeds), **dict(zip(AXES, shape, strict=True)), "seed": None, "zyx": 3}
        per_shard = max(min(_SHARD_BYTES // (4 * int(np.prod(shape))), len(seeds) // 32), 1)
        return Plan(sizes, self.variables, {"source": per_shard}, known, {"steps_zyx_km": model.attrs["steps_zyx_km"]})

    def prepare(self, device: Device) -> Any:
        model = Store(self.model)
        return to_device(model.read("speed"), device), tuple(np.abs(model.attrs["steps_zyx_km"]))

    def compute(self, shard: Shard) -> Values:
        from wavemake.traveltime.solve import first_arrivals

        speed, steps = shard.prepared
        fields = []
        for name, source in list(self.sources.items())[shard.region["source"]]:
            with about(f"sources.{name}.seeds"):
                seeds = [node.zyx for node in source.seeds]
                fields.append(to_host(first_arrivals(speed, seeds, spacing_km=steps, device=shard.device).data))
        return {"time": np.stack(fields) if len(fields) > 1 else fields[0][None]}

    @classmethod
    def draw(cls, figure: Any, result: Any, *context: Any) -> None:
        from wavemake.traveltime.plots import draw_times

        draw_times(figure, result, *context)


def checked_sources(sources: Mapping[str, Source], shape: tuple[int, ...], speed: Any = None) -> list[np.ndarray]:
    seeds = []
    for name, source in sources.items():
        with about(f"sources.{name}.seeds"):
            seeds.append(checked_seeds([node.zyx for node in source.seeds], shape))
            if speed is not None:
                check_off_walls(seeds[-1], speed)
    return seeds
