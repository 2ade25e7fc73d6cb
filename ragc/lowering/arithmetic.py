"""The scalar functions of `ir.functions` in TIR, on scalars and vectors, with NumPy's meaning.

Nodes are made with their constructors: TIR's operators fold `x * 0` and `x + 0`, NaN or not.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvm import tirx as T

from ragc import dtypes
from ragc.ir.functions import DOTS
from ragc.limits import MAX_SIZE
from ragc.lowering.approximations import APPROXIMATIONS
from ragc.lowering.code import Code
from ragc.lowering.dots import plus_dot
from ragc.lowering.instructions import libm, wrapping
from ragc.lowering.values import (
    Value,
    bits_as,
    constant,
    converted,
    element_type,
    intrinsic,
    like,
    magnitude,
    width_of,
)


def apply(code: Code, function: str, *operands: Value) -> Value:
    """`operands` are variables or constants of one width."""
    dtype = element_type(operands[-1])
    if function in DOTS:
        return plus_dot(code, function, like(operands[0], 0), *operands)
    if function in _ANY_DTYPE:
        if dtype == "bool" and function != "where":
            operands = tuple(cast(operand, "uint8") for operand in operands)
        return _ANY_DTYPE[function](*operands)
    if dtype == "bool":
        return _BOOLEAN[function](*operands)
    if dtype == "float32" and function in APPROXIMATIONS and code.approximates:
        return APPROXIMATIONS[function](code, *operands)
    if dtype in dtypes.FLOATS:
        if function in _FLOAT_ROUTINES:
            return _FLOAT_ROUTINES[function](code, *operands)
        return _FLOAT[function](*operands)
    if function in _INTEGER_ROUTINES:
        return _INTEGER_ROUTINES[function](code, *operands)
    return _INTEGER[function](*operands)


def cast(value: Value, dtype: str) -> Value:
    source, width = element_type(value), width_of(value)
    if source == dtype:
        return value
    if dtype == "bool":
        return _differs(value, like(value, 0))
    if source == "bool":
        return T.Select(value, constant(1, dtype, width), constant(0, dtype, width))
    if source in dtypes.FLOATS and dtype in dtypes.INTEGERS:
        return _float_to_integer(value, dtype)
    if (source, dtype) == ("float64", "float16"):
        # LLVM would call `__truncdfhf2`, and the one in TVM's runtime uses the wrong register.
        return converted(_rounded_to_odd(value), dtype)
    return converted(value, dtype)


def _rounded_to_odd(value: Value) -> Value:
    """A float32 whose last bit is set if it is inexact, so that rounding it again does no harm."""
    nearest = converted(value, "float32")
    bits, size = bits_as(nearest, "int32"), magnitude(converted(nearest, "float64"))
    one = like(bits, 1)
    odd = T.Select(T.LT(size, magnitude(value)), T.bitwise_or(bits, one), bits)
    below = T.bitwise_or(T.Sub(bits, one), one)
    return bits_as(T.Select(T.GT(size, magnitude(value)), below, odd), "float32")


def _float_to_integer(value: Value, dtype: str) -> Value:
    """LLVM leaves a value that does not fit undefined, and it could then slip past a guard."""
    via = "int64" if dtype in ("int64", "uint64", "uint32") else "int32"
    limit = like(value, -dtypes.lowest(via))
    lowest = constant(dtypes.lowest(via), via, width_of(value))
    result = converted(
        T.Select(T.LT(magnitude(value), limit), converted(value, via), lowest), dtype
    )
    if dtype != "uint64":
        return result
    high = T.And(T.GE(value, limit), T.LT(value, like(value, 2.0**64)))
    return T.Select(high, converted(value, dtype), result)


def _differs(left: Value, right: Value) -> Value:
    # TIR's own `!=` is false for NaN.
    return T.Not(T.EQ(left, right))


def _extreme(beats: Callable[[Value, Value], Value], left: Value, right: Value) -> Value:
    """Keeps NaN from either side, where TIR's `max` and `min` drop it."""
    # LLVM would join the two conditions, and so miss the processor's own maximum.
    winner = intrinsic("arithmetic.fence", T.Select(beats(right, left), right, left))
    return T.Select(_differs(right, right), right, winner)


def _float_remainder(code: Code, left: Value, right: Value) -> Value:
    rest, zero = code.let(libm("fmod", left, right)), like(left, 0)
    moved = T.Select(_are_opposed(rest, right), T.Add(rest, right), rest)
    return T.Select(T.EQ(rest, zero), intrinsic("copysign", zero, right), moved)


def _float_floor_divide(code: Code, left: Value, right: Value) -> Value:
    """`floor(left / right)` alone is one too high where the quotient rounds up to a whole."""
    rest, zero, one = code.let(libm("fmod", left, right)), like(left, 0), like(left, 1)
    near = code.let(T.Div(T.Sub(left, rest), right))
    near = code.let(T.Select(_are_opposed(rest, right), T.Sub(near, one), near))
    whole = code.let(intrinsic("floor", near))
    whole = T.Select(T.GT(T.Sub(near, whole), like(left, 0.5)), T.Add(whole, one), whole)
    quotient = code.let(T.Div(left, right))
    return T.Select(T.EQ(right, zero), quotient, intrinsic("copysign", whole, quotient))


def _are_opposed(rest: Value, divisor: Value) -> Value:
    zero = like(rest, 0)
    return T.Select(T.LT(divisor, zero), T.GT(rest, zero), T.LT(rest, zero))


def _negated(code: Code, value: Value) -> Value:
    return wrapping(code, "sub", like(value, 0), value)


def _integer_abs(code: Code, value: Value) -> Value:
    return T.Select(T.LT(value, like(value, 0)), _negated(code, value), value)


def _divide(code: Code, left: Value, right: Value) -> tuple[Value, Value]:
    """Rounds down. Division by 0 gives 0, and that of the lowest value by -1 wraps."""
    zero, one = like(left, 0), like(left, 1)
    by_zero = T.EQ(right, zero)
    signed = element_type(left) in dtypes.SIGNED
    by_minus_one = T.EQ(right, like(left, -1)) if signed else by_zero
    divisor = code.let(T.Select(T.Or(by_zero, by_minus_one), one, right))
    whole, rest = code.let(T.Div(left, divisor)), code.let(T.Mod(left, divisor))
    if signed:
        rounded_up = T.And(_differs(rest, zero), T.LT(T.bitwise_xor(rest, divisor), zero))
        whole = T.Select(
            by_minus_one, _negated(code, left), T.Select(rounded_up, T.Sub(whole, one), whole)
        )
        rest = T.Select(rounded_up, T.Add(rest, divisor), rest)
    return T.Select(by_zero, zero, whole), rest


def _integer_power(code: Code, base: Value, exponent: Value) -> Value:
    """By repeated squaring. A negative exponent gives the true result rounded towards 0."""
    zero, one = like(base, 0), like(base, 1)
    result, square = code.variable(one, "power"), code.variable(base, "square")
    bits = code.variable(exponent, "bits")
    with code.loop(0, 8 * dtypes.size_of(element_type(base))):
        factor = T.Select(T.EQ(T.bitwise_and(bits.current, one), one), square.current, one)
        result.set(wrapping(code, "mul", result.current, factor))
        square.set(wrapping(code, "mul", square.current, square.current))
        bits.set(T.shift_right(bits.current, one))
    is_fraction = T.And(T.LT(exponent, zero), _differs(_integer_abs(code, base), one))
    return T.Select(is_fraction, zero, result.get())


def _shift(shift: Callable[[Value, Value], Value], value: Value, count: Value) -> Value:
    """LLVM leaves a shift by the whole width undefined, so that one takes two steps."""
    most = like(count, 8 * dtypes.size_of(element_type(value)) - 1)
    fits = T.And(T.GE(count, like(count, 0)), T.LE(count, most))
    all_out = shift(shift(value, most), like(count, 1))
    return T.Select(fits, shift(value, T.bitwise_and(count, most)), all_out)


def multiply_sizes(left: Value, right: Value) -> Value:
    estimate = T.Mul(converted(left, "float64"), converted(right, "float64"))
    fits = T.LT(estimate, like(estimate, MAX_SIZE))
    return T.Select(fits, T.Mul(left, right), like(left, MAX_SIZE))


def _rounded_product(left: Value, right: Value) -> Value:
    """LLVM would fuse some uses of a product into an addition, which rounds differently."""
    return intrinsic("arithmetic.fence", T.Mul(left, right))


def _float_negative(value: Value) -> Value:
    signed = element_type(value).replace("float", "int")
    bits = bits_as(value, signed)
    return bits_as(T.bitwise_xor(bits, like(bits, dtypes.lowest(signed))), element_type(value))


_Table = dict[str, Callable[..., Value]]

_ANY_DTYPE: _Table = {
    "where": T.Select,
    "equal": T.EQ,
    "not_equal": _differs,
    "less": T.LT,
    "less_equal": T.LE,
}
_BOOLEAN: _Table = {
    "and": T.And,
    "minimum": T.And,
    "or": T.Or,
    "maximum": T.Or,
    "not": T.Not,
    "xor": lambda left, right: T.Select(left, T.Not(right), right),
}
_FLOAT: _Table = {
    "add": T.Add,
    "subtract": T.Sub,
    "multiply": _rounded_product,
    "divide": T.Div,
    "negative": _float_negative,
    "maximum": partial(_extreme, T.GT),
    "minimum": partial(_extreme, T.LT),
    "abs": magnitude,
    **{name: partial(intrinsic, name) for name in ("floor", "ceil", "rint", "sqrt")},
    "power": partial(libm, "pow"),
    "arcsinh": partial(libm, "asinh"),
    "arctan2": partial(libm, "atan2"),
    **{name: partial(libm, name) for name in ("exp", "expm1", "log", "log1p", "log2", "log10")},
    **{name: partial(libm, name) for name in ("cbrt", "hypot", "tanh", "erf", "sin", "cos")},
}
_FLOAT_ROUTINES: _Table = {"remainder": _float_remainder, "floor_divide": _float_floor_divide}
_INTEGER: _Table = {
    "multiply_sizes": multiply_sizes,
    "maximum": T.Max,
    "minimum": T.Min,
    "and": T.bitwise_and,
    "or": T.bitwise_or,
    "xor": T.bitwise_xor,
    "not": T.bitwise_not,
    "left_shift": partial(_shift, T.shift_left),
    "right_shift": partial(_shift, T.shift_right),
}
_INTEGER_ROUTINES: _Table = {
    "add": lambda code, left, right: wrapping(code, "add", left, right),
    "subtract": lambda code, left, right: wrapping(code, "sub", left, right),
    "multiply": lambda code, left, right: wrapping(code, "mul", left, right),
    "negative": _negated,
    "abs": _integer_abs,
    "floor_divide": lambda code, left, right: _divide(code, left, right)[0],
    "remainder": lambda code, left, right: _divide(code, left, right)[1],
    "power": _integer_power,
}
