"""Functions of each element, with NumPy's names and broadcasting."""

from __future__ import annotations

import builtins
from typing import Any

from ragc import dtypes
from ragc.errors import ArgumentError, DTypeError
from ragc.ir import primitives as prim
from ragc.ir.functions import FUNCTIONS
from ragc.ir.primitives import Failure
from ragc.ops.alignment import broadcast_together
from ragc.ops.dispatch import Array, Operation, operation, registered
from ragc.ops.guards import require_between
from ragc.ops.promotion import common_dtype, converted, float_dtype
from ragc.ops.tensor import Tensor, as_tensor, is_python_scalar

_ON_BOOLS = {"add": "or", "multiply": "and"}
_UNROLLED_EXPONENTS = (*range(-4, 9), 0.5, -0.5)


def _map(function: str, *tensors: Tensor, dtype: str | None = None) -> Tensor:
    accepts = FUNCTIONS[function].accepts
    dtype = dtype or (float_dtype if accepts == dtypes.FLOATS else common_dtype)(*tensors)
    weak = all(tensor.weak for tensor in tensors)
    if dtype == "bool" and weak and function == "add":
        dtype = "int64"  # as Python adds its bools
    if dtype == "bool":
        function = _ON_BOOLS.get(function, function)
    if dtype not in FUNCTIONS[function].accepts:
        raise DTypeError(f"{dtype} values are not supported here; use astype() first")
    axes, operands = broadcast_together([converted(tensor, dtype) for tensor in tensors])
    return Tensor(prim.map_(function, operands, axes), weak=weak)


def _compare(function: str, x: Tensor, y: Tensor) -> Tensor:
    """The result is bool, so nothing is gained by rounding or wrapping an integer on the way."""
    given = (x.node.dtype, y.node.dtype)
    if "uint64" in given and set(given).intersection(dtypes.SIGNED):
        signed = x if given[1] == "uint64" else y
        if_negative = function == "not_equal" or (function != "equal" and signed is x)
        unsigned = _map(function, astype(x, "uint64"), astype(y, "uint64"))
        result: Tensor = where(signed < 0, if_negative, unsigned)
        return result
    has_float_array = any(not t.weak and t.node.dtype in dtypes.FLOATS for t in (x, y))
    return _map(function, x, y, dtype=None if has_float_array else dtypes.promote(*given))


def _unary(name: str, doc: str, function: str | None = None) -> Operation:
    def apply(x: Tensor) -> Tensor:
        return _map(function or name, x)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = doc
    return operation(apply)


def _binary(name: str, doc: str, function: str | None = None) -> Operation:
    def apply(x: Tensor, y: Tensor) -> Tensor:
        return _map(function or name, x, y)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = doc
    return operation(apply)


add = _binary("add", "`x + y`.")
subtract = _binary("subtract", "`x - y`.")
multiply = _binary("multiply", "`x * y`.")
divide = _binary("divide", "`x / y`. Integers give float32.")
remainder = _binary("remainder", "`x % y`, with the sign of `y`.")
maximum = _binary("maximum", "The larger of `x` and `y`, or NaN if either is.")
minimum = _binary("minimum", "The smaller of `x` and `y`, or NaN if either is.")
bitwise_and = _binary("bitwise_and", "`x & y`.", "and")
bitwise_or = _binary("bitwise_or", "`x | y`.", "or")
bitwise_xor = _binary("bitwise_xor", "`x ^ y`.", "xor")
invert = _unary("invert", "`~x`.", "not")
negative = _unary("negative", "`-x`.")
sqrt = _unary("sqrt", "The square root.")
exp = _unary("exp", "The exponential.")
log = _unary("log", "The natural logarithm.")
tanh = _unary("tanh", "The hyperbolic tangent.")
erf = _unary("erf", "The error function.")
sin = _unary("sin", "The sine, of radians.")
cos = _unary("cos", "The cosine, of radians.")


@operation
def astype(x: Tensor, dtype: Any) -> Array:
    """`x` in another dtype. Floats become integers by truncation."""
    return Tensor(prim.cast(x.node, dtypes.name_of(dtype)))


@operation
def abs(x: Tensor) -> Array:
    """The absolute value."""
    return x if x.node.dtype == "bool" else _map("abs", x)


@operation
def floor(x: Tensor) -> Array:
    """The largest whole number that is not above `x`."""
    return _map("floor", x) if x.node.dtype in dtypes.FLOATS else x


@operation
def ceil(x: Tensor) -> Array:
    """The smallest whole number that is not below `x`."""
    return _map("ceil", x) if x.node.dtype in dtypes.FLOATS else x


@operation
def square(x: Tensor) -> Array:
    """`x * x`."""
    return _map("multiply", x, x)


@operation
def rsqrt(x: Tensor) -> Array:
    """`1 / sqrt(x)`."""
    return _map("divide", as_tensor(1), _map("sqrt", x))


@operation
def floor_divide(x: Tensor, y: Tensor) -> Array:
    """`x // y`. An integer divided by zero gives 0."""
    if common_dtype(x, y) not in dtypes.FLOATS:
        return _map("floor_divide", x, y)
    # floor(x / y) alone is one too high where the quotient rounds up to a whole number.
    rest = x % y
    near = (x - rest) / y
    whole = floor(near)
    exact = where(isinf(rest), -1, where(near - whole > 0.5, whole + 1, whole))
    return where(y == 0, x / y, exact)


@registered
def power(x: Any, y: Any) -> Any:
    """`x ** y`. A small Python exponent becomes multiplications."""
    if is_python_scalar(y) and y in _UNROLLED_EXPONENTS:
        return __power(x, y)
    return _power(x, y)


@operation
def _power(x: Tensor, y: Tensor) -> Array:
    if common_dtype(x, y) in dtypes.INTEGERS and y.node.dtype in dtypes.SIGNED:
        exponent = prim.whole(prim.cast(y.node, "int64"))
        words = ("an integer cannot be raised to the power ", ", which is below ", "")
        guards = require_between(exponent, 0, None, y.axes, Failure(ArgumentError, words))
        y = Tensor(prim.checked(y.node, *guards), weak=y.weak)
    return _map("power", x, y)


@operation
def __power(x: Tensor, exponent: float) -> Array:
    dtype = common_dtype(x, as_tensor(exponent))
    if exponent == 0 or (exponent < 0 and dtype not in dtypes.FLOATS):
        return _power(x, exponent)
    result = base = Tensor(converted(x, dtype), weak=x.weak)
    if builtins.abs(exponent) == 0.5:
        result = sqrt(base)
    for bit in bin(int(builtins.abs(exponent)))[3:]:
        result = result * result * base if bit == "1" else result * result
    return divide(1, result) if exponent < 0 else result


@operation
def equal(x: Tensor, y: Tensor) -> Array:
    """`x == y`."""
    return _compare("equal", x, y)


@operation
def not_equal(x: Tensor, y: Tensor) -> Array:
    """`x != y`."""
    return _compare("not_equal", x, y)


@operation
def less(x: Tensor, y: Tensor) -> Array:
    """`x < y`."""
    return _compare("less", x, y)


@operation
def less_equal(x: Tensor, y: Tensor) -> Array:
    """`x <= y`."""
    return _compare("less_equal", x, y)


@operation
def greater(x: Tensor, y: Tensor) -> Array:
    """`x > y`."""
    return _compare("less", y, x)


@operation
def greater_equal(x: Tensor, y: Tensor) -> Array:
    """`x >= y`."""
    return _compare("less_equal", y, x)


@operation
def logical_and(x: Tensor, y: Tensor) -> Array:
    """Whether both are not zero."""
    return _map("and", x, y, dtype="bool")


@operation
def logical_or(x: Tensor, y: Tensor) -> Array:
    """Whether either is not zero."""
    return _map("or", x, y, dtype="bool")


@operation
def logical_xor(x: Tensor, y: Tensor) -> Array:
    """Whether exactly one is not zero."""
    return _map("xor", x, y, dtype="bool")


@operation
def logical_not(x: Tensor) -> Array:
    """Whether `x` is zero."""
    return _map("not", x, dtype="bool")


@operation
def isnan(x: Tensor) -> Array:
    """Whether `x` is NaN."""
    return _map("not_equal", x, x)


@operation
def isinf(x: Tensor) -> Array:
    """Whether `x` is infinite."""
    return _map("equal", abs(x), as_tensor(float("inf")))


@operation
def isfinite(x: Tensor) -> Array:
    """Whether `x` is neither infinite nor NaN."""
    return _map("less", abs(x), as_tensor(float("inf")))


@operation
def where(condition: Tensor, x: Tensor, y: Tensor) -> Array:
    """`x` where `condition` holds, and `y` elsewhere."""
    dtype = common_dtype(x, y)
    weak = condition.weak and x.weak and y.weak
    if x.weak and y.weak and not weak and dtype in dtypes.FLOATS:
        dtype = "float32"
    nodes = [converted(condition, "bool"), converted(x, dtype), converted(y, dtype)]
    axes, operands = broadcast_together(nodes)
    return Tensor(prim.map_("where", operands, axes), weak=weak)


@operation
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Array:
    """`x`, raised to `min` and then lowered to `max`."""
    if min is not None:
        x = _map("maximum", x, min)
    return x if max is None else _map("minimum", x, max)
