"""The two operands of a product that is to be narrowed."""

from __future__ import annotations

from typing import NamedTuple

from ragc.ir.node import Axes, Node
from ragc.ir.primitives import Operand
from ragc.transforms.formula import Formula
from ragc.transforms.narrowing.words import Words


class Factor(NamedTuple):
    """An operand that has every summed axis. The last of those is the one that goes into words."""

    operand: Operand
    # Those of the product.
    result_axes: Axes

    @property
    def node(self) -> Node:
        return self.operand.node

    @property
    def summed(self) -> list[int]:
        """Its own positions, in the order of the sum."""
        places = enumerate(self.operand.axis_map)
        found = {to: p for p, to in places if to is not None and to >= len(self.result_axes)}
        return [found[to] for to in sorted(found)]

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(p for p in range(self.node.rank) if p not in self.summed)

    def words(self, per_word: int) -> Words:
        return Words(self.node, self.summed[-1], per_word)

    def replaced(self, node: Node) -> Operand:
        """Another node with axes like its own, in its place."""
        return self.operand._replace(node=node)

    def beside(self, statistic: Node, elements: Formula) -> Formula:
        """A value for each sum, over the axes of some of its elements."""
        return Formula(Operand(statistic, self.kept), elements.axes)

    def in_result(self, statistic: Node) -> Formula:
        """A value for each sum, over the product's axes."""
        axis_map = tuple(self.operand.axis_map[p] for p in self.kept)
        return Formula(Operand(statistic, axis_map), self.result_axes)
