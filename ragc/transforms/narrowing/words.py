"""Puts several narrow numbers into each 32-bit word, along a product's summed axis.

Word `j` of `n` takes the elements `j`, `j + n`, and so on. A sum is the same in any order that
both operands share, and in this one a vector of words comes from whole vectors of elements.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

from ragc.ir import primitives as prim
from ragc.ir.node import Axes, Axis, Node
from ragc.ir.primitives import Operand
from ragc.transforms.formula import Formula

WORD_BITS = 32


class Words:
    """Those of `source` along an axis of fixed size. They have its axes, with that one shorter."""

    def __init__(self, source: Node, position: int, per_word: int) -> None:
        size = source.axes[position].extent
        assert isinstance(size, int)
        self._source, self._position, self._per_word, self._size = source, position, per_word, size
        self.count = -(-size // per_word)

    def axes(self, spare: int = 0) -> Axes:
        axes, position = self._source.axes, self._position
        return (*axes[:position], Axis(self.count + spare), *axes[position + 1 :])

    def number(self, axes: Axes) -> Formula:
        """That of the word at each index."""
        return Formula(prim.iota(axes, self._position), axes)

    def elements(self, place: Formula, spare: int = 0) -> Formula:
        """The element at `place` in each word, or 0 past the end and in `spare` more words."""
        axes, number = place.axes, self.number(place.axes)
        index = place * self.count + number
        conditions = [number < self.count] if spare else []
        conditions += [index < self._size] if self._size % self._per_word else []
        mask = reduce(operator.and_, conditions).operand if conditions else None
        picks: list[int | Operand] = list(range(self._source.rank))
        picks[self._position] = index.operand
        return Formula.of(prim.gather(self._source, axes, picks, mask))

    def packed(self, encode: Callable[[Formula], Formula], spare: int = 0) -> Node:
        """`encode` gives each element's code, as an int32 whose higher bits are 0."""
        axes = (*self.axes(spare), Axis(self._per_word))
        place = Formula(prim.iota(axes, len(axes) - 1), axes)
        shift = (place * (WORD_BITS // self._per_word)).astype("int32")
        codes = encode(self.elements(place, spare)).apply("left_shift", shift)
        return prim.reduce("add", codes.node, [len(axes) - 1])

    def read(self, packed: Node) -> Node:
        """The words without the spare ones."""
        axes = self.axes()
        picks: list[int | Operand] = list(range(len(axes)))
        picks[self._position] = self.number(axes).operand
        return prim.gather(packed, axes, picks)
