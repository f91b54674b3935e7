"""The smooth functions that a model may change by, and the models that they give."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from wavemake.core.errors import InputError
from wavemake.tomography.parameters import Inversion, Regularisation
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import Medium

_STRONGEST_ANISOTROPY = 0.15
_LARGEST_FACTOR = 2
MAX_COEFFICIENTS = 5_000_000


def cell_km(grid: Grid) -> np.ndarray:
    """The steps in the middle of the grid."""
    return np.abs(grid.steps_at((np.array([grid.shape]) - 1) / 2)[0])


class Basis:
    """A field is the sum, over sets, of coefficients multiplied by one matrix along each axis."""

    def __init__(self, grid: Grid, settings: Regularisation) -> None:
        knots = _knots(grid, settings)
        self.spacing_cells = np.array([np.median(np.diff(at)) if at.size > 1 else 1 for at in knots])
        self.sets = settings.grids if settings.method == "multigrid" else 1
        self.shape = (self.sets, *(at.size for at in knots))
        if math.prod(self.shape) > MAX_COEFFICIENTS:
            raise InputError(f"regularisation: gives more than {MAX_COEFFICIENTS} unknowns; make it coarser")
        along = _hats if settings.method == "multigrid" else _gaussians
        self._matrices = [
            [along(np.arange(size), at, number / self.sets) for size, at in zip(grid.shape, knots, strict=True)]
            for number in range(self.sets)
        ]

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        return reduce(np.add, map(_along_each_axis, self._matrices, coefficients / self.sets))

    def project(self, field: np.ndarray) -> np.ndarray:
        """The transpose of `expand`."""
        return np.array([_along_each_axis([m.T for m in matrices], field) for matrices in self._matrices]) / self.sets


def _along_each_axis(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    return np.tensordot(matrices[0], matrices[1] @ (values @ matrices[2].T), 1)


def _knots(grid: Grid, settings: Regularisation) -> list[np.ndarray]:
    """In fractional indices."""
    last, cell = np.array(grid.shape) - 1, cell_km(grid)
    if settings.knots:
        if settings.knots.spherical != grid.spherical:
            raise InputError(f"regularisation.knots: the grid needs them along {', '.join(grid.axes)}")
        found = []
        for axis, positions in enumerate(settings.knots.in_order([0.0])):
            points = np.tile(grid.origin, (len(positions), 1)).astype(float)
            points[:, axis] = positions
            found.append(np.sort(grid.indices(points)[:, axis]))
        return found
    horizontal = settings.horizontal_km or max((last * cell)[1:].max() / 12, 3 * (cell * (last > 0))[1:].max())
    vertical = settings.vertical_km or max(last[0] / 8, 2) * cell[0]
    gaps = np.maximum(np.array([vertical, horizontal, horizontal]) / cell, 1)
    return [gap * np.arange(-1, np.ceil(n / gap) + 1) if n else np.zeros(1) for n, gap in zip(last, gaps, strict=True)]


def _hats(nodes: np.ndarray, knots: np.ndarray, shift: float) -> np.ndarray:
    if knots.size > 1:
        knots = knots + shift * np.append(np.diff(knots), knots[-1] - knots[-2])
    return np.stack([np.interp(nodes, knots, unit) for unit in np.eye(knots.size)], axis=1)


def _gaussians(nodes: np.ndarray, knots: np.ndarray, _shift: float) -> np.ndarray:
    place = np.interp(nodes, knots, np.arange(knots.size))
    bells = np.exp(-0.5 * ((place[:, None] - np.arange(knots.size)) / 0.55) ** 2)
    return bells / bells.sum(axis=1, keepdims=True)


class Models:
    """Changes are those of ln(slowness) for each phase, then of xi and eta. Bounds clip the result."""

    def __init__(self, start: Medium, phases: Sequence[str], settings: Inversion) -> None:
        self.start, self.phases = start, list(phases)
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
            _, north, east = start.grid.steps_km(*np.ogrid[: start.grid.shape[0], : start.grid.shape[1]])
            aspect = max(np.abs(north / east).max(), np.abs(east / north).max())
            limit = min(_STRONGEST_ANISOTROPY, 0.49 / (1 + aspect))  # what the solver's stencil can hold
            if any(np.abs(start.anisotropy.get(name, 0)).max() > limit for name in ("xi", "eta")):
                raise InputError(f"anisotropy: on this grid xi and eta must start within ±{limit:.3f}")
            self._bounds |= dict.fromkeys(["xi", "eta"], (-limit, limit))

    def changed(self, changes: Sequence[np.ndarray]) -> tuple[Medium, list[np.ndarray]]:
        """The medium; and the derivative of each slowness, xi and eta by its change."""
        speeds, anisotropy, slopes = dict(self.start.speeds), dict(self.start.anisotropy), []
        for name, change in zip(self.names, changes, strict=True):
            is_speed = name in self.phases
            free = speeds[name] * np.exp(-np.clip(change, -9, 9)) if is_speed else anisotropy.get(name, 0) + change
            bounded = np.clip(free, *self._bounds[name])
            (speeds if is_speed else anisotropy)[name] = bounded
            moves = (bounded == free) * 1.0
            slopes.append(np.divide(moves, free, out=np.zeros(free.shape), where=free > 0) if is_speed else moves)
        return Medium(self.start.grid, speeds, anisotropy, self.start.projection), slopes
