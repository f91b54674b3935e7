"""A `traveltime` job of the config."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from wavemake.core.errors import InputError, about
from wavemake.core.task import Job, Task
from wavemake.traveltime.model import build_model
from wavemake.traveltime.parameters import SpeedModel
from wavemake.traveltime.request import Request
from wavemake.traveltime.tasks import BuildModel, SolveTimes

_EXPORTS = {"nrrd": "nrrd", "nonlinloc": "nonlinloc", "src_rec": "predicted.dat"}


class TraveltimeJob(Job, Request):
    """First arrivals through one model."""

    model: SpeedModel
    export: list[Literal["nrrd", "nonlinloc", "src_rec"]] = []
    """`nrrd/SOURCE.nrrd` or `nonlinloc/times.PHASE.SOURCE.time.hdr` for each table; `predicted.dat` for the picks."""

    @model_validator(mode="after")
    def _has_what_it_exports(self) -> Self:
        if not self.tables and {"nrrd", "nonlinloc"} & set(self.export):
            raise ValueError("nrrd and nonlinloc export tables; remove `tables: false`")
        return self

    def steps(self, folder: Path) -> dict[str, Task]:
        times = SolveTimes(model=folder / "model.zarr", **{name: getattr(self, name) for name in Request.model_fields})
        return {"model": BuildModel(model=self.model, precision=self.precision), "times": times}

    def targets(self) -> list[str]:
        return ["times.zarr", "times.png", *(_EXPORTS[name] for name in self.export)]

    def check(self) -> None:
        with about("model", joiner="."):
            medium = build_model(self.model, self.precision)
        survey = self.lay_out(medium).survey
        if medium.grid.spherical and "nonlinloc" in self.export:
            raise InputError("export: NonLinLoc time grids are Cartesian, and this grid is spherical")
        if "src_rec" in self.export and not (survey and survey.spherical and survey.picks.time.size):
            raise InputError("export: src_rec needs a survey of stations and events, on a spherical grid")
