"""Elementwise arithmetic on nodes, for passes that write formulas."""

from __future__ import annotations

import math

from ragc.ir import primitives as prim
from ragc.ir.node import Axes, Node
from ragc.ir.primitives import Operand
from ragc.transforms.operands import is_map


class Formula:
    """A value at every index of some axes. Each step spans only the axes that it varies with."""

    def __init__(self, operand: Operand, axes: Axes) -> None:
        self.operand, self.axes = operand, axes

    @staticmethod
    def of(node: Node) -> Formula:
        return Formula(prim.whole(node), node.axes)

    @property
    def dtype(self) -> str:
        return self.operand.node.dtype

    @property
    def node(self) -> Node:
        """Over all the axes."""
        return prim.broadcast(self.operand, self.axes)

    @property
    def is_plain_factor(self) -> bool:
        """Whether it is a constant, and neither zero, infinite nor NaN."""
        node = self.operand.node
        while is_map(node, "copy"):
            node = node.operands[0]
        return 0 < abs(node.literal or 0) < math.inf

    def like(self, value: Formula | float) -> Formula:
        if isinstance(value, Formula):
            return value
        return Formula(Operand(prim.const(value, self.dtype)), self.axes)

    def apply(self, function: str, *others: Formula | float) -> Formula:
        operands = (self.like(other).operand for other in others)
        return Formula(prim.apply(function, self.axes, self.operand, *operands), self.axes)

    def choose(self, chosen: Formula | float, otherwise: Formula | float) -> Formula:
        """`where`, with this as its condition. One of the two is a formula."""
        model = chosen if isinstance(chosen, Formula) else otherwise
        assert isinstance(model, Formula)
        return self.apply("where", model.like(chosen), model.like(otherwise))

    def astype(self, dtype: str) -> Formula:
        node, axis_map = self.operand
        return Formula(Operand(prim.cast(node, dtype), axis_map), self.axes)

    def bits_as(self, dtype: str) -> Formula:
        node, axis_map = self.operand
        bits = prim.map_("reinterpret", [prim.whole(node)], node.axes, dtype)
        return Formula(Operand(bits, axis_map), self.axes)

    def equals(self, other: Formula | float) -> Formula:
        return self.apply("equal", other)

    def __lt__(self, other: Formula | float) -> Formula:
        return self.apply("less", other)

    def __gt__(self, other: Formula | float) -> Formula:
        return self.like(other) < self

    def __le__(self, other: Formula | float) -> Formula:
        return self.apply("less_equal", other)

    def __ge__(self, other: Formula | float) -> Formula:
        return self.like(other) <= self

    def __and__(self, other: Formula) -> Formula:
        return self.apply("and", other)

    def __or__(self, other: Formula) -> Formula:
        return self.apply("or", other)

    def __invert__(self) -> Formula:
        return self.apply("not")

    def __neg__(self) -> Formula:
        return self.apply("negative")

    def __add__(self, other: Formula | float) -> Formula:
        return self.apply("add", other)

    def __radd__(self, other: float) -> Formula:
        return self.like(other) + self

    def __sub__(self, other: Formula | float) -> Formula:
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> Formula:
        return self.like(other) - self

    def __mul__(self, other: Formula | float) -> Formula:
        return self.apply("multiply", other)

    def __truediv__(self, other: Formula | float) -> Formula:
        return self.apply("divide", other)

    def __rtruediv__(self, other: float) -> Formula:
        return self.like(other) / self


def filled(value: float, like: Node) -> Node:
    return prim.broadcast(Operand(prim.const(value, like.dtype)), like.axes)
