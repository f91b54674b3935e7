"""GPU scheduling: a thread takes four neighbouring pixels through a group of frames, in one pass over memory."""

import math
from typing import Any

import numpy as np

from wavemake.core.device import Array, array_module
from wavemake.core.kernels.cuda import WARP, cuda, lane_sum
from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.launch import Arguments, gpu_kernel, multiprocessors
from wavemake.core.kernels.primitives import add_to, load4, store4
from wavemake.detector.kernels.pixel import (
    Frames,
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
_TALLYING_BLOCKS_PER_MULTIPROCESSOR = 8


def correct(frames: Frames, singles: Array | None, halves: Array | None, saturated: Array | None) -> None:
    """Write the corrected frames to `singles` (float32) or to `halves` (the bits of float16)."""
    # Small groups keep most loads in flight; frames of one cell gain more from sharing their offsets.
    group = min(max(frames.count // max(frames.blank_row, 1), 1), _LARGEST_GROUP)
    _launch(group, frames, singles, halves, saturated, None, None)


def correct_and_tally(
    frames: Frames, singles: Array | None, halves: Array | None, saturated: Array | None
) -> tuple[Tallies, Array]:
    """As `correct`, but both outputs may be None. Returns the tallies and each frame's sum."""
    cupy = array_module("gpu")
    strips = -(-frames.pixels // _PIXELS_PER_BLOCK)
    # Each group costs a set of tallies, so there are just enough of them to fill the GPU.
    group = -(-frames.count // max(_TALLYING_BLOCKS_PER_MULTIPROCESSOR * multiprocessors() // strips, 1))
    size = -(-frames.count // group) * frames.pixels
    tallies = Tallies(*[cupy.empty(size, dtype) for dtype in ("i4", "f4", "f8", "f8")])
    shares = cupy.empty((frames.count, strips * _THREADS // WARP), np.float64)
    _launch(group, frames, singles, halves, saturated, tallies, shares)
    return tallies, shares.sum(axis=1)


def summarise_pixels(frames: Frames, tallies: Tallies, chosen: int, brightest: Array, summary: Summary) -> None:
    groups = tallies.count.size // frames.pixels
    _summarise.launch(-(-frames.pixels // _THREADS), Arguments(frames, tallies, summary, brightest), chosen, groups)


def _launch(group: int, frames: Frames, *outputs: Any) -> None:
    strips = -(-frames.pixels // _PIXELS_PER_BLOCK)
    _correct.launch(strips * -(-frames.count // group), Arguments(frames, *outputs), strips, group)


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
    frames: Frames,
    singles: Pointer,
    halves: Pointer,
    saturated: Pointer,
    tallies: Tallies,
    shares: Pointer,
    strips: int,
    group_size: int,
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
            _store(singles, halves, saturated, target * frames.pixels + pixel, values)
        if tallies is not None:
            share = tally(running, 0, values[0]) + tally(running, 1, values[1])
            share += tally(running, 2, values[2]) + tally(running, 3, values[3])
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


@gpu_kernel(threads=_THREADS)
def _summarise(
    frames: Frames, tallies: Tallies, summary: Summary, brightest: Pointer, chosen: int, groups: int
) -> None:
    pixel = cuda.grid(1)
    if pixel < frames.pixels:
        summarise(frames, tallies, groups, (chosen, brightest[0]), summary, pixel)
