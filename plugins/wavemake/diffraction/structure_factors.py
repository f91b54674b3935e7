"""Structure-factor amplitudes for each reflection and energy channel."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError

MAX_BOX = 2**28
MAX_AMPLITUDES = 2 * 10**9


class StructureFactors:
    """Amplitudes in P1, with Friedel mates apart. Each device loads them once, so reuse the object.

    Args:
        hkl: (reflection, 3).
        amplitude: In electrons; (reflection, channel), or (reflection,) to serve every channel.
        default_F: The amplitude of every reflection that is not listed.
        lookup: `tricubic` interpolates between reflections, for crystals of one or two cells.
    """

    def __init__(
        self,
        hkl: ArrayLike,
        amplitude: ArrayLike,
        *,
        default_F: float = 0.0,
        lookup: Literal["nearest", "tricubic"] = "nearest",
    ) -> None:
        self.hkl, values = np.asarray(hkl), np.asarray(amplitude)
        if self.hkl.ndim != 2 or self.hkl.shape[1] != 3 or not self.hkl.size or self.hkl.dtype.kind not in "iu":
            raise InputError(f"hkl: expected whole numbers (reflection, 3), got {self.hkl.dtype} {self.hkl.shape}")
        if values.ndim not in (1, 2) or len(values) != len(self.hkl) or not values.size or values.dtype.kind == "c":
            raise InputError(f"amplitude: expected {len(self.hkl)} real rows, got {values.dtype} {values.shape}")
        if not (np.isfinite([values.min(), values.max(), default_F]).all()):
            raise InputError("amplitude: holds NaN or infinity")
        if lookup not in ("nearest", "tricubic"):
            raise InputError(f"lookup: expected nearest or tricubic, not {lookup!r}")
        if values.size > MAX_AMPLITUDES:
            raise InputError(f"amplitude: {values.shape} are more than the limit of 2e9")
        self.amplitude = values.reshape(len(values), -1)
        self.default_F, self.lookup = float(default_F), lookup
        self.hkl_min = self.hkl.min(axis=0).astype(np.int64)
        self.box_shape = tuple((self.hkl.max(axis=0) - self.hkl_min + 1).tolist())
        if math.prod(self.box_shape) > MAX_BOX:
            raise InputError(f"hkl: the indices span {self.box_shape}, more than the limit of 2^28 reflections")

    @classmethod
    def from_box(
        cls,
        amplitude: ArrayLike,
        hkl_min: ArrayLike,
        *,
        default_F: float = 0.0,
        lookup: Literal["nearest", "tricubic"] = "nearest",
    ) -> Self:
        """From a dense array (channel, h, k, l) whose first element is the reflection `hkl_min`."""
        box = np.asarray(amplitude)
        if box.ndim != 4:
            raise InputError(f"amplitude: expected (channel, h, k, l), got shape {box.shape}")
        hkl = np.indices(box.shape[1:]).reshape(3, -1).T + np.asarray(hkl_min)
        return cls(hkl, box.reshape(len(box), -1).T, default_F=default_F, lookup=lookup)

    @classmethod
    def from_xarray(cls, dataset: Any, **options: Any) -> Self:
        """From `read_structure`'s result, or an opened store of amplitudes."""
        return cls(np.stack([dataset[index].values for index in "hkl"], axis=1), dataset["amplitude"].values, **options)

    @property
    def channels(self) -> int:
        return self.amplitude.shape[1]


def check_table_size(reflections: float, channels: int) -> None:
    if reflections > MAX_BOX / 4 or reflections * channels > MAX_AMPLITUDES:
        raise InputError(
            f"about {reflections:.3g} reflections on {channels} channels are more than the limit of 2^26 reflections "
            "and 2e9 amplitudes; raise dmin_A or use fewer channels"
        )
