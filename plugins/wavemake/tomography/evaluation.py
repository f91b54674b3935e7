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
from wavemake.traveltime.shots import Engine, Purpose
from wavemake.traveltime.sizing import ADJOINT_ARRAYS, require_room


class Question(NamedTuple):
    arrays: dict[str, np.ndarray]
    """The model."""
    work: Work
    pull: np.ndarray | Data | None
    """The misfit's derivative by each time; or data that give it, none spanning two shots; or None for no kernels."""
    with_slopes: bool = False


class Evaluator:
    """Holds on to the latest model, because relocation reads the same fields at one place after another."""

    def __init__(self, start: Medium, settings: Inversion, device: Device) -> None:
        anisotropic = settings.anisotropy or bool(start.anisotropy)
        require_room(start.grid, anisotropic, settings.precision, device, ADJOINT_ARRAYS * bool(settings.iterations))
        earth, self._dtype = earth_of(settings.teleseismic), settings.precision
        self._latest = Engine(start, device, earth, order=settings.order, dtype=self._dtype, factored=start)

    def __call__(self, question: Question) -> dict[str, np.ndarray]:
        """`time`, perhaps `slope` for each target, and perhaps kernels by slowness (`P`, `S`), `xi` and `eta`."""
        from wavemake.traveltime.adjoint import gradient

        engine, work, pull = self._engine(question.arrays), question.work, question.pull
        purpose: Purpose = "adjoint" if pull is not None else "again" if question.with_slopes else "once"
        found: dict[str, np.ndarray] = {"time": np.empty(len(work.targets))}
        if question.with_slopes:
            found["slope"] = np.empty(work.targets.shape, np.float32)
        kernels: dict[str, Array] = {}
        for numbers, fields, rows, source in work.solve(engine, purpose):
            readings = fields.read(source, work.targets[rows])
            found["time"][rows] = time = readings.time
            if question.with_slopes:
                found["slope"][rows] = readings.gradient()
            if pull is None:
                continue
            if not np.isfinite(time).all():
                raise InputError(f"no wave from {work.shots[numbers[source[time.argmax()]]].name} reaches a pick")
            own = pull.among(rows).pull(time) if isinstance(pull, Data) else pull[rows]
            names = work.shots[numbers.start].phase, "xi", "eta"
            for name, kernel in zip(names, gradient(fields, readings, own), strict=False):
                kernels[name] = kernels[name] + kernel if name in kernels else kernel
        return found | {name: to_host(kernel.astype(self._dtype)) for name, kernel in kernels.items()}

    def _engine(self, arrays: dict[str, np.ndarray]) -> Engine:
        engine = self._latest
        held = engine.medium.arrays()
        if held.keys() != arrays.keys() or not all(np.array_equal(held[name], arrays[name]) for name in held):
            self._latest = engine = engine.with_medium(medium_from(engine.medium.grid, arrays))
        return engine
