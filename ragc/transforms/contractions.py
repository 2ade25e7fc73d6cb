"""What part each axis plays in a contraction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ragc.ir import primitives as prim
from ragc.ir.axes import closure
from ragc.ir.node import Axes, Node, Op
from ragc.transforms.operands import composed, operands_of


class Roles(NamedTuple):
    """Positions in `axes`: those of one factor alone, those of both, and the summed ones."""

    axes: Axes
    own: tuple[list[int], list[int]]
    shared: list[int]
    summed: list[int]

    @property
    def is_matrix_product(self) -> bool:
        """Whether each element of either factor is used for many results."""
        return all(self.own)


def roles(node: Node) -> Roles:
    axes = prim.contraction_axes(node)
    kept = [position for position in range(node.rank) if axes[position].extent != 1]
    spans = (closure(axes, axis_map) for axis_map in node.attrs.axis_maps)
    left, right = _inner_factors(node, axes, kept) or spans
    return Roles(
        axes,
        ([p for p in kept if p not in right], [p for p in kept if p not in left]),
        [p for p in kept if p in left and p in right],
        list(range(node.rank, len(axes))),
    )


def _inner_factors(node: Node, axes: Axes, kept: Sequence[int]) -> list[set[int]] | None:
    """The axes of `a` and `b` where the terms are a function of the two, as `(a - b) ** 2` is.

    Such a sum reuses its elements as a matrix product does. `kernels.products` finds it again.
    """
    operands, beside = operands_of(node), set[int]()
    while True:
        spans = {operand: set(closure(axes, operand.axis_map)) for operand in operands}
        wide = [operand for operand, span in spans.items() if span.issuperset(kept)]
        if len(wide) != 1 or wide[0].node.op is not Op.MAP:
            break
        del spans[wide[0]]
        beside.update(*spans.values())
        operands = [composed(inner, wide[0].axis_map) for inner in operands_of(wide[0].node)]
    needed = beside.union(range(node.rank, len(axes)))
    fit = all(span >= needed and each.node.dtype == node.dtype for each, span in spans.items())
    return list(spans.values()) if fit and len(spans) == 2 and not wide else None
