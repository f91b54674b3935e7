"""NonLinLoc grids: a text header, and bare values in (x, y, z) order."""

import math
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, reading
from wavemake.core.text import read_text
from wavemake.traveltime.grid import Grid

_KINDS = ("VELOCITY", "VELOCITY_METERS", "SLOWNESS", "SLOW2", "SLOW_LEN")


def read_model(path: Path) -> tuple[Grid, np.ndarray, str]:
    """The grid of nodes, the speed in km/s of the cell after each node, and the line that names the projection."""
    lines = [line for line in read_text(path.with_suffix(".hdr")).splitlines() if line.strip()]
    with reading(path, "a NonLinLoc grid"):
        words = lines[0].upper().split()
        counts, origin, steps = [int(n) for n in words[:3]], *np.array(words[3:9], float).reshape(2, 3)
        if words[9] not in _KINDS:
            raise InputError(f"expected a grid of {', '.join(_KINDS)}, found {words[9]}")
        grid = Grid(tuple(counts[::-1]), tuple(origin[::-1].tolist()), tuple(steps[::-1].tolist()))
        dtype, buffer = np.dtype("<f8" if words[10:] == ["DOUBLE"] else "<f4"), path.with_suffix(".buf")
        if (size := buffer.stat().st_size) != math.prod(counts) * dtype.itemsize:
            raise InputError(f"{buffer.name} has {size} bytes, and its header asks for {grid.size * dtype.itemsize}")
        values = np.fromfile(buffer, dtype).reshape(counts).T
    with np.errstate(divide="ignore", invalid="ignore"):  # reported as a faulty speed
        speeds = values, values / 1000, 1 / values, values**-0.5, steps[0] / values
    projection = next((line.strip() for line in lines if line.lstrip().startswith("TRANS")), "TRANSFORM  NONE")
    return grid, speeds[_KINDS.index(words[9])], projection


def write_times(header: Path, grid: Grid, times: np.ndarray, station: str, place: np.ndarray, projection: str) -> None:
    """Writes the `.buf` file beside the header. Nodes that no wave reaches get -1."""
    ascending = tuple(slice(None, None, 1 if step > 0 else -1) for step in grid.steps)
    origin = [positions.min() for positions in grid.coordinates.values()]
    numbers = " ".join(f"{number:.6f}" for number in [*origin[::-1], *np.abs(grid.steps[::-1])])
    where = " ".join(f"{number:.6f}" for number in place[::-1])
    counts = " ".join(map(str, grid.shape[::-1]))
    header.write_text(f"{counts}  {numbers} TIME FLOAT\n{'_'.join(station.split())} {where}\n{projection}\n")
    np.where(np.isfinite(times), times, -1).astype("<f4")[ascending].T.tofile(header.with_suffix(".buf"))
