"""One stack's way through the kernels: common mode, the correction itself, seams and previews."""

import math
from collections.abc import Collection

import numpy as np

from wavemake.core.device import Array, Device, array_module, kernels_for, to_device
from wavemake.core.errors import InputError
from wavemake.detector.correction import Correction
from wavemake.detector.flags import Flag
from wavemake.detector.kernels.common_mode import Blocks
from wavemake.detector.kernels.moments import PREVIEWS
from wavemake.detector.kernels.pixel import NAN, Output, Pass
from wavemake.detector.kernels.statistics import Summary
from wavemake.detector.loading import LoadedConstants
from wavemake.detector.models import Model
from wavemake.detector.results import CorrectedStack, Previews, Step
from wavemake.detector.seams import SPREAD_SHAPE, Spreader
from wavemake.detector.tables import (
    NO_TABLES,
    FrameOrder,
    arrange_frames,
    encoding_of,
    order_frames,
    unpadded,
)

_NO_OUTPUT = Output(None, None, None, NAN, NAN, NAN, None, None, None, None, NAN)


class Passes:
    def __init__(
        self,
        model: Model,
        loaded: LoadedConstants | None,
        options: Correction,
        labels: tuple[bool, bool],
        unscored: np.ndarray | None,
        device: Device,
    ) -> None:
        """`labels` says whether each pixel's mask and its stage are wanted."""
        self._device, self._xp, self._kernels = device, array_module(device), kernels_for("wavemake.detector", device)
        self._dtype, self._labels, self._first_stage = np.dtype(options.dtype), labels, options.fixed_stage or 0
        self._encoding, self._tables = encoding_of(model, options.zero_is_256), loaded.tables if loaded else NO_TABLES
        self._as_read = self._encoding._replace(zero_value=np.float32(0), stage_of_code=None)
        self._spreader = Spreader(self._xp, options.seams == "split") if options.seams else None
        self._blocks = _lay_out_blocks(model, options, loaded.frame_shape, device) if loaded else None
        lowest, highest = map(np.float32, options.limits)
        self._format = (
            1 if self._dtype == np.float16 else None,
            1 if self._dtype.kind != "f" else None,
            lowest,
            highest,
            np.float32(options.fill_value),
            np.float32(options.photon) if options.photon else None,
        )
        threshold = NAN if options.lit_threshold is None else np.float32(options.lit_threshold)
        each = None if unscored is None else to_device(np.where(unscored.ravel(), NAN, threshold), device)
        self._lit = threshold, each

    def run(
        self, stack: CorrectedStack, raw: Array, order: FrameOrder, out: Array, previews: Collection[Step], shown: int
    ) -> None:
        """Fill in `stack`. `out` is an array on the device, True for a new one, or False for no frames."""
        xp, shape, count = self._xp, raw.shape[-2:], order.n_frames
        frames, encoding, tables = arrange_frames(raw, order, self._device), self._encoding, self._tables
        if self._blocks:
            blocks, block_of, n_blocks = self._blocks
            shifts, tables = xp.empty(count * n_blocks, np.float32), tables._replace(n_blocks=n_blocks)
            self._kernels.find_shifts(Pass(frames, encoding, tables, _NO_OUTPUT), blocks, shifts)
            tables = tables._replace(shift=shifts, block=block_of)
        mask = xp.empty(count * frames.pixels, np.uint32) if self._labels[0] and out is not False else None
        stage = xp.empty(count * frames.pixels, np.uint8) if self._labels[1] and out is not False else None
        last, final_shape = (frames, encoding, tables, mask, stage), shape
        if self._spreader:  # the only step that changes the shape, so the rest starts from its result
            values = xp.empty((count, *shape), np.float32)
            output = _NO_OUTPUT._replace(values=values.ravel(), mask=mask, stage=stage)
            self._kernels.correct(Pass(frames, encoding, tables, output), None)
            in_order = order_frames(np.arange(count), np.zeros(count, np.uint8), self._device)
            spread = arrange_frames(self._spreader.values(values), in_order, self._device)
            last, final_shape = (spread, None, NO_TABLES, None, None), SPREAD_SHAPE  # type: ignore[assignment]

        pixels, written, bits = last[0].pixels, None, None
        in_place = not isinstance(out, bool) and (self._device == "cpu" or not (last[0].padding or out.data.ptr % 16))
        if out is not False:
            written = out.ravel() if in_place else xp.empty(count * pixels, self._dtype)
            bits = written.view(np.uint16) if self._format[0] else written
            stack.clipped = xp.zeros(1, np.int64) if self._format[0] or self._format[1] else None
        job = Pass(*last[:3], Output(bits, *self._format, stack.clipped, *last[3:], *self._lit))
        if previews:
            stack.frame_sum, stack.brightest = xp.empty(count, np.float64), xp.empty(1, np.int64)
            stack.frame_counts = xp.empty((count, 2), np.int32)
            scores = stack.frame_sum, stack.frame_counts.ravel(), stack.brightest, shown
            corrected = self._with_previews(job, scores, final_shape)
            if "corrected" in previews:
                stack.previews["corrected"] = corrected
        else:
            self._kernels.correct(job, None)
        if "raw" in previews:
            as_read = Pass(frames, self._as_read, NO_TABLES, _NO_OUTPUT)
            images, moments = self._with_previews(as_read, (None, None, stack.brightest, shown), shape)
            stack.previews["raw"] = Previews(self._spread(images, math.nan), self._spread(moments, 0))

        if written is not None:
            stack.data = unpadded(written, pixels, final_shape) if out is True else out
            if out is not True and not in_place:
                out[...] = unpadded(written, pixels, final_shape)
        if mask is not None:
            stack.mask = self._spread(unpadded(mask, frames.pixels, shape), Flag.NON_SENSITIVE)
        if stage is not None:
            stack.stage = self._spread(unpadded(stage + np.uint8(self._first_stage), frames.pixels, shape), None)

    def _spread(self, images: Array, in_gaps: float | None) -> Array:
        return self._spreader.labels(images, in_gaps) if self._spreader else images

    def _with_previews(self, job: Pass, scores: tuple[Array, Array, Array, int], shape: tuple[int, int]) -> Previews:
        pixels = job.frames.pixels
        moments, images = self._xp.empty(3 * pixels, np.float64), self._xp.empty(len(PREVIEWS) * pixels, np.float32)
        self._kernels.correct(job, Summary(*scores, moments, images))
        return Previews(unpadded(images, pixels, shape), unpadded(moments, pixels, shape))


def _lay_out_blocks(
    model: Model, options: Correction, frame_shape: tuple[int, int], device: Device
) -> tuple[Blocks, Array, int] | None:
    """The common mode's parameters, each pixel's block, and the number of blocks."""
    if not (mode := options.common_mode):
        return None
    (height, width), (rows, columns) = mode.block or model.chip_shape, frame_shape
    if rows % height or columns % width:
        raise InputError(f"common_mode.block: {height} × {width} does not divide frames of {rows} × {columns}")
    least = mode.min_pixels or math.ceil(0.15 * height * width)
    block_of = np.arange(rows)[:, None] // height * (columns // width) + np.arange(columns) // width
    blocks = Blocks(height, width, columns, int(mode.method == "median"), np.float32(mode.limit_adu), least)
    return blocks, to_device(np.pad(block_of.ravel(), (0, 3)), device, np.int32), int(block_of.max()) + 1
