"""Raw frames and their encoding in the form that the kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, array_module, to_device, to_host
from wavemake.core.errors import InputError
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
