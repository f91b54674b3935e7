"""Creating and filling the Zarr arrays of a plan."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from wavemake.core.store import direct
from wavemake.core.task import Region, Variable

_FILE_BYTES = 256 * 2**20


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
    codecs = [BloscCodec(cname="lz4", clevel=1, shuffle="bitshuffle")] if variable.compress else []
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


def write_region(store: Path, array: zarr.Array, region: Region, values: np.ndarray) -> None:
    """Write and flush to disk. Every chunk is written, so that a missing file always means damage."""
    dims = array.metadata.dimension_names or ()  # type: ignore[union-attr]
    index = tuple(region.get(str(dim), slice(0, size)) for dim, size in zip(dims, array.shape, strict=True))
    shape = tuple(part.stop - part.start for part in index)
    if values.shape != shape:
        raise ValueError(f"{array.basename}: a shard gave shape {values.shape} for a region of shape {shape}")
    if not values.size:
        return
    steps = array.shards or array.chunks
    ranges = [range(part.start // step, -(-part.stop // step)) for part, step in zip(index, steps, strict=True)]
    files = {place: store / array.path / array.metadata.encode_chunk_key(place) for place in itertools.product(*ranges)}
    if not (_suits_direct_writing(array) and all(size % step == 0 for size, step in zip(shape, steps, strict=True))):
        array.with_config({"write_empty_chunks": True})[index] = values
        flush(files.values())
        return
    for place, path in files.items():
        starts = [at * step - part.start for at, step, part in zip(place, steps, index, strict=True)]
        block = values[tuple(slice(start, start + step) for start, step in zip(starts, steps, strict=True))]
        chunks = np.ascontiguousarray(block, array.dtype.newbyteorder("<")).reshape(-1, math.prod(array.chunks))
        direct.write_file(path, chunks.view(np.uint8), is_shard=array.shards is not None)


def _suits_direct_writing(array: zarr.Array) -> bool:
    """Large uncompressed chunks in whole pages, which follow one another in a file's part of the array."""
    steps, size = array.shards or array.chunks, math.prod(array.chunks) * array.dtype.itemsize
    if len(array.compressors) > 1 or array.dtype.kind != "f" or size % direct.PAGE or size < 2**20:
        return False
    first = next(axis for axis, length in enumerate(array.chunks) if length > 1)
    in_order = array.chunks[first + 1 :] == steps[first + 1 :]
    return in_order and math.prod(steps) <= direct.MOST_CHUNKS * math.prod(array.chunks)


def flush(paths: Iterable[Path]) -> None:
    """Zarr renames its files into place, but never syncs them."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
