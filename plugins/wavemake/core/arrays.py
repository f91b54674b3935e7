"""Checked, unchangeable arrays for the objects that cache what they derive."""

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError


def finite_array(name: str, values: ArrayLike, *shape: int | None) -> np.ndarray:
    """A read-only float64 copy of the given shape, in which None is any length but 0."""
    array = np.array(values, np.float64, order="C")
    if array.ndim != len(shape) or any(size not in (None, n) for size, n in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("n" if size is None else str(size) for size in shape)
        raise InputError(f"{name}: expected shape ({wanted}), got {array.shape}")
    if not array.size:
        raise InputError(f"{name}: is empty; supply at least one value")
    if not np.isfinite(array).all():
        raise InputError(f"{name}: holds NaN or infinity")
    array.flags.writeable = False
    return array
