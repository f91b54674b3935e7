"""What a correction returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from wavemake.core.device import Array, to_host
from wavemake.detector.flags import Flag
from wavemake.detector.kernels.moments import PREVIEWS

Step = Literal["raw", "corrected"]


class Previews(NamedTuple):
    """Images of a stack, skipping blanked pixels, and the moments from which stacks can be merged."""

    images: Array
    """float32 (5, ss, fs): the chosen frame, the brightest frame, mean, sum and standard deviation."""
    moments: Array
    """float64 (3, ss, fs): the count, the mean, and the sum of squared differences from it."""


@dataclass
class CorrectedStack:
    """Arrays stay on the device that made them, where they may still be in progress. What was not asked for is None."""

    data: Array
    cell_id: np.ndarray
    has_constants: np.ndarray
    units: str = "ADU"
    clipped: Array = None
    """Unless the type is float32: one element, the number of values that it could not hold."""
    mask: Array = None
    stage: Array = None
    """3 where the word names no stage."""
    previews: dict[Step, Previews] = field(default_factory=dict)
    frame_sum: Array = None
    """With previews. NaN for a frame that is wholly blank."""
    frame_counts: Array = None
    """With previews: (frame, 2), the lit and the blanked pixels."""
    brightest: Array = None
    """With previews: one element, the position of the frame with the largest sum."""

    def to_xarray(self, *, keep_on_gpu: bool = False) -> xr.Dataset:
        def variable(dims: Any, values: Array, units: str = "1") -> xr.Variable:
            return xr.Variable(dims, values if keep_on_gpu else to_host(values), {"units": units})

        stacks = {"data": self.units, "mask": "1", "stage": "1"}
        variables = {
            name: variable(("frame", "ss", "fs"), getattr(self, name), units)
            for name, units in stacks.items()
            if getattr(self, name) is not None
        }
        variables["frame_flags"] = variable("frame", ~self.has_constants * np.uint32(Flag.NO_DARK_DATA))
        if self.clipped is not None:
            variables["clipped_values"] = variable((), self.clipped.reshape(()))
        if self.previews:
            variables["frame_sum"] = variable("frame", self.frame_sum, self.units)
            variables["lit_pixels"] = variable("frame", self.frame_counts[:, 0])
            variables["blank_pixels"] = variable("frame", self.frame_counts[:, 1])
            variables["brightest_frame"] = variable((), self.brightest.reshape(()))
        for step, previews in self.previews.items():
            for name, image in zip(PREVIEWS, previews.images, strict=True):
                variables[f"{step}_{name}"] = variable(("ss", "fs"), image, "ADU" if step == "raw" else self.units)
        return xr.Dataset(variables, {"cell": variable("frame", self.cell_id)})
