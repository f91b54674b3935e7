"""Random numbers that are a function of (key, pixel, draw), so that no order of work can change them."""

import math
from typing import Any

import numpy as np

from wavemake.core.kernels.jit import shared

_GOLDEN, _MIX_A, _MIX_B = (np.uint64(n) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_DRAWS_PER_PIXEL = 2**16
_SEARCH_BELOW = 12.0


@shared
def stream_start(key: int, pixel: int) -> Any:
    """Each pixel has its own stretch of a SplitMix64 sequence."""
    return np.uint64(key) + np.uint64(pixel * _DRAWS_PER_PIXEL) * _GOLDEN


@shared
def uniform(state: Any) -> tuple[Any, float]:
    """The next state, and a number strictly between 0 and 1."""
    state = state + _GOLDEN
    bits = (state ^ state >> np.uint64(30)) * _MIX_A
    bits = (bits ^ bits >> np.uint64(27)) * _MIX_B
    bits = bits ^ bits >> np.uint64(31)
    return state, (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52


@shared
def normal(state: Any) -> tuple[Any, float]:
    state, radial = uniform(state)
    state, angular = uniform(state)
    return state, math.sqrt(-2 * math.log(radial)) * math.cos(2 * math.pi * angular)


@shared
def poisson(state: Any, mean: float) -> float:
    if not mean > 0:
        return 0.0
    if mean < _SEARCH_BELOW:
        state, left = uniform(state)
        count, probability = 0.0, math.exp(-mean)
        while left > probability > 0:
            left -= probability
            count += 1
            probability *= mean / count
        return count
    if mean > 1e10:  # the test below would lose its digits, and the skew is under 1e-5
        return float(math.floor(min(mean + math.sqrt(mean) * normal(state)[1] + 0.5, 1e18)))
    # Transformed rejection with squeeze: W. Hörmann (1993), Insurance: Mathematics and Economics 12, 39-45.
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = 0.02483 * b - 0.059
    while True:
        state, u = uniform(state)
        state, v = uniform(state)
        edge = 0.5 - abs(u - 0.5)
        count = float(math.floor((2 * a / edge + b) * (u - 0.5) + mean + 0.43))
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count >= 0 and (edge >= 0.013 or v <= edge):
            hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            if math.log(hat) <= count * math.log(mean) - mean - math.lgamma(count + 1):
                return count
