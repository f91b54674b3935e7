"""From dark frames to offsets, noise, thresholds and flags."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from wavemake.core.device import Array, Device, DeviceChoice, array_module, kernels_for, resolve_device, to_host
from wavemake.core.errors import InputError
from wavemake.detector.flags import Flag
from wavemake.detector.kernels.darks import DarkSums
from wavemake.detector.models import Model, model_named
from wavemake.detector.parameters import DarkLimits
from wavemake.detector.tables import (
    arrange_frames,
    checked_cells,
    checked_frame_shape,
    encoding_of,
    order_frames,
    padded_length,
)

_SIGMA_PER_MAD = 1.4826


class DarkAccumulator:
    """Exact sums for one stage and a range of cells, to which any number of stacks can be added."""

    def __init__(self, model: Model, stage: int, cells: range, shape: tuple[int, int], device: Device) -> None:
        self._model, self._cells, self._shape, self._device = model, cells, shape, device
        self._pixels = shape[0] * shape[1]
        layout = (5 if model.has_level else 3, len(cells), padded_length(self._pixels, device))
        self._sums = array_module(device).zeros(layout, np.int64)
        self._darks = DarkSums(self._sums.ravel(), self._sums[0].size, stage, 1 if model.has_level else None)

    def add(self, raw: Array, cell_id: np.ndarray, zero_is_256: bool = False) -> None:
        if checked_frame_shape(raw, self._model) != self._shape:
            raise InputError(f"raw: frames are {raw.shape[-2:]}, but the other darks' are {self._shape}")
        kept = np.flatnonzero((cell_id >= self._cells.start) & (cell_id < self._cells.stop))
        if kept.size:
            order = order_frames(kept, cell_id[kept].astype(int) - self._cells.start, self._device)
            frames = arrange_frames(raw, order, self._device)
            kernels = kernels_for("wavemake.detector", self._device)
            kernels.add_darks(frames, encoding_of(self._model, zero_is_256), self._darks)

    def statistics(self) -> list[np.ndarray]:
        """The signal's mean and deviation, then the level's; float64 (cell, ss, fs), NaN without samples."""
        count, *sums = to_host(self._sums)[..., : self._pixels].reshape(len(self._sums), -1, *self._shape)
        samples, results = np.where(count > 0, count, np.nan), []
        for total, squares in zip(sums[::2], sums[1::2], strict=True):
            # About a whole number near the mean, the sum of squares is still exact and no longer cancels.
            centre = total // np.maximum(count, 1)
            rest = total - centre * count
            variance = (squares - centre * (total + rest)) / samples - (rest / samples) ** 2
            results += [total / samples, np.sqrt(np.maximum(variance, 0))]
        return results


def dark_constants(statistics: Sequence[list[np.ndarray]], limits: DarkLimits) -> dict[str, np.ndarray]:
    """From each stage's `DarkAccumulator.statistics`."""
    offset, noise, *levels = (np.stack(quantity).astype(np.float32) for quantity in zip(*statistics, strict=True))
    bad = np.isnan(offset) * np.uint32(Flag.NO_DARK_DATA)
    for values, bounds, flag in [
        (offset, limits.offset_adu, Flag.OFFSET_OUT_OF_THRESHOLD),
        (noise, limits.noise_adu, Flag.NOISE_OUT_OF_THRESHOLD),
    ]:
        distance = np.abs(values - _median_of_pixels(values))
        outside = distance > limits.sigmas * _SIGMA_PER_MAD * _median_of_pixels(distance)
        if bounds:
            outside |= (values < bounds[0]) | (values > bounds[1])
        bad |= outside * np.uint32(flag)
    if limits.zero_noise_is_bad:
        bad |= (noise == 0) * np.uint32(Flag.DATA_STD_IS_ZERO)
    constants = {"offset": offset, "noise": noise, "bad": bad}
    if levels and len(offset) > 1:
        level, spread = levels
        apart = level[1:] - level[:-1] > limits.level_sigmas * (spread[1:] + spread[:-1]) / 2
        bad |= ~apart.all(axis=0) * np.uint32(Flag.GAIN_THRESHOLDING_ERROR)
        constants["threshold"] = (level[1:] + level[:-1]) / 2
    return constants


def _median_of_pixels(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of cells without samples
        return np.nanmedian(values.reshape(*values.shape[:2], -1), axis=-1)[..., None, None]


def calibrate(
    model: str | Model,
    darks: Sequence[tuple[Array, ArrayLike]],
    *,
    zero_is_256: bool = False,
    device: DeviceChoice = "auto",
    **limits: Any,
) -> xr.Dataset:
    """Constants from (raw, cell_id) for each gain stage, highest gain first. `limits` are the keys of `DarkLimits`."""
    model, bounds = model_named(model), DarkLimits.parse(limits)
    if len(darks) not in (1, model.stages):
        raise InputError(f"darks: expected a stack for each of {model.name}'s {model.stages} stages, got {len(darks)}")
    stacks = [(raw, checked_cells(cells, len(raw))) for raw, cells in darks]
    shape = checked_frame_shape(stacks[0][0], model)
    cells = range(max(int(ids[ids < model.cells].max(initial=0)) for _, ids in stacks) + 1)
    statistics = []
    for stage, (raw, ids) in enumerate(stacks):
        sums = DarkAccumulator(model, stage, cells, shape, resolve_device(device, raw))
        sums.add(raw, ids, zero_is_256)
        statistics.append(sums.statistics())
    return xr.Dataset(
        {
            name: (("edge" if name == "threshold" else "stage", "cell", "ss", "fs"), values, {"units": units})
            for name, values in dark_constants(statistics, bounds).items()
            for units in ["1" if name == "bad" else "ADU"]
        }
    )
