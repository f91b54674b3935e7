"""Operations that each device does in its own way.

The Python body states the meaning and is what the CUDA simulator runs. CPU forms are here, CUDA forms in `cuda`.
"""

import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from wavemake.core.kernels.jit import Pointer, shared

_INT32 = ir.IntType(32)

int32: Any = np.int32
"""Numba widens integer arithmetic to 64 bits. Casting back lets a GPU, or a CPU's vectors, keep to 32."""


def smaller(a: Any, b: Any) -> Any:
    """The minimum in one instruction; `b` if `a` is NaN."""
    return a if a < b else b


def larger(a: Any, b: Any) -> Any:
    """The maximum in one instruction; `b` if `a` is NaN."""
    return a if a > b else b


def nearest(x: Any) -> Any:
    """The nearest whole number, as a float. In float32 `x` must be below 2^22."""
    return np.rint(x)


def floor(x: Any) -> Any:
    """Round down, staying a float."""
    return np.floor(x)


def inverse_sqrt(x: Any) -> Any:
    return 1.0 / np.sqrt(x)


def quick_sqrt(x: Any) -> Any:
    """The square root; in float32 it may be off by 2 units in the last place."""
    return np.sqrt(x)


def quick_divide(a: Any, b: Any) -> Any:
    """The quotient; in float32 it may be off by 2 units in the last place."""
    return a / b


def quick_exp2(x: Any) -> Any:
    """2^x for x ≤ 0; in float32 it may be off by 2 units in the last place."""
    return np.exp2(x)


for _function in smaller, larger, nearest, floor, inverse_sqrt, quick_sqrt, quick_divide:
    overload(_function, target="cpu", strict=False, jit_options={"forceinline": True, "error_model": "numpy"})(
        lambda *_, body=_function: body
    )


# 2^x for |x| ≤ 1/2, highest power first
_E5, _E4, _E3, _E2, _E1, _E0 = np.array(
    [0.001326697, 0.0096754597, 0.0555074262, 0.2402212175, 0.6931469492, 1.000000071], np.float32
)
_LEAST_POWER = np.float32(-126)


@overload(quick_exp2, target="cpu", strict=False, jit_options={"forceinline": True, "fastmath": {"contract"}})
def _quick_exp2(x: Any) -> Any:
    def vectorisable(x: Any) -> Any:
        power = larger(x, _LEAST_POWER)
        rest = power - nearest(power)
        fraction = ((((_E5 * rest + _E4) * rest + _E3) * rest + _E2) * rest + _E1) * rest + _E0
        return fraction * float_from_bits(int32(int32(nearest(power)) + 127 << 23))

    return vectorisable if x == types.float32 else lambda x: np.exp2(x)


_SIMULATOR_LOCK = threading.Lock()


def add_to(values: Pointer, index: int, amount: Any) -> None:
    """Add to an element that other GPU threads may be adding to."""
    with _SIMULATOR_LOCK:
        values[index] += amount


@overload(add_to, target="cpu", strict=False, jit_options={"forceinline": True})
def _add_to(values: Any, index: Any, amount: Any) -> Any:
    def add(values: Any, index: Any, amount: Any) -> None:
        values[index] += amount

    return add


def like(values: Pointer, x: Any) -> Any:
    """`x` in the element type of `values`. A bare Python literal would turn float32 into float64."""
    return values.dtype.type(x)


@overload(like, strict=False, jit_options={"forceinline": True})
def _like(values: Any, x: Any) -> Any:
    element = values.dtype
    return lambda values, x: element(x)


@shared
def signed(whole: Any) -> Any:
    """As an int64. Numba's `int` leaves an integer's type as it is, even if that is unsigned."""
    return np.int64(whole)


def within(index: int, size: int) -> bool:
    """0 <= index < size in one comparison, for numbers that fit in 32 bits."""
    return 0 <= index < size


overload(within, strict=False)(lambda index, size: lambda index, size: np.uint32(index) < np.uint32(size))


@shared
def present(option: Any) -> bool:
    """Whether a value is not None. That is known when a kernel is compiled, so the other branch costs nothing."""
    return option is not None


@shared
def value_or(option: Any, default: Any) -> Any:
    if option is None:
        return default
    return option


@shared
def read_or(values: Pointer, index: int, default: Any) -> Any:
    """`values` may be None."""
    if values is None:
        return default
    return values[index]


def add_in_any_order(total: Any, term: Any) -> Any:
    """A sum of floats that the compiler may regroup, so that a CPU loop over it vectorises."""
    return total + term


@intrinsic
def _regroupable_add(_context: Any, total: Any, term: Any) -> Any:
    return total(total, total), lambda context, builder, _, args: builder.fadd(*args, flags=("reassoc", "nsz"))


overload(add_in_any_order, strict=False)(lambda total, term: lambda total, term: _regroupable_add(total, term))


def choose(condition: bool, a: Any, b: Any) -> Any:
    """`a if condition else b` without a branch, into which the compiler could move the loads of `a` and `b`."""
    return a if condition else b


@intrinsic
def _select(_context: Any, condition: Any, a: Any, b: Any) -> Any:
    return a(types.boolean, a, a), lambda context, builder, _, args: builder.select(*args)


overload(choose, strict=False)(lambda condition, a, b: lambda condition, a, b: _select(condition, a, b))


def is_single(values: Pointer) -> bool:
    """Whether the elements are float32; known when a kernel is compiled."""
    return values.dtype == np.float32


@overload(is_single, strict=False, jit_options={"forceinline": True})
def _is_single(values: Any) -> Any:
    answer = values.dtype == types.float32
    return lambda values: answer


def float_bits(x: Any) -> Any:
    """The bits of a float32, as an int32."""
    return np.float32(x).view(np.int32)


@intrinsic
def _bitcast(_context: Any, x: Any) -> Any:
    return types.int32(types.float32), lambda context, builder, signature, args: builder.bitcast(args[0], _INT32)


overload(float_bits, strict=False)(lambda x: lambda x: _bitcast(x))


def float_from_bits(bits: Any) -> Any:
    return np.int32(bits).view(np.float32)


@intrinsic
def _bitcast_back(_context: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda context, builder, _, args: builder.bitcast(args[0], ir.FloatType())


overload(float_from_bits, strict=False)(lambda bits: lambda bits: _bitcast_back(bits))


def advanced(values: Pointer, start: int) -> Pointer:
    """The elements from `start` on. An index into them can then stay 32 bits wide."""
    return values[start:]


@intrinsic
def _advance(_context: Any, values: Any, start: Any) -> Any:
    return values(values, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


overload(advanced, strict=False)(lambda values, start: lambda values, start: _advance(values, start))


def quick_sine(angle: Any) -> Any:
    """Only where `has_quick_sine`: a float32 sine that is within 5e-7 + 1e-7 |angle|."""
    return np.sin(angle)


def has_quick_sine() -> bool:
    return False


overload(has_quick_sine, target="cpu", jit_options={"forceinline": True})(lambda: lambda: False)
overload(quick_sine, target="cpu", strict=False)(lambda angle: lambda angle: np.sin(angle))


def load4(values: Pointer, index: int) -> tuple[Any, ...]:
    """Four neighbouring elements in one access. Their address must be a multiple of their size."""
    return tuple(values[index + lane] for lane in range(4))


def store4(values: Pointer, index: int, four: tuple[Any, ...]) -> None:
    """The counterpart of `load4`."""
    values[index : index + 4] = four


def _vector_address(builder: Any, pointer: Any, index: Any) -> Any:
    vector = ir.VectorType(pointer.type.pointee, 4)
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


@intrinsic
def _load4(_context: Any, values: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_vector_address(builder, *args), align=values.dtype.bitwidth // 2)
        lanes = [builder.extract_element(vector, _INT32(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, lanes)

    return types.UniTuple(values.dtype, 4)(values, types.int64), generate


@intrinsic
def _store4(_context: Any, values: Any, index: Any, four: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _vector_address(builder, args[0], args[1])
        vector = ir.Constant(address.type.pointee, ir.Undefined)
        for lane in range(4):
            vector = builder.insert_element(vector, builder.extract_value(args[2], lane), _INT32(lane))
        builder.store(vector, address, align=values.dtype.bitwidth // 2)
        return context.get_dummy_value()

    return types.none(values, types.int64, types.UniTuple(values.dtype, 4)), generate


overload(load4, strict=False)(lambda values, index: lambda values, index: _load4(values, index))
overload(store4, strict=False)(lambda values, index, four: lambda values, index, four: _store4(values, index, four))


def as_pointers(value: Any) -> Any:
    """An array, or a named tuple's arrays, as the pointers that a GPU kernel receives.

    This spares inner loops the reference counts and negative-index checks of arrays.
    The caller must keep the arrays alive.
    """
    return value


overload(as_pointers, strict=False, jit_options={"forceinline": True})(lambda value: lambda value: _as_pointers(value))


@intrinsic
def _as_pointers(_context: Any, value: Any) -> Any:
    def pointer_type(kind: Any) -> Any:
        if isinstance(kind, types.BaseNamedTuple):
            return types.BaseTuple.from_types([pointer_type(field) for field in kind], kind.instance_class)
        return types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind

    def convert(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.BaseNamedTuple):
            fields = [convert(context, builder, f, builder.extract_value(item, i)) for i, f in enumerate(kind)]
            return context.make_tuple(builder, pointer_type(kind), fields)
        return context.make_array(kind)(context, builder, item).data if isinstance(kind, types.Array) else item

    return pointer_type(value)(value), lambda context, builder, _, args: convert(context, builder, value, args[0])
