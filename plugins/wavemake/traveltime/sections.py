"""Planes through a stored field, at a cost that does not grow with the grid."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from wavemake.core.excerpts import thinned

_MOST_NODES_A_SIDE = 600
_MOST_BYTES = 2**27
_LEAST_LEVELS = 64


def _levels_to_read(field: xr.DataArray) -> np.ndarray:
    """Chunks hold whole levels, so an upright section reads all of each level that it shows."""
    depth = field.shape[0]
    most = _MOST_NODES_A_SIDE if field.nbytes <= _MOST_BYTES else _LEAST_LEVELS
    return np.linspace(0, depth - 1, min(depth, most)).round().astype(int)


def sections(field: xr.DataArray, node: Sequence[int]) -> dict[int, xr.DataArray]:
    """The planes through a node that have an area, by the axis that each lies across."""
    rows, columns = (thinned(size, _MOST_NODES_A_SIDE) for size in field.shape[1:])
    cuts: dict[int, tuple[int | slice, int | slice]] = {1: (node[1], columns), 2: (rows, node[2]), 0: (rows, columns)}
    wanted = [across for across in cuts if min(np.delete(field.shape, across)) > 1]
    found = {0: field[node[0], rows, columns].load()} if 0 in wanted else {}
    levels, parts = _levels_to_read(field), {across: list[np.ndarray]() for across in wanted if across}
    per_chunk = field.encoding.get("chunks", field.shape)[-3]
    for _, group in itertools.groupby(levels if parts else [], lambda level: level // per_chunk):
        slab = field.variable[list(group)].values
        for across, lines in parts.items():
            lines.append(slab[:, *cuts[across]].copy())  # a view would keep the slab
    found |= {a: field[levels, *cuts[a]].copy(deep=False, data=np.concatenate(lines)) for a, lines in parts.items()}
    return {across: found[across] for across in wanted}


def some_values(field: xr.DataArray) -> tuple[np.ndarray, str]:
    """The values of all levels or of a few, and what a label must add about that."""
    count = max(_MOST_BYTES // 16 // (field.dtype.itemsize * math.prod(field.shape[1:])), 3)
    if count >= field.shape[0]:
        return field.values, ""
    return field[np.linspace(0, field.shape[0] - 1, count).round().astype(int)].values, " (sampled)"
