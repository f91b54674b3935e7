"""A `traveltime` job of the config."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from wavemake.core.errors import about
from wavemake.core.parameters import Name
from wavemake.core.task import Job, Task
from wavemake.traveltime.model import build_model
from wavemake.traveltime.parameters import Source, SpeedModel
from wavemake.traveltime.tasks import BuildModel, SolveTimes, checked_sources


class TraveltimeJob(Job):
    """First arrivals through one model."""

    model: SpeedModel
    sources: dict[Name, Source] = Field(min_length=1)
    """By name."""
    export: list[Literal["nrrd"]] = []
    """`nrrd` writes `nrrd/SOURCE.nrrd` for each source."""

    def steps(self, folder: Path) -> dict[str, Task]:
        times = SolveTimes(model=folder / "model.zarr", sources=self.sources)
        return {"model": BuildModel(model=self.model), "times": times}

    def targets(self) -> list[str]:
        return ["times.zarr", "times.png", *(f"nrrd/{name}.nrrd" for name in self.sources if "nrrd" in self.export)]

    def check(self) -> None:
        with about("model", joiner="."):
            speed = build_model(self.model).speed
        checked_sources(self.sources, speed.shape, speed)
