"""An inversion's outcome as named variables."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.task import Variable
from wavemake.tomography.basis import cell_km
from wavemake.tomography.checkerboard import observe_checkerboard
from wavemake.tomography.inversion import Outcome, Run
from wavemake.tomography.misfit import ROLES
from wavemake.tomography.parameters import Checkerboard
from wavemake.tomography.problem import Problem
from wavemake.tomography.relocation import FLAGS
from wavemake.tomography.replay import Replay
from wavemake.traveltime import stores
from wavemake.traveltime.medium import PHASES, SPEED_NAMES
from wavemake.traveltime.survey import Points

if TYPE_CHECKING:
    from wavemake.core.iterative import Team

COVERAGE_NAMES = {"P": "coverage", "S": "s_coverage"}
_DEVIATIONS = ("depth_deviation", "north_deviation", "east_deviation", "origin_deviation")


def all_variables(axes: tuple[str, ...], dtype: str = "float32") -> dict[str, Variable]:
    model, by_event, by_pick, by_iteration = stores.medium_variables(axes, dtype), ("event",), ("pick",), ("iteration",)
    inverted = {name: variable for name, variable in model.items() if name != "zeta"}
    rays = "the number of {} rays of mean weight through a coarse cell, in the result"
    return {
        **stores.grid_variables(axes),
        **model,
        **{f"{n}_history": replace(v, dims=("iteration", *axes), dtype="float32") for n, v in inverted.items()},
        **{f"true_{n}": replace(v, description="of the checkerboard") for n, v in inverted.items()},
        **{name: Variable(axes, "float32", "1", rays.format(phase)) for phase, name in COVERAGE_NAMES.items()},
        "iteration": Variable(by_iteration, "int32", "1", "0 is the start model"),
        "is_result": Variable(by_iteration, "bool", "1", "true at the last, or the best by the validation picks"),
        "misfit": Variable(by_iteration, "float64", "s2", "of the fitted picks, without damping"),
        "evaluations": Variable(by_iteration, "int32", "1", "of the misfit's gradient, so far"),
        "role": Variable(("role",), "str", "1", "fitted, validation or test"),
        "rms": Variable(("iteration", "role"), "float64", "s", "of the residuals, unweighted; NaN without picks"),
        **stores.survey_variables(axes),
        "observed": Variable(by_pick, "float64", "s", "the travel time from `origin_time`, or a difference of two"),
        "pick_role": Variable(by_pick, "str", "1", ", ".join(ROLES)),
        "residual_before": Variable(by_pick, "float64", "s", "observed - predicted, in the start model and catalogue"),
        "residual": Variable(by_pick, "float64", "s", "observed - predicted, in the result"),
        "phase": Variable(("phase",), "str", "1", "P and S"),
        "station_term": Variable(("station", "phase"), "float64", "s", "added to predicted times"),
        "origin_shift": Variable(by_event, "float64", "s", "what was added to the catalogue's origin time"),
        **stores.position_variables("catalogue", by_event, axes, "the event before relocation"),
        "event_flag": Variable(by_event, "str", "1", ", ".join(FLAGS)),
        **{
            name: Variable(by_event, "float64", "s" if "origin" in name else "km", "one standard deviation")
            for name in _DEVIATIONS
        },
    }


def variable_names(problem: Problem, with_truth: bool) -> list[str]:
    settings, axes = problem.settings, problem.grid.axes
    inverted = [SPEED_NAMES.get(name, name) for name in problem.models.names]
    names = [*axes, *problem.models.start.arrays(), *inverted, *(f"{name}_history" for name in inverted)]
    names += [f"true_{name}" for name in inverted] * with_truth
    names += [COVERAGE_NAMES[phase] for phase in problem.models.phases if settings.iterations]
    names += ["iteration", "is_result", "misfit", "evaluations", "role", "rms", *stores.survey_variables(axes)]
    names += ["pick_role", "residual_before", "residual", "origin_shift"]
    names += ["phase", "station_term"] * bool(settings.station_terms and settings.iterations)
    names += [*(f"catalogue_{axis}" for axis in axes), "event_flag", *_DEVIATIONS] * bool(settings.relocation)
    return list(dict.fromkeys(names))


def run(problem: Problem, board: Checkerboard | None, team: "Team", memory: Path | None) -> dict[str, Any]:
    """The values of `variable_names`."""
    replay = Replay(memory)
    truth = observe_checkerboard(problem, board, team, replay).arrays() if board else {}
    outcome = Run(problem, team, replay).finish()
    values = _model_values(problem, outcome) | _survey_values(problem, outcome)
    values |= {f"true_{name}": array for name, array in truth.items()}
    return {name: values[name] for name in variable_names(problem, board is not None)}


def _model_values(problem: Problem, outcome: Outcome) -> dict[str, Any]:
    from scipy.ndimage import uniform_filter

    grid, steps = problem.grid, outcome.steps
    values: dict[str, Any] = {
        **grid.coordinates,
        "iteration": np.arange(len(steps)),
        "is_result": np.arange(len(steps)) == outcome.best,
        "misfit": [step.misfit for step in steps],
        "evaluations": [step.evaluations for step in steps],
        "role": list(ROLES[:3]),
        "rms": [step.rms for step in steps],
    }
    names = [SPEED_NAMES.get(name, name) for name in problem.models.names]
    history = np.empty((len(names), len(steps), *grid.shape), np.float32)
    for number, step in enumerate(steps):
        arrays = problem.models.medium(step.state.coefficients).arrays()
        history[:, number] = [arrays[name] for name in names]
        values |= arrays if number == outcome.best else {}
    values |= {f"{name}_history": part for name, part in zip(names, history, strict=True)}
    window = np.maximum(np.rint(problem.basis.spacing_cells), 1).astype(int)
    across_km = np.exp(np.log(window * cell_km(grid))[np.array(grid.shape) > 1].mean())
    for phase in outcome.coverage.keys() & COVERAGE_NAMES.keys():
        length = uniform_filter(outcome.coverage[phase], window, mode="constant") * window.prod()
        values[COVERAGE_NAMES[phase]] = length.clip(0) / across_km
    return values


def _survey_values(problem: Problem, outcome: Outcome) -> dict[str, Any]:
    survey, grid, state = problem.survey, problem.grid, outcome.steps[outcome.best].state
    # Adding the move keeps the catalogue's convention of longitude.
    moved = survey.events.positions + (state.hypocentres - problem.first_state().hypocentres) * grid.steps
    times = survey.picks.time - problem.paths.of_picks(state.origin_shifts[problem.paths.event])
    relocated = replace(
        survey,
        events=Points(survey.events.names, moved),
        origin_time=survey.origin_time + state.origin_shifts,
        picks=survey.picks._replace(time=times),
    )
    values: dict[str, Any] = {
        **stores.survey_values(relocated, grid.axes),
        **stores.position_values("catalogue", survey.events.positions, grid.axes),
        "pick_role": np.array(ROLES)[problem.roles],
        "residual_before": outcome.before,
        "residual": outcome.after,
        "phase": list(PHASES),
        "station_term": state.station_terms,
        "origin_shift": state.origin_shifts,
    }
    if outcome.located:
        values["event_flag"] = np.array(FLAGS)[outcome.located.flag]
        values |= dict(zip(_DEVIATIONS, outcome.located.deviation.T, strict=True))
    return values
