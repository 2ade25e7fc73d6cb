"""The scalar functions of `ir.functions` in TIR, on scalars and vectors, with NumPy's meaning.

Nodes are made with their constructors: TIR's operators fold `x * 0` and `x + 0`, NaN or not.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvm import tirx as T

from ragc import dtypes
from ragc.limits import MAX_SIZE
from ragc.lowering.approximations import APPROXIMATIONS
from ragc.lowering.code import Code
from ragc.lowering.instructions import wrapping
from ragc.lowering.values import (
    Value,
    bits_as,
    constant,
    converted,
    element_type,
    intrinsic,
    joined,
    lanes_of,
    like,
    magnitude,
    width_of,
)


def apply(code: Code, function: str, *operands: Value) -> Value:
    """`operands` are variables or constants of one width."""
    dtype = element_type(operands[-1])
    if function in _ANY_DTYPE:
        if dtype == "bool" and function != "where":
            operands = tuple(cast(operand, "uint8") for operand in operands)
        return _ANY_DTYPE[function](*operands)
    if dtype == "bool":
        return _BOOLEAN[function](*operands)
    if dtype == "float32" and function in APPROXIMATIONS:
        return APPROXIMATIONS[function](code, *operands)
    if dtype in dtypes.FLOATS:
        if function == "remainder":
            return _float_remainder(code, *operands)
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
    return converted(value, dtype)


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
    return T.Select(_differs(right, right), right, T.Select(beats(right, left), right, left))


def _libm(name: str, *operands: Value) -> Value:
    dtype = element_type(operands[0])
    symbol = name + "f" * (dtype == "float32")
    return joined(
        [
            T.call_pure_extern(dtype, symbol, *(lanes_of(o, [lane]) for o in operands))
            for lane in range(width_of(operands[0]))
        ]
    )


def _float_remainder(code: Code, left: Value, right: Value) -> Value:
    rest, zero = code.let(_libm("fmod", left, right)), like(left, 0)
    is_negative = T.LT(right, zero)
    moved = T.Select(
        T.Select(is_negative, T.GT(rest, zero), T.LT(rest, zero)), T.Add(rest, right), rest
    )
    return T.Select(T.EQ(rest, zero), T.Select(is_negative, like(left, -0.0), zero), moved)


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
    **{name: partial(intrinsic, name) for name in ("floor", "ceil", "sqrt")},
    "power": partial(_libm, "pow"),
    **{name: partial(_libm, name) for name in ("exp", "log", "tanh", "erf", "sin", "cos")},
}
_INTEGER: _Table = {
    "multiply_sizes": multiply_sizes,
    "maximum": T.Max,
    "minimum": T.Min,
    "and": T.bitwise_and,
    "or": T.bitwise_or,
    "xor": T.bitwise_xor,
    "not": T.bitwise_not,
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
