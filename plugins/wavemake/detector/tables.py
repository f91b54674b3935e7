"""Constants and frames in the form that the kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, array_module, to_device, to_host
from wavemake.core.errors import InputError
from wavemake.detector.constants import Constants
from wavemake.detector.correction import Correction
from wavemake.detector.flags import Flag
from wavemake.detector.kernels.pixel import Encoding, Frames, Tables
from wavemake.detector.models import Model

NO_TABLES = Tables(None, None, None, None, None, None, None, None, None, 0, None, None, 0)


def padded_length(pixels: int, device: Device) -> int:
    """The GPU moves four pixels at a time."""
    return pixels + -pixels % 4 if device == "gpu" else pixels


def unpadded(images: Array, padded: int, shape: tuple[int, ...]) -> Array:
    pixels = shape[0] * shape[1]
    return (images if padded == pixels else images.reshape(-1, padded)[:, :pixels]).reshape(-1, *shape)


def encoding_of(model: Model, zero_is_256: bool = False) -> Encoding:
    codes = model.stage_of_code and np.int32(sum(stage << 2 * code for code, stage in enumerate(model.stage_of_code)))
    zero_value = math.nan if model.has_level else 256 if zero_is_256 else 0
    return Encoding(np.int32(model.signal_mask), np.float32(zero_value), np.int32(model.code_shift), codes)


def checked_frame_shape(raw: Array, model: Model) -> tuple[int, int]:
    planes = raw.shape[1] if raw.ndim == 4 else 1 if raw.ndim == 3 else 0
    if raw.dtype != np.uint16 or planes != model.planes or not raw.size:
        layout = "(frame, 2, ss, fs)" if model.has_level else "(frame, ss, fs)"
        raise InputError(f"raw: expected uint16 {layout} for {model.name}, got {raw.dtype} of shape {raw.shape}")
    return raw.shape[-2:]


def checked_cells(cell_id: Any, frames: int) -> np.ndarray:
    cells = to_host(cell_id).reshape(-1)
    if cells.size != frames or cells.dtype.kind not in "iu":
        raise InputError(f"cell_id: expected {frames} integers, got {cells.size} of {cells.dtype}")
    return cells


class FrameOrder(NamedTuple):
    """The fields of `Frames` that follow from the cell ids alone."""

    n_frames: int
    source: Array
    row: Array
    target: Array
    rank: Array
    group_size: int


def order_frames(kept: np.ndarray, rows: np.ndarray, device: Device) -> FrameOrder:
    order = rows.argsort(kind="stable")
    table = np.empty((4, kept.size), np.int32)
    table[0], table[1], table[2], table[3, order] = kept[order], rows[order], order, np.arange(kept.size)
    source, row, target, rank = to_device(table, device)
    return FrameOrder(kept.size, source, row, target, rank, int(table[1].searchsorted(table[1, 0], "right")))


def arrange_frames(raw: Array, order: FrameOrder, device: Device) -> Frames:
    words, pixels = to_device(raw, device), raw.shape[-2] * raw.shape[-1]
    planes, padded = words.size // (len(words) * pixels), padded_length(pixels, device)
    if padded != pixels or (device == "gpu" and words.data.ptr % 16):
        aligned = array_module(device).zeros((len(words) * planes, padded), words.dtype)
        aligned[:, :pixels] = words.reshape(-1, pixels)
        words = aligned
    return Frames(words.ravel(), planes * padded, padded, padded - pixels, *order)


class LoadedConstants(NamedTuple):
    tables: Tables
    row_of_cell: np.ndarray
    """Its last entry, the blank row, serves all further cells."""
    frame_shape: tuple[int, int]


def load_constants(
    model: Model, constants: Constants, options: Correction, device: Device, with_flags: bool
) -> LoadedConstants:
    """A stage at a time, so that no more than one spare plane is in memory."""
    xp, (_, cells, height, width) = array_module(device), constants.offset.shape
    stages, pixels = _stages_used(model, constants, options), height * width

    def table(source: Any, planes: Any, dtype: Any, blank: Any) -> Array:
        result = xp.empty((len(planes), cells + 1, padded_length(pixels, device)), dtype)
        result[:, cells] = result[:, :, pixels:] = blank
        for position, plane in enumerate(planes):
            values = source(plane)
            scalar = not getattr(values, "shape", ())
            result[position, :cells, :pixels] = values if scalar else to_device(values, device).reshape(cells, pixels)
        return result

    offset = table(constants.offset.__getitem__, stages, np.float32, np.nan)
    usable = to_host(xp.stack([xp.isfinite(plane).any(axis=1) for plane in offset]).any(axis=0))
    bad = table(lambda _: 0, stages, np.uint32, Flag.NO_DARK_DATA) if with_flags else None

    def flag(position: int, flags: Array) -> None:
        flags = flags.reshape(-1, pixels)
        blanked = flags & np.uint32(options.blanking_bits) != 0
        xp.copyto(offset[position, :cells, :pixels], np.float32(np.nan), where=blanked)
        if bad is not None:
            bad[position, :cells, :pixels] |= flags

    def require_finite(position: int, values: Array, reason: Flag) -> None:
        faulty = ~xp.isfinite(values).reshape(cells, pixels)
        if faulty.any():
            xp.copyto(offset[position, :cells, :pixels], np.float32(np.nan), where=faulty)
            flag(position, faulty * np.uint32(reason))

    gain = threshold = bias = None
    if constants.gain is not None:
        gain = table(constants.gain.__getitem__, stages, np.float32, 1)
    if constants.bias is not None and 1 in stages and len(stages) > 1:
        bias = table(lambda _: constants.bias[:], [0], np.float32, 0)
    for position, stage in enumerate(stages):
        require_finite(position, offset[position, :cells, :pixels], Flag.NO_DARK_DATA)
        if gain is not None:
            require_finite(position, gain[position, :cells, :pixels], Flag.FF_GAIN_EVAL_ERROR)
        if constants.bias is not None and stage == 1 and bias is None and gain is not None:
            offset[0, :cells, :pixels] -= (
                to_device(constants.bias[:], device).reshape(cells, -1) / gain[0, :cells, :pixels]
            )
        if constants.bad is not None:
            flag(position, to_device(constants.bad[stage], device, np.uint32))
        if options.mask_double_pixels or options.seams == "mask":
            flag(position, to_device(_double_pixel_flags(model, (height, width)), device))
    if model.has_level and len(stages) > 1:

        def whole_levels(edge: int) -> Array:
            levels = to_device(constants.threshold[edge], device, np.float32)
            for position in range(len(stages)):
                require_finite(position, levels, Flag.GAIN_THRESHOLDING_ERROR)
            return xp.nan_to_num(levels).clip(0, 65535)  # a whole level is above a threshold if it is above its floor

        threshold = table(whole_levels, [0, 1], np.uint16, 65535)

    saturated = model.saturated_signal if options.saturation_adu is None else options.saturation_adu
    staged = len(stages) > 1
    flat: list[Any] = [None if planes is None else planes.ravel() for planes in (offset, gain, threshold, bias, bad)]
    tables = NO_TABLES._replace(
        **dict(zip(("offset", "gain", "threshold", "bias", "bad"), flat, strict=True)),
        stage_stride=offset[0].size if staged else None,
        reads_all_stages=1 if staged and device == "cpu" else None,
        demote_below=np.float32(options.demote_below_adu) if options.demote_below_adu and staged else None,
        saturated=None if saturated is None else np.float32(saturated),
        blanks_saturated=int(bool(options.blanking_bits & Flag.VALUE_OUT_OF_RANGE)),
    )
    rows = np.where(usable, np.arange(cells + 1), cells).astype(np.min_scalar_type(cells))
    return LoadedConstants(tables, rows, (height, width))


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
