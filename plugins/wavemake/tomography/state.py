"""The values of an inversion's unknowns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class State:
    coefficients: np.ndarray
    """(field, set, z, y, x)."""
    station_terms: np.ndarray
    """(station, phase)."""
    origin_shifts: np.ndarray
    hypocentres: np.ndarray
    """Fractional indices."""

    def arrays(self) -> list[np.ndarray]:
        return [self.coefficients, self.station_terms, self.origin_shifts, self.hypocentres]

    def delays(self, term: np.ndarray, event: np.ndarray) -> np.ndarray:
        """What is added to the times of paths with these events, and these places among the flattened station terms."""
        return self.station_terms.take(term) + self.origin_shifts.take(event)
