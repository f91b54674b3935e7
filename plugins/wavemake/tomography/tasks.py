"""The workflow's step after the model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from wavemake.core.device import Device
from wavemake.core.errors import about
from wavemake.core.iterative import IterativeTask, Team
from wavemake.core.parameters import InputPath
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Shard, ShardCost, Values, lazily
from wavemake.tomography import results
from wavemake.tomography.evaluation import Evaluator
from wavemake.tomography.parameters import Checkerboard, Inversion
from wavemake.tomography.problem import Problem
from wavemake.traveltime import stores
from wavemake.traveltime.grid import AXES
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.parameters import SurveyFiles
from wavemake.traveltime.sizing import ADJOINT_ARRAYS
from wavemake.traveltime.survey import read_survey


def problem_of(start: Medium, files: SurveyFiles, settings: Inversion) -> Problem:
    """Without picks it has all pairs, which a checkerboard can fill."""
    with about("survey", joiner="."):
        survey = read_survey(files, settings.phases)
        survey = survey if files.picks else survey.with_all_pairs(settings.phases or ["P"])
    return Problem(start, survey, settings)


@dataclass(frozen=True)
class _InversionPlan(Plan):
    problem: Any = None


class Invert(IterativeTask, Inversion):
    """`inversion.zarr` and `checkerboard.zarr`. On a sphere, (depth, lat, lon) stand for (z, y, x), in names too."""

    model: InputPath
    survey: SurveyFiles
    checkerboard: Checkerboard | None = None

    revision: ClassVar = 2
    variables: ClassVar = results.all_variables(AXES)
    draw = lazily("wavemake.tomography.plots:draw_inversion")
    key_numbers = lazily("wavemake.tomography.key_numbers:of_inversion")
    continued_by: ClassVar = frozenset({"iterations", "patience"})

    def plan(self) -> Plan:
        start = stores.read_medium(Store(self.model))
        problem = problem_of(start, self.survey, self)
        available = results.all_variables(start.grid.axes, self.precision)
        names = results.variable_names(problem, self.checkerboard is not None)
        variables = {name: replace(available[name], gathered=True) for name in names}
        sizes: dict[str, int | None] = {dim: None for variable in variables.values() for dim in variable.dims}
        sizes |= dict(zip(start.grid.axes, start.grid.shape, strict=True))
        return _InversionPlan(sizes, variables, attrs=stores.grid_attrs(start), problem=problem)

    def shard_cost(self, plan: Plan) -> ShardCost:
        assert isinstance(plan, _InversionPlan)
        nodes, shots = plan.problem.grid.size, len(plan.problem.paths.work.shots)
        arrays = 2 * ADJOINT_ARRAYS + self.iterations * len(plan.problem.models.names)
        return ShardCost(60 + 2e-6 * nodes * shots * (self.iterations + 5), 4 * arrays * nodes)

    def prepare(self, device: Device) -> Evaluator:
        return Evaluator(stores.read_medium(Store(self.model)), self, device)

    def compute(self, shard: Shard) -> Values:
        return shard.prepared(shard.note) if shard.note else {}

    def iterate(self, plan: Plan, team: Team, memory: Path) -> Mapping[str, Any]:
        assert isinstance(plan, _InversionPlan)
        return results.run(plan.problem, self.checkerboard, team, memory)
