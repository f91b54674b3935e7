"""Creating the Zarr arrays of a plan."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import zarr
from numcodecs import Blosc
from zarr.codecs import BloscCodec, Crc32cCodec

from wavemake.core.task import Variable

_FILE_BYTES = 256 * 2**20
BLOSC = Blosc("lz4", clevel=1, shuffle=Blosc.BITSHUFFLE, blocksize=2**16)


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
    codecs = (
        [BloscCodec(cname=BLOSC.cname, clevel=BLOSC.clevel, shuffle="bitshuffle", blocksize=BLOSC.blocksize)]
        if variable.compress
        else []
    )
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
