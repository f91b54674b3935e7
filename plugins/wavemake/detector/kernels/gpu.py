"""GPU scheduling: a thread takes four neighbouring pixels through a group of frames, in one pass over memory."""

import math
from typing import Any

import numpy as np

from wavemake.core.device import Array, array_module
from wavemake.core.kernels.cuda import WARP, cuda, from_lane, lane_sum
from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.launch import Arguments, gpu_kernel, multiprocessors
from wavemake.core.kernels.primitives import add_to, int32, load4, present, signed, store4, value_or
from wavemake.detector.kernels.common_mode import Blocks, block_shift_for
from wavemake.detector.kernels.darks import DarkSums, add_sample
from wavemake.detector.kernels.pixel import (
    ONE,
    ZERO,
    Encoding,
    Frames,
    Output,
    Pass,
    corrected,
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

_THREADS = 128
_PIXELS_PER_BLOCK = 4 * _THREADS
_LARGEST_GROUP = 16
_BLOCKS_PER_MULTIPROCESSOR = 8
_BLANK = 1 << 16  # a warp's two counts travel in one integer


def correct(job: Pass, summary: Summary | None) -> None:
    frames = job.frames
    strips = -(-frames.pixels // _PIXELS_PER_BLOCK)
    if summary is None:
        # A group is the frames of one cell, which load their constants once.
        group_size = min(frames.group_size, _LARGEST_GROUP)
        arguments = Arguments(job, None, None, None)
        _correct.launch(strips * -(-frames.n_frames // group_size), arguments, strips, group_size)
        return
    # Each group costs a set of tallies, so there are just enough of them to fill the GPU.
    group_size = -(-frames.n_frames // max(_BLOCKS_PER_MULTIPROCESSOR * multiprocessors() // strips, 1))
    groups, warps = -(-frames.n_frames // group_size), strips * _THREADS // WARP
    empty = array_module("gpu").empty
    tallies = Tallies(*[empty(groups * frames.pixels, dtype) for dtype in TALLY_TYPES])
    shares = None if summary.frame_sums is None else empty(2 * frames.n_frames * warps, np.float64)
    arguments = Arguments(job, tallies, shares, summary)
    _correct.launch(strips * groups, arguments, strips, group_size)
    if shares is not None:
        _score_frames.launch(frames.n_frames, arguments, warps)
        _find_brightest.launch(1, arguments)
    _summarise.launch(-(-frames.pixels // _THREADS), arguments, groups)


@shared
def _load_or(values: Pointer, index: int, default: Any) -> tuple[Any, ...]:
    if values is None:
        return default, default, default, default
    return load4(values, index)


@shared
def _put(values: Pointer, index: int, four: tuple[Any, ...]) -> None:
    if values is not None:
        store4(values, index, four)


@shared
def _store_values(output: Output, values: Pointer, clipped: Pointer, index: int, four: tuple[Any, ...]) -> None:
    if values is not None:
        a, b = stored(output, values, four[0]), stored(output, values, four[1])
        c, d = stored(output, values, four[2]), stored(output, values, four[3])
        store4(values, index, (a[0], b[0], c[0], d[0]))
        if clipped is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
            if a[1] | b[1] | c[1] | d[1]:
                add_to(clipped, 0, signed(a[1]) + b[1] + c[1] + d[1])


@shared
def _store(job: Pass, results: tuple[Any, ...], index: int, table_index: int) -> None:
    output, tables, (a, b, c, d) = job.output, job.tables, results
    _store_values(output, output.values, output.clipped, index, (a[0], b[0], c[0], d[0]))
    _put(output.stage, index, (np.uint8(a[1]), np.uint8(b[1]), np.uint8(c[1]), np.uint8(d[1])))
    if present(output.mask):
        first, second = pixel_mask(tables, a, table_index), pixel_mask(tables, b, table_index + 1)
        third, fourth = pixel_mask(tables, c, table_index + 2), pixel_mask(tables, d, table_index + 3)
        _put(output.mask, index, (first, second, third, fourth))


@shared
def _load_words(job: Pass, frame: int, pixel: int) -> tuple[Any, Any]:
    index = job.frames.source[frame] * job.frames.stride + pixel
    words = load4(job.frames.raw, index)
    return words, load4(job.frames.raw, index + job.frames.pixels) if present(job.tables.threshold) else words


@shared
def _load_constants(job: Pass, row: int, pixel: int) -> tuple[Any, ...]:
    tables, index = job.tables, row * job.frames.pixels + pixel
    offset, gain = _load_or(tables.offset, index, ZERO), _load_or(tables.gain, index, ONE)
    low = _load_or(tables.threshold, index, np.uint16(0))
    high = _load_or(tables.threshold, index + value_or(tables.stage_stride, 0), np.uint16(0))
    return (
        (offset[0], gain[0], low[0], high[0]),
        (offset[1], gain[1], low[1], high[1]),
        (offset[2], gain[2], low[2], high[2]),
        (offset[3], gain[3], low[3], high[3]),
    )


@gpu_kernel(threads=_THREADS, resident=_BLOCKS_PER_MULTIPROCESSOR)
def _correct(job: Pass, tallies: Tallies, shares: Pointer, summary: Summary, strips: int, group_size: int) -> None:
    frames = job.frames
    group, strip = divmod(np.uint32(cuda.blockIdx.x), np.uint32(strips))
    thread = signed(strip) * _THREADS + cuda.threadIdx.x
    inside = 4 * thread < frames.pixels
    pixel = 4 * thread if inside else 0  # spare threads stay for the sums across the warp
    real_lanes = int32(frames.pixels - frames.padding - 4 * thread)
    empty = int32(0), ZERO, 0.0, 0.0
    running = empty, empty, empty, empty
    frame = signed(group) * group_size
    stop, row = min(frame + group_size, frames.n_frames), frames.row[frame]
    coming, constants = _load_words(job, frame, pixel), _load_constants(job, row, pixel)
    while frame < stop:
        words, levels = coming
        if frames.row[frame] != row:
            row = frames.row[frame]
            constants = _load_constants(job, row, pixel)
        if frame + 1 < stop:  # on its way while this frame waits for the constants of its upper stages
            coming = _load_words(job, frame + 1, pixel)
        a = corrected(job, words[0], levels[0], constants[0], (frame, row, pixel))
        b = corrected(job, words[1], levels[1], constants[1], (frame, row, pixel + 1))
        c = corrected(job, words[2], levels[2], constants[2], (frame, row, pixel + 2))
        d = corrected(job, words[3], levels[3], constants[3], (frame, row, pixel + 3))
        target = frames.target[frame]
        if inside:
            _store(job, (a, b, c, d), target * frames.pixels + pixel, row * frames.pixels + pixel)
        if tallies is not None:
            # Not a loop, whose index would move the tallies out of the registers
            running = (
                counted_in(running[0], a[0]),
                counted_in(running[1], b[0]),
                counted_in(running[2], c[0]),
                counted_in(running[3], d[0]),
            )
            if shares is not None:
                share = share_of_sum(a[0]) + share_of_sum(b[0]) + share_of_sum(c[0]) + share_of_sum(d[0])
                counts = int32(0)
                for lane, value in enumerate((a[0], b[0], c[0], d[0])):
                    if lane < real_lanes:
                        counts = int32(counts + is_lit(job.output, value, pixel + lane) + _BLANK * (value != value))
                share, counts = lane_sum(share if inside else 0.0, WARP), lane_sum(counts, WARP)
                if thread & WARP - 1 == 0:
                    at = 2 * ((target * strips * _THREADS + thread) >> 5)
                    shares[at], shares[at + 1] = share, counts
        frame += 1
    if tallies is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
        if inside:
            at = signed(group) * frames.pixels + pixel
            first, second, third, fourth = running
            store4(tallies.valid, at, (first[0], second[0], third[0], fourth[0]))
            store4(tallies.shift, at, (first[1], second[1], third[1], fourth[1]))
            store4(tallies.total, at, (first[2], second[2], third[2], fourth[2]))
            store4(tallies.squares, at, (first[3], second[3], third[3], fourth[3]))


@gpu_kernel(threads=WARP)
def _score_frames(job: Pass, tallies: Tallies, shares: Pointer, summary: Summary, warps: int) -> None:
    frame, total, lit, blank = cuda.blockIdx.x, 0.0, 0, 0
    for warp in range(frame * warps + cuda.threadIdx.x, (frame + 1) * warps, WARP):
        total += shares[2 * warp]
        lit, blank = lit + signed(shares[2 * warp + 1]) % _BLANK, blank + signed(shares[2 * warp + 1]) // _BLANK
    total, lit, blank = lane_sum(total, WARP), lane_sum(lit, WARP), lane_sum(blank, WARP)
    if cuda.threadIdx.x == 0:
        summary.frame_sums[frame] = total if blank < job.frames.pixels - job.frames.padding else math.nan
        summary.frame_counts[2 * frame], summary.frame_counts[2 * frame + 1] = lit, blank


@gpu_kernel(threads=WARP)
def _find_brightest(job: Pass, tallies: Tallies, shares: Pointer, summary: Summary) -> None:
    largest, brightest = -math.inf, 0
    for frame in range(cuda.threadIdx.x, job.frames.n_frames, WARP):
        if summary.frame_sums[frame] > largest:
            largest, brightest = summary.frame_sums[frame], frame
    for distance in (16, 8, 4, 2, 1):
        other_sum, other = from_lane(largest, distance), from_lane(brightest, distance)
        if other_sum > largest or (other_sum == largest and other < brightest):
            largest, brightest = other_sum, other
    if cuda.threadIdx.x == 0:
        summary.brightest[0] = brightest


@gpu_kernel(threads=_THREADS)
def _summarise(job: Pass, tallies: Tallies, shares: Pointer, summary: Summary, groups: int) -> None:
    pixel = cuda.grid(1)
    if pixel < job.frames.pixels:
        summarise(job, tallies, groups, summary, pixel)


@shared
def _warp_sum(value: Any) -> Any:
    return lane_sum(value, WARP)


_block_shift = block_shift_for(_warp_sum, WARP)


def find_shifts(job: Pass, blocks: Blocks, shifts: Array) -> None:
    teams = min(shifts.size, 16 * multiprocessors())
    scratch = array_module("gpu").empty(teams * blocks.height * blocks.width, np.float32)
    _find_shifts.launch(teams, Arguments(job, blocks, shifts, scratch), shifts.size)


@gpu_kernel(threads=WARP)
def _find_shifts(job: Pass, blocks: Blocks, shifts: Pointer, scratch: Pointer, items: int) -> None:
    start = cuda.blockIdx.x * blocks.height * blocks.width
    for item in range(cuda.blockIdx.x, items, cuda.gridDim.x):
        shifts[item] = _block_shift(job, blocks, item, scratch, start, cuda.threadIdx.x)


def add_darks(frames: Frames, encoding: Encoding, darks: DarkSums) -> None:
    _add_darks.launch(-(-frames.pixels // _THREADS), Arguments(frames, encoding, darks))


@gpu_kernel(threads=_THREADS)
def _add_darks(frames: Frames, encoding: Encoding, darks: DarkSums) -> None:
    pixel = cuda.grid(1)
    if pixel < frames.pixels:
        for frame in range(frames.n_frames):
            add_sample(frames, encoding, darks, frames.source[frame], frames.row[frame], pixel)
