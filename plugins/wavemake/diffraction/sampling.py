"""How finely a pixel must be sampled, and fixed samples of the distributions that a shot averages over."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError
from wavemake.diffraction.crystal import Crystal, rotation
from wavemake.geometry.detector import Detector

MAX_OVERSAMPLE = 1024
# Samples across one fringe of a block. Aliasing changes a Gaussian spot's sum by 4 exp(-3.1 n²), 0.4% at 1.5.
# The square and round shapes have no detail finer than their diagonal's, and a tophat's hard edge converges slowly.
_SAMPLES_PER_FRINGE = {"gauss": 1.5, "gauss_argchk": 1.5, "round": 2, "square": 2, "tophat": 48}
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


def oversample_for(
    crystal: Crystal, detector: Detector, wavelength_A: float, choice: int | Literal["auto"] = "auto"
) -> int:
    """Sample points along each side of a pixel: the number given, or enough that spot sums are within 1%."""
    if choice != "auto":
        return checked_oversample(choice)
    block_A = crystal.block_A
    if crystal.shape != "square":
        block_A *= math.sqrt(crystal.fudge)
    needed = math.ceil(_SAMPLES_PER_FRINGE[crystal.shape] * block_A * detector.largest_pixel_angle / wavelength_A)
    if needed > MAX_OVERSAMPLE:
        raise InputError(
            f"spots of a {block_A / 1e4:.3g} µm block need {needed} samples across a pixel, more than the limit of "
            f"{MAX_OVERSAMPLE}; describe the crystal as more blocks of fewer cells"
        )
    return needed


def checked_oversample(number: int) -> int:
    if not isinstance(number, int | np.integer) or not 1 <= number <= MAX_OVERSAMPLE:
        raise InputError(f"oversample: expected auto or a whole number from 1 to {MAX_OVERSAMPLE}, not {number!r}")
    return int(number)


def _balanced_normal(count: int, dimensions: int, seed: int) -> np.ndarray:
    """Normal deviates in opposite pairs, so that even a few have a mean of exactly 0 and a variance of 1."""
    half = np.random.default_rng(seed).standard_normal((count // 2, dimensions))
    points = np.concatenate([half, -half, np.zeros((count % 2, dimensions))])
    return points / points.std(axis=0) if count > 1 else points


def mosaic_domains(spread_deg: float, count: int, seed: int = 0) -> np.ndarray:
    """Rotation matrices (count, 3, 3) with normally distributed axes and angles; `spread_deg` is the RMS angle."""
    turns = _balanced_normal(count, 3, seed) * spread_deg / math.sqrt(3)
    angles = np.linalg.norm(turns, axis=1)
    return rotation(np.where(angles[:, None] > 0, turns, 1), angles)


def divergent_directions(
    fwhm_mrad: float | tuple[float, float], count: int, seed: int = 0, centre: ArrayLike = (0, 0, -1)
) -> np.ndarray:
    """Directions (count, 3) of a Gaussian beam, with one width or a horizontal and a vertical one."""
    slopes = _balanced_normal(count, 2, seed) * fwhm_mrad / (1000 * FWHM_PER_SIGMA)
    along = np.divide(centre, np.linalg.norm(centre))
    across = np.cross(along, (0, 1, 0) if abs(along[1]) < 0.9 else (0, 0, 1))
    across = across / np.linalg.norm(across)
    directions = along + slopes @ [across, np.cross(across, along)]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
