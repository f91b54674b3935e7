"""Reading values on a grid from NRRD and NumPy files."""

import bz2
import gzip
import io
import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from wavemake.core.device import require_memory
from wavemake.core.errors import InputError, reading
from wavemake.traveltime.grid import Grid, check_shape
from wavemake.traveltime.parameters import MAX_AXIS_NODES

_KM_PER_UNIT = {"km": 1, "m": 1e-3, "cm": 1e-5, "mm": 1e-6, "um": 1e-9, "microns": 1e-9}
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "gz": gzip.open, "bzip2": bz2.open, "bz2": bz2.open}
_MOST_SKIPPED = 2**20  # another format's header, before data that is found from the end


@dataclass(frozen=True)
class GridFile:
    values: np.ndarray
    """(z, y, x)."""
    steps_km: np.ndarray | None = None
    """(z, y, x); negative where an axis runs backwards."""
    origin_km: np.ndarray | None = None


def read_grid(path: Path, axes: str | None = None, length_unit: str = "km") -> GridFile:
    """`length_unit` is that of an NRRD file whose header names none."""
    suffix = path.suffix.lower()
    with reading(path, "a NumPy array" if suffix == ".npy" else "NRRD"):
        if suffix == ".npy":
            return GridFile(_as_zyx(np.load(path, mmap_mode="r"), axes))
        if suffix not in (".nrrd", ".nhdr"):
            raise InputError("expected a .nrrd, .nhdr or .npy file")
        with path.open("rb") as file:
            header = nrrd.read_header(file)
            shape = tuple(int(size) for size in header["sizes"][::-1])
            _check_size(shape if len(shape) != 2 else (shape[0], 1, shape[1]))
            is_wide = any(word in str(header["type"]) for word in ("double", "long", "64"))
            most_bytes = (8 if is_wide else 4) * math.prod(shape)
            require_memory(most_bytes, "cpu", "its grid")
            if header["encoding"] in _UNPACKERS:
                values = _unpacked(path, header, file, most_bytes)
            else:
                values = nrrd.read_data(header, file, str(path), index_order="C")
        return GridFile(_as_zyx(values, None), *_placement(header, length_unit))


def _unpacked(path: Path, header: dict[str, Any], file: BinaryIO, most_bytes: int) -> np.ndarray:
    """pynrrd would unpack all there is, however little the header promises."""
    fields = {key.replace(" ", ""): value for key, value in header.items()}
    with (path.parent / fields.pop("datafile")).open("rb") if "datafile" in fields else file as packed:
        for _ in islice(packed, fields.pop("lineskip", 0)):
            pass
        with _UNPACKERS[fields["encoding"]](packed) as stream:
            skipped = fields.pop("byteskip", 0)
            stream.seek(max(skipped, 0))
            content = io.BytesIO(stream.read(most_bytes + (_MOST_SKIPPED if skipped < 0 else 0)))
            has_more = stream.read(1)
    values = nrrd.read_data(fields | {"encoding": "raw", "byteskip": min(skipped, 0)}, content, index_order="C")
    if has_more or content.read(1):
        raise InputError("holds more data than its header's sizes and type describe")
    return values


def _check_size(shape: tuple[int, ...]) -> None:
    check_shape(shape)
    if max(shape) > MAX_AXIS_NODES:
        raise InputError(f"has {max(shape)} nodes on one axis, and the limit is {MAX_AXIS_NODES}")


def _as_zyx(values: np.ndarray, axes: str | None) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        raise InputError(f"expected real numbers, found {values.dtype}")
    axes = axes or {2: "zx", 3: "zyx"}.get(values.ndim)
    if axes is None or len(axes) != values.ndim:
        raise InputError(f"expected the axes {axes or 'zyx or zx'}, found an array of shape {values.shape}")
    axes += "".join(axis for axis in "zyx" if axis not in axes)
    values = np.atleast_3d(values).transpose([axes.index(axis) for axis in "zyx"])
    _check_size(values.shape)
    return values


def _placement(header: dict[str, np.ndarray], length_unit: str) -> tuple[np.ndarray | None, np.ndarray | None]:
    count = len(header["sizes"])
    steps = header.get("spacings")
    if "space directions" in header:
        directions = np.array(header["space directions"], float)
        steps = directions.diagonal()
        if not np.allclose(directions, np.eye(*directions.shape) * steps[:, None], atol=1e-6 * np.abs(steps).max()):
            raise InputError("space directions: the grid is not along x, y and z; resample it")
    if steps is None or np.isnan(steps).all():
        return None, None
    if not np.all(np.isfinite(steps) & (steps != 0)):
        raise InputError(f"spacings: expected lengths, found {steps}")
    units = [str(unit).lower() or length_unit for unit in header.get("space units", header.get("units", [""] * count))]
    if unknown := set(units) - set(_KM_PER_UNIT):
        raise InputError(f"space units: expected one of {', '.join(_KM_PER_UNIT)}, found {unknown.pop()!r}")
    scale = np.array([_KM_PER_UNIT[unit] for unit in units[:count]])
    origin = np.nan_to_num(header.get("space origin", header.get("axis mins", np.zeros(count))))[:count]
    steps, origin = (steps * scale)[::-1], (origin * scale)[::-1]
    return (steps, origin) if count == 3 else (np.insert(steps, 1, abs(steps[1])), np.insert(origin, 1, 0))


def write_nrrd(path: Path, values: np.ndarray, grid: Grid, content: str) -> None:
    header = {
        "space dimension": 3,
        "space directions": np.diag(grid.steps[::-1]),
        "space origin": np.array(grid.origin[::-1]),
        "space units": list(grid.units[::-1]),
        "kinds": ["domain"] * 3,
        "content": content,
        "encoding": "raw",
    }
    nrrd.write(str(path), values, header, index_order="C")
