"""Opening a finished store as the input of another step."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from wavemake.core.errors import InputError, reading

FORMAT = 1


class Store:
    """Unlike a plain Zarr reader, it reports a missing chunk instead of filling it in."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "a Zarr store"):
            self._group = zarr.open_group(path, mode="r")
            self.attrs: dict[str, Any] = dict(self._group.attrs)
            if "wavemake_format" not in self.attrs:
                raise InputError("is not a store that wavemake made")
            if self.attrs["wavemake_format"] > FORMAT:
                raise InputError(f"has store format {self.attrs['wavemake_format']}, which needs a newer wavemake")

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def array(self, name: str) -> zarr.Array:
        found = self._group.get(name)
        if not isinstance(found, zarr.Array):
            raise InputError(f"{self.path}: has no variable {name!r}; it was made by {self.attrs.get('task')}")
        return found.with_config({"read_missing_chunks": False})

    def read(self, name: str, index: Any = ...) -> np.ndarray:
        array = self.array(name)
        with reading(self.path / name, "a whole Zarr array"):
            return np.asarray(array[index])
