"""A `tomography` job of the config."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from wavemake.core.errors import InputError, about
from wavemake.core.task import Job, Task
from wavemake.tomography.parameters import Checkerboard, Inversion
from wavemake.tomography.tasks import Invert, problem_of
from wavemake.traveltime.model import build_model
from wavemake.traveltime.parameters import SpeedModel, SurveyFiles
from wavemake.traveltime.tasks import BuildModel

_EXPORTS = {"tomoatt": "final_model.h5", "src_rec": "relocated.dat"}


class TomographyJob(Job, Inversion):
    """From picks to a model and relocated events."""

    model: SpeedModel
    """To start from."""
    survey: SurveyFiles
    checkerboard: Checkerboard | None = None
    """Also invert synthetic picks on the same paths, or without picks on all pairs. `true` takes the defaults."""
    export: list[Literal["tomoatt", "src_rec"]] = []
    """`final_model.h5`, and `relocated.dat`."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.survey.picks and (self.export or not self.checkerboard):
            raise ValueError("give the survey picks; without them only a checkerboard, and no export, can be made")
        if not self.iterations and (self.checkerboard or not self.relocation):
            raise ValueError("iterations: 0 needs relocation, and no checkerboard")
        return self

    def _inversions(self) -> dict[str, Checkerboard | None]:
        wanted = {"inversion": self.survey.picks, "checkerboard": self.checkerboard}
        return {name: self.checkerboard if name == "checkerboard" else None for name in wanted if wanted[name]}

    def steps(self, folder: Path) -> dict[str, Task]:
        shared = {name: getattr(self, name) for name in (*Inversion.model_fields, "survey")}
        tasks: dict[str, Task] = {"model": BuildModel(model=self.model, precision=self.precision)}
        for name, board in self._inversions().items():
            tasks[name] = Invert(model=folder / "model.zarr", checkerboard=board, **shared)
        return tasks

    def targets(self) -> list[str]:
        made = [f"{name}.{suffix}" for name in self._inversions() for suffix in ("zarr", "png")]
        return made + [_EXPORTS[name] for name in self.export]

    def check(self) -> None:
        with about("model", joiner="."):
            start = build_model(self.model, self.precision)
        problem_of(start, self.survey, self)
        if self.export and not start.grid.spherical:
            raise InputError("export: TomoATT's files are for spherical grids, and this one is Cartesian")
