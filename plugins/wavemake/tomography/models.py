"""The models that the unknowns give."""

import math
from collections.abc import Sequence

import numpy as np

from wavemake.core.errors import InputError
from wavemake.tomography.basis import Basis
from wavemake.tomography.parameters import Inversion
from wavemake.traveltime.medium import Medium, slowness_of

_STRONGEST_ANISOTROPY = 0.15
_LARGEST_FACTOR = 2


class Models:
    """Changes are those of ln(slowness) for each phase, then of xi and eta. Bounds clip the result."""

    def __init__(self, start: Medium, phases: Sequence[str], settings: Inversion) -> None:
        self.start, self.phases, self._dtype = start, list(phases), settings.precision
        self.basis = Basis(start.grid, settings.regularisation)
        self.names = self.phases + ["xi", "eta"] * settings.anisotropy
        self._bounds: dict[str, tuple[np.ndarray | float, np.ndarray | float]] = {}
        for phase in phases:
            key = "vp_bounds_km_s" if phase == "P" else "vs_bounds_km_s"
            speed, (least, greatest) = start.speed(phase), getattr(settings, key) or (0, math.inf)
            # The model was rounded to its precision, and the bounds were not.
            if (low := speed[speed > 0].min()) < least * (1 - 1e-6) or speed.max() > greatest * (1 + 1e-6):
                raise InputError(f"{key}: the start model has speeds from {low:g} to {speed.max():g} km/s")
            lower = np.where(speed > 0, np.maximum(speed / _LARGEST_FACTOR, least), 0)
            self._bounds[phase] = lower, np.minimum(speed * _LARGEST_FACTOR, greatest)
        if settings.anisotropy:
            if min(start.grid.shape[1:]) == 1:
                raise InputError("anisotropy: needs a grid that extends both north and east")
            aspect = np.maximum(start.grid.cell_aspect(), 1 / start.grid.cell_aspect()).max()
            limit = min(_STRONGEST_ANISOTROPY, 0.49 / float(1 + aspect))  # what the solver's stencil can hold
            if any(np.abs(start.anisotropy.get(name, 0)).max() > limit for name in ("xi", "eta")):
                raise InputError(f"anisotropy: on this grid xi and eta must start within ±{limit:.3f}")
            self._bounds |= dict.fromkeys(["xi", "eta"], (-limit, limit))

    def medium(self, coefficients: np.ndarray) -> Medium:
        return self.changed([self.basis.expand(part) for part in coefficients])

    def changed(self, changes: Sequence[np.ndarray]) -> Medium:
        return self._bounded(self._free(changes))

    def linearised(self, coefficients: np.ndarray) -> tuple[Medium, dict[str, np.ndarray]]:
        """The medium; and the derivative of each slowness, xi and eta by its change."""
        free = self._free([self.basis.expand(part) for part in coefficients])
        medium = self._bounded(free)
        slopes = {name: {**medium.speeds, **medium.anisotropy}[name] == free[name] for name in self.names}
        return medium, slopes | {phase: slopes[phase] * slowness_of(free[phase]) for phase in self.phases}

    def _free(self, changes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        free = {}
        for name, change in zip(self.names, (np.asarray(c, self._dtype) for c in changes), strict=True):
            if name in self.phases:
                free[name] = self.start.speeds[name] * np.exp(-np.clip(change, -9, 9))
            else:
                free[name] = self.start.anisotropy.get(name, 0) + change
        return free

    def _bounded(self, free: dict[str, np.ndarray]) -> Medium:
        speeds, anisotropy = dict(self.start.speeds), dict(self.start.anisotropy)
        for name, values in free.items():
            lower, upper = self._bounds[name]
            (speeds if name in self.phases else anisotropy)[name] = np.minimum(np.maximum(values, lower), upper)
        return Medium(self.start.grid, speeds, anisotropy, self.start.projection)
