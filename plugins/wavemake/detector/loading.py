"""Constants folded into the tables that the kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, array_module, to_device, to_host
from wavemake.core.errors import InputError
from wavemake.detector.constants import Constants
from wavemake.detector.correction import Correction
from wavemake.detector.flags import Flag
from wavemake.detector.kernels.pixel import NAN, Tables
from wavemake.detector.models import Model
from wavemake.detector.tables import NO_TABLES, padded_length

_BLOCK_PIXELS = 2**21


class LoadedConstants(NamedTuple):
    tables: Tables
    row_of_cell: np.ndarray
    """Its last entry, the blank row, serves all further cells."""
    frame_shape: tuple[int, int]


def load_constants(
    model: Model, constants: Constants, options: Correction, device: Device, with_flags: bool
) -> LoadedConstants:
    xp, (_, cells, height, width) = array_module(device), constants.offset.shape
    stages, pixels = _stages_used(model, constants, options), height * width
    staged = len(stages) > 1
    layouts: dict[str, tuple[Any, ...]] = {"offset": (len(stages), np.float32, np.nan)}
    stage_gain = _stage_gains(constants, stages)
    if constants.gain is not None and stage_gain is None:
        layouts["gain"] = len(stages), np.float32, 1
    if model.has_level and staged:
        layouts["threshold"] = 2, np.uint16, 65535
    if constants.bias is not None and staged:
        layouts["bias"] = 1, np.float32, 0
    if with_flags:
        layouts["bad"] = len(stages), np.uint32, Flag.NO_DARK_DATA
    planes = {}
    for name, (count, dtype, blank) in layouts.items():
        planes[name] = xp.empty((count, cells + 1, padded_length(pixels, device)), dtype)
        planes[name][:, cells] = planes[name][:, :, pixels:] = blank
    double = None
    if options.mask_double_pixels or options.seams == "mask":
        double = to_device(_double_pixel_flags(model, (height, width)).ravel(), device)

    # A few cells at a time: whole planes as temporaries would double the memory, and take longer to allocate.
    usable, step = np.zeros(cells + 1, bool), max(_BLOCK_PIXELS // pixels, 1)
    for start in range(0, cells, step):
        span = slice(start, min(start + step, cells))
        block = _Block({name: table[:, span, :pixels] for name, table in planes.items()}, span, options, device)
        usable[span] = block.fill(constants, stages, double)

    saturated = model.saturated_signal if options.saturation_adu is None else options.saturation_adu
    tables = NO_TABLES._replace(
        **{name: table.ravel() for name, table in planes.items()},
        stage_gain=stage_gain,
        stage_stride=planes["offset"][0].size if staged else None,
        reads_all_stages=1 if staged and device == "cpu" else None,
        demote_below=np.float32(options.demote_below_adu) if options.demote_below_adu and staged else None,
        saturated=None if saturated is None else np.float32(saturated),
        blanks_saturated=int(bool(options.blanking_bits & Flag.VALUE_OUT_OF_RANGE)),
    )
    rows = np.where(usable, np.arange(cells + 1), cells).astype(np.min_scalar_type(cells))
    return LoadedConstants(tables, rows, (height, width))


class _Block:
    """Some cells of every table, each (plane, cell, pixel)."""

    def __init__(self, tables: dict[str, Array], cells: slice, options: Correction, device: Device) -> None:
        self._tables, self._cells, self._device, self._xp = tables, cells, device, array_module(device)
        self._blanking = np.uint32(options.blanking_bits)

    def fill(self, constants: Constants, stages: list[int], double: Array | None) -> np.ndarray:
        """Returns which cells have any offset."""
        tables, cells = self._tables, self._cells
        usable = np.zeros(cells.stop - cells.start, bool)
        if "bad" in tables:
            tables["bad"][...] = 0
        for plane, stage in enumerate(stages):
            offset = tables["offset"][plane]
            offset[...] = self._read(constants.offset[stage, cells])
            usable |= self._require_finite([plane], offset, Flag.NO_DARK_DATA)
            if "gain" in tables:
                gain = tables["gain"][plane]
                gain[...] = self._read(constants.gain[stage, cells])
                self._require_finite([plane], gain, Flag.FF_GAIN_EVAL_ERROR)
            else:
                gain = np.float32(1 if constants.gain is None else float(constants.gain[stage]))
            if stage == 1 and "bias" in tables:
                tables["bias"][0] = self._read(constants.bias[cells])
            elif stage == 1 and constants.bias is not None:
                offset -= self._read(constants.bias[cells]) / gain
            if constants.bad is not None:
                self._flag(plane, self._read(constants.bad[stage, cells], np.uint32))
            if double is not None:
                self._flag(plane, double)
        for edge, table in enumerate(tables.get("threshold", ())):
            levels = self._read(constants.threshold[edge, cells])
            self._require_finite(range(len(stages)), levels, Flag.GAIN_THRESHOLDING_ERROR)
            # A whole level is above a threshold if it is above its floor. These two also take NaN away.
            table[...] = self._xp.fmin(self._xp.fmax(levels, np.float32(0)), np.float32(65535))
        return usable

    def _read(self, values: Array, dtype: Any = np.float32) -> Array:
        return to_device(values, self._device, dtype).reshape(len(values), -1)

    def _flag(self, plane: int, flags: Array) -> None:
        self._xp.copyto(self._tables["offset"][plane], NAN, where=flags & self._blanking != 0)
        if "bad" in self._tables:
            self._tables["bad"][plane] |= flags

    def _require_finite(self, planes: Any, values: Array, reason: Flag) -> np.ndarray:
        """Blanks what is not, whatever the flags to keep. Returns which cells have any finite value."""
        if math.isfinite(values.min()) and math.isfinite(values.max()):
            return np.ones(len(values), bool)
        faulty = ~self._xp.isfinite(values)
        for plane in planes:
            self._xp.copyto(self._tables["offset"][plane], NAN, where=faulty)
            self._flag(plane, faulty * np.uint32(reason))
        return ~to_host(faulty.all(axis=1))


def _stage_gains(constants: Constants, stages: list[int]) -> tuple[Any, Any, Any] | None:
    """Three numbers, if the gain is no table. As one, they would be a third of all that a kernel reads."""
    if constants.gain is None or len(getattr(constants.gain, "shape", ())) > 1:
        return None
    first, second, third = gains = [np.float32(float(constants.gain[stage])) for stage in (stages * 3)[:3]]
    if not np.isfinite(gains).all():
        raise InputError(f"gain: expected a finite number for each stage, got {constants.gain}")
    return first, second, third


def _double_pixel_flags(model: Model, shape: tuple[int, int]) -> np.ndarray:
    if shape != model.frame_shape:
        raise InputError(f"mask_double_pixels: needs whole {model.name} modules of {model.frame_shape} pixels")
    flags = np.zeros(shape, np.uint32)
    flags[list(model.double_rows)] = flags[:, list(model.double_columns)] = Flag.NON_STANDARD_SIZE
    return flags


def _stages_used(model: Model, constants: Constants, options: Correction) -> list[int]:
    given = constants.offset.shape[0]
    if options.fixed_stage is not None:
        return [options.fixed_stage if given > 1 else 0]
    if given != model.stages:
        raise InputError(f"offset: {model.name} has {model.stages} gain stages, but the constants have {given}")
    if given > 1 and constants.gain is None:
        raise InputError(f"gain: is required, because {model.name}'s stages differ in it")
    if model.has_level and constants.threshold is None:
        raise InputError("threshold: is required to find AGIPD's gain stage, unless there is a fixed_stage")
    return list(range(given))
