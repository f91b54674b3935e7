"""Runs the GPU code path on a machine without one.

NumPy stands in for CuPy and Numba's simulator runs each launch. Each launch is also compiled for a real
GPU, with the very argument types that it was given.
"""

import contextlib
import sys
import types
from importlib import import_module

import numpy as np
from numba.cuda import dispatcher
from numba.cuda.simulator import kernel as simulator

from wavemake.core import device, transfers
from wavemake.core.kernels import cuda as cuda_module
from wavemake.core.kernels import launch

CAPABILITY = (9, 0)
SCHEDULERS = [f"wavemake.{plugin}.kernels.gpu" for plugin in ("detector", "diffraction", "traveltime")]
_compiled = set()


class DeviceArray(np.ndarray):
    __module__ = "cupy"

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self.ctypes.data)

    def get(self):
        return np.array(self)


def _returning_device_arrays(function):
    return lambda *args, **kwargs: np.asanyarray(function(*args, **kwargs)).view(DeviceArray)


class FakeCupy(types.ModuleType):
    ndarray = DeviceArray
    cuda = types.SimpleNamespace(
        get_current_stream=lambda: types.SimpleNamespace(ptr=0),
        Device=lambda: types.SimpleNamespace(id=0, attributes={"MultiProcessorCount": 1}),
        Stream=lambda non_blocking: contextlib.nullcontext(),
        runtime=types.SimpleNamespace(
            getDevice=lambda: -1, getDeviceProperties=lambda _: {"name": b"simulated"}, deviceSynchronize=lambda: None
        ),
    )

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _returning_device_arrays(getattr(np, name))

    @staticmethod
    def empty(shape, dtype=float):
        """Poisoned, so that reading what nothing wrote shows."""
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = 0x7F
        return array.view(DeviceArray)


class Arguments(launch.Arguments):
    def __init__(self, *values):
        super().__init__(*values)
        self.nested = [_as_kernel_sees(value) for value in values]

    def _upload(self):
        pass


def _as_kernel_sees(value):
    if isinstance(value, tuple):
        fields = map(_as_kernel_sees, value)
        return type(value)(*fields) if hasattr(value, "_fields") else tuple(fields)
    if isinstance(value, DeviceArray):
        assert value.flags.c_contiguous
        return np.asarray(value).reshape(-1)
    return value.flatten() if isinstance(value, np.ndarray) else value


class RunningKernel:
    """The simulator's `cuda`, with the warp shuffle that it lacks."""

    def __init__(self):
        self._lanes, self._arrays = {}, {}
        self.shared = types.SimpleNamespace(array=self._shared_array)

    def _shared_array(self, size, dtype):
        """The simulator's own gives two threads different arrays if they ask at the same moment."""
        return self._arrays.setdefault((self.blockIdx.x, size, np.dtype(dtype)), np.empty(size, dtype))

    def __getattr__(self, name):
        return getattr(simulator._get_kernel_context(), name)

    def shfl_xor_sync(self, _mask, value, distance):
        self._lanes[self.threadIdx.x] = value
        self.syncthreads()
        other = self._lanes[self.threadIdx.x ^ distance]
        self.syncthreads()
        return other


def install(monkeypatch, execute=True):
    modules = [cuda_module, *map(import_module, SCHEDULERS)]

    def simulated_launch(kernel, blocks, arguments, *integers):
        signature = arguments.signature + (int,) * len(integers)
        assert all(type(number) is int for number in (blocks, *integers))
        if (kernel.function, signature) not in _compiled:
            assert cuda_module.compile_kernel(kernel.function, signature, kernel.bounds, CAPABILITY)
            _compiled.add((kernel.function, signature))
        if not execute:
            return

        def thread():
            with np.errstate(all="ignore"):
                kernel.function(*arguments.nested, *integers)

        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)  # the simulator polls its threads at every barrier
        with monkeypatch.context() as patch:
            running = RunningKernel()
            for module in modules:
                patch.setattr(module, "cuda", running)
            simulator.FakeCUDAKernel(thread, device=False)[blocks, kernel.threads]()
        sys.setswitchinterval(interval)

    monkeypatch.setitem(sys.modules, "cupy", FakeCupy("cupy"))
    monkeypatch.setattr(device, "_gpu_census", lambda: (1, ""))
    monkeypatch.setattr(transfers, "upload", lambda array, dtype: np.array(array, dtype).view(DeviceArray))
    monkeypatch.setattr(transfers, "download", DeviceArray.get)
    monkeypatch.setattr(launch.GpuKernel, "launch", simulated_launch)
    # Numba asks the device for its capability when it compiles a called function.
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: types.SimpleNamespace(compute_capability=CAPABILITY))
    for module in modules[1:]:
        monkeypatch.setattr(module, "Arguments", Arguments)
        monkeypatch.setattr(module, "multiprocessors", lambda: 1)
