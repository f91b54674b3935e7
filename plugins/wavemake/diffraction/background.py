"""Amorphous matter in the beam."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.arrays import finite_array
from wavemake.core.errors import InputError
from wavemake.geometry.detector import Detector


class Background:
    """A table of amplitudes per molecule, interpolated by cubics, and the number of molecules in the beam.

    Args:
        stol: sin(θ)/λ in 1/Å, strictly increasing.
        amplitude: In electrons.
        extrapolate: Continue the line through each end's two nodes. Otherwise a short table is an error.
        one_source: Use the beam's mean energy and direction with its whole weight.
    """

    def __init__(
        self,
        stol: ArrayLike,
        amplitude: ArrayLike,
        molecules: float,
        *,
        extrapolate: bool = False,
        one_source: bool = False,
    ) -> None:
        self.stol = finite_array("stol", stol, None)
        self.amplitude = finite_array("amplitude", amplitude, self.stol.size)
        self.molecules, self.extrapolate, self.one_source = float(molecules), extrapolate, one_source
        if self.stol.size < 2:
            raise InputError("stol: supply at least two values")
        if (falls := np.diff(self.stol) <= 0).any():
            raise InputError(f"stol: must increase strictly, and does not after {self.stol[falls.argmax()]:g}")
        if not 0 <= self.molecules < math.inf:
            raise InputError("molecules: must be finite and not negative")

    def check_covers(self, detector: Detector, direction: Any, divergence: float, wavenumbers: Any) -> float:
        """Refuse a table that is too short. Returns the largest |pixel direction - ray direction|."""
        # Rounded, so that the slightly different mean directions of a divergent beam's shots share one answer.
        rounded = tuple(round(float(component), 4) for component in direction)
        narrowest, widest = _transfer_range(detector, rounded, bool(self.stol[0] > 0))
        lowest, highest = (
            max(narrowest - divergence, 0) * wavenumbers[0] / 2,
            (widest + divergence) * wavenumbers[-1] / 2,
        )
        if not self.extrapolate and (lowest < self.stol[0] or highest > self.stol[-1]):
            raise InputError(
                f"the background table covers sin(θ)/λ from {self.stol[0]:g} to {self.stol[-1]:g} /Å, but the detector "
                f"needs {lowest:.4g} to {highest:.4g}; supply a longer table or set extrapolate"
            )
        return widest + divergence

    def polynomials(self) -> np.ndarray:
        """Coefficients (piece, power) in the distance from the node before: below, each interval, above."""
        x, y, count = self.stol, self.amplitude, self.stol.size
        pieces = np.zeros((count + 1, 4))
        slope = np.diff(y) / np.diff(x)
        pieces[[0, -1], :2] = (y[0], slope[0]), (y[-1], slope[-1])
        # Newton's form through nodes j, j+1, j-1, j+2. A missing node lowers the degree.
        second = np.diff(slope) / (x[2:] - x[:-2])
        bend = np.concatenate([second[:1], second]) if count > 2 else np.zeros(1)
        twist = np.zeros(count - 1)
        twist[1:-1] = np.diff(second) / (x[3:] - x[:-3])
        width, before = np.diff(x), np.diff(x, prepend=x[0])[:-1]
        linear = slope - bend * width - twist * width * before
        pieces[1:-1] = np.stack([y[:-1], linear, bend + twist * (before - width), twist], axis=1)
        return pieces


@lru_cache(maxsize=4)
def _transfer_range(detector: Detector, direction: tuple[float, ...], exact_low: bool) -> tuple[float, float]:
    """Bounds of |pixel direction - beam direction|. The lower one may be 0 unless it is asked for."""
    if not exact_low and detector.mask is None:
        return 0.0, 2 * math.sin(detector.largest_scattering_angle(direction) / 2)
    cosines = []
    for panel in np.flatnonzero(detector.selected.any(axis=(1, 2))).tolist():
        centres = detector.centres_mm(panel)[detector.selected[panel]]
        cosine = centres @ direction / np.linalg.norm(centres, axis=1)
        cosines += [cosine.min(), cosine.max()]
    return math.sqrt(max(2 - 2 * max(cosines), 0)), math.sqrt(max(2 - 2 * min(cosines), 0))
