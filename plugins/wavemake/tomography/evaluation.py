"""A worker's part: times, and the kernels summed over its sources."""

from typing import NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, to_host
from wavemake.core.errors import InputError
from wavemake.tomography.misfit import Data
from wavemake.tomography.parameters import Inversion
from wavemake.traveltime.medium import Medium, medium_from
from wavemake.traveltime.paths import Work
from wavemake.traveltime.profiles import earth_of
from wavemake.traveltime.shots import Engine
from wavemake.traveltime.sizing import ADJOINT_ARRAYS, require_room


class Question(NamedTuple):
    arrays: dict[str, np.ndarray]
    """The model."""
    work: Work
    pull: np.ndarray | Data | None
    """The misfit's derivative by each time; or data that give it, none spanning two shots; or None for no kernels."""
    with_slopes: bool = False


def engine_for(start: Medium, settings: Inversion, device: Device) -> Engine:
    anisotropic = settings.anisotropy or bool(start.anisotropy)
    require_room(start.grid, anisotropic, settings.precision, device, ADJOINT_ARRAYS * bool(settings.iterations))
    earth = earth_of(settings.teleseismic)
    return Engine(start, device, earth, order=settings.order, dtype=settings.precision, factored=start)


def evaluate(engine: Engine, question: Question) -> dict[str, np.ndarray]:
    """`time`, perhaps `slope` for each target, and perhaps kernels by slowness (`P`, `S`), `xi` and `eta`."""
    from wavemake.traveltime.adjoint import gradient

    engine, work, pull = engine.with_medium(medium_from(engine.medium.grid, question.arrays)), *question[1:3]
    time, slope = np.empty(len(work.targets)), np.empty(work.targets.shape, np.float32)
    kernels: dict[str, Array] = {}
    for numbers, fields, rows, source in work.solve(engine, keep_stages=pull is not None):
        readings = fields.read(source, work.targets[rows])
        time[rows], slope[rows] = readings.time, readings.gradient
        if pull is None:
            continue
        if not np.isfinite(readings.time).all():
            raise InputError(f"no wave from {work.shots[numbers[source[readings.time.argmax()]]].name} reaches a pick")
        own = pull.among(rows).pull(readings.time) if isinstance(pull, Data) else pull[rows]
        names = work.shots[numbers.start].phase, "xi", "eta"
        for name, kernel in zip(names, gradient(fields, readings, own), strict=False):
            kernels[name] = kernels[name] + kernel if name in kernels else kernel
    dtype = engine.solver(work.shots[0].phase).dtype
    answer = {name: to_host(kernel.astype(dtype)) for name, kernel in kernels.items()}
    return {"time": time, **answer} | ({"slope": slope} if question.with_slopes else {})
