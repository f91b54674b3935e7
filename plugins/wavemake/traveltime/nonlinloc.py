"""NonLinLoc grids: a text header, and bare values in (x, y, z) order."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from wavemake.core.device import require_memory
from wavemake.core.errors import InputError, about, reading
from wavemake.core.number_tables import rows_in
from wavemake.core.text import read_text
from wavemake.core.words import as_word
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.parameters import MAX_AXIS_NODES

_SPEED_FROM: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "VELOCITY": lambda values, step: values,
    "VELOCITY_METERS": lambda values, step: values / 1000,
    "SLOWNESS": lambda values, step: 1 / values,
    "SLOW2": lambda values, step: values**-0.5,
    "SLOW_LEN": lambda values, step: np.float64(step) / values,
}


def read_model(path: Path) -> tuple[Grid, np.ndarray, str]:
    """The grid of nodes, the speed in km/s of the cell after each node, and the line that names the projection."""
    header, buffer = _with_suffix(path, ".hdr"), _with_suffix(path, ".buf")
    text = read_text(header, 2**20)
    with about(header):
        grid, kind, dtype = _layout(text)
        projection = _projection(text)
    with reading(path, "a NonLinLoc grid"):
        if (size := buffer.stat().st_size) != grid.size * dtype.itemsize:
            raise InputError(f"{buffer.name} has {size} bytes, and its header asks for {grid.size * dtype.itemsize}")
        require_memory(2 * size, "cpu", "reading it")
        values = np.fromfile(buffer, dtype).reshape(grid.shape[::-1]).T
    with np.errstate(all="ignore"):  # reported as a faulty speed
        return grid, _SPEED_FROM[kind](values, grid.steps[2]), projection


def _with_suffix(path: Path, suffix: str) -> Path:
    spellings = [path] if path.suffix.lower() == suffix else [path.with_suffix(s) for s in (suffix, suffix.upper())]
    return next(filter(Path.exists, spellings), spellings[0])


def _layout(text: str) -> tuple[Grid, str, np.dtype]:
    table = rows_in(text, 11)
    first = table.rows(np.arange(len(table)) == 0)
    counts, origin, steps = np.reshape([first.numbers(column) for column in range(9)], (3, 3))[:, ::-1].tolist()
    kind, precision = first[9][0].upper(), first[10][0].upper()
    are_counts = all(count % 1 == 0 and 1 <= count <= MAX_AXIS_NODES for count in counts)
    first.require([are_counts], f"expected three counts of nodes, from 1 to {MAX_AXIS_NODES}")
    first.require([min(steps) > 0], "expected positive steps in columns 7 to 9")
    first.require([kind in _SPEED_FROM], f"expected a grid of {', '.join(_SPEED_FROM)}", 9)
    first.require([precision in ("", "FLOAT", "DOUBLE")], "expected FLOAT or DOUBLE", 10)
    with about(f"line {first.lines[0]}"):
        grid = Grid(tuple(map(int, counts)), tuple(origin), tuple(steps))
    return grid, kind, np.dtype("<f8" if precision == "DOUBLE" else "<f4")


def _projection(text: str) -> str:
    line = re.search(r"(?im)^[ \t]*+(TRANS(?:FORM)?\b.*)", text)
    if line and line[1].upper().split()[1:2] == ["GLOBAL"]:
        number = text.count("\n", 0, line.start()) + 1
        raise InputError(f"line {number}: a GLOBAL grid is in degrees; supply one in km, or the model as NetCDF")
    return line[1].strip() if line else "TRANSFORM  NONE"


def write_times(header: Path, grid: Grid, times: np.ndarray, station: str, place: np.ndarray, projection: str) -> None:
    """Writes the `.buf` file beside the header. Nodes that no wave reaches get -1."""
    ascending = tuple(slice(None, None, 1 if step > 0 else -1) for step in grid.steps)
    origin = [positions.min() for positions in grid.coordinates.values()]
    numbers = " ".join(f"{number:.6f}" for number in [*origin[::-1], *np.abs(grid.steps[::-1])])
    where = " ".join(f"{number:.6f}" for number in place[::-1])
    counts = " ".join(map(str, grid.shape[::-1]))
    header.write_text(f"{counts}  {numbers} TIME FLOAT\n{as_word(station)} {where}\n{projection}\n", "utf-8")
    np.where(np.isfinite(times), times, -1).astype("<f4")[ascending].T.tofile(header.with_suffix(".buf"))
