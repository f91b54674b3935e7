"""CPU scheduling: a strip of pixels goes through a group of frames while its constants and tallies are in the cache."""

import math
from typing import Any

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel, shared
from wavemake.core.kernels.primitives import add_in_any_order, advanced, as_pointers, int32, present, signed
from wavemake.detector.kernels.common_mode import Blocks, block_shift_for
from wavemake.detector.kernels.darks import DarkSums, add_sample
from wavemake.detector.kernels.pixel import (
    NAN,
    Encoding,
    Frames,
    Output,
    Pass,
    corrected_at,
    is_lit,
    pixel_mask,
    stored,
)
from wavemake.detector.kernels.statistics import (
    TALLY_TYPES,
    Summary,
    Tallies,
    counted_in,
    share_of_sum,
    summarise,
)

_STRIP = 8192
_GROUP = 16
_TALLIED_AT_ONCE = 8  # frames; loading and storing the tallies for each one would take longer than correcting it
_STRIP_STRIDE = _STRIP + 80  # so that the frames' strips do not compete for the same sets of the cache


def correct(job: Pass, summary: Summary | None) -> None:
    if summary is None:
        _correct(job, None, None, None, None)
        return
    tallies = Tallies(*(np.zeros(job.frames.pixels, dtype) for dtype in TALLY_TYPES))
    sums, counts = np.zeros(job.frames.n_frames), np.zeros(2 * job.frames.n_frames, np.int32)
    scored = summary.frame_sums is not None
    _correct(job, np.empty(_TALLIED_AT_ONCE * _STRIP_STRIDE, np.float32), tallies, sums[: sums.size * scored], counts)
    if scored:
        sums[counts[1::2] == job.frames.pixels] = math.nan
        summary.frame_sums[:], summary.frame_counts[:] = sums, counts
        summary.brightest[0] = np.nan_to_num(sums, nan=-math.inf).argmax()
    _summarise(job, tallies, summary)


@shared
def _store(output: Output, values: Pointer, index: int, value: Any) -> bool:
    if values is None:
        return False
    values[index], clipped = stored(output, values, value)
    return clipped


@shared
def _put(values: Pointer, index: int, value: Any) -> None:
    if values is not None:
        values[index] = value


@cpu_kernel
def _correct(arrays: Pass, strips: Pointer, tallies: Tallies | None, sums: Pointer, counts: Pointer) -> None:
    job = as_pointers(arrays)
    frames, output = job.frames, job.output
    # Strips break up the streams that the CPU prefetches, so they are used only if something is read again.
    clipped, length = 0, _STRIP if tallies is not None or frames.group_size > 1 else frames.pixels
    group = frames.group_size if frames.group_size > _GROUP // 4 else _GROUP
    for first in range(0, frames.n_frames, group):
        for start in range(0, frames.pixels, length):
            width = min(length, frames.pixels - start)
            stop = min(first + group, frames.n_frames)
            for frame in range(first, stop):
                slot = (frame - first) % _TALLIED_AT_ONCE
                source, row, target = signed(frames.source[frame]), signed(frames.row[frame]), frames.target[frame]
                at, overflows = target * frames.pixels + start, int32(0)
                for i in range(width):
                    result = corrected_at(job, (frame, row, start + i), source)
                    overflows = int32(overflows + _store(output, output.values, at + i, result[0]))
                    _put(output.stage, at + i, result[1])
                    if present(output.mask):
                        _put(output.mask, at + i, pixel_mask(job.tables, result, row * frames.pixels + start + i))
                    if tallies is not None:
                        as_pointers(strips)[slot * _STRIP_STRIDE + i] = result[0]
                clipped += overflows
                if tallies is not None:
                    if sums.size:
                        strip = advanced(as_pointers(strips), slot * _STRIP_STRIDE)
                        total, lit, blank = _score(strip, start, width, output)
                        sums[target] += total
                        counts[2 * target] += lit
                        counts[2 * target + 1] += blank
                    if slot == _TALLIED_AT_ONCE - 1 or frame == stop - 1:
                        strips[(slot + 1) * _STRIP_STRIDE :] = NAN
                        _tally(as_pointers(tallies), as_pointers(strips), start, width)
    _put(output.clipped, 0, clipped)


@shared
def _tally(tallies: Tallies, strips: Pointer, start: int, width: int) -> None:
    for i in range(width):
        at = start + i
        tally = tallies.valid[at], tallies.shift[at], tallies.total[at], tallies.squares[at]
        for slot in range(_TALLIED_AT_ONCE):
            tally = counted_in(tally, strips[slot * _STRIP_STRIDE + i])
        tallies.valid[at], tallies.shift[at], tallies.total[at], tallies.squares[at] = tally


@shared
def _score(strip: Pointer, start: int, width: int, output: Output) -> tuple[float, int, int]:
    total, lit, blank = 0.0, int32(0), int32(0)
    for i in range(width):
        value = strip[i]
        total = add_in_any_order(total, share_of_sum(value))
        lit, blank = int32(lit + is_lit(output, value, start + i)), int32(blank + (value != value))
    return total, lit, blank


@cpu_kernel
def _summarise(job: Pass, tallies: Tallies, summary: Summary) -> None:
    view, running, result = as_pointers(job), as_pointers(tallies), as_pointers(summary)
    for pixel in range(job.frames.pixels):
        summarise(view, running, 1, result, pixel)


@shared
def _alone(value: Any) -> Any:
    return value


_block_shift = block_shift_for(_alone, 1)


def find_shifts(job: Pass, blocks: Blocks, shifts: np.ndarray) -> None:
    _find_shifts(job, blocks, shifts, np.empty(blocks.height * blocks.width, np.float32))


@cpu_kernel
def _find_shifts(job: Pass, blocks: Blocks, shifts: np.ndarray, scratch: np.ndarray) -> None:
    view = as_pointers(job)
    for item in range(shifts.size):
        shifts[item] = _block_shift(view, blocks, item, as_pointers(scratch), 0, 0)


@cpu_kernel
def add_darks(frames: Frames, encoding: Encoding, darks: DarkSums) -> None:
    stack, sums = as_pointers(frames), as_pointers(darks)
    for frame in range(stack.n_frames):
        source, row = signed(stack.source[frame]), signed(stack.row[frame])
        for pixel in range(stack.pixels):
            add_sample(stack, encoding, sums, source, row, pixel)
