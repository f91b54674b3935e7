"""Checked, unchangeable arrays for the objects that cache what they derive."""

import math

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError


def finite_array(name: str, values: ArrayLike, *shape: int | None) -> np.ndarray:
    """A read-only float64 copy of the given shape, whose first length may be None for any but 0."""
    array = np.array(values, np.float64, order="C")
    if array.shape[1:] != shape[1:] or not array.ndim or shape[0] not in (None, len(array)):
        wanted = ", ".join("n" if size is None else str(size) for size in shape)
        raise InputError(f"{name}: expected shape ({wanted}), got {array.shape}")
    if not array.size:
        raise InputError(f"{name}: is empty; supply at least one value")
    if not np.vdot(array, array) < math.inf:  # the quickest test; some of these are made for every shot
        raise InputError(f"{name}: holds NaN or infinity")
    array.setflags(write=False)
    return array
