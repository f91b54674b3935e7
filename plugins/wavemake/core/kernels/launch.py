"""Launching Numba CUDA kernels through CuPy.

Numba's own launcher spends 40 to 120 µs on a call, as long as most of our kernels run. So a kernel is compiled
to machine code once, cached on disk, and launched by CuPy with plain pointers for its arrays.
"""

import hashlib
import os
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

from wavemake.core.device import array_module
from wavemake.core.kernels.cache import cache_folder
from wavemake.core.kernels.cuda import SYMBOL, compile_kernel

_SCALARS = frozenset({int, float, np.int32, np.int64, np.float32, np.float64})


class Arguments:
    """Kernel arguments, prepared once for any number of launches.

    They may be scalars, None, C-contiguous CuPy arrays, and tuples of these. Small NumPy arrays are allowed too:
    they go to the GPU together in one copy, which kernels may write to, and do not come back.
    """

    def __init__(self, *values: Any) -> None:
        self._flat: list[Any] = []
        self._host_slots: list[int] = []
        self.signature = tuple([self._add(value) for value in values])
        if self._host_slots:
            self._upload()
        self.values = tuple(self._flat)

    def _add(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            self._flat.append(value)
            return kind
        if isinstance(value, tuple):
            return (kind, *[self._add(field) for field in value])
        if value is None:
            self._flat.append(0)
            return kind
        if isinstance(value, np.ndarray):
            self._host_slots.append(len(self._flat))
        self._flat.append(value)
        return value.dtype

    def _upload(self) -> None:
        cuda = array_module("gpu").cuda
        parts = [self._flat[slot].tobytes() for slot in self._host_slots]
        parts = [part + bytes(-len(part) % 16) for part in parts]
        packed = np.frombuffer(b"".join(parts), np.uint8)
        self._memory = cuda.alloc(packed.size)
        # From pageable memory the driver takes its copy before it returns.
        self._memory.copy_from_host_async(packed.ctypes.data, packed.size, cuda.get_current_stream())
        address = self._memory.ptr
        for slot, part in zip(self._host_slots, parts, strict=True):
            self._flat[slot] = address
            address += len(part)


class GpuKernel:
    """A kernel whose blocks have a fixed number of threads, and few enough registers for `resident` to fit."""

    def __init__(self, function: Callable[..., None], threads: int, resident: int) -> None:
        self.function = function
        self.threads = threads
        self.bounds = (threads, resident)
        self._loaded: dict[tuple[Any, ...], Any] = {}

    def launch(self, blocks: int, arguments: Arguments, *integers: int) -> None:
        """Queue the kernel on CuPy's current stream, with `integers` as its last arguments."""
        key = (array_module("gpu").cuda.runtime.getDevice(), arguments.signature)
        kernel = self._loaded.get(key)
        if kernel is None:
            kernel = self._loaded[key] = self._load(arguments.signature + (int,) * len(integers))
        kernel((blocks,), (self.threads,), arguments.values + integers)

    def _load(self, signature: tuple[Any, ...]) -> Any:
        cuda = array_module("gpu").cuda
        capability = divmod(int(cuda.Device().compute_capability), 10)
        toolchain = (version("numba"), version("numba-cuda"), cuda.runtime.runtimeGetVersion())
        digest = hashlib.sha256(repr((signature, self.bounds, capability, toolchain)).encode()).hexdigest()
        path = cache_folder(self.function) / f"{self.function.__name__}-{digest[:16]}.cubin"
        if not path.exists():
            draft = path.with_suffix(f".{os.urandom(8).hex()}")
            draft.write_bytes(compile_kernel(self.function, signature, self.bounds, capability))
            draft.replace(path)
        return array_module("gpu").RawModule(path=str(path)).get_function(SYMBOL)


def gpu_kernel(threads: int, resident: int = 1) -> Callable[[Callable[..., None]], GpuKernel]:
    return partial(GpuKernel, threads=threads, resident=resident)


@cache
def multiprocessors() -> int:
    return array_module("gpu").cuda.Device().attributes["MultiProcessorCount"]
