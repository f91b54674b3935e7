"""The parameters of a detector's response."""

from typing import Annotated, Literal

from pydantic import Field

from wavemake.core.parameters import Count, Index, NonNegative, Parameters, Positive


class PointSpread(Parameters):
    """Blur within each panel."""

    shape: Literal["gauss", "fiber"] = "gauss"
    """`fiber` has the long tails of a fibre-coupled CCD."""
    fwhm_px: Positive
    """Full width at half maximum."""
    radius_px: Annotated[int, Field(ge=1, le=64)] = 5
    """What falls further out is spread evenly over the panel."""


class Noise(Parameters):
    """The chain from expected photons to recorded values, in the order of these keys."""

    flicker: NonNegative = 0
    """Relative RMS change of each pixel's expected photons, anew in each shot."""
    poisson: bool = True
    """Draw whole photons."""
    calibration: NonNegative = 0
    """Relative RMS error of each pixel's gain, the same in every shot."""
    calibration_seed: Index = 0
    """Chooses that pattern of errors."""
    point_spread: PointSpread | None = None
    gain_adu: Positive = 1
    """Per photon."""
    offset_adu: float = 0
    """Added to every pixel."""
    readout_adu: NonNegative = 0
    """RMS of the Gaussian read-out noise."""
    dtype: Literal["auto", "int32", "float32"] = "auto"
    """int32 rounds and saturates. `auto` is int32 for plain photon counts or with `saturation_adu`, else float32."""
    saturation_adu: Annotated[Count, Field(lt=2**31)] | None = None
    """The largest int32 value that is recorded."""

    @property
    def is_in_photons(self) -> bool:
        return self.gain_adu == 1 and not self.offset_adu

    @property
    def units(self) -> str:
        return "photons" if self.is_in_photons else "ADU"

    @property
    def recorded_dtype(self) -> str:
        whole = self.poisson and self.is_in_photons and not (self.calibration or self.point_spread or self.readout_adu)
        return self.dtype if self.dtype != "auto" else "int32" if whole or self.saturation_adu else "float32"
