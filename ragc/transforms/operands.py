"""The operands that a node reads index by index, and the nodes that only rename a buffer."""

from __future__ import annotations

from collections.abc import Sequence

from ragc.ir.node import Node, Op
from ragc.ir.primitives import Operand


def is_map(node: Node, function: str) -> bool:
    return node.op is Op.MAP and node.attrs.function == function


def is_view(node: Node) -> bool:
    """Whether it only moves the elements of its first operand."""
    return node.op in (Op.RESHAPE, Op.CHECK, Op.GATHER) or is_map(node, "copy")


def operands_of(node: Node) -> list[Operand]:
    """Those with an axis map, which leaves out a check's guards and a gather's source."""
    match node.op:
        case Op.MAP | Op.CONTRACT:
            pairs = zip(node.operands, node.attrs.axis_maps, strict=True)
        case Op.GATHER:
            pairs = zip(node.operands[1:], node.attrs.axis_maps, strict=True)
        case Op.CHECK:
            return [Operand(node.operands[0], node.attrs)]
        case _:
            return []
    return [Operand(*pair) for pair in pairs]


def composed(inner: Operand, outer: Sequence[int | None]) -> Operand:
    """An operand's own operand, as its reader would see it."""
    return Operand(inner.node, tuple(None if p is None else outer[p] for p in inner.axis_map))


def buffer_of(node: Node) -> Node:
    """The node whose buffer a reshape sees. Any other node is its own."""
    return underlying(node) if node.op is Op.RESHAPE else node


def underlying(node: Node) -> Node:
    """The first node under the reshapes, checks and copies that leave each element in its place."""
    while node.op is Op.RESHAPE or _keeps_layout(node):
        node = node.operands[0]
    return node


def aligned_operands(node: Node) -> list[Node]:
    """Those of a map or a check that are neither broadcast nor transposed."""
    filled = [position for position, axis in enumerate(node.axes) if axis.extent != 1]
    return [
        operand
        for operand, axis_map in operands_of(node)
        if [p for p in axis_map if p in filled] == filled
        and all(p is not None or a.extent == 1 for p, a in zip(axis_map, operand.axes, strict=True))
    ]


def _keeps_layout(node: Node) -> bool:
    if node.op is not Op.CHECK and not is_map(node, "copy"):
        return False
    (source,) = operands_of(node)
    filled = [position for position, axis in enumerate(node.axes) if axis.extent != 1]
    return bool(filled) and [p for p in source.axis_map if p in filled] == filled
