"""Creating and filling the Zarr arrays of a plan."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import zarr
from numcodecs import Blosc
from zarr.codecs import BloscCodec, Crc32cCodec

from wavemake.core.store import direct
from wavemake.core.task import Region, Variable

_FILE_BYTES = 256 * 2**20
_LARGE_CHUNK_BYTES = 2**20
_BLOSC = Blosc("lz4", clevel=1, shuffle=Blosc.BITSHUFFLE)


def create_array(
    store: Path, name: str, variable: Variable, shape: tuple[int, ...], split: Mapping[str, int]
) -> zarr.Array:
    """An array none of whose files spans two shards."""
    dtype = str if variable.dtype == "str" else np.dtype(variable.dtype)
    item_bytes = 16 if variable.dtype == "str" else np.dtype(variable.dtype).itemsize
    cut = [dim in split and split[dim] < size for dim, size in zip(variable.dims, shape, strict=True)]
    extent = [
        split[dim] if is_cut else max(size, 1) for dim, size, is_cut in zip(variable.dims, shape, cut, strict=True)
    ]
    chunk = _block(extent, cut, item_bytes, variable.chunk_bytes)
    chunks = [-(-size // step) for size, step in zip(extent, chunk, strict=True)]
    per_file = _block(chunks, cut, item_bytes * math.prod(chunk), _FILE_BYTES)
    missing = {} if variable.missing is None else {"_FillValue": variable.missing}
    codecs = [BloscCodec(cname=_BLOSC.cname, clevel=_BLOSC.clevel, shuffle="bitshuffle")] if variable.compress else []
    return zarr.create_array(
        store,
        name=name,
        shape=shape,
        dtype=dtype,
        chunks=chunk,
        shards=tuple(a * b for a, b in zip(chunk, per_file, strict=True)) if math.prod(per_file) > 1 else None,
        compressors=[*codecs, Crc32cCodec()],  # without a checksum, a damaged chunk reads as other numbers
        fill_value=math.nan if variable.dtype.startswith("float") else variable.missing,
        dimension_names=variable.dims,
        chunk_key_encoding={"name": "default", "separator": "."},  # a folder per index would waste inodes
        attributes={"units": variable.units, "long_name": variable.description, **missing},
        overwrite=True,
    )


def _block(extent: list[int], must_divide: list[bool], item_bytes: int, most_bytes: int) -> tuple[int, ...]:
    """The largest block of whole trailing dimensions within a size."""
    block = []
    for axis, size in enumerate(extent):
        length = min(max(most_bytes // (item_bytes * math.prod(extent[axis + 1 :])), 1), size)
        if must_divide[axis]:
            length = next(divisor for divisor in range(length, 0, -1) if size % divisor == 0)
        else:
            length = -(-size // -(-size // length))  # even parts, so that the last is not mostly padding
        block.append(length)
    return tuple(block)


class ArrayWriter:
    """Fills an array that `create_array` made. Every chunk is written, so that a missing file always means damage."""

    def __init__(self, store: Path, array: zarr.Array) -> None:
        self._array, self._folder = array, store / array.path
        self._dims = tuple(map(str, array.metadata.dimension_names or ()))  # type: ignore[union-attr]
        self._chunk, self._is_sharded = array.chunks, array.shards is not None
        self._file, self._is_compressed = array.shards or array.chunks, len(array.compressors) > 1
        is_large = array.dtype.kind in "fiub" and math.prod(self._chunk) * array.dtype.itemsize >= _LARGE_CHUNK_BYTES
        self._is_direct = is_large and math.prod(self._file) <= direct.MOST_CHUNKS * math.prod(self._chunk)

    def write(self, region: Region, values: np.ndarray) -> None:
        """Write and flush to disk."""
        array = self._array
        index = tuple(region.get(dim, slice(0, size)) for dim, size in zip(self._dims, array.shape, strict=True))
        shape = tuple(part.stop - part.start for part in index)
        if values.shape != shape:
            raise ValueError(f"{array.basename}: a shard gave shape {values.shape} for a region of shape {shape}")
        if not values.size:
            return
        axes = list(zip(index, self._file, array.shape, strict=True))
        places = itertools.product(*(range(part.start // step, -(-part.stop // step)) for part, step, _ in axes))
        paths = [self._folder / array.metadata.encode_chunk_key(place) for place in places]
        whole_files = all(p.start % step == 0 and (p.stop % step == 0 or p.stop == size) for p, step, size in axes)
        if self._is_direct and whole_files:
            for path, block in zip(paths, _tiles(values, shape, self._file), strict=True):
                chunks = [self._encoded(chunk) for chunk in _tiles(block, self._file, self._chunk)]
                direct.write_file(path, chunks, self._is_sharded)
        else:
            array.with_config({"write_empty_chunks": True})[index] = values
            flush(paths)

    def _encoded(self, chunk: np.ndarray) -> np.ndarray | None:
        if not chunk.size:
            return None
        if chunk.shape != self._chunk:
            chunk = np.pad(chunk, [(0, full - size) for full, size in zip(self._chunk, chunk.shape, strict=True)])
        chunk = np.ascontiguousarray(chunk, self._array.dtype.newbyteorder("<"))
        return np.frombuffer(_BLOSC.encode(chunk) if self._is_compressed else chunk.data, np.uint8)


def _tiles(values: np.ndarray, extent: tuple[int, ...], tile: tuple[int, ...]) -> Iterator[np.ndarray]:
    """In C order. Where `extent` exceeds the values, they are short or empty."""
    spans = ([slice(at, at + step) for at in range(0, size, step)] for size, step in zip(extent, tile, strict=True))
    return (values[index] for index in itertools.product(*spans))


def flush(paths: Iterable[Path]) -> None:
    """Zarr renames its files into place, but never syncs them."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
