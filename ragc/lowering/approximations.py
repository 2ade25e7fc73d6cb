"""Common float32 functions in vector arithmetic, where TVM calls libm lane by lane.

The coefficients are series or minimax fits. The relative error stays under 5e-7 after rounding.
Each function passes NaN on, and is exact at 0 (`log` at 1) and at the infinities.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tvm import tirx as T

from ragc.lowering.code import Code
from ragc.lowering.instructions import any_lane, libm
from ragc.lowering.values import (
    Value,
    bits_as,
    converted,
    fma,
    like,
    magnitude,
)

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
# The first part has so few bits that its product with an exponent is exact.
_LN2 = (0.693359375, math.log(2) - 0.693359375)
# Adding this leaves a float's nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS

# Lowest power first. exp(r) on |r| <= ln(2) / 2:
_EXP = (1.0, 0.999999707, 0.499991483, 0.166676376, 0.0418980987, 0.00829028375)
# f(x) / x as a ratio of polynomials in x * x:
_ERF = (
    (1.12837915, 0.189667698, 0.0526682009, 0.00373838433, 0.000285063198, 2.06646834e-06),
    (1.0, 0.501421402, 0.113819322, 0.0149143534, 0.00115738571, 3.82700222e-05),
)
_TANH = (
    (1.0, 0.13381026, 0.00349558857, 2.06090895e-05, 1.33546708e-08),
    (1.0, 0.467143416, 0.0258769839, 0.000328563554, 7.77656224e-07),
)
# The series of log((1 + s) / (1 - s)) / s, in s * s.
_LOG = (2.0, 2 / 3, 2 / 5, 2 / 7, 2 / 9)
# The series of expm1(x) / x on |x| < 1, and of sin(r) / r in r * r on |r| <= pi / 2.
_EXPM1 = tuple(1 / math.factorial(n) for n in range(1, 11))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7))
# Up to this angle, the count of half turns times the first part of pi is exact.
_LARGE_ANGLE = 2.0**23
_PI = (math.floor(math.pi * 2**27) / 2**27, 1.984187159361081e-09)


def exp(code: Code, x: Value) -> Value:
    # Lanes that vanish compute exp(0) instead, since an underflow is slow on some processors.
    vanishes = code.let(T.LT(x, like(x, -104.0)))
    x = code.let(T.Select(vanishes, like(x, 0.0), _at_most(x, 89.0)))
    rounder = like(x, _ROUNDER + 2 * _EXPONENT_BIAS)
    rounded = code.let(fma(x, like(x, 1 / math.log(2)), rounder))
    power = code.let(T.Sub(rounded, rounder))
    for part in _LN2:
        x = code.let(fma(power, like(x, -part), x))
    # Two factors reach the subnormals and infinity, which one cannot. Each gets one of the biases,
    # and the rounder's own bits are shifted out.
    exponent = code.let(bits_as(rounded, "uint32"))
    half = code.let(T.shift_right(exponent, like(exponent, 1)))
    result = _polynomial(_EXP, x)
    for part in (half, T.Sub(exponent, half)):
        result = T.Mul(result, bits_as(T.shift_left(part, like(part, _MANTISSA_BITS)), "float32"))
    return T.Select(vanishes, like(x, 0.0), result)


def log(code: Code, x: Value) -> Value:
    subnormal = code.let(T.LT(x, like(x, 2.0 ** (1 - _EXPONENT_BIAS))))
    normal = T.Select(subnormal, T.Mul(x, like(x, 2.0**_MANTISSA_BITS)), x)
    # Splits x into 2 ** exponent times a mantissa between sqrt(1/2) and sqrt(2).
    bits = code.let(bits_as(magnitude(normal), "int32"))
    shift = like(bits, _MANTISSA_BITS)
    exponent = code.let(T.shift_right(T.Sub(bits, bits_as(like(x, 0.5**0.5), "int32")), shift))
    mantissa = code.let(bits_as(T.Sub(bits, T.shift_left(exponent, shift)), "float32"))
    scaling = T.Select(subnormal, like(x, _MANTISSA_BITS), like(x, 0.0))
    power = code.let(T.Sub(converted(exponent, "float32"), scaling))
    s = code.let(T.Div(T.Sub(mantissa, like(x, 1.0)), T.Add(mantissa, like(x, 1.0))))
    result = T.Mul(s, _polynomial(_LOG, code.let(T.Mul(s, s))))
    for part in reversed(_LN2):
        result = fma(power, like(x, part), result)
    result = T.Select(T.LT(x, like(x, math.inf)), result, x)
    outside = T.Select(T.EQ(x, like(x, 0.0)), like(x, -math.inf), like(x, math.nan))
    return T.Select(T.GT(x, like(x, 0.0)), result, outside)


def expm1(code: Code, x: Value) -> Value:
    near_zero = T.Mul(x, _polynomial(_EXPM1, x))
    is_small = T.LT(magnitude(x), like(x, 1.0))
    return T.Select(is_small, near_zero, T.Sub(exp(code, x), like(x, 1.0)))


def log1p(code: Code, x: Value) -> Value:
    """The logarithm of the rounded sum, corrected by what the rounding lost."""
    one = like(x, 1.0)
    total = code.let(T.Add(x, one))
    rough = code.let(log(code, total))
    corrected = T.Add(rough, T.Div(T.Sub(x, T.Sub(total, one)), total))
    is_finite = T.LT(magnitude(rough), like(x, math.inf))
    return T.Select(T.EQ(total, one), x, T.Select(is_finite, corrected, rough))


def sin(code: Code, x: Value) -> Value:
    return _wave(code, x, "sin", phase=0.0)


def cos(code: Code, x: Value) -> Value:
    return _wave(code, x, "cos", phase=0.5)


def _wave(code: Code, x: Value, name: str, phase: float) -> Value:
    """`sin(x + phase * pi)`, in float64 so that taking out whole half turns loses nothing."""
    angle = code.let(converted(x, "float64"))
    rounder = like(angle, 1.5 * 2**52)
    rounded = code.let(T.Add(fma(angle, like(angle, 1 / math.pi), like(angle, phase)), rounder))
    half_turns = code.let(T.Sub(T.Sub(rounded, rounder), like(angle, phase)))
    for part in _PI:
        angle = code.let(fma(half_turns, like(angle, -part), angle))
    value = T.Mul(angle, _polynomial(_SIN, code.let(T.Mul(angle, angle))))
    parity = bits_as(rounded, "int64")
    signed = T.bitwise_xor(bits_as(value, "int64"), T.shift_left(parity, like(parity, 63)))
    result = code.variable(converted(bits_as(signed, "float64"), "float32"), name)
    is_large = code.let(T.GT(magnitude(x), like(x, _LARGE_ANGLE)))
    with code.when(any_lane(is_large)):
        result.set(T.Select(is_large, libm(name, x), result.current))
    return result.get()


def erf(code: Code, x: Value) -> Value:
    return _saturating(code, x, _ERF, limit=4.2)


def tanh(code: Code, x: Value) -> Value:
    return _saturating(code, x, _TANH, limit=10.0)


def _saturating(code: Code, x: Value, ratio: Sequence[Sequence[float]], limit: float) -> Value:
    """An odd function that tends to 1. Its fit has passed 1 by `limit`, beyond any rounding."""
    x = code.let(_within(code, x, limit))
    square = code.let(T.Mul(x, x))
    above, below = (_polynomial(coefficients, square) for coefficients in ratio)
    return _within(code, code.let(T.Div(T.Mul(x, above), below)), 1.0)


def _within(code: Code, x: Value, limit: float) -> Value:
    x = code.let(_at_most(x, limit))
    return T.Select(T.LT(x, like(x, -limit)), like(x, -limit), x)


def _polynomial(coefficients: Sequence[float], x: Value) -> Value:
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, like(x, coefficient))
    return total


def _at_most(x: Value, limit: float) -> Value:
    return T.Select(T.GT(x, like(x, limit)), like(x, limit), x)


APPROXIMATIONS: dict[str, Callable[[Code, Value], Value]] = {
    "exp": exp,
    "log": log,
    "expm1": expm1,
    "log1p": log1p,
    "sin": sin,
    "cos": cos,
    "tanh": tanh,
    "erf": erf,
}
