"""Large copies between host and GPU, at the speed of the bus."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

_PIECE_BYTES = 4 * 2**20
_HOST_MEMORY = 1  # cudaMemoryTypeHost
_THREADS = min(8, os.cpu_count() or 1)
# Pinned memory cannot be swapped, and CuPy's pool rounds it up to a power of two.
_LARGEST_PINNED_RESULT = 2**30


@cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS)


def _is_pinned(array: np.ndarray) -> bool:
    """Whether the GPU can copy to and from it by itself."""
    import cupy

    runtime = cupy.cuda.runtime
    return array.flags.c_contiguous and runtime.pointerGetAttributes(array.ctypes.data).type == _HOST_MEMORY


@contextmanager
def uploading(array: Any) -> Iterator[Any]:
    """The array on the GPU. Work queued inside need not wait for the copy of a pinned array; leaving does."""
    import cupy

    if isinstance(array, cupy.ndarray):
        yield array
    elif array.nbytes > _PIECE_BYTES and _is_pinned(array):
        result = cupy.empty(array.shape, array.dtype)
        result.set(array)
        copied = cupy.cuda.get_current_stream().record()
        try:
            yield result
        finally:
            copied.synchronize()
    else:
        yield upload(array, None)


def upload(array: np.ndarray, dtype: Any = None) -> Any:
    """Copy to the GPU, converting on the way. Returns once the source may be changed."""
    import cupy
    import cupyx

    dtype = np.dtype(dtype or array.dtype).newbyteorder("=")
    if array.nbytes <= _PIECE_BYTES or not array.flags.c_contiguous:
        return cupy.asarray(np.ascontiguousarray(array, dtype))
    result = cupy.empty(array.shape, dtype)
    source, target = array.reshape(-1), result.reshape(-1)
    piece = _PIECE_BYTES // dtype.itemsize
    device, stream = cupy.cuda.Device(), cupy.cuda.get_current_stream()

    # One core fills pinned memory at a fraction of the rate at which the bus empties it.
    def copy_share(thread: int) -> None:
        staging = None
        device.use()
        for start in range(thread * piece, source.size, _THREADS * piece):
            staging = cupyx.empty_pinned(piece, dtype) if staging is None else staging
            part = source[start : start + piece]
            staging[: part.size] = part
            target[start : start + piece].set(staging[: part.size], stream=stream)
            stream.record().synchronize()

    list(_copiers().map(copy_share, range(_THREADS)))
    return result


def download(array: Any) -> np.ndarray:
    import cupyx

    if _PIECE_BYTES // 16 < array.nbytes <= _LARGEST_PINNED_RESULT:
        return array.get(out=cupyx.empty_pinned(array.shape, array.dtype))
    return array.get()
