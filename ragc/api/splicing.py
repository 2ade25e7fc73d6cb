"""A graph applied to traced values, as one call in the graph around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ragc.errors import ShapeError
from ragc.ir import primitives as prim
from ragc.ir.axes import relative_to, select
from ragc.ir.calls import call, inline_calls
from ragc.ir.node import Axis, Body, Node, Op, axis_of
from ragc.ir.primitives import Operand
from ragc.ir.traversal import rewrite
from ragc.ops.alignment import Fitting
from ragc.ops.guards import axis_name


def splice(results: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
    """`results` with each leaf in `given` replaced. The values have its dtype and its rank."""
    bound: dict[Node, Node] = {}
    for leaf, value in given.items():
        bound[leaf] = _conformed(leaf, value, bound)
    # A body holds no call of its own, so nothing that walks bodies recurses deeply.
    return call(Body(tuple(bound), tuple(inline_calls(results))), list(bound.values()))


def _conformed(leaf: Node, value: Node, bound: dict[Node, Node]) -> Node:
    """`value` in the type of `leaf`. The first use of a dimension binds it; later ones check."""
    every_axis = range(leaf.rank)
    fitting = Fitting(value, every_axis, exact=every_axis)
    axes: list[Axis] = []
    for position, (extent, over) in enumerate(leaf.axes):
        name = axis_name(leaf, position)
        if isinstance(extent, Node):
            if extent.op is Op.DIM and extent not in bound:
                offered = fitting.restated(position, axes)
                if not set(offered.over) <= set(over):
                    raise ShapeError(
                        f"{name} is declared to vary with axes {over}, not with {offered.over}"
                    )
                lengths = Operand(prim.as_node(offered.extent), relative_to(over, offered.over))
                bound[extent] = prim.broadcast(lengths, select(axes, over))
            (extent,) = rewrite([extent], replace=bound)
        axes.append(axis_of(extent, over))
        fitting.settle(position, axes, name)
    return prim.broadcast(fitting.operand(axes), tuple(axes))
