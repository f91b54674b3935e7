"""An inversion's change in speed, as its figure and key numbers both see it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from wavemake.core.excerpts import thinned
from wavemake.tomography.results import COVERAGE_NAMES
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import SPEED_NAMES

LEAST_RAYS = 5
_MOST_LEVELS = 48
_MOST_NODES_IN_A_LEVEL = 160**2


def overview(result: xr.Dataset) -> xr.Dataset:
    """With few enough nodes to load. Updates are smooth, so little is lost."""
    grid = Grid.from_attrs(result.attrs)
    side = max(math.isqrt(_MOST_NODES_IN_A_LEVEL), _MOST_NODES_IN_A_LEVEL // min(grid.shape[1:]))
    return result.isel(dict(zip(grid.axes, map(thinned, grid.shape, (_MOST_LEVELS, side, side)), strict=True)))


def inverted_phases(result: xr.Dataset) -> list[str]:
    return [phase for phase, name in COVERAGE_NAMES.items() if name in result]


@dataclass(frozen=True)
class Anomaly:
    change: np.ndarray
    """In percent of the start model."""
    truth: np.ndarray | None
    """The same for a checkerboard."""
    covered: np.ndarray

    @classmethod
    def of(cls, result: xr.Dataset, phase: str) -> Self:
        name = SPEED_NAMES[phase]
        start = result[f"{name}_history"][0].values
        start = np.where(start > 0, start, np.nan)
        truth = 100 * (result[f"true_{name}"].values / start - 1) if f"true_{name}" in result else None
        covered = (result[COVERAGE_NAMES[phase]].values >= LEAST_RAYS) & np.isfinite(start)
        return cls(100 * (result[name].values / start - 1), truth, covered)

    @property
    def correlation(self) -> float:
        """With the truth, where there are rays."""
        if self.truth is None or self.covered.sum() < 3 or not self.change.any():
            return math.nan
        return np.corrcoef(self.change[self.covered], self.truth[self.covered])[0, 1]
