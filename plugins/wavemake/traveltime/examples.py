"""The demo's speed model."""

from pathlib import Path

import numpy as np

from wavemake.traveltime.grid import Grid
from wavemake.traveltime.grid_files import write_nrrd


def write_example_model(path: Path) -> None:
    """Folded sediments that speed up with depth, a fast salt dome, and a cavity that no wave crosses."""
    step = 0.1
    z, y, x = (step * axis for axis in np.ogrid[:51, :81, :121])
    layer = np.floor(z + 0.25 * np.sin(0.9 * x) * np.cos(0.5 * y) + 0.3)
    speed = 1.8 + 0.15 * z + 0.35 * layer
    speed[((x - 7.5) / 1.6) ** 2 + ((y - 4) / 2) ** 2 + ((z - 5) / 4) ** 4 < 1] = 5.5
    speed[(x - 4) ** 2 + ((y - 4) / 2) ** 2 + (z - 1.8) ** 2 < 0.4] = 0
    write_nrrd(path, speed.astype(np.float32), Grid(speed.shape, (0, 0, 0), (step,) * 3), "speed in km/s")
