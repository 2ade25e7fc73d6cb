"""The scalar functions that `map` applies and the combiners that `reduce` takes."""

from __future__ import annotations

from typing import NamedTuple

from ragc import dtypes


class Function(NamedTuple):
    """A scalar function. Its operands share one dtype, but for the condition of `where`."""

    arity: int
    accepts: tuple[str, ...]
    gives_bool: bool = False
    commutes: bool = False
    # Worth storing a result instead of computing it twice.
    costly: bool = False
    # How many numbers each operand holds.
    per_word: int = 1


_NUMBERS = dtypes.INTEGERS + dtypes.FLOATS
_BITS = ("bool", *dtypes.INTEGERS)
_TRANSCENDENTAL = Function(1, dtypes.FLOATS, costly=True)

FUNCTIONS = {
    "copy": Function(1, dtypes.ALL),
    "cast": Function(1, dtypes.ALL),
    # The same bits, as another dtype of that size.
    "reinterpret": Function(1, _NUMBERS),
    "where": Function(3, dtypes.ALL),
    "add": Function(2, _NUMBERS, commutes=True),
    "subtract": Function(2, _NUMBERS),
    "multiply": Function(2, _NUMBERS, commutes=True),
    # A product of sizes, which stops at `limits.MAX_SIZE`.
    "multiply_sizes": Function(2, ("int64",), commutes=True),
    "divide": Function(2, dtypes.FLOATS, costly=True),
    "floor_divide": Function(2, _NUMBERS),
    "remainder": Function(2, _NUMBERS),
    "power": Function(2, _NUMBERS, costly=True),
    "maximum": Function(2, dtypes.ALL, commutes=True),
    "minimum": Function(2, dtypes.ALL, commutes=True),
    "negative": Function(1, _NUMBERS),
    "abs": Function(1, _NUMBERS),
    "floor": Function(1, dtypes.FLOATS),
    "ceil": Function(1, dtypes.FLOATS),
    "rint": Function(1, dtypes.FLOATS),
    "sqrt": _TRANSCENDENTAL,
    "exp": _TRANSCENDENTAL,
    "log": _TRANSCENDENTAL,
    "expm1": _TRANSCENDENTAL,
    "log1p": _TRANSCENDENTAL,
    # Unlike what `log` and `power` would give, these are exact where the result is whole.
    "log2": _TRANSCENDENTAL,
    "log10": _TRANSCENDENTAL,
    "cbrt": _TRANSCENDENTAL,
    "hypot": Function(2, dtypes.FLOATS, commutes=True, costly=True),
    "tanh": _TRANSCENDENTAL,
    "erf": _TRANSCENDENTAL,
    "sin": _TRANSCENDENTAL,
    "cos": _TRANSCENDENTAL,
    "arcsinh": _TRANSCENDENTAL,
    "arctan2": Function(2, dtypes.FLOATS, costly=True),
    "equal": Function(2, dtypes.ALL, gives_bool=True, commutes=True),
    "not_equal": Function(2, dtypes.ALL, gives_bool=True, commutes=True),
    "less": Function(2, dtypes.ALL, gives_bool=True),
    "less_equal": Function(2, dtypes.ALL, gives_bool=True),
    "and": Function(2, _BITS, commutes=True),
    "or": Function(2, _BITS, commutes=True),
    "xor": Function(2, _BITS, commutes=True),
    "not": Function(1, _BITS),
    # A negative count, or one as large as the dtype's width, shifts every bit out.
    "left_shift": Function(2, dtypes.INTEGERS),
    "right_shift": Function(2, dtypes.INTEGERS),
}

# Graphs hold these for the sake of their derivatives. No kernel does: a pass spells them out.
SHORTHANDS = {
    "stop_gradient": Function(1, dtypes.FLOATS),
    # A product in which a zero wins over infinity and NaN.
    "scale": Function(2, dtypes.FLOATS),
    "relu": Function(1, dtypes.FLOATS),
    # A maximum and a minimum whose first operand takes all the gradient of a tie.
    "at_least": Function(2, dtypes.FLOATS),
    "at_most": Function(2, dtypes.FLOATS),
    "sigmoid": Function(1, dtypes.FLOATS),
    "logaddexp": Function(2, dtypes.FLOATS),
}
FUNCTIONS |= SHORTHANDS

# Each operand is a word of narrow numbers, and the result is the dot product of the two words.
DOTS = {
    "dot_bfloats": Function(2, ("float32",), per_word=2),
    "dot_signed_bytes": Function(2, ("int32",), per_word=4),
    # The first has unsigned bytes. Those of the second must keep the sum of the two lower
    # products, and that of the two higher, within 16 bits.
    "dot_mixed_bytes": Function(2, ("int32",), per_word=4),
}
FUNCTIONS |= DOTS
# What a contraction may sum.
PRODUCTS = ("multiply", *DOTS)

# The functions whose result has a dtype that the caller chooses.
CONVERSIONS = ("cast", "reinterpret")

COMBINERS = ("add", "multiply", "maximum", "minimum")
# What a scatter takes besides the combiners: the later value replaces the earlier.
REPLACE = "set"


def neutral(combiner: str, dtype: str) -> dtypes.Scalar:
    """What a reduction of nothing gives."""
    if combiner == "maximum":
        return dtypes.lowest(dtype)
    if combiner == "minimum":
        return dtypes.highest(dtype)
    return 1 if combiner == "multiply" else 0
