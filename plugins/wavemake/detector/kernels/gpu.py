"""GPU scheduling: a thread takes four neighbouring pixels through a group of frames, in one pass over memory."""

import math
from typing import Any

import numpy as np

from wavemake.core.device import array_module
from wavemake.core.kernels.cuda import WARP, cuda, from_lane, lane_sum
from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.launch import Arguments, gpu_kernel, multiprocessors
from wavemake.core.kernels.primitives import add_to, load4, store4
from wavemake.detector.kernels.pixel import (
    Frames,
    Output,
    Summary,
    Tallies,
    float16_bits,
    overflows_float16,
    signal,
    summarise,
    tally,
)

_THREADS = 128
_PIXELS_PER_BLOCK = 4 * _THREADS
_LARGEST_GROUP = 8
_TALLY_TYPES = (np.int32, np.float32, np.float64, np.float64)
_TALLYING_BLOCKS_PER_MULTIPROCESSOR = 8


def correct(frames: Frames, output: Output, summary: Summary | None) -> None:
    strips = -(-frames.pixels // _PIXELS_PER_BLOCK)
    if summary is None:
        # Small groups keep most loads in flight; frames of one cell gain more from sharing their offsets.
        group_size = min(max(frames.count // max(frames.blank_row, 1), 1), _LARGEST_GROUP)
        arguments = Arguments(frames, output, None, None, None)
        _correct.launch(strips * -(-frames.count // group_size), arguments, strips, group_size)
        return
    # Each group costs a set of tallies, so there are just enough of them to fill the GPU.
    group_size = -(-frames.count // max(_TALLYING_BLOCKS_PER_MULTIPROCESSOR * multiprocessors() // strips, 1))
    groups, warps = -(-frames.count // group_size), strips * _THREADS // WARP
    empty = array_module("gpu").empty
    tallies = Tallies(*[empty(groups * frames.pixels, dtype) for dtype in _TALLY_TYPES])
    shares = None if summary.frame_sums is None else empty(frames.count * warps, np.float64)
    arguments = Arguments(frames, output, tallies, shares, summary)
    _correct.launch(strips * groups, arguments, strips, group_size)
    if shares is not None:
        _sum_frames.launch(frames.count, arguments, warps)
        _find_brightest.launch(1, arguments)
    _summarise.launch(-(-frames.pixels // _THREADS), arguments, groups)


@shared
def _offsets(offset: Pointer, index: int) -> tuple[Any, ...]:
    if offset is None:
        return np.float32(0), np.float32(0), np.float32(0), np.float32(0)
    return load4(offset, index)


@shared
def _store(singles: Pointer, halves: Pointer, saturated: Pointer, index: int, values: tuple[Any, ...]) -> None:
    if singles is not None:
        store4(singles, index, values)
    if halves is not None:
        a, b, c, d = values
        store4(halves, index, (float16_bits(a), float16_bits(b), float16_bits(c), float16_bits(d)))
        for value in values:
            if overflows_float16(value):
                add_to(saturated, 0, 1)


@gpu_kernel(threads=_THREADS, resident=_TALLYING_BLOCKS_PER_MULTIPROCESSOR)
def _correct(
    frames: Frames, output: Output, tallies: Tallies, shares: Pointer, summary: Summary, strips: int, group_size: int
) -> None:
    group, strip = divmod(np.uint32(cuda.blockIdx.x), np.uint32(strips))
    thread = np.int64(strip) * _THREADS + cuda.threadIdx.x
    inside = 4 * thread < frames.pixels
    pixel = 4 * thread if inside else 0  # spare threads stay for the sums across the warp
    count = cuda.local.array(4, np.int32)
    shift = cuda.local.array(4, np.float32)
    total = cuda.local.array(4, np.float64)
    squares = cuda.local.array(4, np.float64)
    for lane in range(4):
        count[lane] = shift[lane] = total[lane] = squares[lane] = 0
    running = Tallies(count, shift, total, squares)
    row, offsets = -1, _offsets(None, 0)
    first = np.int64(group) * group_size
    for frame in range(first, min(first + group_size, frames.count)):
        source, next_row, target = frames.source[frame], frames.row[frame], frames.target[frame]
        words = load4(frames.raw, source * frames.pixels + pixel)
        if next_row != row:
            row, offsets = next_row, _offsets(frames.offset, next_row * frames.pixels + pixel)
        values = (
            signal(words[0], frames.zero_value) - offsets[0],
            signal(words[1], frames.zero_value) - offsets[1],
            signal(words[2], frames.zero_value) - offsets[2],
            signal(words[3], frames.zero_value) - offsets[3],
        )
        if inside:
            _store(output.singles, output.halves, output.saturated, target * frames.pixels + pixel, values)
        if tallies is not None:
            share = tally(running, 0, values[0]) + tally(running, 1, values[1])
            share += tally(running, 2, values[2]) + tally(running, 3, values[3])
            if shares is not None:
                share = lane_sum(share if inside else 0.0, WARP)
                if thread & WARP - 1 == 0:
                    at = (target * strips * _THREADS + thread) // WARP
                    shares[at] = math.nan if row == frames.blank_row else share
    if tallies is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
        if inside:
            at = np.int64(group) * frames.pixels + pixel
            store4(tallies.count, at, (count[0], count[1], count[2], count[3]))
            store4(tallies.shift, at, (shift[0], shift[1], shift[2], shift[3]))
            store4(tallies.total, at, (total[0], total[1], total[2], total[3]))
            store4(tallies.squares, at, (squares[0], squares[1], squares[2], squares[3]))


@gpu_kernel(threads=WARP)
def _sum_frames(
    frames: Frames, output: Output, tallies: Tallies, shares: Pointer, summary: Summary, warps: int
) -> None:
    total = 0.0
    for warp in range(cuda.threadIdx.x, warps, WARP):
        total += shares[cuda.blockIdx.x * warps + warp]
    total = lane_sum(total, WARP)
    if cuda.threadIdx.x == 0:
        summary.frame_sums[cuda.blockIdx.x] = total


@gpu_kernel(threads=WARP)
def _find_brightest(frames: Frames, output: Output, tallies: Tallies, shares: Pointer, summary: Summary) -> None:
    largest, brightest = -math.inf, 0
    for frame in range(cuda.threadIdx.x, frames.count, WARP):
        if summary.frame_sums[frame] > largest:
            largest, brightest = summary.frame_sums[frame], frame
    for distance in (16, 8, 4, 2, 1):
        other_sum, other = from_lane(largest, distance), from_lane(brightest, distance)
        if other_sum > largest or (other_sum == largest and other < brightest):
            largest, brightest = other_sum, other
    if cuda.threadIdx.x == 0:
        summary.brightest[0] = brightest


@gpu_kernel(threads=_THREADS)
def _summarise(
    frames: Frames, output: Output, tallies: Tallies, shares: Pointer, summary: Summary, groups: int
) -> None:
    pixel = cuda.grid(1)
    if pixel < frames.pixels:
        summarise(frames, tallies, groups, summary, pixel)
