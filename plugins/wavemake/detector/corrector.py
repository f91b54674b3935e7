"""Correcting arrays of frames."""

import math
from collections.abc import Collection
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from wavemake.core.device import Array, DeviceChoice, array_module, is_on_gpu, resolve_device, to_device, to_host
from wavemake.core.errors import InputError
from wavemake.detector.constants import Constants
from wavemake.detector.correction import Correction
from wavemake.detector.flags import Flag
from wavemake.detector.kernels.common_mode import Blocks
from wavemake.detector.kernels.moments import PREVIEWS
from wavemake.detector.kernels.pixel import Output, Pass
from wavemake.detector.kernels.statistics import Summary
from wavemake.detector.models import Model, model_named
from wavemake.detector.results import CorrectedStack, Previews, Step
from wavemake.detector.seams import SPREAD_SHAPE, Spreader
from wavemake.detector.tables import (
    NO_TABLES,
    arrange_frames,
    checked_cells,
    checked_frame_shape,
    encoding_of,
    load_constants,
    unpadded,
)

_NAN = np.float32(math.nan)
_NO_OUTPUT = Output(None, None, None, _NAN, _NAN, _NAN, None, None, None, None, _NAN)
_PIPELINE_PARTS = 8


class Corrector:
    """One module's constants, loaded onto a device once for any number of stacks.

    Args:
        model: `dssc`, `agipd`, `lpd` or `jungfrau`.
        constants: Or just DSSC's offsets, (cell, ss, fs). Without any, signals are only cast.
        with_mask, with_stage: Also give each pixel's flags, or its gain stage.
        units: Of the values after the gain.
        options: The keys of `Correction`.
    """

    def __init__(
        self,
        model: str | Model,
        constants: Constants | Array | None = None,
        *,
        with_mask: bool = False,
        with_stage: bool = False,
        units: str = "ADU",
        device: DeviceChoice = "auto",
        **options: Any,
    ) -> None:
        self.model = model_named(model)
        if "dtype" in options:
            options["dtype"] = np.dtype(options["dtype"]).name
        self.options = chosen = Correction.parse(options)
        chosen.check_suits(self.model)
        constants = constants if constants is None or isinstance(constants, Constants) else Constants(constants)
        self.device = resolve_device(device, constants and constants.offset)
        self.dtype, self.units = np.dtype(chosen.dtype), "photons" if chosen.photon else units
        self._xp = array_module(self.device)
        self._kernels = import_module(f"wavemake.detector.kernels.{self.device}")
        self._with_mask, self._with_stage = with_mask, with_stage
        self._encoding = encoding_of(self.model, chosen.zero_is_256)
        self._loaded = constants and load_constants(self.model, constants, chosen, self.device, with_mask)
        if constants is None and (self.model.stages > 1 or chosen.common_mode):
            raise InputError("constants: are required for a detector with gain stages, and for common mode")
        self._spreader = Spreader(self._xp, chosen.seams == "split") if chosen.seams else None
        self._blocks = self._lay_out_blocks()
        self._streams: list[Any] = []
        lowest, highest = map(np.float32, chosen.limits)
        self._output = _NO_OUTPUT._replace(
            half=1 if self.dtype == np.float16 else None,
            whole=1 if self.dtype.kind != "f" else None,
            lowest=lowest,
            highest=highest,
            fill=np.float32(chosen.fill_value),
            photon=np.float32(chosen.photon) if chosen.photon else None,
            lit_threshold=_NAN if chosen.lit_threshold is None else np.float32(chosen.lit_threshold),
        )

    def _lay_out_blocks(self) -> tuple[Blocks, Array, int] | None:
        mode = self.options.common_mode
        if not (mode and self._loaded):
            return None
        (height, width), (rows, columns) = mode.block or self.model.chip_shape, self._loaded.frame_shape
        if rows % height or columns % width:
            raise InputError(f"common_mode.block: {height} × {width} does not divide frames of {rows} × {columns}")
        least = mode.min_pixels or math.ceil(0.15 * height * width)
        block_of = np.arange(rows)[:, None] // height * (columns // width) + np.arange(columns) // width
        blocks = Blocks(height, width, columns, int(mode.method == "median"), np.float32(mode.limit_adu), least)
        return blocks, to_device(np.pad(block_of.ravel(), (0, 3)), self.device, np.int32), int(block_of.max()) + 1

    def has_constants(self, cell_id: np.ndarray) -> np.ndarray:
        rows, blank_row = self._rows(cell_id)
        return rows != blank_row

    def _rows(self, cell_id: np.ndarray) -> tuple[np.ndarray, int]:
        if not self._loaded:
            return np.zeros(cell_id.size, np.uint8), -1
        rows = self._loaded.row_of_cell
        if rows.size == 2 and self.options.one_cell_serves_all:
            return np.full(cell_id.size, rows[0]), 1
        return rows[np.minimum(cell_id.astype(np.uint64), rows.size - 1)], rows.size - 1

    def correct(
        self,
        raw: Array,
        cell_id: ArrayLike,
        *,
        keep: ArrayLike | slice | None = None,
        previews: Collection[Step] = (),
        preview_frame: int = 0,
        out: Array | bool = True,
    ) -> CorrectedStack:
        """Correct each kept frame with the constants of its recorded cell. On a GPU this returns without waiting.

        Args:
            raw: uint16 (frame, ss, fs), or AGIPD's (frame, 2, ss, fs). Several trains may be stacked.
            cell_id: The recorded cell of every frame of `raw`, kept or not.
            keep: The frames to keep, as indices, a slice or a boolean mask.
            previews: `raw`, `corrected` or both. They come with the frames' sums and lit pixels.
            preview_frame: The position among the kept frames of the one that is shown.
            out: A C-contiguous (kept frame, ss, fs) array to write to, or False for previews alone.
                With a GPU it may be a NumPy array, best pinned; the call then waits.

        A frame whose cell has no constants is blank. It is an error if no frame has any.
        """
        shape, cells = checked_frame_shape(raw, self.model), checked_cells(cell_id, len(raw))
        expected = self.model.frame_shape if self._spreader else self._loaded.frame_shape if self._loaded else shape
        if shape != expected or (self._loaded and shape != self._loaded.frame_shape):
            raise InputError(f"raw: frames are {shape}, but the constants or seams are for {expected}")
        kept = _kept_frames(keep, len(raw))
        cells = cells if keep is None else cells[kept]
        rows, blank_row = self._rows(cells)
        stack = CorrectedStack(None, cells, rows != blank_row, self.units)
        if not stack.has_constants.any():
            raise InputError(f"no frame has constants: their cells are {cells.min()} to {cells.max()}")
        if previews and not set(previews) <= {"raw", "corrected"}:
            raise InputError(f"previews: expected a list of 'raw' or 'corrected', got {previews!r}")
        if not 0 <= preview_frame < kept.size:
            raise InputError(f"preview_frame: {preview_frame} is not among the {kept.size} kept frames")
        if not isinstance(out, bool):
            wanted = (kept.size, *(SPREAD_SHAPE if self._spreader else shape))
            if out.shape != wanted or out.dtype != self.dtype or not out.flags.c_contiguous:
                raise InputError(f"out: expected a C-contiguous {self.dtype} array of shape {wanted}")
            if is_on_gpu(out) and self.device == "cpu":
                raise InputError("out: is on the GPU, and this corrector is on the CPU")
            if self.device == "gpu" and not is_on_gpu(out):
                self._to_host(stack, raw, kept, (rows, blank_row), (previews, int(preview_frame)), out)
                return stack
        self._run(stack, raw, kept, (rows, blank_row), (previews, int(preview_frame)), out)
        return stack

    def _run(self, stack: CorrectedStack, raw: Array, kept: np.ndarray, rows: Any, shown: Any, out: Any) -> None:
        xp, shape, (previews, preview_frame) = self._xp, raw.shape[-2:], shown
        frames = arrange_frames(raw, kept, *rows, self.device)
        job = Pass(frames, self._encoding, self._loaded.tables if self._loaded else NO_TABLES, self._output)
        size = kept.size * frames.pixels
        if self._blocks:
            blocks, block_of, count = self._blocks
            shifts, tables = xp.empty(kept.size * count, np.float32), job.tables._replace(n_blocks=count)
            self._kernels.find_shifts(job._replace(tables=tables, output=_NO_OUTPUT), blocks, shifts)
            job = job._replace(tables=tables._replace(shift=shifts, block=block_of))
        mask = xp.empty(size, np.uint32) if self._with_mask and out is not False else None
        stage = xp.empty(size, np.uint8) if self._with_stage and out is not False else None
        labels, final_shape = (mask, stage), shape
        if self._spreader:  # the only step that changes the shape, so the rest starts from its result
            values = xp.empty((kept.size, *shape), np.float32)
            first = _NO_OUTPUT._replace(values=values.ravel(), mask=mask, stage=stage)
            self._kernels.correct(job._replace(output=first), None)
            in_order = np.arange(kept.size)
            spread = arrange_frames(self._spreader.values(values), in_order, 0 * in_order, -1, self.device)
            job, labels, final_shape = Pass(spread, None, NO_TABLES, self._output), (None, None), SPREAD_SHAPE

        pixels, written = job.frames.pixels, None
        if out is not False:
            aligned = self.device == "cpu" or (pixels == math.prod(final_shape) and (out is True or not out.data.ptr % 16))
            written = out.ravel() if out is not True and aligned else xp.empty(kept.size * pixels, self.dtype)
            stack.clipped = None if self.dtype == np.float32 else xp.zeros(1, np.int64)
            bits = written.view(np.uint16) if self.dtype == np.float16 else written
            job = job._replace(output=job.output._replace(values=bits, clipped=stack.clipped, mask=labels[0], stage=labels[1]))
        if previews:
            stack.frame_sum, stack.brightest = xp.empty(kept.size, np.float64), xp.empty(1, np.int64)
            stack.frame_counts = xp.empty((kept.size, 2), np.int32)
            scores = stack.frame_sum, stack.frame_counts.ravel(), stack.brightest, preview_frame
            corrected = self._with_previews(job, scores, final_shape)
            if "corrected" in previews:
                stack.previews["corrected"] = corrected
            if "raw" in previews:
                as_read = Pass(frames, self._encoding._replace(zero_value=np.float32(0), stage_of_code=None), NO_TABLES, _NO_OUTPUT)
                images, moments = self._with_previews(as_read, (None, None, *scores[2:]), shape)
                if self._spreader:
                    images, moments = self._spreader.labels(images, math.nan), self._spreader.labels(moments, 0)
                stack.previews["raw"] = Previews(images, moments)
        else:
            self._kernels.correct(job, None)

        if out is True:
            stack.data = unpadded(written, pixels, final_shape)
        elif out is not False:
            stack.data = out
            if not aligned:
                out[...] = unpadded(written, pixels, final_shape)
        if mask is not None:
            stack.mask = unpadded(mask, frames.pixels, shape)
            stack.mask = self._spreader.labels(stack.mask, Flag.NON_SENSITIVE) if self._spreader else stack.mask
        if stage is not None:
            stack.stage = unpadded(stage, frames.pixels, shape) + np.uint8(self.options.fixed_stage or 0)
            stack.stage = self._spreader.labels(stack.stage) if self._spreader else stack.stage

    def _with_previews(self, job: Pass, scores: tuple[Any, Any, Any, int], shape: tuple[int, int]) -> Previews:
        pixels = job.frames.pixels
        moments, images = self._xp.empty(3 * pixels, np.float64), self._xp.empty(len(PREVIEWS) * pixels, np.float32)
        self._kernels.correct(job, Summary(*scores, moments, images))
        return Previews(unpadded(images, pixels, shape), unpadded(moments, pixels, shape))

    def _to_host(self, stack: CorrectedStack, raw: Array, kept: np.ndarray, rows: Any, shown: Any, out: Any) -> None:
        """In parts on several streams where the parts are independent, so that the bus carries both ways at once."""
        cuda = self._xp.cuda
        if shown[0] or self._with_mask or self._with_stage or is_on_gpu(raw) or np.any(np.diff(kept) < 0):
            self._run(stack, raw, kept, rows, shown, True)
            stack.data = stack.data.get(out=out)
            return
        self._streams = self._streams or [cuda.Stream() for _ in range(3)]
        step, parts = -(-kept.size // _PIPELINE_PARTS), []
        for number, start in enumerate(range(0, kept.size, step)):
            part, span = CorrectedStack(None, stack.cell_id, stack.has_constants), slice(start, start + step)
            source = np.ascontiguousarray(raw[kept[span][0] : kept[span][-1] + 1])
            with self._streams[number % len(self._streams)]:
                words = self._xp.empty(source.shape, source.dtype)
                words.set(source)
                self._run(part, words, kept[span] - kept[span][0], (rows[0][span], rows[1]), ((), 0), True)
                part.data.get(out=out[span], blocking=False)
            parts.append((part, source))
        for stream in self._streams:
            stream.synchronize()
        stack.data = out
        stack.clipped = None if self.dtype == np.float32 else sum(part.clipped for part, _ in parts)


def _kept_frames(keep: ArrayLike | slice | None, count: int) -> np.ndarray:
    if keep is None:
        return np.arange(count)
    kept = np.arange(count)[keep] if isinstance(keep, slice) else to_host(keep)
    if kept.dtype == bool and kept.shape == (count,):
        kept = np.flatnonzero(kept)
    if not kept.size:
        raise InputError("keep: no frame is kept")
    if kept.ndim != 1 or kept.dtype.kind not in "iu" or kept.min() < 0 or kept.max() >= count:
        raise InputError(f"keep: expected frame indices from 0 to {count - 1}, or a mask of that many; got {kept}")
    return kept.astype(np.int64)


def correct(
    model: str | Model,
    raw: Array,
    cell_id: ArrayLike,
    constants: Constants | Array | None = None,
    *,
    keep: ArrayLike | slice | None = None,
    preview_frame: int = 0,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Correct one stack and make all previews. `Corrector` explains the arguments, and is for many stacks.

    CuPy input, or `keep_on_gpu`, gives CuPy results.

    >>> raw = np.array([[[10, 20]], [[30, 40]]], np.uint16)
    >>> offset = np.array([[[1.0, 1.0]], [[5.0, 5.0]]])
    >>> correct("dssc", raw, [1, 0], offset)["data"].values.tolist()
    [[[5.0, 15.0]], [[29.0, 39.0]]]
    """
    corrector = Corrector(model, constants, device=resolve_device(device, raw), **options)
    stack = corrector.correct(raw, cell_id, keep=keep, previews=("raw", "corrected"), preview_frame=preview_frame)
    return stack.to_xarray(keep_on_gpu=keep_on_gpu or is_on_gpu(raw))
