"""A worker's part: times, and the kernels summed over its sources."""

from typing import NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, to_host
from wavemake.core.errors import InputError
from wavemake.tomography.misfit import Data
from wavemake.tomography.models import Models
from wavemake.tomography.parameters import Inversion
from wavemake.tomography.question import Question, Wanted
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.profiles import earth_of
from wavemake.traveltime.shots import Engine, Purpose
from wavemake.traveltime.sizing import ADJOINT_ARRAYS, require_room

_PURPOSES: dict[Wanted, Purpose] = {"times": "once", "slopes": "again", "kernels": "adjoint", "gradient": "adjoint"}


class _Model(NamedTuple):
    coefficients: np.ndarray
    engine: Engine
    slopes: dict[str, np.ndarray]


class Evaluator:
    """Holds on to the latest model, because relocation reads the same fields at one place after another."""

    def __init__(self, start: Medium, settings: Inversion, device: Device) -> None:
        anisotropic = settings.anisotropy or bool(start.anisotropy)
        require_room(start.grid, anisotropic, settings.precision, device, ADJOINT_ARRAYS * bool(settings.iterations))
        earth, self._settings = earth_of(settings.teleseismic), settings
        self._first = Engine(start, device, earth, order=settings.order, dtype=settings.precision, factored=start)
        self._models: Models | None = None
        self._latest: _Model | None = None

    def __call__(self, question: Question) -> dict[str, np.ndarray]:
        if question.medium:
            return _solve(self._first.with_medium(question.medium), question)
        self._models = models = self._models or Models(self._first.medium, question.phases, self._settings)
        coefficients = question.state.coefficients
        if (model := self._latest) is None or not np.array_equal(model.coefficients, coefficients):
            medium, slopes = models.linearised(coefficients)
            self._latest = model = _Model(coefficients, self._first.with_medium(medium), slopes)
        found = _solve(model.engine, question)
        for name in found.keys() & {*models.phases, "xi", "eta"}:
            kernel = found.pop(name)
            if question.wanted == "kernels":
                found[name] = kernel.astype(self._settings.precision)
            elif name in models.names:
                found[name] = models.basis.project(kernel * model.slopes[name])
        return found


def _solve(engine: Engine, question: Question) -> dict[str, np.ndarray]:
    from wavemake.traveltime.adjoint import gradient

    work, pull = question.work(), question.own_pull()
    found: dict[str, np.ndarray] = {"time": np.empty(len(work.targets))}
    if question.wanted == "slopes":
        found["slope"] = np.empty(work.targets.shape, np.float32)
    kernels: dict[str, Array] = {}
    for numbers, fields, rows, source in work.solve(engine, _PURPOSES[question.wanted]):
        readings = fields.read(source, work.targets[rows])
        found["time"][rows] = time = readings.time
        if "slope" in found:
            found["slope"][rows] = readings.gradient()
        if pull is None:
            continue
        if not np.isfinite(time).all():
            raise InputError(f"no wave from {work.shots[numbers[source[time.argmax()]]].name} reaches a pick")
        own = pull.among(rows).pull(time) if isinstance(pull, Data) else pull[rows]
        names = work.shots[numbers.start].phase, "xi", "eta"
        for name, kernel in zip(names, gradient(fields, readings, own), strict=False):
            kernels[name] = kernels[name] + kernel if name in kernels else kernel
    return found | {name: to_host(kernel).reshape(engine.medium.grid.shape) for name, kernel in kernels.items()}
