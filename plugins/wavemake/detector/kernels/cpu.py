"""CPU scheduling: frame by frame, with loops over pixels that vectorise."""

import math

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel, shared
from wavemake.core.kernels.primitives import as_pointers
from wavemake.detector.kernels.pixel import (
    Frames,
    Output,
    Summary,
    Tallies,
    float16_bits,
    offset_at,
    overflows_float16,
    signal,
    summarise,
    tally,
)

_STRIP = 1024  # pixels; their values stay in the first-level cache between the steps


def correct(frames: Frames, output: Output, summary: Summary | None) -> None:
    if summary is None:
        _correct(frames, *output, None, None)
        return
    tallies = Tallies(*(np.zeros(frames.pixels, dtype) for dtype in ("i4", "f4", "f8", "f8")))
    _correct(frames, *output, tallies, summary.frame_sums)
    if summary.frame_sums is not None:
        summary.brightest[0] = np.nanargmax(summary.frame_sums)
    _summarise(frames, tallies, summary)


@shared
def _value(frames: Frames, source: int, row: int) -> np.float32:
    return signal(frames.raw[source], frames.zero_value) - offset_at(frames.offset, row)


@cpu_kernel
def _correct(
    frames: Frames, singles: Pointer, halves: Pointer, saturated: Pointer, tallies: Tallies, sums: Pointer
) -> None:
    stack = as_pointers(frames)
    shares = np.zeros(_STRIP)
    for frame in range(stack.count):
        shares[:] = 0
        for start in range(0, stack.pixels, _STRIP):
            width = min(_STRIP, stack.pixels - start)
            source = stack.source[frame] * stack.pixels + start
            row = stack.row[frame] * stack.pixels + start
            target = stack.target[frame] * stack.pixels + start
            if singles is not None:
                for i in range(width):
                    as_pointers(singles)[target + i] = _value(stack, source + i, row + i)
            if halves is not None:
                overflows = np.int32(0)
                for i in range(width):
                    value = _value(stack, source + i, row + i)
                    as_pointers(halves)[target + i] = float16_bits(value)
                    overflows = np.int32(overflows + overflows_float16(value))
                saturated[0] += overflows
            if tallies is not None:
                running = as_pointers(tallies)
                for i in range(width):
                    as_pointers(shares)[i] += tally(running, start + i, _value(stack, source + i, row + i))
        if sums is not None:
            sums[stack.target[frame]] = math.nan if stack.row[frame] == stack.blank_row else shares.sum()


@cpu_kernel
def _summarise(frames: Frames, tallies: Tallies, summary: Summary) -> None:
    stack, running, result = as_pointers(frames), as_pointers(tallies), as_pointers(summary)
    for pixel in range(frames.pixels):
        summarise(stack, running, 1, result, pixel)
