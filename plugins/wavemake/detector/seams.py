"""JUNGFRAU's chips at their true spacing: the pixels at a seam are twice as wide as the others."""

from dataclasses import replace
from typing import Any

import numpy as np

from wavemake.core.device import Array
from wavemake.geometry.detector import Detector, Panel

CHIP = 256
SPREAD_SHAPE = (514, 1030)


def _layout(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each spread pixel: the pixel that it lies in, whether it is a gap, and its share of that pixel."""
    places = np.arange(size) + 2 * (np.arange(size) // CHIP)
    source = np.abs(np.arange(places[-1] + 1)[:, None] - places).argmin(axis=1)
    return source, places[source] != np.arange(source.size), 1 / np.bincount(source)[source]


class Spreader:
    def __init__(self, xp: Any, split: bool) -> None:
        (rows, gap_rows, row_shares), (columns, gap_columns, column_shares) = _layout(2 * CHIP), _layout(4 * CHIP)
        gaps = gap_rows[:, None] | gap_columns
        self._split, self._xp = split, xp
        self._sources, self._gaps = xp.asarray(rows[:, None] * 4 * CHIP + columns), xp.asarray(gaps)
        self._weights = xp.asarray(
            np.outer(row_shares, column_shares) if split else np.where(gaps, np.nan, 1), np.float32
        )

    def values(self, frames: Array) -> Array:
        spread = self.labels(frames)
        spread *= self._weights
        return spread

    def labels(self, frames: Array, in_gaps: Any = None) -> Array:
        """For what is not shared out, such as flags. Unless pixels are split, the gaps get `in_gaps`."""
        spread = frames.reshape(len(frames), -1).take(self._sources, axis=1)
        if in_gaps is not None and not self._split:
            self._xp.copyto(spread, spread.dtype.type(in_gaps), where=self._gaps)
        return spread


def spread_geometry(detector: Detector) -> Detector:
    """A geometry of single chips, with each chip grown by the gap pixels that it shares out to."""
    panels, origins = [], (_layout(2 * CHIP)[0], _layout(4 * CHIP)[0])
    masks = []
    for index, panel in enumerate(detector.panels):
        module, *first = panel.placement or (index, 0, 0)
        start, shape, before, taken = [], [], [], []
        for begin, size, sources in zip(first, panel.shape, origins, strict=True):
            inside = np.flatnonzero((sources >= begin) & (sources < begin + size))
            start.append(int(inside[0]))
            shape.append(inside.size)
            taken.append(sources[inside] - begin)
            before.append(begin + 2 * (begin // CHIP) - inside[0])
        origin = detector.position_mm(index, -before[0], -before[1])
        steps = panel.fast_step_mm, panel.slow_step_mm
        panels.append(Panel(origin, *steps, (shape[0], shape[1]), panel.name, (module, start[0], start[1])))
        masks.append(detector.selected[index][np.ix_(*taken)])
    spread = replace(detector, panels=panels, mask=None)
    if detector.mask is None:
        return spread
    padded = [np.pad(mask, [(0, n) for n in np.subtract(spread.shape[1:], mask.shape)]) for mask in masks]
    return spread.select(mask=padded)
