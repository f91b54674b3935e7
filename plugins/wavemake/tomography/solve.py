"""Inversions in this process, from xarray to xarray."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from wavemake.core.device import DeviceChoice, resolve_device, to_host
from wavemake.core.errors import InputError, about
from wavemake.core.iterative import Team
from wavemake.tomography import results
from wavemake.tomography.evaluation import Evaluator
from wavemake.tomography.parameters import Checkerboard, Inversion
from wavemake.tomography.problem import Problem
from wavemake.tomography.tasks import problem_of
from wavemake.traveltime import stores
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.labelled import labelled_parts
from wavemake.traveltime.medium import SPEED_NAMES, medium_from, slowness_of
from wavemake.traveltime.parameters import SurveyFiles
from wavemake.traveltime.survey import Survey

type Model = xr.Dataset | xr.DataArray


class _Options(Inversion):
    checkerboard: Checkerboard | None = None


def invert(
    model: Model, survey: Mapping[str, Any] | Survey, *, device: DeviceChoice = "auto", **options: Any
) -> xr.Dataset:
    """What `inversion.zarr` holds; or, with the option `checkerboard`, what `checkerboard.zarr` does.

    Args:
        model: To start from, as for `traveltime.travel_times`.
        survey: The keys of a config's `survey`, or a `traveltime.Survey`.
        options: Any other keys of a `tomography` job, but `export`.
    """
    settings = _Options.parse(options)
    problem, team = _set_up(model, survey, settings, device)
    variables = results.all_variables(problem.grid.axes, settings.precision)
    parts = {}
    for name, values in results.run(problem, settings.checkerboard, team, None).items():
        kind = variables[name]
        parts[name] = kind.dims, np.asarray(values, kind.dtype), {"units": kind.units, "long_name": kind.description}
    return xr.Dataset(parts, attrs=stores.grid_attrs(problem.models.start))


def relocate(
    model: Model, survey: Mapping[str, Any] | Survey, *, device: DeviceChoice = "auto", **options: Any
) -> xr.Dataset:
    """`invert` without any change to the model."""
    return invert(model, survey, device=device, **{"relocation": True, **options, "iterations": 0})


def misfit_and_gradient(
    model: Model, survey: Mapping[str, Any] | Survey, *, device: DeviceChoice = "auto", **options: Any
) -> xr.Dataset:
    """The `misfit` of the fitted picks, and its derivatives at each node: `by_speed`, and as the options and picks have
    it `by_s_speed`, `by_xi` and `by_eta`. The arguments are those of `invert`."""
    problem, team = _set_up(model, survey, _Options.parse(options), device)
    models, grid = problem.models, problem.grid
    found = problem.solve(team, problem.first_state(), "kernels")
    result = xr.Dataset({"misfit": ((), problem.fitted.misfit(found["time"]), {"units": "s2"})}, grid.coordinates)
    for name in models.names:
        values, unit = found[name], "s2"
        if name in SPEED_NAMES:
            values, unit = -values * slowness_of(models.start.speed(name).astype(float)) ** 2, "s3/km"
        result[f"by_{SPEED_NAMES.get(name, name)}"] = grid.axes, values, {"units": unit}
    return result


def _set_up(
    model: Model, survey: Mapping[str, Any] | Survey, settings: _Options, device: DeviceChoice
) -> tuple[Problem, Team]:
    if not isinstance(model, xr.Dataset | xr.DataArray):
        raise InputError("model: expected an xarray Dataset or DataArray")
    with about("model"):
        coordinates, spherical, arrays = labelled_parts(model, "km/s")
        on_host = {name: to_host(values).astype(settings.precision) for name, values in arrays.items()}
        start = medium_from(Grid.through(coordinates, spherical), on_host).without_zero_terms()
        start.check()
    if isinstance(survey, Survey):
        problem = Problem(start, replace(survey, picks=survey.picks.of_phases(settings.phases)), settings)
    else:
        with about("survey", joiner="."):
            files = SurveyFiles.parse(dict(survey))
        problem = problem_of(start, files, settings)
    if not settings.checkerboard and not np.isfinite(problem.survey.picks.time).all():
        raise InputError("survey: needs picks with finite times")
    evaluate = Evaluator(start, settings, resolve_device(device, *arrays.values()))
    return problem, Team(lambda questions: map(evaluate, questions), 1)
