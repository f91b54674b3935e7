"""Spectra: energies in ascending order, with weights that sum to 1."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError, about
from wavemake.core.text import read_numbers, sorted_curve
from wavemake.diffraction.parameters import Spectrum
from wavemake.diffraction.sampling import FWHM_PER_SIGMA
from wavemake.geometry.detector import EV_ANGSTROM
from wavemake.geometry.dials import read_expt_beam

_SPAN_IN_WIDTHS = 3


def build_spectrum(description: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    if description.file:
        with about("file"):
            return read_spectrum(description.file, description.file_unit, description.channels or 256)
    lines = description.energy_eV
    if description.expt:
        with about("expt"):
            lines = EV_ANGSTROM / read_expt_beam(description.expt).wavelength_A
    assert lines is not None
    return gaussian_spectrum(lines, description.fwhm_eV, description.channels or 100, description.weights)


def gaussian_spectrum(
    energy_eV: ArrayLike, fwhm_eV: float, channels: int = 100, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One line or several, which share the channels. With no width each line is one channel."""
    lines = np.atleast_1d(np.asarray(energy_eV, float))
    each = max(channels // lines.size, 1) if fwhm_eV else 1
    offsets = ((np.arange(each) + 0.5) / each - 0.5) * _SPAN_IN_WIDTHS
    energy = (lines[:, None] + fwhm_eV * offsets).ravel()
    if energy.min() <= 0:
        raise InputError(f"fwhm_eV: {fwhm_eV:g} eV reaches below zero energy")
    shape = np.exp(-((offsets * FWHM_PER_SIGMA) ** 2) / 2)
    return _merged(energy, np.outer(np.full(lines.size, 1 if weights is None else weights), shape).ravel())


def read_spectrum(
    path: Path | str, unit: Literal["eV", "keV", "A"] = "eV", channels: int = 256
) -> tuple[np.ndarray, np.ndarray]:
    """Two columns: position, and intensity per unit of it. Negative intensities, as noise leaves them, count as 0."""
    numbers = read_numbers(Path(path), 2)
    position, density = sorted_curve(Path(path), numbers.values)
    with about(path):
        numbers.table.require(numbers.values[:, 0] > 0, "the first column must be positive", 0)
        heading = next((line for line in reversed(numbers.heading) if line.strip()), "")[:200]
        # A mistaken unit of energy shows in the range, and this one does not.
        if unit == "A" and re.search(r"(?i)(?:^\W*|(?:length|lambda|λ)[\W_]*(?:in )?)nm\b", heading):
            raise InputError("its heading says nm; supply wavelengths in Å, or energies")
        energy = {"eV": position, "keV": 1000 * position, "A": EV_ANGSTROM / position}[unit]
        if not 100 <= energy.min() <= energy.max() <= 1e6:
            raise InputError(
                f"read in {unit}, it runs from {energy.min():.4g} to {energy.max():.4g} eV, which are not X-rays; "
                "set file_unit to eV, keV or A"
            )
        if (repeats := np.diff(position) == 0).any():
            raise InputError(f"{position[repeats.argmax()]:g} is listed twice")
        weight = density.clip(0) * (np.gradient(position) if position.size > 1 else 1)
        energy, weight = _merged(energy, weight)
    if energy.size <= channels:
        return energy, weight
    sums, _ = np.histogram(energy, channels, weights=weight)
    moments, _ = np.histogram(energy, channels, weights=weight * energy)
    return _merged(moments[sums > 0] / sums[sums > 0], sums[sums > 0])


def _merged(energy: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not (weight > 0).any():
        raise InputError("the spectrum is empty; supply at least one energy with a positive intensity")
    distinct, channel = np.unique(energy[weight > 0], return_inverse=True)
    return distinct, np.bincount(channel, weight[weight > 0]) / weight.sum()


class SaseSpectra:
    """Self-amplified spontaneous emission: the power of a random field that is smooth over `spike_eV`."""

    def __init__(self, energy_eV: np.ndarray, envelope: np.ndarray, spike_eV: float) -> None:
        # The power's autocorrelation then has the full width `spike_eV`.
        smoothing = np.exp(-(((energy_eV[:, None] - energy_eV) * FWHM_PER_SIGMA / spike_eV) ** 2) / 2)
        self._smoothing = smoothing / np.linalg.norm(smoothing, axis=1, keepdims=True)
        self._envelope = envelope

    def draw(self, random: np.random.Generator) -> np.ndarray:
        field = self._smoothing @ random.standard_normal((self._envelope.size, 2))
        weight = self._envelope * np.vecdot(field, field)
        return weight / weight.sum()
