"""What part each axis plays in a contraction."""

from __future__ import annotations

from typing import NamedTuple

from ragc.ir import primitives as prim
from ragc.ir.axes import closure
from ragc.ir.node import Axes, Node


class Roles(NamedTuple):
    """Positions in `axes`: those of one operand alone, those of both, and the summed ones."""

    axes: Axes
    own: tuple[list[int], list[int]]
    shared: list[int]
    summed: list[int]

    @property
    def is_matrix_product(self) -> bool:
        """Whether each element of either operand is used for many results."""
        return all(self.own)


def roles(node: Node) -> Roles:
    axes = prim.contraction_axes(node)
    left, right = (closure(axes, axis_map) for axis_map in node.attrs)
    kept = [position for position in range(node.rank) if axes[position].extent != 1]
    return Roles(
        axes,
        ([p for p in kept if p not in right], [p for p in kept if p not in left]),
        [p for p in kept if p in left and p in right],
        list(range(node.rank, len(axes))),
    )
