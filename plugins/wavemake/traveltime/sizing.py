"""How much memory a solve takes, and how many sources share one."""

from typing import Any

import numpy as np

from wavemake.core.device import Device, require_memory
from wavemake.traveltime.grid import Grid, describe_shape

# A GPU needs many sources' wavefronts to fill it. A CPU gains only where grids are small, and must stay in cache.
_NODES_IN_A_BATCH = {"cpu": 2**17, "gpu": 2**25}
NODES_KEPT = {"cpu": 2**26, "gpu": 2**28}
"""The most that a worker holds of fields that will be read again."""
ADJOINT_ARRAYS = 44
"""What a gradient takes for each source, at most, beside the solve."""


def batch_size(grid: Grid, device: Device, for_adjoint: bool = False) -> int:
    return min(max(_NODES_IN_A_BATCH[device] // (grid.size * (2 if for_adjoint else 1)), 1), 256)


def require_room(grid: Grid, anisotropic: bool, dtype: Any, device: Device, further_arrays: int = 0) -> None:
    """One source needs the model, its own speeds, and its field."""
    arrays = 3 + 3 * anisotropic + further_arrays
    require_memory(arrays * np.dtype(dtype).itemsize * grid.size, device, f"a grid of {describe_shape(grid.shape)}")
