"""Writing and reading regions of an array: large chunks directly, and all others through zarr-python."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from wavemake.core.page_cache import streaming
from wavemake.core.store import direct
from wavemake.core.store.arrays import BLOSC
from wavemake.core.task import Region

_LARGE_CHUNK_BYTES = 2**17


class ArrayFiles:
    """Every chunk is written, so that a missing file always means damage."""

    def __init__(self, store: Path, array: zarr.Array) -> None:
        self.array = array.with_config({"write_empty_chunks": True, "read_missing_chunks": False})
        self._folder, self._shape = store / array.path, array.shape
        self._dims = tuple(map(str, array.metadata.dimension_names or ()))  # type: ignore[union-attr]
        self._chunk, self._file = array.chunks, array.shards or array.chunks
        self._per_file = tuple(file // chunk for file, chunk in zip(self._file, self._chunk, strict=True))
        codecs = [type(codec) for codec in (*array.filters, *array.compressors)]
        self._is_sharded, self._is_compressed = array.shards is not None, BloscCodec in codecs
        is_ours = codecs in ([Crc32cCodec], [BloscCodec, Crc32cCodec])  # xarray may have added or rewritten it
        is_large = array.dtype.kind in "fiub" and math.prod(self._chunk) * array.dtype.itemsize >= _LARGE_CHUNK_BYTES
        self._is_direct = is_ours and is_large and math.prod(self._per_file) <= direct.MOST_CHUNKS
        self._dtype = array.dtype.newbyteorder("<") if is_large else array.dtype

    def write(self, region: Region, values: np.ndarray) -> None:
        """Write and flush to disk."""
        index = tuple(region.get(dim, slice(0, size)) for dim, size in zip(self._dims, self._shape, strict=True))
        shape = tuple(part.stop - part.start for part in index)
        if values.shape != shape:
            raise ValueError(f"{self.array.basename}: a shard gave shape {values.shape} for a region of shape {shape}")
        if not values.size:
            return
        files = list(_overlaps(index, self._file))
        axes = zip(index, self._file, self._shape, strict=True)
        if self._is_direct and all(p.start % step == 0 and (p.stop % step == 0 or p.stop == n) for p, step, n in axes):
            whole_file = tuple(slice(0, size) for size in self._file)
            for place, _, part in files:
                chunks = [self._encoded(values[part][chunk]) for *_, chunk in _overlaps(whole_file, self._chunk)]
                direct.write_file(self._path(place), chunks, self._is_sharded, in_pages=not self._is_compressed)
        else:
            self.array[index] = values
            flush(self._path(place) for place, _, _ in files)

    def __getitem__(self, index: Any) -> np.ndarray:
        given = () if index is ... else np.index_exp[index]
        is_box = all(isinstance(p, int | np.integer) or (isinstance(p, slice) and p.step is None) for p in given)
        if not (self._is_direct and is_box):
            return np.asarray(self.array[index])
        chosen = [range(n)[p] for p, n in itertools.zip_longest(given, self._shape, fillvalue=slice(None))]  # type: ignore[arg-type]
        box = tuple(slice(at, at + 1) if isinstance(at, int) else slice(at.start, at.start + len(at)) for at in chosen)
        values = np.empty([part.stop - part.start for part in box], self._dtype)
        for place, in_file, part in _overlaps(box, self._file) if values.size else ():
            chunks = {
                int(np.ravel_multi_index(position, self._per_file)): (in_chunk, values[part][target])
                for position, in_chunk, target in _overlaps(in_file, self._chunk)
            }
            path = self._path(place)
            with (
                direct.ChunkFile(path, math.prod(self._per_file) * self._is_sharded) as file,
                streaming(path, *file.extent(list(chunks))),
            ):
                for number, (in_chunk, target) in chunks.items():
                    self._decode(file, number, in_chunk, target)
        return values.reshape([len(at) for at in chosen if not isinstance(at, int)])

    def _path(self, place: tuple[int, ...]) -> Path:
        return self._folder / self.array.metadata.encode_chunk_key(place)

    def _encoded(self, chunk: np.ndarray) -> np.ndarray | None:
        if not chunk.size:
            return None
        if chunk.shape != self._chunk:
            chunk = np.pad(chunk, [(0, full - size) for full, size in zip(self._chunk, chunk.shape, strict=True)])
        chunk = np.ascontiguousarray(chunk, self._dtype)
        return np.frombuffer(BLOSC.encode(chunk) if self._is_compressed else chunk.data, np.uint8)

    def _decode(self, file: direct.ChunkFile, number: int, wanted: tuple[slice, ...], target: np.ndarray) -> None:
        in_place = target.shape == self._chunk and target.flags.c_contiguous
        chunk = target if in_place else np.empty(self._chunk, self._dtype)
        if self._is_compressed:
            BLOSC.decode(file.read_chunk(number), chunk)
        else:
            file.read_chunk(number, chunk.reshape(-1).view(np.uint8))
        if not in_place:
            target[...] = chunk[wanted]


def _overlaps(box: tuple[slice, ...], tile: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """For each tile of a grid that a box touches, in C order: its place, and their overlap within it and the box."""

    def along(part: slice, step: int) -> Iterator[tuple[int, slice, slice]]:
        for at in range(part.start // step, -(-part.stop // step)):
            start, stop = max(part.start, at * step), min(part.stop, (at + 1) * step)
            yield at, slice(start - at * step, stop - at * step), slice(start - part.start, stop - part.start)

    for axes in itertools.product(*map(along, box, tile)):
        yield tuple(zip(*axes, strict=True)) or ((), (), ())


def flush(paths: Iterable[Path]) -> None:
    """Zarr renames its files into place, but never syncs them."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
