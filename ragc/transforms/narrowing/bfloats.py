"""A product of operands that are rounded to bfloat16. Its sums are float32."""

from __future__ import annotations

from ragc.ir import primitives as prim
from ragc.ir.node import Node
from ragc.transforms.formula import Formula
from ragc.transforms.narrowing.factors import Factor

_DROPPED_BITS = 16
_NAN = 0x7FC0


def bfloat_product(activations: Factor, weights: Factor, dot: str | None) -> Node:
    narrowed = _words if dot else _rounded
    left, right = (factor.replaced(narrowed(factor)) for factor in (activations, weights))
    return prim.contract(left, right, weights.result_axes, function=dot or "multiply")


def _words(factor: Factor) -> Node:
    return Formula.of(factor.words(2).packed(_code)).bits_as("float32").node


def _rounded(factor: Factor) -> Node:
    return _code(Formula.of(factor.node)).apply("left_shift", _DROPPED_BITS).bits_as("float32").node


def _code(x: Formula) -> Formula:
    """The bits of the nearest bfloat16, and of the even one in a tie."""
    bits = x.bits_as("uint32")
    is_odd = bits.apply("right_shift", _DROPPED_BITS).apply("and", 1)
    nearest = (bits + (2 ** (_DROPPED_BITS - 1) - 1) + is_odd).apply("right_shift", _DROPPED_BITS)
    return x.equals(x).choose(nearest.bits_as("int32"), _NAN)
