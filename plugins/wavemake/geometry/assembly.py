"""Panels put together into one picture, as seen from the sample."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wavemake.geometry.detector import Detector

_WIDEST_FLAT_VIEW = math.radians(70)


@dataclass(frozen=True)
class Assembled:
    image: np.ndarray
    """(y, x), both ascending; NaN between the panels."""
    x_mm: np.ndarray
    y_mm: np.ndarray
    distance_mm: float
    is_flat: bool
    """Projected on the plane at that distance. Otherwise a point's radius is the distance times its angle to -z."""

    def radius_mm(self, angle: float) -> float:
        return self.distance_mm * (math.tan(angle) if self.is_flat else angle)


def assemble(
    detector: Detector, values: np.ndarray, *, most_pixels: int | None = None, combine: Literal["mean", "max"] = "mean"
) -> Assembled:
    """Put (panel, slow, fast) values on a square grid of the detector's own pitch, or of `most_pixels` a side.

    `max` keeps single bright pixels visible in a reduced picture.
    """
    is_flat = detector.largest_scattering_angle() < _WIDEST_FLAT_VIEW
    distance = float(np.median(-detector.origin_mm[:, 2] if is_flat else detector.distance_mm))
    points = []
    for panel in range(len(detector.panels)):
        x, y, z = detector.centres_mm(panel)[detector.selected[panel]].T
        across = np.hypot(x, y) + 1e-300
        points.append(np.array([y, x]) * (distance / -z if is_flat else distance * np.arctan2(across, -z) / across))
    positions = np.concatenate(points, axis=1)
    low, span = positions.min(axis=1), np.ptp(positions, axis=1)
    pitch = float(np.linalg.norm([detector.fast_step_mm, detector.slow_step_mm], axis=-1).max())
    if most_pixels:  # at least 1.5 pixels, so that a turned panel leaves no holes
        pitch = max(1.5 * pitch, span.max() / most_pixels)
    # Not 0.5, which is where the shifted rows of hexagons lie: rounding noise would tear holes in them.
    rows, columns = np.floor((positions - low[:, None]) / pitch + 0.49).astype(np.int64)
    shape = rows.max() + 1, columns.max() + 1
    cells, samples = rows * shape[1] + columns, values[detector.selected].astype(float)
    cells, samples = cells[~np.isnan(samples)], samples[~np.isnan(samples)]
    image = np.full(shape[0] * shape[1], np.nan)
    if combine == "max":
        np.fmax.at(image, cells, samples)
    else:
        counts = np.bincount(cells, minlength=image.size)
        np.divide(np.bincount(cells, samples, image.size), counts, out=image, where=counts > 0)
    y_mm, x_mm = (start + pitch * np.arange(size) for start, size in zip(low, shape, strict=True))
    return Assembled(image.reshape(shape), x_mm, y_mm, distance, is_flat)
