"""The one module that imports CUDA: its forms of our primitives, its compiler and its driver."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver
from llvmlite import ir
from numba import cuda, from_dtype, types
from numba.extending import intrinsic, overload

from wavemake.core.kernels import primitives
from wavemake.core.kernels.jit import Pointer, shared

__all__ = [
    "WARP",
    "compile_kernel",
    "cuda",
    "exchange",
    "fetch_add",
    "from_lane",
    "lane_sum",
    "load_kernel",
    "start_kernel",
]

_SYMBOL = "wavemake_kernel"
WARP = 32
_ROUNDER_32, _ROUNDER_64 = np.float32(1.5 * 2**23), 1.5 * 2**52


def _float32_instruction(name: str) -> Any:
    # Fast math would also select these, but would change the rounding of a whole kernel.
    @intrinsic
    def instruction(_context: Any, x: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()])
        assembly = ir.InlineAsm(kind, f"{name}.approx.ftz.f32 $0, $1;", "=f,f")
        return types.float32(types.float32), lambda context, builder, _, args: builder.call(assembly, args)

    return instruction


_sqrt, _reciprocal, _exp2, _sine = map(_float32_instruction, ("sqrt", "rcp", "ex2", "sin"))


@intrinsic
def _array_at(_context: Any, values: Any, index: Any) -> Any:
    kind = types.Array(values.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        array.data = builder.gep(args[0], [args[1]])
        return array._getvalue()

    return kind(values, types.int64), generate


def fetch_add(values: Pointer, index: int, amount: Any) -> Any:
    """Add atomically, and return the old value. Numba's own atomic operations take no pointers."""
    return cuda.atomic.add(values, index, amount)


def exchange(values: Pointer, index: int, new: Any) -> Any:
    """Replace atomically, and return the old value."""
    return cuda.atomic.exch(values, index, new)


def _on_gpu(primitive: Callable[..., Any], general: Callable[..., Any], float32: Any = None) -> None:
    overload(primitive, target="cuda", strict=False, jit_options={"forceinline": True})(
        lambda *args: float32 if float32 and args[0] == types.float32 else general
    )


_on_gpu(primitives.smaller, lambda a, b: min(a, b))
_on_gpu(primitives.larger, lambda a, b: max(a, b))
# Adding and removing 1.5 × 2^mantissa rounds at full rate; the rounding instruction runs at an eighth of it.
_on_gpu(primitives.nearest, lambda x: x + _ROUNDER_64 - _ROUNDER_64, lambda x: x + _ROUNDER_32 - _ROUNDER_32)
_on_gpu(primitives.floor, lambda x: cuda.libdevice.floor(x), lambda x: cuda.libdevice.floorf(x))
_on_gpu(primitives.inverse_sqrt, lambda x: cuda.libdevice.rsqrt(x))
_on_gpu(primitives.add_to, lambda values, index, amount: fetch_add(values, index, amount))
_on_gpu(fetch_add, lambda values, index, amount: cuda.atomic.add(_array_at(values, index), 0, amount))
_on_gpu(exchange, lambda values, index, new: cuda.atomic.exch(_array_at(values, index), 0, new))
_on_gpu(primitives.quick_sqrt, lambda x: math.sqrt(x), lambda x: _sqrt(x))
_on_gpu(primitives.quick_divide, lambda a, b: a / b, lambda a, b: a * _reciprocal(b))
_on_gpu(primitives.has_quick_sine, lambda: True)
_on_gpu(primitives.quick_sine, lambda angle: math.sin(angle), lambda angle: _sine(angle))
_on_gpu(primitives.quick_exp2, lambda x: cuda.libdevice.exp2(x), lambda x: _exp2(x))


@shared
def from_lane(value: Any, distance: int) -> Any:
    """The value of the thread whose number differs by the bit `distance`. Every thread of the block must call it."""
    return cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)


def same_type(model: Any, value: Any) -> Any:
    """Keeps an int32 from growing to 64 bits, which take two shuffles."""
    return value


@overload(same_type, strict=False)
def _same_type(model: Any, value: Any) -> Any:
    kind = model
    return lambda model, value: kind(value)


@shared
def lane_sum(value: Any, lanes: int) -> Any:
    """The sum over each group of `lanes` neighbouring threads (a power of two), in a fixed order.

    Every thread of the block must call it.
    """
    for distance in (16, 8, 4, 2, 1):
        if distance < lanes:
            value = same_type(value, value + from_lane(value, distance))
    return value


def compile_kernel(
    function: Callable[..., None], signature: tuple[Any, ...], bounds: tuple[int, int], capability: tuple[int, int]
) -> bytes:
    """Machine code for a signature from `launch.Arguments`."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    numba_types = tuple(map(_numba_type, signature))
    ptx, _ = cuda.compile_ptx(function, numba_types, cc=capability, launch_bounds=bounds)
    ptx = ptx.replace(re.findall(r"\.entry (\w+)", ptx)[0], _SYMBOL)
    # Machine code, unlike PTX, loads on a driver older than the compiler.
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    cubin = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin")
    return bytes(cubin.code)


def load_kernel(code: bytes) -> Any:
    module = _checked(*driver.cuModuleLoadData(code))
    return _checked(*driver.cuModuleGetFunction(module, _SYMBOL.encode()))


def start_kernel(kernel: Any, blocks: int, threads: int, stream: int, parameters: int) -> None:
    _checked(*driver.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, 0))


def _checked(status: Any, result: Any = None) -> Any:
    if status:
        raise RuntimeError(f"the CUDA driver reports {status.name}")
    return result


def _numba_type(entry: Any) -> Any:
    if entry is type(None):
        return types.none
    if isinstance(entry, np.dtype):
        return types.CPointer(from_dtype(entry))
    if isinstance(entry, tuple):
        tuple_class, *fields = entry
        return types.BaseTuple.from_types([_numba_type(field) for field in fields], tuple_class)
    return from_dtype(np.dtype(entry))
