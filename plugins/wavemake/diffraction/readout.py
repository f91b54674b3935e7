"""Applying a detector's response to an image on a device."""

import math
from functools import lru_cache

import numpy as np

from wavemake.core.device import Array, Device, array_module, kernels_for
from wavemake.diffraction.kernels.response import Counting, Readout, Spread
from wavemake.diffraction.noise import Noise, PointSpread
from wavemake.diffraction.streams import Stream, key_for


def read_image(expected: Array, selected: Array, noise: Noise, seed: int, shot: int, device: Device) -> Array:
    """`expected` is (panel, slow, fast). Pixels where the flat array `selected` is 0 stay 0."""
    xp, kernels = array_module(device), kernels_for("wavemake.diffraction", device)
    counting = Counting(
        float(noise.flicker),
        float(noise.calibration),
        int(noise.poisson),
        key_for(seed, Stream.PHOTONS, shot),
        key_for(noise.calibration_seed, Stream.CALIBRATION, 0) if noise.calibration else 0,
    )
    counts = xp.empty(expected.size, expected.dtype)
    kernels.count_photons(counting, expected.ravel(), counts)
    spread = None
    if noise.point_spread:
        weights, beyond = spread_weights(noise.point_spread)
        floor = beyond * counts.reshape(len(expected), -1).mean(axis=1, dtype=np.float64)
        spread = Spread(weights.ravel(), noise.point_spread.radius_px, floor, *expected.shape[1:])
    whole = noise.recorded_dtype == "int32"
    readout = Readout(
        float(noise.gain_adu),
        float(noise.offset_adu),
        float(noise.readout_adu),
        key_for(seed, Stream.READOUT, shot) if noise.readout_adu else 0,
        float(noise.saturation_adu or 2**31 - 1) if whole else math.nan,
    )
    values = xp.empty(expected.shape, np.int32 if whole else expected.dtype)
    kernels.read_pixels(spread, readout, selected, counts, values.ravel())
    return values


@lru_cache(maxsize=8)
def spread_weights(spread: PointSpread) -> tuple[np.ndarray, float]:
    """The share of a photon that each nearby pixel gets, and the share that falls beyond the radius."""
    radius, width = spread.radius_px, spread.fwhm_px
    edges = np.arange(-radius, radius + 2) - 0.5
    x, y = edges[:, None], edges
    if spread.shape == "gauss":
        along = np.array([math.erf(edge * math.sqrt(math.log(16)) / width) for edge in edges])
        integral, beyond = np.outer(along, along) / 4, 16 ** -((radius / width) ** 2)
    else:
        depth = 0.652383013252053 * width
        integral = np.arctan(x * y / (depth * np.sqrt(depth**2 + x**2 + y**2))) / (2 * np.pi)
        beyond = depth / math.hypot(depth, radius)
    inside = (x[1:] - 0.5) ** 2 + (y[1:] - 0.5) ** 2 <= radius**2
    return np.diff(np.diff(integral, axis=0), axis=1) * inside, beyond
