"""The smooth functions that a model may change by."""

import math

import numpy as np

from wavemake.core.errors import InputError
from wavemake.tomography.parameters import Regularisation
from wavemake.traveltime.grid import Grid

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
        self._z, self._y, self._x = (
            np.array([along(np.arange(size), at, number / self.sets) for number in range(self.sets)])
            for size, at in zip(grid.shape, knots, strict=True)
        )
        # With the sets side by side, one product makes and sums their fields.
        self._z = np.hstack(list(self._z)) / self.sets

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        return np.tensordot(self._z, np.vstack(self._y[:, None] @ coefficients @ self._x[:, None].swapaxes(2, 3)), 1)

    def project(self, field: np.ndarray) -> np.ndarray:
        """The transpose of `expand`."""
        planes = np.tensordot(self._z.T, field, 1).reshape(*self.shape[:2], *field.shape[1:])
        return self._y[:, None].swapaxes(2, 3) @ (planes @ self._x[:, None])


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
