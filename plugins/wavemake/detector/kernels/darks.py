"""Exact sums over the frames of a dark run."""

from typing import NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import present, signed
from wavemake.detector.kernels.pixel import Encoding, Frames, decode


class DarkSums(NamedTuple):
    sums: Pointer
    """(quantity, row, pixel): samples, signal and its square; then level and its square, if there is a level."""
    stride: int
    """From one quantity to the next."""
    stage: int
    has_level: int | None


@shared
def add_sample(frames: Frames, encoding: Encoding, darks: DarkSums, source: int, row: int, pixel: int) -> None:
    """Lost samples, and those whose word names another stage, are left out."""
    signal, stage = decode(encoding, frames.raw[source * frames.stride + pixel])
    counts = (signal == signal) & (stage == darks.stage or not present(encoding.stage_of_code))
    at, value = row * frames.pixels + pixel, signed(signal) if counts else 0
    darks.sums[at] += counts
    darks.sums[at + darks.stride] += value
    darks.sums[at + 2 * darks.stride] += value * value
    if present(darks.has_level):
        level = signed(frames.raw[source * frames.stride + frames.pixels + pixel]) if counts else 0
        darks.sums[at + 3 * darks.stride] += level
        darks.sums[at + 4 * darks.stride] += level * level
