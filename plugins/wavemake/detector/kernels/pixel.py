"""The correction of one pixel, and its running statistics."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import float_bits, smaller
from wavemake.detector.kernels.moments import mean_sum_std, merge_moments

FLOAT16_MAX = np.float32(65504)

shared(merge_moments)
shared(mean_sum_std)


class Frames(NamedTuple):
    """The kept frames of a stack, ordered by cell so that neighbours share their constants."""

    raw: Pointer
    offset: Pointer
    """(row, pixel), or None to subtract nothing."""
    zero_value: Any
    """What a raw 0 stands for."""
    pixels: int
    count: int
    source: Pointer
    """Each frame's position in `raw`."""
    row: Pointer
    """Each frame's row of `offset`."""
    target: Pointer
    """Each frame's position in the output."""
    rank: Pointer
    """The inverse of `target`."""
    blank_row: int
    """The row of NaN that serves frames without constants."""


class Tallies(NamedTuple):
    """Statistics of each pixel over each group of frames, all (group, pixel).

    Sums are taken about a pixel's first valid value, so that a small deviation survives a large mean.
    """

    count: Pointer
    shift: Pointer
    total: Pointer
    squares: Pointer


class Output(NamedTuple):
    singles: Pointer
    halves: Pointer
    """The corrected frames as float32, or as the bits of float16. Either or both may be None."""
    saturated: Pointer


class Summary(NamedTuple):
    frame_sums: Pointer
    """None to take `brightest` as given."""
    brightest: Pointer
    chosen: int
    """With `brightest`: the frames to show, by position in the output."""
    moments: Pointer
    """(3, pixel): the count, the mean, and the sum of squared differences from it."""
    previews: Pointer
    """(PREVIEWS, pixel)."""


@shared
def signal(word: Any, zero_value: Any) -> Any:
    return np.float32(word) if word else zero_value


@shared
def offset_at(offset: Pointer, index: int) -> Any:
    if offset is None:
        return np.float32(0)
    return offset[index]


@shared
def overflows_float16(value: Any) -> bool:
    return abs(value) > FLOAT16_MAX


@shared
def float16_bits(value: Any) -> Any:
    """Round to the nearest float16, ties to even, saturating instead of overflowing."""
    size = smaller(abs(value), FLOAT16_MAX)
    bits = float_bits(size)
    normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    # Adding 0.5 makes the hardware round to a multiple of 2^-24, the step of subnormal halves.
    subnormal = float_bits(size + np.float32(0.5)) - (126 << 23)
    magnitude = subnormal if size < np.float32(2.0**-14) else normal
    return np.uint16(0x7E00 if value != value else magnitude | (float_bits(value) >> 16 & 0x8000))


@shared
def tally(tallies: Tallies, at: int, value: Any) -> float:
    """Count a value in, unless it is NaN. Returns its share of the frame's sum."""
    valid = value == value
    shift = value if tallies.count[at] == 0 else tallies.shift[at]
    difference = np.float64(value) - np.float64(shift) if valid else 0.0
    tallies.shift[at] = shift
    tallies.count[at] += valid
    tallies.total[at] += difference
    tallies.squares[at] += difference * difference
    return np.float64(value) if valid else 0.0


@shared
def summarise(frames: Frames, tallies: Tallies, groups: int, summary: Summary, pixel: int) -> None:
    """Merge a pixel's groups and fill in its previews."""
    moments = (0.0, 0.0, 0.0)
    for group in range(groups):
        at = group * frames.pixels + pixel
        count = np.float64(tallies.count[at])
        if count:
            rest = tallies.total[at] / count
            spread = max(tallies.squares[at] - tallies.total[at] * rest, 0.0)
            moments = merge_moments(moments, (count, tallies.shift[at] + rest, spread))
    for order, moment in enumerate(moments):
        summary.moments[order * frames.pixels + pixel] = moment
    mean, total, std = mean_sum_std(*moments) if moments[0] else (math.nan, math.nan, math.nan)
    summary.previews[2 * frames.pixels + pixel] = mean
    summary.previews[3 * frames.pixels + pixel] = total
    summary.previews[4 * frames.pixels + pixel] = std
    for preview, shown in enumerate((summary.chosen, summary.brightest[0])):
        frame = frames.rank[shown]
        value = signal(frames.raw[frames.source[frame] * frames.pixels + pixel], frames.zero_value)
        value -= offset_at(frames.offset, frames.row[frame] * frames.pixels + pixel)
        summary.previews[preview * frames.pixels + pixel] = value
