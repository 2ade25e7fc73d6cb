"""TIR values: their types, constants, and moves between scalars and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from tvm import tirx as T

from ragc import dtypes

# A TIR expression, a buffer and a statement. TVM ships no annotations.
Value: TypeAlias = Any
Buffer: TypeAlias = Any
Statement: TypeAlias = Any


def type_of(value: Value) -> str:
    return str(value.ty.dtype)


def element_type(value: Value) -> str:
    return type_of(value).partition("x")[0]


def width_of(value: Value) -> int:
    return int(type_of(value).partition("x")[2] or 1)


def vector_type(dtype: str, width: int) -> str:
    return dtype if width == 1 else f"{dtype}x{width}"


def integer(value: Value | int) -> Value:
    return T.IntImm("int64", value) if isinstance(value, int) else value


def static_value(value: Value | int) -> int | None:
    if isinstance(value, int):
        return value
    return int(value.value) if isinstance(value, T.IntImm) else None


def constant(value: dtypes.Scalar, dtype: str, width: int = 1) -> Value:
    if dtype in dtypes.FLOATS:
        return widened(T.FloatImm(dtype, float(value)), width)
    if value >= 2**63:
        # An immediate holds only what fits in int64.
        return widened(T.Cast(dtype, integer(int(value) - 2**64)), width)
    return widened(T.IntImm(dtype, int(value)), width)


def like(other: Value, value: dtypes.Scalar) -> Value:
    return constant(value, element_type(other), width_of(other))


def widened(value: Value, width: int) -> Value:
    return value if width_of(value) == width else T.Broadcast(value, width)


def ramp(first: Value, width: int) -> Value:
    return first if width == 1 else T.Ramp(first, like(first, 1), width)


def lanes_of(vector: Value, lanes: Sequence[int]) -> Value:
    if width_of(vector) == 1:
        return vector
    return T.Shuffle([vector], [T.IntImm("int32", lane) for lane in lanes])


def joined(scalars: Sequence[Value]) -> Value:
    if len(scalars) == 1:
        return scalars[0]
    return T.Shuffle(list(scalars), [T.IntImm("int32", lane) for lane in range(len(scalars))])


def converted(value: Value, dtype: str) -> Value:
    """C's conversion. `arithmetic.cast` is NumPy's."""
    if element_type(value) == dtype:
        return value
    return T.Cast(vector_type(dtype, width_of(value)), value)


def bits_as(value: Value, dtype: str) -> Value:
    return T.reinterpret(vector_type(dtype, width_of(value)), value)


def intrinsic(name: str, *operands: Value) -> Value:
    """One of LLVM's. TIR's own would need a further pass over the whole function."""
    return T.call_llvm_pure_intrin(type_of(operands[0]), f"llvm.{name}", *operands)


def fma(left: Value, right: Value, addend: Value) -> Value:
    return intrinsic("fmuladd", left, right, addend)


def magnitude(value: Value) -> Value:
    return intrinsic("fabs", value)


def minimum(left: Value | int, right: Value | int) -> Value:
    return T.min(integer(left), integer(right))


def quotient(value: Value | int, divisor: Value | int) -> Value:
    """Division of sizes, rounded down. Code that never runs may divide by a constant 0."""
    if static_value(divisor) == 0:
        return integer(0)
    return T.truncdiv(integer(value), integer(divisor))


def steps_over(extent: Value | int, step: Value | int) -> Value:
    """Division of sizes, rounded up."""
    return quotient(integer(extent) + (step - 1), step)


def ratio(part: Value, whole: Value) -> Value:
    return T.Div(converted(part, "float64"), converted(whole, "float64"))
