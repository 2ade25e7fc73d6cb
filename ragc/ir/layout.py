"""Where each element of a type sits in its flat buffer.

Elements are stored in the order of their indices. The trailing axes that nothing depends on form
a rectangular block. Blocks differ in volume, so a table of running sums finds each one; the axes
before the block index that table, and are laid out by the same rule.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from ragc.ir import primitives as prim
from ragc.ir.node import Axes, Node


class Blocks(NamedTuple):
    """Block `i` of `axes[start:]` begins at `table[i]` times the block's dense extents."""

    start: int
    table: Node
    total: Node


def blocks(axes: Axes) -> Blocks | None:
    """The last level of a ragged layout, or None where plain strides do."""
    start = 1 + max((position for axis in axes for position in axis.over), default=-1)
    if start == 0:
        return None
    outer = axes[:start]
    volume = reduce(
        lambda left, right: prim.apply("multiply_sizes", outer, left, right),
        [prim.lengths(axis) for axis in axes[start:] if axis.over],
    )
    count = size(outer)
    table = prim.offsets(prim.broadcast(volume, outer), count)
    return Blocks(start, table, prim.gather(table, (), [prim.Operand(count)]))


def size_factors(axes: Axes) -> list[int | Node]:
    """Scalars whose product is the number of elements."""
    level = blocks(axes)
    if level is None:
        return [axis.extent for axis in axes]
    return [level.total, *(axis.extent for axis in axes[level.start :] if not axis.over)]


def size(axes: Axes) -> Node:
    """The number of elements."""
    first, *others = size_factors(axes) or [1]
    total = prim.as_node(first)
    for factor in others:
        total = prim.scalar("multiply_sizes", total, factor)
    return total


def extents_and_tables(axes: Axes) -> list[Node]:
    """Every node that addressing and allocating `axes` needs."""
    found = [axis.extent for axis in axes if isinstance(axis.extent, Node)]
    while (level := blocks(axes)) is not None:
        found += [level.table, level.total]
        axes = axes[: level.start]
    return found
