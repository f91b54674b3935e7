"""Statistics of each pixel over a stack, skipping NaN."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import int32
from wavemake.detector.kernels.moments import mean_sum_variance, merge_moments
from wavemake.detector.kernels.pixel import ZERO, Pass, corrected_at

shared(merge_moments)
shared(mean_sum_variance)

TALLY_TYPES = (np.int32, np.float32, np.float64, np.float64)


class Tallies(NamedTuple):
    """Each is (group of frames, pixel).

    Sums are taken about a pixel's first valid value, so that a small deviation survives a large mean.
    """

    valid: Pointer
    shift: Pointer
    total: Pointer
    squares: Pointer


class Summary(NamedTuple):
    frame_sums: Pointer
    """None to leave the frames' scores out, and take `brightest` as given."""
    frame_counts: Pointer
    """(frame, 2): lit pixels and blank pixels."""
    brightest: Pointer
    chosen: int
    """With `brightest`: the frames to show, by position in the output."""
    moments: Pointer
    """(3, pixel): the count, the mean, and the sum of squared differences from it."""
    previews: Pointer
    """(PREVIEWS, pixel)."""


type Tally = tuple[Any, Any, float, float]
"""One pixel's entries of `Tallies`."""


@shared
def counted_in(tally: Tally, value: Any) -> Tally:
    count, shift, total, squares = tally
    shift = value if count == 0 else shift
    difference = np.float64(value) - np.float64(shift) if value == value else 0.0
    return int32(count + (value == value)), shift, total + difference, squares + difference * difference


@shared
def share_of_sum(value: Any) -> float:
    return np.float64(value if value == value else ZERO)


@shared
def summarise(job: Pass, tallies: Tallies, groups: int, summary: Summary, pixel: int) -> None:
    """Merge a pixel's groups and fill in its previews."""
    frames, moments = job.frames, (0.0, 0.0, 0.0)
    for group in range(groups):
        at = group * frames.pixels + pixel
        count = np.float64(tallies.valid[at])
        if count:
            rest = tallies.total[at] / count
            spread = max(tallies.squares[at] - tallies.total[at] * rest, 0.0)
            moments = merge_moments(moments, (count, tallies.shift[at] + rest, spread))
    for order, moment in enumerate(moments):
        summary.moments[order * frames.pixels + pixel] = moment
    for preview, shown in enumerate((summary.chosen, summary.brightest[0])):
        frame = frames.rank[shown]
        value = corrected_at(job, (frame, frames.row[frame], pixel), frames.source[frame])[0]
        summary.previews[preview * frames.pixels + pixel] = value
    mean, total, variance = mean_sum_variance(*moments) if moments[0] else (math.nan, math.nan, math.nan)
    for preview, value in enumerate((mean, total, math.sqrt(variance))):
        summary.previews[(2 + preview) * frames.pixels + pixel] = value
