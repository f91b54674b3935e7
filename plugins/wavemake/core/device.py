"""The choice between CPU and GPU, and moving arrays between them."""

import mmap
import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal

import numpy as np
import psutil

from wavemake.core import transfers
from wavemake.core.errors import InputError

DeviceChoice = Literal["auto", "cpu", "gpu"]
Device = Literal["cpu", "gpu"]
type Array = Any
"""A NumPy or CuPy array."""
_LANES = 4


def has_cuda_extra() -> bool:
    return find_spec("cupy") is not None and find_spec("numba_cuda") is not None


@cache
def _gpu_census() -> tuple[int, str]:
    """How many GPUs can be used and, if none, why. Creates no CUDA context."""
    if not has_cuda_extra():
        return 0, "wavemake was installed without its cuda12 or cuda13 extra"
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount(), "CUDA sees no device"
    except (ImportError, RuntimeError) as error:
        return 0, f"CUDA sees no device ({str(error).strip()})"


def resolve_device(choice: DeviceChoice, *inputs: Array) -> Device:
    """The device to compute on. Asking for a missing GPU is an error."""
    if choice not in ("auto", "cpu", "gpu"):
        raise InputError(f"device: expected auto, cpu or gpu, not {choice!r}")
    if choice == "cpu":
        return "cpu"
    if any(map(is_on_gpu, inputs)):
        return "gpu"
    count, reason = _gpu_census()
    if choice == "gpu" and not count:
        raise InputError(f"device: gpu was asked for, but {reason}")
    return "gpu" if count else "cpu"


def visible_gpus() -> list[str]:
    """One CUDA_VISIBLE_DEVICES value for each GPU that this process can use."""
    count, _ = _gpu_census()
    # Entries may be UUIDs, and a batch system may list devices that do not exist.
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    entries = listed.split(",") if listed else map(str, range(count))
    return [entry.strip() for entry in entries][:count]


@cache
def describe_device(device: Device) -> str:
    """A name for provenance and logs."""
    if device == "cpu":
        return "cpu"
    cuda = array_module(device).cuda
    return f"gpu ({cuda.runtime.getDeviceProperties(cuda.Device().id)['name'].decode()})"


@cache
def kernels_for(package: str, device: Device) -> ModuleType:
    """A plugin's module of CPU or GPU scheduling."""
    return import_module(f"{package}.kernels.{device}")


def array_module(device: Device) -> ModuleType:
    if device == "cpu":
        return np
    import cupy

    return cupy


def is_on_gpu(array: Array) -> bool:
    return type(array).__module__.startswith("cupy")


def to_device(array: Array, device: Device, dtype: Any = None) -> Array:
    """A C-contiguous array on the device; the same array if it already is one."""
    if device == "cpu":
        return np.ascontiguousarray(to_host(array), dtype=dtype)
    cupy = array_module(device)
    if not is_on_gpu(array):
        array = transfers.upload(np.asarray(array), dtype)
    return cupy.ascontiguousarray(array, dtype=dtype)


def to_host(array: Array) -> np.ndarray:
    return transfers.download(array) if is_on_gpu(array) else np.asarray(array)


def copy_to_host(array: Array, out: np.ndarray) -> None:
    if is_on_gpu(array):
        array.get(out=out)
    else:
        out[...] = array


def host_buffer(shape: tuple[int, ...], dtype: Any, device: Device) -> np.ndarray:
    """An empty NumPy array that is quick to move to and from the device, and to a disk."""
    if device == "cpu":
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.empty(size + mmap.PAGESIZE, np.uint8)
        return memory[-memory.ctypes.data % mmap.PAGESIZE :][:size].view(dtype).reshape(shape)
    import cupyx

    return cupyx.empty_pinned(shape, dtype)


def lanes(device: Device) -> list[AbstractContextManager[Any]]:
    """Work that is queued in different ones runs side by side, so that a kernel's stragglers leave no GPU idle."""
    return _streams(array_module(device).cuda.runtime.getDevice()) if device == "gpu" else [nullcontext()]


@cache
def _streams(_gpu: int) -> list[Any]:
    """Always the same, because CuPy keeps freed memory for the stream that had it."""
    return [array_module("gpu").cuda.Stream(non_blocking=True) for _ in range(_LANES)]


def finish_queued_work(device: Device) -> None:
    """Required before an array on the device passes into or out of a lane."""
    if device == "gpu":
        array_module(device).cuda.runtime.deviceSynchronize()


def release_memory(device: Device) -> None:
    """Hand back what CuPy keeps for reuse."""
    if device == "gpu":
        array_module(device).get_default_memory_pool().free_all_blocks()
        array_module(device).get_default_pinned_memory_pool().free_all_blocks()


def require_memory(n_bytes: int, device: Device, purpose: str) -> None:
    """Refuse work that could not fit even if it had the device to itself."""
    if n_bytes < 2**30:  # asking would take longer than such work does
        return
    total = psutil.virtual_memory().total if device == "cpu" else _gpu_memory()
    if n_bytes > total:
        raise InputError(
            f"{purpose} needs {n_bytes / 1e9:.1f} GB of {device.upper()} memory, and there are {total / 1e9:.1f} GB"
        )


@cache
def _gpu_memory() -> int:
    return array_module("gpu").cuda.Device().mem_info[1]
