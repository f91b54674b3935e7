"""The shift that a block of pixels has in common, from its unblanked pixels in stage 0."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import add_in_any_order, float_bits, float_from_bits, int32
from wavemake.detector.kernels.pixel import HALF, NAN, ZERO, Pass, above_offset, first_stage, level_at

_MEAN_ROUNDS = 4


class Blocks(NamedTuple):
    height: int
    width: int
    row_length: int
    """Of the frame."""
    is_median: int
    limit: Any
    """The largest median that is subtracted; or the largest size of a value that enters the mean."""
    least_pixels: int


@shared
def _ordered(bits: Any) -> Any:
    """Maps a float32's bits to integers in the order of the floats, and back."""
    return int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


def block_shift_for(team_sum: Callable[[Any], Any], team: int) -> Callable[..., Any]:
    """The function for a team of threads that share a block and add their results by `team_sum`."""

    @shared
    def count_below(values: Pointer, start: int, size: int, member: int, bound: Any) -> Any:
        count = int32(0)
        for turn in range((size - member + team - 1) // team):
            count = int32(count + (_ordered(float_bits(values[start + member + turn * team])) < bound))
        return team_sum(count)

    @shared
    def select(values: Pointer, start: int, size: int, member: int, rank: int) -> Any:
        """The value with `rank` others before it, found bit by bit. NaN comes last."""
        key = -(2**31)
        for bit in range(31, -1, -1):
            if count_below(values, start, size, member, int32(key + (1 << bit))) <= rank:
                key += 1 << bit
        return float_from_bits(_ordered(int32(key)))

    @shared
    def block_shift(job: Pass, blocks: Blocks, item: int, values: Pointer, start: int, member: int) -> Any:
        """`item` counts (frame, block). `values` from `start` is scratch for one block."""
        frames, size = job.frames, blocks.height * blocks.width
        frame, block = divmod(item, job.tables.n_blocks)
        band, column = divmod(block, blocks.row_length // blocks.width)
        corner = band * blocks.height * blocks.row_length + column * blocks.width
        source, row, good = frames.source[frame] * frames.stride, frames.row[frame] * frames.pixels, int32(0)
        for down in range(blocks.height):
            # Each member keeps to the same places of the scratch, so none has to wait for another.
            for across in range((member - down * blocks.width) % team, blocks.width, team):
                pixel = corner + down * blocks.row_length + across
                word, level = frames.raw[source + pixel], level_at(job, source + pixel)
                value, stage, _ = above_offset(job, word, level, first_stage(job.tables, row + pixel), row + pixel)
                usable = (stage == 0) & (value == value)
                values[start + down * blocks.width + across] = value if usable else NAN
                good = int32(good + usable)
        shift = ZERO
        if blocks.is_median:
            good = team_sum(good)
            if good >= blocks.least_pixels:
                lower = upper = select(values, start, size, member, good // 2)
                if not good & 1:
                    lower = select(values, start, size, member, good // 2 - 1)
                shift = (lower + upper) * HALF
            return shift if abs(shift) < blocks.limit else ZERO
        for _ in range(_MEAN_ROUNDS):
            total, count = 0.0, int32(0)
            for turn in range((size - member + team - 1) // team):
                value = values[start + member + turn * team] - shift
                dark = abs(value) <= blocks.limit
                total, count = add_in_any_order(total, np.float64(value) if dark else 0.0), int32(count + dark)
            total, count = team_sum(total), team_sum(count)
            shift += np.float32(total / count) if count >= blocks.least_pixels else ZERO
        return shift

    return block_shift
