"""Gives dimensions that the program requires to be equal one name.

Two arguments bring their own lengths even when the values agree. Once one guard at the start has
compared them, the rest of the program can share one offsets table, and its loops can flatten.
"""

from __future__ import annotations

from collections.abc import Sequence

from ragc.ir import primitives as prim
from ragc.ir.axes import identity
from ragc.ir.node import Node, Op, Symbol
from ragc.ir.traversal import ordered, rewrite


def merge_dims(roots: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The guards that must run first, and the roots rewritten on the strength of them."""
    merged: dict[Symbol, Symbol | int] = {}

    def name(extent: int | Node) -> Symbol | int | Node:
        if isinstance(extent, int) or extent.op not in (Op.DIM, Op.CONST):
            return extent
        found: Symbol | int = extent.attrs if extent.literal is None else int(extent.literal)
        while isinstance(found, Symbol) and found in merged:
            found = merged[found]
        return found

    def named_axes(node: Node) -> list[tuple[Symbol | int | Node, tuple[int, ...]]]:
        return [(name(axis.extent), axis.over) for axis in node.axes]

    guards = []
    for node in ordered(roots):
        sides = _compared(node)
        if sides is None or named_axes(sides[0]) != named_axes(sides[1]):
            continue
        dropped, kept = sorted(map(name, sides), key=lambda side: isinstance(side, int))
        if isinstance(dropped, Symbol) and not isinstance(kept, Node) and dropped is not kept:
            merged[dropped] = kept
            guards.append(node)

    def renamed(node: Node) -> Node:
        new_name = name(node) if node.op is Op.DIM else node
        if isinstance(new_name, Symbol):
            return prim.dim(new_name, node.axes)
        return prim.as_node(new_name)

    return guards, rewrite(roots, renamed)


def _compared(node: Node) -> tuple[Node, Node] | None:
    """The two dimensions or constants that a guard requires to be equal, index by index."""
    if node.op is not Op.REQUIRE:
        return None
    holds = node.operands[0]
    if holds.op is not Op.MAP or holds.attrs != ("equal", (identity(holds.rank),) * 2):
        return None
    left, right = map(_unchecked, holds.operands)
    return (left, right) if {left.op, right.op} <= {Op.DIM, Op.CONST} else None


def _unchecked(node: Node) -> Node:
    while node.op is Op.CHECK and node.attrs == identity(node.rank):
        node = node.operands[0]
    return node
