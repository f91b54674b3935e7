"""One module's calibration constants."""

from dataclasses import dataclass
from typing import Any

from wavemake.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Constants:
    """Each is (stage, cell, ss, fs), or (cell, ss, fs) with one stage. NumPy, CuPy and Zarr arrays will do.

    A corrected value is (signal - offset) × gain. For JUNGFRAU, gain is 1 over the ADU per keV.
    """

    offset: Any
    gain: Any = None
    """May also be one number for each stage. Required with several stages."""
    threshold: Any = None
    """AGIPD's two levels, above which a pixel is in stage 1 and in stage 2."""
    bad: Any = None
    """Flags; 0 is good."""
    bias: Any = None
    """(cell, ss, fs), added in stage 1 after the gain."""

    def __post_init__(self) -> None:
        for name in "offset", "gain", "bad":
            if len(getattr(getattr(self, name), "shape", ())) == 3:
                object.__setattr__(self, name, getattr(self, name)[None])
        shape = getattr(self.offset, "shape", ())
        if len(shape) != 4 or 0 in shape:
            raise InputError(f"offset: expected an array (stage, cell, ss, fs) or (cell, ss, fs), got shape {shape}")
        for name, wanted in {"gain": shape, "bad": shape, "threshold": (2, *shape[1:]), "bias": shape[1:]}.items():
            values = getattr(self, name)
            found = (len(values),) if isinstance(values, list | tuple) else getattr(values, "shape", wanted)
            if tuple(found) != tuple(wanted) and not (name == "gain" and found == shape[:1]):
                raise InputError(f"{name}: expected shape {wanted} to go with the offsets, got {found}")

    @classmethod
    def from_xarray(cls, dataset: Any, **replacements: Any) -> "Constants":
        """From `calibrate`'s result, or one module of an opened store of constants."""
        found = {name: dataset[name].data for name in ("offset", "gain", "threshold", "bad", "bias") if name in dataset}
        return cls(**found | replacements)
