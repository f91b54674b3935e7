"""The correction of one pixel. A field that is None compiles a kernel without that step."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import (
    choose,
    float_bits,
    floor,
    int32,
    larger,
    like,
    nearest,
    present,
    read_or,
    value_or,
)
from wavemake.detector.flags import Flag
from wavemake.detector.models import INVALID_STAGE

ZERO, ONE, HALF, NAN = np.float32(0), np.float32(1), np.float32(0.5), np.float32(math.nan)
_WRONG_GAIN, _OUT_OF_RANGE, _IS_NAN = int(Flag.WRONG_GAIN_VALUE), int(Flag.VALUE_OUT_OF_RANGE), int(Flag.VALUE_IS_NAN)


class Frames(NamedTuple):
    """The kept frames of a stack, ordered by cell so that neighbours share their constants."""

    raw: Pointer
    stride: int
    """From one frame of `raw` to the next. A plane of levels follows its frame's signals."""
    pixels: int
    padding: int
    """How many of them, at the end, only fill up a GPU's last group of four."""
    n_frames: int
    source: Pointer
    """Each frame's position in `raw`."""
    row: Pointer
    """Each frame's row of the tables."""
    target: Pointer
    """Each frame's position in the output."""
    rank: Pointer
    """The inverse of `target`."""
    group_size: int
    """How many frames have the first one's cell."""


class Encoding(NamedTuple):
    signal_mask: Any
    zero_value: Any
    """What a signal of 0 stands for."""
    code_shift: Any
    stage_of_code: Any
    """Two bits for each code."""


class Tables(NamedTuple):
    """Each is (stage, row, pixel). Pixels to be blanked have NaN offsets."""

    offset: Pointer
    gain: Pointer
    threshold: Pointer
    """Two planes of whole numbers."""
    bias: Pointer
    """One plane, added in stage 1 after the gain."""
    bad: Pointer
    stage_stride: int | None
    """None if there is one stage."""
    reads_all_stages: int | None
    """A CPU streams three planes faster than it jumps to the one that a pixel needs."""
    demote_below: Any
    saturated: Any
    """The signal that means saturation in the last stage."""
    blanks_saturated: int
    shift: Pointer
    """Common mode, (frame, block); subtracted in stage 0."""
    block: Pointer
    """Each pixel's."""
    n_blocks: int
    stage_gain: tuple[Any, Any, Any] | None = None
    """Instead of `gain`, if all pixels have the same."""


class Output(NamedTuple):
    values: Pointer
    half: int | None
    """`values` holds the bits of float16."""
    whole: int | None
    """`values` holds integers."""
    lowest: Any
    highest: Any
    fill: Any
    photon: Any
    clipped: Pointer
    mask: Pointer
    stage: Pointer
    lit_threshold: Any
    lit_thresholds: Pointer = None
    """Each pixel's, if they differ."""


class Pass(NamedTuple):
    frames: Frames
    encoding: Encoding | None
    """None if `raw` holds float32 values."""
    tables: Tables
    output: Output


type FirstStage = tuple[Any, Any, Any, Any]
"""A pixel's constants that every frame needs: stage 0's offset and gain, and the two thresholds."""


@shared
def decode(encoding: Encoding | None, word: Any) -> tuple[Any, Any]:
    """The signal, and the stage if the word carries one."""
    if encoding is None:
        return np.float32(word), int32(0)
    bits = int32(word & encoding.signal_mask)
    stage = int32(0)
    if present(encoding.stage_of_code):
        code = int32(int32(word) >> encoding.code_shift & 3)
        stage = int32(np.uint32(value_or(encoding.stage_of_code, 0)) >> np.uint32(2 * code) & 3)
    return np.float32(bits) if bits else encoding.zero_value, stage


@shared
def first_stage(tables: Tables, index: int) -> FirstStage:
    upper = index + value_or(tables.stage_stride, 0)
    thresholds = read_or(tables.threshold, index, np.uint16(0)), read_or(tables.threshold, upper, np.uint16(0))
    return read_or(tables.offset, index, ZERO), read_or(tables.gain, index, ONE), thresholds[0], thresholds[1]


@shared
def _of_stage(tables: Tables, table: Pointer, index: int, stage: Any, first: Any) -> Any:
    if not present(tables.stage_stride):
        return first
    stride = value_or(tables.stage_stride, 0)
    if present(tables.reads_all_stages):
        second, third = read_or(table, index + stride, first), read_or(table, index + 2 * stride, first)
        return choose(stage == 0, first, choose(stage == 1, second, third))
    return read_or(table, index + stride * min(stage, 2), first) if stage else first


@shared
def above_offset(job: Pass, word: Any, level: Any, first: FirstStage, index: int) -> tuple[Any, Any, Any]:
    """The signal less its offset, the stage, and the flags that the word itself earns. `index` is into the tables."""
    tables = job.tables
    signal, stage = decode(job.encoding, word)
    if present(tables.threshold):
        stage = int32(2 if level > first[3] else 1 if level > first[2] else 0)
    if present(tables.demote_below):
        limit = value_or(tables.demote_below, ZERO)
        stage = int32(1 if stage == 2 and signal - _of_stage(tables, tables.offset, index, 1, ZERO) < limit else stage)
        stage = int32(0 if signal - first[0] < limit else stage)
    value, flags = signal - _of_stage(tables, tables.offset, index, stage, first[0]), int32(0)
    if present(tables.saturated):
        full = (signal == value_or(tables.saturated, ZERO)) & (stage == (2 if present(tables.stage_stride) else 0))
        value, flags = NAN if full & (tables.blanks_saturated != 0) else value, int32(_OUT_OF_RANGE if full else 0)
    if present(tables.stage_stride) and not present(tables.threshold):
        value, flags = (NAN, int32(_WRONG_GAIN)) if stage == INVALID_STAGE else (value, flags)
    return value, stage, flags


@shared
def corrected(job: Pass, word: Any, level: Any, first: FirstStage, place: tuple[int, int, int]) -> tuple[Any, Any, Any]:
    """The final value, NaN if it is blanked; the stage; and the word's flags. `place` is (frame, row, pixel)."""
    tables, (frame, row, pixel) = job.tables, place
    index = row * job.frames.pixels + pixel
    value, stage, flags = above_offset(job, word, level, first, index)
    if present(tables.shift):
        shift = read_or(tables.shift, frame * tables.n_blocks + read_or(tables.block, pixel, 0), ZERO)
        value -= shift if stage == 0 else ZERO
    if present(tables.gain):
        value *= _of_stage(tables, tables.gain, index, stage, first[1])
    if present(tables.stage_gain):
        gains = value_or(tables.stage_gain, (ONE, ONE, ONE))
        value *= choose(stage == 0, gains[0], choose(stage == 1, gains[1], gains[2]))
    if present(tables.bias):
        value += read_or(tables.bias, index, ZERO) if stage == 1 else ZERO
    if present(job.output.photon):
        photons = floor(value / value_or(job.output.photon, ONE) + HALF)
        value = ZERO if photons < ZERO else photons
    return value, stage, flags


@shared
def pixel_mask(tables: Tables, result: tuple[Any, Any, Any], index: int) -> Any:
    value, stage, flags = result
    none = np.uint32(0)
    known = _of_stage(tables, tables.bad, index, stage, read_or(tables.bad, index, none))
    mask = np.uint32(flags) | (none if stage == INVALID_STAGE else known)
    return np.uint32(_IS_NAN if value != value and not mask else mask)


@shared
def is_lit(output: Output, value: Any, pixel: int) -> bool:
    return value > read_or(output.lit_thresholds, pixel, output.lit_threshold)


@shared
def stored(output: Output, values: Pointer, value: Any) -> tuple[Any, bool]:
    """The value in the type of `values`, rounded to even and saturated; and whether it had to be saturated."""
    blank, clipped = value != value, False
    if present(output.whole):
        value = np.float32(nearest(np.float64(value)))
    if present(output.whole) or present(output.half):
        clipped = (value < output.lowest) | (value > output.highest)
        value = output.highest if value > output.highest else larger(value, output.lowest)
    value = output.fill if blank else value
    if present(output.half):
        return like(values, _float16_bits(value)), clipped
    return like(values, value), clipped


@shared
def _float16_bits(value: Any) -> Any:
    size = abs(value)
    bits = float_bits(size)
    normal = int32(int32(bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13)
    # Adding 0.5 makes the hardware round to a multiple of 2^-24, the step of subnormal halves.
    subnormal = int32(float_bits(size + HALF) - (126 << 23))
    magnitude = subnormal if size < np.float32(2.0**-14) else normal
    return np.uint16(0x7E00 if value != value else magnitude | (float_bits(value) >> 16 & 0x8000))


@shared
def level_at(job: Pass, index: int) -> Any:
    return job.frames.raw[index + (job.frames.pixels if present(job.tables.threshold) else 0)]


@shared
def corrected_at(job: Pass, place: tuple[int, int, int], source: int) -> tuple[Any, Any, Any]:
    """`corrected`, loading the inputs one by one. `source` is the frame's position in `raw`."""
    _, row, pixel = place
    at = source * job.frames.stride + pixel
    first = first_stage(job.tables, row * job.frames.pixels + pixel)
    return corrected(job, job.frames.raw[at], level_at(job, at), first, place)
