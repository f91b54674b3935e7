"""One field from seeds. The plainest case has a faster scheme of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wavemake.core.device import Array, Device, array_module, kernels_for, require_memory, to_device
from wavemake.traveltime.grid import describe_shape, flat_index
from wavemake.traveltime.kernels.plain import Plain
from wavemake.traveltime.kernels.tile import layout_of, tiles_near
from wavemake.traveltime.medium import Medium, check_speeds
from wavemake.traveltime.solver import Solver
from wavemake.traveltime.sources import Seeds, check_off_walls


def seeded_times[T](
    medium: Medium, phase: str, seeds: Seeds, device: Device, order: int, dtype: Any, wrap: Callable[[Array], T]
) -> T:
    """`wrap` of the times on the device. It may be called while a GPU still works on them."""
    grid = medium.grid
    if order != 1 or grid.spherical or medium.anisotropy or seeds.times.any() or np.dtype(dtype) != np.float32:
        return wrap(Solver(medium, phase, device, order=order, dtype=dtype).solve([seeds]).into_times()[0])
    require_memory(8 * grid.size, device, f"a grid of {describe_shape(grid.shape)}")
    speed, time = to_device(medium.speed(phase), device, np.float32), array_module(device).empty(grid.shape, np.float32)
    steps, layout, nodes = np.abs(grid.steps_km(0, 0)), layout_of(grid.shape), flat_index(seeds.nodes, grid.shape)
    wz, wy, wx = ((steps.min() / steps) ** 2).astype(np.float32)
    plain = Plain(time.ravel(), layout, speed.ravel(), np.float32(1 / steps.min()), (wz, wy, wx))
    finish = kernels_for("wavemake.traveltime", device).spread(plain, nodes, tiles_near(nodes, layout))
    result = wrap(time)
    if not finish():
        check_speeds(speed)
        check_off_walls(seeds.nodes, speed)
    return result
