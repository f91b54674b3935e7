"""Correcting arrays of frames."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from wavemake.core import transfers
from wavemake.core.device import Array, Device, DeviceChoice, array_module, is_on_gpu, resolve_device, to_host
from wavemake.core.errors import InputError
from wavemake.detector.constants import Constants
from wavemake.detector.correction import Correction
from wavemake.detector.loading import load_constants
from wavemake.detector.models import Model, model_named
from wavemake.detector.passes import Passes
from wavemake.detector.results import CorrectedStack, Step
from wavemake.detector.seams import SPREAD_SHAPE
from wavemake.detector.tables import FrameOrder, checked_cells, checked_frame_shape, order_frames

_PIPELINE_PARTS = 8


class Corrector:
    """One module's constants, loaded onto a device once for any number of stacks.

    Args:
        model: `dssc`, `agipd`, `lpd` or `jungfrau`.
        constants: Or just DSSC's offsets, (cell, ss, fs). Without any, signals are only cast.
        with_mask, with_stage: Also give each pixel's flags, or its gain stage.
        unscored: (ss, fs) of the result: true at pixels that never count as lit.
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
        unscored: ArrayLike | None = None,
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
        if constants is None and (self.model.stages > 1 or chosen.common_mode):
            raise InputError("constants: are required for a detector with gain stages, and for common mode")
        self._loaded = load_constants(self.model, constants, chosen, self.device, with_mask) if constants else None
        self._unscored = None if unscored is None else to_host(unscored).astype(bool)
        self._passes = Passes(self.model, self._loaded, chosen, (with_mask, with_stage), self._unscored, self.device)
        self._has_labels = with_mask or with_stage
        self._streams: list[Any] = []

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
        if self._loaded and shape != self._loaded.frame_shape:
            raise InputError(f"raw: frames are {shape}, but the constants are for {self._loaded.frame_shape}")
        if self.options.seams and shape != self.model.frame_shape:
            raise InputError(f"seams: need whole modules of {self.model.frame_shape} pixels, not {shape}")
        shape = SPREAD_SHAPE if self.options.seams else shape
        if self._unscored is not None and self._unscored.shape != shape:
            raise InputError(f"unscored: expected an array of shape {shape}, got {self._unscored.shape}")
        kept = _kept_frames(keep, len(raw))
        cells = cells if keep is None else cells[kept]
        rows, blank_row = self._rows(cells)
        stack = CorrectedStack(None, cells, rows != blank_row, self.units)
        if not np.count_nonzero(stack.has_constants):
            raise InputError(f"no frame has constants: their cells are {cells.min()} to {cells.max()}")
        if previews and not set(previews) <= {"raw", "corrected"}:
            raise InputError(f"previews: expected a list of 'raw' or 'corrected', got {previews!r}")
        if not 0 <= preview_frame < kept.size:
            raise InputError(f"preview_frame: {preview_frame} is not among the {kept.size} kept frames")
        to_host_array = False
        if not isinstance(out, bool):
            wanted = (kept.size, *shape)
            if out.shape != wanted or out.dtype != self.dtype or not out.flags.c_contiguous:
                raise InputError(f"out: expected a C-contiguous {self.dtype} array of shape {wanted}")
            if self.device == "cpu" and is_on_gpu(out):
                raise InputError("out: is on the GPU, and this corrector is on the CPU")
            to_host_array = self.device == "gpu" and not is_on_gpu(out)

        if self.device == "cpu" or (is_on_gpu(raw) and not to_host_array):
            self._passes.run(stack, raw, self._order(kept, rows), out, previews, int(preview_frame))
        elif to_host_array and not (previews or self._has_labels or is_on_gpu(raw) or np.any(np.diff(kept) < 0)):
            self._in_parts(stack, raw, kept, rows, out)
        else:
            with transfers.uploading(raw) as words:
                on_gpu = True if to_host_array else out
                self._passes.run(stack, words, self._order(kept, rows), on_gpu, previews, int(preview_frame))
            stack.data = stack.data.get(out=out) if to_host_array else stack.data
        return stack

    def _order(self, kept: np.ndarray, rows: np.ndarray) -> FrameOrder:
        place = None
        if self.device == "gpu":
            cuda = array_module("gpu").cuda
            place = cuda.runtime.getDevice(), cuda.get_current_stream().ptr
        return _remembered_order(kept.tobytes(), rows.tobytes(), rows.dtype, self.device, place)

    def _in_parts(self, stack: CorrectedStack, raw: Any, kept: np.ndarray, rows: np.ndarray, out: Any) -> None:
        """Host to host on several streams, so that the bus carries both ways at once."""
        cupy = array_module("gpu")
        self._streams = self._streams or [cupy.cuda.Stream() for _ in range(3)]
        step, parts = -(-kept.size // _PIPELINE_PARTS), []
        for number, start in enumerate(range(0, kept.size, step)):
            part, span = CorrectedStack(None, stack.cell_id, stack.has_constants), slice(start, start + step)
            source = np.ascontiguousarray(raw[kept[span][0] : kept[span][-1] + 1])
            with self._streams[number % len(self._streams)]:
                words = cupy.empty(source.shape, source.dtype)
                words.set(source)
                self._passes.run(part, words, self._order(kept[span] - kept[span][0], rows[span]), True, (), 0)
                part.data.get(out=out[span], blocking=False)
            parts.append((part, source))
        for stream in self._streams:
            stream.synchronize()
        stack.data = out
        stack.clipped = None if self.dtype == np.float32 else sum(part.clipped for part, _ in parts)


@lru_cache(maxsize=2 * _PIPELINE_PARTS)
def _remembered_order(kept: bytes, rows: bytes, row_type: np.dtype, device: Device, _place: Any) -> FrameOrder:
    """Most trains use the same cells as the one before. `_place` keeps GPUs and streams apart."""
    return order_frames(np.frombuffer(kept, np.int64), np.frombuffer(rows, row_type), device)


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
