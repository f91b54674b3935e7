"""From expected photons to what a pixel reads out."""

import math
from typing import NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.diffraction.kernels.optics import split_index
from wavemake.diffraction.kernels.random import normal, poisson, stream_start

_INT32_MAX = 2.0**31 - 1


class Counting(NamedTuple):
    flicker: float
    calibration: float
    poisson: int
    shot_key: int
    calibration_key: int


class Spread(NamedTuple):
    weights: Pointer
    """A square of 2 × radius + 1 weights a side."""
    radius: int
    floor: Pointer
    """For each panel, what falls beyond the radius, spread evenly."""
    slow: int
    fast: int


class Readout(NamedTuple):
    gain: float
    offset: float
    noise: float
    key: int
    saturation: float
    """NaN to leave values as they are; otherwise they are rounded, and cut off here."""


@shared
def count(counting: Counting, pixel: int, expected: float) -> float:
    state, value = stream_start(counting.shot_key, pixel), expected * 1.0
    if counting.flicker:
        state, draw = normal(state)
        value *= 1 + counting.flicker * draw
    if counting.poisson:
        value = poisson(state, value)
    if counting.calibration:
        value *= 1 + counting.calibration * normal(stream_start(counting.calibration_key, pixel))[1]
    return value


@shared
def blurred(spread: Spread, counts: Pointer, pixel: int) -> float:
    """`spread` may be None."""
    if spread is None:
        return counts[pixel] * 1.0
    panel, row, column = split_index(pixel, spread.fast, spread.slow)
    radius, total = spread.radius, spread.floor[panel] * 1.0
    for down in range(max(-radius, -row), min(radius, spread.slow - 1 - row) + 1):
        for across in range(max(-radius, -column), min(radius, spread.fast - 1 - column) + 1):
            weight = spread.weights[(down + radius) * (2 * radius + 1) + across + radius]
            total += weight * max(counts[pixel + down * spread.fast + across], 0.0)
    return total


@shared
def read_out(readout: Readout, pixel: int, value: float) -> float:
    value = readout.gain * value + readout.offset
    if readout.noise:
        value += readout.noise * normal(stream_start(readout.key, pixel))[1]
    if readout.saturation != readout.saturation:
        return value
    return float(math.floor(max(min(value + 0.5, readout.saturation), -_INT32_MAX)))
