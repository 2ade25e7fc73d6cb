"""A product of operands that are rounded to 8-bit levels. Its sums are exact.

Each row of activations has 256 levels from its lowest value to its highest, and 0 is one of them.
Each channel of weights has levels from -127 to 127. Every target rounds to the same levels.
"""

from __future__ import annotations

from functools import reduce

from ragc.ir import primitives as prim
from ragc.ir.node import Node
from ragc.ir.primitives import Operand
from ragc.transforms.formula import Formula
from ragc.transforms.narrowing.factors import Factor

_PER_WORD = 4
_HIGHEST_WEIGHT = 127
# Rounding the two ends apart can add one more.
_ACTIVATION_STEPS = 254
# The longest sum that cannot overflow int32.
MAX_DEPTH = 2**16
# Adding this leaves a float's nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2**23
# The smallest step whose inverse is finite, with room to spare.
_LEAST_STEP = 2.0**-126
_SIGN_BIT = 2**31


def integer_product(activations: Factor, weights: Factor, dot: str | None) -> Node:
    rows = _row_levels(activations, is_signed=dot == "dot_signed_bytes")
    channels, axes = _channel_levels(weights), weights.result_axes
    if dot is None:
        total = Formula.of(prim.contract(rows.as_floats(), channels.as_floats(), axes))
        step = activations.in_result(rows.step)
    else:
        words, step, zero = _words_and_statistics(rows)
        columns = weights.replaced(weights.words(_PER_WORD).packed(channels.code))
        total = Formula.of(prim.contract(words, columns, axes, function=dot))
        sums = prim.reduce("add", prim.cast(channels.as_floats().node, "int32"), weights.summed)
        total = (total - zero * weights.in_result(sums)).astype("float32")
    # Weights are mostly small, so their step goes first, and keeps huge activations finite.
    return (total * weights.in_result(channels.step) * step).node


class _Levels:
    """A value is `step` times the distance of its level from the level of 0."""

    def __init__(self, factor: Factor, step: Formula) -> None:
        step = step.apply("maximum", _LEAST_STEP)
        self.factor, self.step, self.inverse = factor, step.node, 1 / step
        # The level of 0, in the low bits.
        self.origin = Formula(Operand(prim.const(_ROUNDER, "float32")), step.axes)

    def _rounded(self, x: Formula) -> Formula:
        inverse, origin = (self.factor.beside(each.node, x) for each in (self.inverse, self.origin))
        return x * inverse + origin

    def code(self, x: Formula) -> Formula:
        return self._rounded(x).bits_as("int32").apply("and", 0xFF)

    def as_floats(self) -> Operand:
        """The distances from the level of 0."""
        x = Formula.of(self.factor.node)
        distances = self._rounded(x) - self.factor.beside(self.origin.node, x)
        return self.factor.replaced(distances.node)


def _row_levels(rows: Factor, is_signed: bool) -> _Levels:
    def largest(dtype: str, zero: int) -> Formula:
        """Floats of one sign are in the order of their bits, and NaN is beyond infinity."""
        bits = prim.reduce("maximum", Formula.of(rows.node).bits_as(dtype).node, rows.summed)
        return Formula.of(bits).apply("maximum", zero).bits_as("float32")

    highest, lowest = largest("int32", 0), largest("uint32", _SIGN_BIT)
    levels = _Levels(rows, highest * (1 / _ACTIVATION_STEPS) - lowest * (1 / _ACTIVATION_STEPS))
    levels.origin = (_ROUNDER - 128 * is_signed) - lowest * levels.inverse
    return levels


def _channel_levels(channels: Factor) -> _Levels:
    """AVX2 adds two products in 16 bits, so the sum of such two weights has to be a level too."""
    words = channels.words(_PER_WORD)
    axes = words.axes()
    places = (Formula(Operand(prim.const(place)), axes) for place in range(_PER_WORD))
    first, second, third, fourth = (words.elements(p) * (1 / _HIGHEST_WEIGHT) for p in places)
    steps = (
        each.apply("abs") for each in (first, second, third, fourth, first + second, third + fourth)
    )
    largest = reduce(lambda left, right: left.apply("maximum", right), steps)
    return _Levels(channels, Formula.of(prim.reduce("maximum", largest.node, channels.summed)))


def _words_and_statistics(rows: _Levels) -> tuple[Operand, Formula, Formula]:
    """The words, the step and the level of 0. They share an array, so one kernel makes them."""
    factor = rows.factor
    words = factor.words(_PER_WORD)
    codes = Formula.of(words.packed(rows.code, spare=2))
    step = Formula.of(rows.step).bits_as("int32")
    zero = rows.origin.bits_as("int32") - rows.origin.like(_ROUNDER).bits_as("int32")
    number = words.number(codes.axes)
    step, zero = (factor.beside(each.node, codes) for each in (step, zero))
    joined = (
        (number < words.count).choose(codes, number.equals(words.count).choose(step, zero)).node
    )

    def spare(place: int) -> Formula:
        picks: list[int | Operand] = [
            factor.kept.index(p) if p in factor.kept else Operand(prim.const(0))
            for p in range(joined.rank)
        ]
        picks[factor.summed[-1]] = Operand(prim.const(words.count + place))
        return factor.in_result(prim.gather(joined, rows.step.axes, picks))

    return factor.replaced(words.read(joined)), spare(0).bits_as("float32"), spare(1)
