"""The options of a correction."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from wavemake.core.errors import InputError
from wavemake.core.parameters import Count, Parameters, Positive, unknown_name
from wavemake.detector.flags import NO_DATA, Flag
from wavemake.detector.models import Model


class CommonMode(Parameters):
    """Subtract from each block's stage-0 pixels the shift that they share, after the offset and before the gain."""

    method: Literal["median", "mean"] = "median"
    """`mean` is AGIPD's four rounds over the pixels near 0; it is unchecked against the facility."""
    block: tuple[Count, Count] | None = None
    """Pixels (ss, fs); by default one chip."""
    limit_adu: Positive = 30
    """The median is subtracted if it is smaller than this. The mean is taken over values within this of 0."""
    min_pixels: Count | None = None
    """Blocks with fewer usable pixels are left alone. By default 15% of the block."""


class Correction(Parameters):
    """Gain stage, offset, common mode, gain, mask, seams, photons and cast, in this order."""

    dtype: Literal["float32", "float16", "int32", "int16", "uint16", "uint8"] = "float32"
    """All but float32 round to even, saturate, and count what they saturated."""
    fill: float | None = None
    """For blanked pixels. By default NaN, a signed type's least value or an unsigned type's largest."""
    keep_flags: list[str] = []
    """Names of the flags that do not blank a pixel. By default every flag does."""
    mask_double_pixels: bool = False
    """Flag the pixels of double area at chip edges as NON_STANDARD_SIZE."""
    saturation_adu: Annotated[int, Field(ge=0, le=65535)] | None = None
    """The signal in the last stage that is flagged VALUE_OUT_OF_RANGE. JUNGFRAU's is known."""
    zero_is_256: bool = False
    """For DSSC readouts that store 256 as 0."""
    fixed_stage: Annotated[int, Field(ge=0, le=2)] | None = None
    """For AGIPD runs at a fixed gain: the stage, whatever the level says."""
    demote_below_adu: Positive | None = None
    """AGIPD: move a pixel down a stage if it is less than this above that stage's offset. Unchecked; 1000 is usual."""
    one_cell_serves_all: bool = False
    """Use constants of a single cell whatever cell was recorded. Unchecked against the facility."""
    common_mode: CommonMode | None = None
    seams: Literal["keep", "mask", "split"] | None = None
    """JUNGFRAU: spread the chips to their true 514 × 1030 spacing. `split` shares double pixels with the gaps."""
    photon: Positive | None = None
    """One photon, in the unit after the gain. Values become whole photons, never negative."""
    lit_threshold: float | None = None
    """A pixel above this, in the final unit, counts as lit."""

    @field_validator("keep_flags")
    @classmethod
    def _are_flags(cls, names: list[str]) -> list[str]:
        for name in names:
            if name.upper() not in Flag.__members__:
                raise ValueError(unknown_name("flag", name, list(Flag.__members__)))
        return [name.upper() for name in names]

    @model_validator(mode="after")
    def _fill_fits(self) -> Self:
        if self.fill is not None and self.dtype != "float32":
            with np.errstate(all="ignore"):
                if float(np.float32(self.fill).astype(self.dtype)) != self.fill:
                    raise ValueError(f"fill: {self.fill:g} is not a value that a corrected {self.dtype} can hold")
        return self

    def check_suits(self, model: Model) -> None:
        only_for = {"zero_is_256": "dssc", "fixed_stage": "agipd", "demote_below_adu": "agipd", "seams": "jungfrau"}
        for name in self.model_dump(exclude_defaults=True).keys() & only_for.keys():
            if only_for[name] != model.name:
                raise InputError(f"{name}: is for {only_for[name]}, not {model.name}")

    @property
    def blanking_bits(self) -> int:
        return NO_DATA & ~sum({int(Flag[name]) for name in self.keep_flags})

    @property
    def fill_value(self) -> float:
        if self.fill is not None or self.dtype.startswith("float"):
            return np.nan if self.fill is None else self.fill
        return np.iinfo(self.dtype).min or np.iinfo(self.dtype).max

    @property
    def limits(self) -> tuple[float, float]:
        """Where values saturate: short of a fill at the end of the range, and exact in float32."""
        if self.dtype.startswith("float"):
            return -65504, 65504
        lowest, highest = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        lowest, highest = lowest + (self.fill_value == lowest), highest - (self.fill_value == highest)
        return max(lowest, 128 - 2**31), min(highest, 2**31 - 128)
