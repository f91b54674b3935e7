"""Opening a finished store as the input of another step."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavemake.core.errors import InputError, reading

if TYPE_CHECKING:
    import zarr  # imported on use: Snakemake loads this module with every plugin's parameters

    from wavemake.core.store.regions import ArrayFiles

FORMAT = 1


def is_store(path: Path) -> bool:
    metadata = path / "zarr.json"
    return metadata.is_file() and b'"wavemake_format"' in metadata.read_bytes()


class Store:
    """Unlike a plain Zarr reader, it reports a missing chunk instead of filling it in."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        import zarr

        self.path, self._arrays = Path(path), dict[str, "ArrayFiles"]()
        with reading(path, "a Zarr store"):
            self._group = zarr.open_group(path, mode="r")
            self.attrs: dict[str, Any] = dict(self._group.attrs)
            if "wavemake_format" not in self.attrs:
                raise InputError("is not a store that wavemake made")
            if self.attrs["wavemake_format"] > FORMAT:
                raise InputError(f"has store format {self.attrs['wavemake_format']}, which needs a newer wavemake")

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def array(self, name: str) -> "zarr.Array":
        return self.files(name).array

    def files(self, name: str) -> "ArrayFiles":
        import zarr

        from wavemake.core.store.regions import ArrayFiles

        if name not in self._arrays:
            found = self._group.get(name)
            if not isinstance(found, zarr.Array):
                raise InputError(f"{self.path}: has no variable {name!r}; it was made by {self.attrs.get('task')}")
            self._arrays[name] = ArrayFiles(self.path, found)
        return self._arrays[name]

    def read(self, name: str, index: Any = ...) -> np.ndarray:
        files = self.files(name)
        with reading(self.path / name, "a whole Zarr array"):
            return files[index]

    def check_files(self) -> None:
        """Refuse a store that lacks a file. Quick: it reads no data, whose checksums are tested as it is read."""
        for name, array in self._group.arrays():
            folder = self.path / name
            present = set(os.listdir(folder)) if folder.is_dir() else set()
            for file in itertools.chain(["zarr.json"], (file for file, _ in _files(array))):
                if file not in present:
                    raise InputError(f"{folder / file}: is missing, so the store is damaged; make it again")

    def faults(self) -> Iterator[str]:
        """Read everything, and describe each file that is missing or damaged."""
        for name, _ in sorted(self._group.arrays()):
            array = self.array(name)
            if not (self.path / name / "zarr.json").is_file():
                yield f"{name}/zarr.json: is missing"
            for file, index in _files(array):
                try:
                    array[index]
                except Exception as error:
                    damaged = (self.path / name / file).exists()
                    yield f"{name}/{file}: is damaged ({error})" if damaged else f"{name}/{file}: is missing"


def _files(array: "zarr.Array") -> Iterator[tuple[str, tuple[slice, ...]]]:
    """Each file's name, and the part of the array that it holds."""
    steps = array.shards or array.chunks
    for place in itertools.product(*(range(-(-size // step)) for size, step in zip(array.shape, steps, strict=True))):
        index = tuple(slice(at * step, (at + 1) * step) for at, step in zip(place, steps, strict=True))
        yield array.metadata.encode_chunk_key(place), index
