"""Launching Numba CUDA kernels on CuPy's memory and streams.

Numba's own launcher spends 40 to 120 µs on a call, as long as most of our kernels run. So a kernel is compiled
to machine code once, cached on disk, and handed to the driver with plain pointers for its arrays.
"""

import hashlib
import os
import struct
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

from wavemake.core.device import array_module
from wavemake.core.kernels.cache import cache_folder
from wavemake.core.kernels.cuda import compile_kernel, load_kernel, start_kernel

# Each parameter takes a slot of 8 bytes.
_SLOTS = {int: "q", np.int64: "q", float: "d", np.float64: "d", np.int32: "i4x", np.float32: "f4x"}
_MOST_PARAMETERS = 256


class Arguments:
    """Kernel arguments, prepared once for any number of launches.

    They may be scalars, None, C-contiguous CuPy arrays, and tuples of these. Small NumPy arrays are allowed too:
    they go to the GPU together in one copy, which kernels may write to, and do not come back.
    """

    def __init__(self, *values: Any) -> None:
        self._alive = values
        self.values: list[Any] = []
        self._host_slots: list[int] = []
        self.signature = self._add(values)[1:]
        if self._host_slots:
            self._upload()

    def _add(self, group: tuple[Any, ...]) -> tuple[Any, ...]:
        flat, signature = self.values, [type(group)]
        for value in group:
            kind: Any = type(value)
            if kind in _SLOTS:
                flat.append(value)
            elif kind is np.ndarray:
                self._host_slots.append(len(flat))
                flat.append(value.tobytes())
                kind = value.dtype
            elif isinstance(value, tuple):
                kind = self._add(value)
            elif value is None:
                flat.append(0)
            else:
                flat.append(value.data.ptr)
                kind = value.dtype
            signature.append(kind)
        return tuple(signature)

    def _upload(self) -> None:
        cuda = array_module("gpu").cuda
        packed, starts = bytearray(), []
        for slot in self._host_slots:
            starts.append(len(packed))
            packed += self.values[slot]
            packed += bytes(-len(packed) % 16)
        self._memory = cuda.alloc(len(packed))
        # From pageable memory the driver takes its copy before it returns.
        source = np.frombuffer(packed, np.uint8).ctypes.data
        self._memory.copy_from_host_async(source, len(packed), cuda.get_current_stream())
        for slot, start in zip(self._host_slots, starts, strict=True):
            self.values[slot] = self._memory.ptr + start


def _slot_format(entry: Any) -> str:
    return "".join(map(_slot_format, entry[1:])) if isinstance(entry, tuple) else _SLOTS.get(entry, "Q")


class _ParameterSlots(threading.local):
    """The driver reads parameters through a list of their addresses, and is done with them when it returns."""

    def __init__(self) -> None:
        self.values = np.zeros(_MOST_PARAMETERS, np.uint64)
        self._addresses = self.values.ctypes.data + 8 * np.arange(_MOST_PARAMETERS, dtype=np.uint64)
        self.list_address = self._addresses.ctypes.data


_slots = _ParameterSlots()
_compiling = threading.Lock()


class GpuKernel:
    """A kernel whose blocks have a fixed number of threads, and few enough registers for `resident` to fit."""

    def __init__(self, function: Callable[..., None], threads: int, resident: int) -> None:
        self.function = function
        self.threads = threads
        self.bounds = (threads, resident)
        self._loaded: dict[tuple[Any, ...], tuple[Any, struct.Struct]] = {}

    def launch(self, blocks: int, arguments: Arguments, *integers: int) -> None:
        """Queue the kernel on CuPy's current stream, with `integers` as its last arguments."""
        cuda = array_module("gpu").cuda
        device = cuda.runtime.getDevice()
        cuda.runtime.setDevice(device)  # gives a new thread its context
        loaded = self._loaded.get((device, arguments.signature))
        if loaded is None:
            loaded = self._load(arguments.signature + (int,) * len(integers))
            self._loaded[device, arguments.signature] = loaded
        handle, layout = loaded
        layout.pack_into(_slots.values, 0, *arguments.values, *integers)
        start_kernel(handle, blocks, self.threads, cuda.get_current_stream().ptr, _slots.list_address)

    def _load(self, signature: tuple[Any, ...]) -> tuple[Any, struct.Struct]:
        cuda = array_module("gpu").cuda
        capability = divmod(int(cuda.Device().compute_capability), 10)
        toolchain = (version("numba"), version("numba-cuda"), cuda.runtime.runtimeGetVersion())
        digest = hashlib.sha256(repr((signature, self.bounds, capability, toolchain)).encode()).hexdigest()
        path = cache_folder(self.function) / f"{self.function.__name__}-{digest[:16]}.cubin"
        with _compiling:
            if not path.exists():
                draft = path.with_suffix(f".{os.urandom(8).hex()}")
                draft.write_bytes(compile_kernel(self.function, signature, self.bounds, capability))
                draft.replace(path)
        return load_kernel(path.read_bytes()), struct.Struct("=" + "".join(map(_slot_format, signature)))


def gpu_kernel(threads: int, resident: int = 1) -> Callable[[Callable[..., None]], GpuKernel]:
    return partial(GpuKernel, threads=threads, resident=resident)


@cache
def multiprocessors() -> int:
    return array_module("gpu").cuda.Device().attributes["MultiProcessorCount"]
