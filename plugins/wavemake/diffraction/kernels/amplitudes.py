"""Looking up structure factors."""

from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import int32, like, within
from wavemake.diffraction.kernels.optics import Vector


class Amplitudes(NamedTuple):
    rows: Pointer
    """For each reflection of a box of indices: its row of `values`, or -1 if it is 0 on every channel."""
    first: tuple[int, int, int]
    shape: tuple[int, int, int]
    default_row: int
    """The row of every reflection outside the box."""
    values: Pointer
    """(row, channel)."""
    channels: int


@shared
def box_index(first: tuple[int, int, int], shape: tuple[int, int, int], hkl: Vector) -> int:
    """A reflection's flat index in a box of indices, or -1."""
    h, k, l = int32(hkl[0]) - first[0], int32(hkl[1]) - first[1], int32(hkl[2]) - first[2]
    inside = within(h, shape[0]) & within(k, shape[1]) & within(l, shape[2])
    return int32((h * shape[1] + k) * shape[2] + l if inside else -1)


@shared
def row_start(table: Amplitudes, hkl: Vector) -> int:
    """Where a reflection's channels start in `table.values`; negative if it is 0 on all of them."""
    index = box_index(table.first, table.shape, hkl)
    return int32((table.rows[index] if index >= 0 else int32(table.default_row)) * table.channels)


@shared
def cubic_weight(node: int, t: Any) -> Any:
    """The Lagrange weight of node -1, 0, 1 or 2 at the point t."""
    if node == -1:
        return -t * (t - 1) * (t - 2) / 6
    if node == 0:
        return (t + 1) * (t - 1) * (t - 2) / 2
    return -(t + 1) * t * (t - 2) / 2 if node == 1 else (t + 1) * t * (t - 1) / 6


@shared
def tricubic(table: Amplitudes, hkl: Vector, offset: Vector, channel: int) -> Any:
    """The amplitude at `hkl + offset`, or that of `hkl` itself within two reflections of the box's edge."""
    inside = True
    for axis in range(3):
        index = np.float64(hkl[axis]) + offset[axis] - table.first[axis]
        inside &= 2 <= index <= table.shape[axis] - 3
    if not inside:
        start = row_start(table, hkl)
        return table.values[start + channel] if start >= 0 else like(table.values, 0)
    below = (offset[0] < 0) * 1.0, (offset[1] < 0) * 1.0, (offset[2] < 0) * 1.0
    total = 0.0
    for h in range(-1, 3):
        for k in range(-1, 3):
            weight = cubic_weight(h, offset[0] + below[0]) * cubic_weight(k, offset[1] + below[1])
            for l in range(-1, 3):
                start = row_start(table, (hkl[0] - below[0] + h, hkl[1] - below[1] + k, hkl[2] - below[2] + l))
                if start >= 0:
                    total += weight * cubic_weight(l, offset[2] + below[2]) * table.values[start + channel]
    return like(table.values, total)
