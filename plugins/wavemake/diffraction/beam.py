"""The incident beam, as a list of sources that add incoherently."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.arrays import finite_array
from wavemake.core.errors import InputError
from wavemake.geometry.detector import EV_ANGSTROM

ALONG_MINUS_Z = finite_array("direction", (0, 0, -1), 3)
_HORIZONTAL = finite_array("polarisation_axis", (1, 0, 0), 3)


class Beam:
    """Sources, each with a wavelength, weight, direction and channel. `from_spectrum` builds the usual case.

    Args:
        weight: Used as given. With a sum of 1, `fluence_per_m2` is the total fluence.
        direction: Of travel; one vector, or one for each source.
        channel: Each source's set of structure factors; -1 skips the source. By default sources are channels
            0, 1, ... in order. Structure factors with a single channel serve every source.
        polarisation: Kahn's factor: 0 is unpolarised, 1 has the electric field along `polarisation_axis`.
            None leaves the polarisation factor out.
    """

    def __init__(
        self,
        wavelength_A: ArrayLike,
        weight: ArrayLike | None = None,
        *,
        fluence_per_m2: float,
        direction: ArrayLike = ALONG_MINUS_Z,
        channel: ArrayLike | None = None,
        polarisation: float | None = 1.0,
        polarisation_axis: ArrayLike = _HORIZONTAL,
    ) -> None:
        self.wavelength_A = finite_array("wavelength_A", np.array(wavelength_A, ndmin=1, copy=None), None)
        count = self.wavelength_A.size
        self.weight = finite_array("weight", np.full(count, 1 / count) if weight is None else weight, count)
        self.channel = np.arange(count, dtype=np.int32) if channel is None else np.array(channel, np.int32)
        self.direction = ALONG_MINUS_Z
        if direction is not ALONG_MINUS_Z:
            self.direction = finite_array("direction", direction, *((3,) if np.ndim(direction) == 1 else (count, 3)))
        self.fluence_per_m2 = float(fluence_per_m2)
        self.polarisation = polarisation
        self.polarisation_axis = _HORIZONTAL
        if polarisation_axis is not _HORIZONTAL:
            self.polarisation_axis = finite_array("polarisation_axis", polarisation_axis, 3)
        if self.wavelength_A[self.wavelength_A.argmin()] <= 0:  # a third of the time of `min`, for every shot
            raise InputError("wavelength_A: must be positive")
        if self.weight[self.weight.argmin()] < 0 or not 0 <= self.fluence_per_m2 < math.inf:
            raise InputError("weight and fluence_per_m2 must be finite and not negative")
        if channel is not None and (self.channel.shape != (count,) or self.channel.min() < -1):
            raise InputError(f"channel: expected {count} whole numbers of -1 or more")
        if polarisation is not None and not -1 <= polarisation <= 1:
            raise InputError(f"polarisation: must be from -1 to 1, not {polarisation}")

    @classmethod
    def from_spectrum(
        cls,
        energy_eV: ArrayLike,
        weight: ArrayLike | None = None,
        *,
        direction: ArrayLike = ALONG_MINUS_Z,
        **options: Any,
    ) -> Self:
        """One channel for each energy, with weights scaled to a sum of 1.

        Several directions, (n, 3), make a divergent beam: each carries an equal share of the whole spectrum.
        """
        energy = np.array(energy_eV, float, ndmin=1)
        share = np.ones(energy.size) if weight is None else np.asarray(weight, float)
        if not (total := share.sum()) > 0 or np.count_nonzero(energy) < energy.size:
            raise InputError("the spectrum is empty; supply positive energies, at least one with a positive weight")
        wavelength, share = EV_ANGSTROM / energy, share / total
        if np.ndim(direction) == 1:
            return cls(wavelength, share, direction=direction, **options)
        directions = finite_array("direction", direction, None, 3)
        rays = len(directions)
        return cls(
            np.tile(wavelength, rays),
            np.tile(share / rays, rays),
            direction=directions.repeat(energy.size, axis=0),
            channel=np.tile(np.arange(energy.size), rays),
            **options,
        )

    def with_sources(self, wavelength_A: ArrayLike, weight: ArrayLike, direction: ArrayLike, channel: Any) -> "Beam":
        """Other sources, with this beam's fluence and polarisation."""
        return Beam(
            wavelength_A,
            weight,
            direction=direction,
            channel=channel,
            fluence_per_m2=self.fluence_per_m2,
            polarisation=self.polarisation,
            polarisation_axis=self.polarisation_axis,
        )

    def only_channel(self, channel: int) -> "Beam":
        chosen = self.channel == channel
        direction = self.direction if self.direction.ndim == 1 else self.direction[chosen]
        return self.with_sources(self.wavelength_A[chosen], self.weight[chosen], direction, self.channel[chosen])

    def as_one_source(self) -> "Beam":
        """The mean energy and direction with the whole weight: a shortcut for the smooth background."""
        total = self.weight.sum()
        share = self.weight / total if total else None
        direction = self.direction if self.direction.ndim == 1 else np.average(self.direction, 0, share)
        return self.with_sources([1 / np.average(1 / self.wavelength_A, 0, share)], [total], direction, None)
