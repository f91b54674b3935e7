"""DSSC correction of arrays."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from wavemake.core.device import Array, DeviceChoice, array_module, is_on_gpu, resolve_device, to_device, to_host
from wavemake.core.errors import InputError
from wavemake.detector.flags import NO_DARK_DATA
from wavemake.detector.kernels.moments import PREVIEWS
from wavemake.detector.kernels.pixel import Frames, Output, Summary

Stage = Literal["raw", "corrected"]


class Previews(NamedTuple):
    """Images of a stack, skipping NaN, and the per-pixel moments from which stacks can be merged."""

    images: Array
    """float32 (5, ss, fs): the chosen frame, the brightest frame, mean, sum and standard deviation."""
    moments: Array
    """float64 (3, ss, fs): the count, the mean, and the sum of squared differences from it."""


@dataclass(frozen=True)
class CorrectedStack:
    """A correction's results. Images stay on the device that made them, where they may still be in progress."""

    data: Array
    cell_id: np.ndarray
    has_constants: np.ndarray
    saturated: Array | None
    """For float16: one element, the number of values that were too large."""
    previews: dict[Stage, Previews]
    frame_sum: Array | None
    """With previews: the sum of each corrected frame; NaN without constants."""
    brightest: Array
    """With previews: one element, the position of the frame with the largest sum."""

    def to_xarray(self, *, keep_on_gpu: bool = False) -> xr.Dataset:
        def variable(dims: Any, values: Array, units: str = "ADU") -> xr.Variable:
            return xr.Variable(dims, values if keep_on_gpu else to_host(values), {"units": units})

        variables = {
            "data": variable(("frame", "ss", "fs"), self.data),
            "frame_flags": variable("frame", np.where(self.has_constants, 0, NO_DARK_DATA).astype(np.uint32), "1"),
        }
        if self.saturated is not None:
            variables["saturated_values"] = variable((), self.saturated.reshape(()), "1")
        if self.previews:
            variables["frame_sum"] = variable("frame", self.frame_sum)
            variables["brightest_frame"] = variable((), self.brightest.reshape(()), "1")
        for stage, previews in self.previews.items():
            for name, image in zip(PREVIEWS, previews.images, strict=True):
                variables[f"{stage}_{name}"] = variable(("ss", "fs"), image)
        return xr.Dataset(variables, {"cell": variable("frame", self.cell_id, "1")})


class Corrector:
    """One module's constants, loaded onto a device once for any number of stacks.

    Args:
        offset: ADU, (cell, ss, fs). Without it, stacks are only cast.
        dtype: float32 or float16. float16 saturates at 65504, and holds whole numbers exactly up to 2048.
        zero_is_256: For readouts that store 256 as 0.
    """

    def __init__(
        self,
        offset: Array | None = None,
        *,
        dtype: Any = "float32",
        zero_is_256: bool = False,
        device: DeviceChoice = "auto",
    ) -> None:
        self.device = resolve_device(device, offset)
        self.dtype = np.dtype(dtype)
        if self.dtype not in (np.float32, np.float16):
            raise InputError(f"dtype: expected float32 or float16, not {self.dtype}")
        self._xp = array_module(self.device)
        self._kernels = import_module(f"wavemake.detector.kernels.{self.device}")
        self._zero_value = np.float32(256 if zero_is_256 else 0)
        self._offset = None
        if offset is not None:
            if offset.ndim != 3:
                raise InputError(f"offset: expected (cell, ss, fs), got shape {offset.shape}")
            self._frame_shape, cells = offset.shape[1:], len(offset)
            table = self._xp.full((cells + 1, self._padded(offset[0].size)), np.nan, np.float32)
            table[:cells, : offset[0].size] = to_device(offset, self.device, np.float32).reshape(cells, -1)
            table[self._xp.isinf(table)] = np.nan
            usable = ~to_host(self._xp.isnan(table).all(axis=1))
            self._row_of_cell = np.where(usable, np.arange(cells + 1), cells).astype(np.min_scalar_type(cells))
            self._offset = table.ravel()

    def correct(
        self,
        raw: Array,
        cell_id: ArrayLike,
        *,
        keep: ArrayLike | slice | None = None,
        previews: Collection[Stage] = (),
        preview_frame: int = 0,
        out: Array | None = None,
    ) -> CorrectedStack:
        """Subtract from each kept frame the offsets of its recorded cell. On a GPU this returns without waiting.

        Args:
            raw: uint16, (frame, ss, fs) or (frame, 1, ss, fs). Several trains may be stacked.
            cell_id: The recorded cell of every frame of `raw`, kept or not.
            keep: The frames to keep, as indices, a slice or a boolean mask.
            previews: Which stages to make previews of.
            preview_frame: The position among the kept frames of the one that is shown.
            out: A C-contiguous (kept frame, ss, fs) array on the corrector's device, to write to.

        A frame whose cell has no constants is NaN. It is an error if no frame has any.
        """
        shape, cell_id = self._checked_shape(raw), to_host(cell_id).reshape(-1)
        if cell_id.size != len(raw) or cell_id.dtype.kind not in "iu":
            raise InputError(f"cell_id: expected {len(raw)} integers, got {cell_id.size} of {cell_id.dtype}")
        kept = _kept_frames(keep, len(raw))
        frames, has_constants = self._frames(raw, kept, cell_id[kept])
        if out is None:
            out = self._xp.empty((kept.size, *shape), self.dtype)
        elif (out.shape, out.dtype, is_on_gpu(out)) != ((kept.size, *shape), self.dtype, self.device == "gpu"):
            raise InputError(f"out: expected a {self.dtype} array of shape {(kept.size, *shape)} on the {self.device}")
        direct = out.flags.c_contiguous and self._is_aligned(out)
        written = out if direct else self._xp.empty((kept.size, frames.pixels), self.dtype)
        output = Output(written.ravel(), None, None)
        if self.dtype == np.float16:
            output = Output(None, written.view(np.uint16).ravel(), self._xp.zeros(1, np.int64))

        made: dict[Stage, Previews] = {}
        sums = brightest = None
        if previews:
            if not set(previews) <= {"raw", "corrected"}:
                raise InputError(f"previews: expected a list of 'raw' or 'corrected', got {previews!r}")
            if not 0 <= preview_frame < kept.size:
                raise InputError(f"preview_frame: {preview_frame} is not among the {kept.size} kept frames")
            sums, brightest = self._xp.empty(kept.size, np.float64), self._xp.empty(1, np.int64)
            shown = brightest, int(preview_frame)
            corrected = self._with_previews(frames, output, sums, shown, shape)
            if "corrected" in previews:
                made["corrected"] = corrected
            if "raw" in previews:
                as_read = frames._replace(offset=None, zero_value=np.float32(0))
                made["raw"] = self._with_previews(as_read, Output(None, None, None), None, shown, shape)
        else:
            self._kernels.correct(frames, output, None)
        if not direct:
            out[...] = _unpadded(written, frames.pixels, shape)
        return CorrectedStack(out, cell_id[kept], has_constants, output.saturated, made, sums, brightest)

    def has_constants(self, cell_id: np.ndarray) -> np.ndarray:
        return np.full(cell_id.shape, True) if self._offset is None else self._rows(cell_id) < self._row_of_cell[-1]

    def _rows(self, cell_id: np.ndarray) -> np.ndarray:
        return self._row_of_cell[np.minimum(cell_id.astype(np.uint64), self._row_of_cell.size - 1)]

    def _checked_shape(self, raw: Array) -> tuple[int, int]:
        if raw.dtype != np.uint16 or not (raw.ndim == 3 or (raw.ndim == 4 and raw.shape[1] == 1)) or not raw.size:
            raise InputError(f"raw: expected uint16 (frame, ss, fs), got {raw.dtype} of shape {raw.shape}")
        if self._offset is not None and raw.shape[-2:] != self._frame_shape:
            raise InputError(f"raw: frames are {raw.shape[-2:]}, but the offsets are for {self._frame_shape}")
        return raw.shape[-2:]

    def _frames(self, raw: Array, kept: np.ndarray, cells: np.ndarray) -> tuple[Frames, np.ndarray]:
        rows, blank_row = np.zeros(kept.size, np.uint8), -1
        if self._offset is not None:
            rows, blank_row = self._rows(cells), self._row_of_cell.size - 1
        has_constants = rows != blank_row
        if not has_constants.any():
            raise InputError(f"no frame has constants: their cells are {cells.min()} to {cells.max()}")
        words = to_device(raw, self.device)
        pixels = words.size // len(words)
        if not self._is_aligned(words):
            padded = self._xp.zeros((len(words), self._padded(pixels)), np.uint16)
            padded[:, :pixels] = words.reshape(len(words), pixels)
            words, pixels = padded, padded.shape[1]
        table = np.empty((4, kept.size), np.int32)
        order = rows.argsort(kind="stable")
        table[0], table[1], table[2], table[3, order] = kept[order], rows[order], order, np.arange(kept.size)
        frames = Frames(words.ravel(), self._offset, self._zero_value, pixels, kept.size, *table, blank_row)  # type: ignore[call-arg]
        return frames, has_constants

    def _with_previews(
        self, frames: Frames, output: Output, sums: Array | None, shown: tuple[Array, int], shape: tuple[int, int]
    ) -> Previews:
        moments = self._xp.empty(3 * frames.pixels, np.float64)
        images = self._xp.empty(len(PREVIEWS) * frames.pixels, np.float32)
        self._kernels.correct(frames, output, Summary(sums, *shown, moments, images))
        return Previews(_unpadded(images, frames.pixels, shape), _unpadded(moments, frames.pixels, shape))

    def _padded(self, pixels: int) -> int:
        """The GPU moves four pixels at a time."""
        return pixels + -pixels % 4 if self.device == "gpu" else pixels

    def _is_aligned(self, stack: Array) -> bool:
        return self.device == "cpu" or (stack.size // len(stack) % 4 == 0 and stack.data.ptr % 16 == 0)


def _unpadded(images: Array, padded: int, shape: tuple[int, int]) -> Array:
    pixels = shape[0] * shape[1]
    return (images if padded == pixels else images.reshape(-1, padded)[:, :pixels]).reshape(-1, *shape)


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
    return kept


def correct_dssc(
    raw: Array,
    cell_id: ArrayLike,
    offset: Array | None = None,
    *,
    keep: ArrayLike | slice | None = None,
    dtype: Any = "float32",
    zero_is_256: bool = False,
    preview_frame: int = 0,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
) -> xr.Dataset:
    """Correct one stack and make all previews. `Corrector` explains the arguments, and is for many stacks.

    CuPy input, or `keep_on_gpu`, gives CuPy results.

    >>> raw = np.array([[[10, 20]], [[30, 40]]], np.uint16)
    >>> offset = np.array([[[1.0, 1.0]], [[5.0, 5.0]]])
    >>> correct_dssc(raw, [1, 0], offset)["data"].values.tolist()
    [[[5.0, 15.0]], [[29.0, 39.0]]]
    """
    corrector = Corrector(offset, dtype=dtype, zero_is_256=zero_is_256, device=resolve_device(device, raw, offset))
    stack = corrector.correct(raw, cell_id, keep=keep, previews=("raw", "corrected"), preview_frame=preview_frame)
    return stack.to_xarray(keep_on_gpu=keep_on_gpu or is_on_gpu(raw))
