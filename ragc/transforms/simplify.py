"""Local rewrites that expose structure to fusion. None changes a result beyond rounding."""

from __future__ import annotations

from collections.abc import Sequence

from ragc.ir import primitives as prim
from ragc.ir.axes import moved
from ragc.ir.node import Node, Op
from ragc.ir.primitives import Operand
from ragc.ir.traversal import rewrite


def simplify(roots: Sequence[Node]) -> list[Node]:
    return rewrite(roots, _simplified)


def _simplified(node: Node) -> Node:
    match node.op:
        case Op.MAP:
            return _simplified_map(node)
        case Op.REDUCE:
            return _as_contraction(node) or node
        case Op.CONTRACT:
            return _simplified_contraction(node)
        case Op.RESHAPE:
            return prim.reshape(node.operands[0], node.axes)
        case Op.CHECK:
            source, *guards = node.operands
            needed = [guard for guard in guards if not _always_passes(guard)]
            # A guard that cannot fail may still be what vouches that two extents agree.
            vouches = any(
                position is not None and moved(axis, node.attrs) != node.axes[position]
                for axis, position in zip(source.axes, node.attrs, strict=True)
            )
            if vouches and not needed:
                needed = guards[:1]
            return prim.check(Operand(source, node.attrs), node.axes, needed)
    return node


def _is_map(node: Node, function: str) -> bool:
    return node.op is Op.MAP and node.attrs.function == function


def _operands(node: Node) -> list[Operand]:
    axis_maps = node.attrs if node.op is Op.CONTRACT else node.attrs.axis_maps
    return [Operand(*pair) for pair in zip(node.operands, axis_maps, strict=True)]


def _composed(inner: Operand, outer: Sequence[int | None]) -> Operand:
    return Operand(inner.node, tuple(None if p is None else outer[p] for p in inner.axis_map))


def _through_copy(operand: Operand) -> Operand:
    """Reads straight from the source of a transpose or a broadcast."""
    if _is_map(operand.node, "copy"):
        return _composed(_operands(operand.node)[0], operand.axis_map)
    return operand


def _simplified_map(node: Node) -> Node:
    function = node.attrs.function
    operands = [_through_copy(operand) for operand in _operands(node)]
    if function in ("multiply", "divide") and operands[1].node.literal == 1:
        return prim.broadcast(operands[0], node.axes)
    return prim.map_(function, operands, node.axes, node.dtype)


def _spans(left: Operand, right: Operand, start: int, stop: int) -> bool:
    """A contraction takes the extents of its summed axes from its operands."""
    return set(range(start, stop)) <= {*left.axis_map, *right.axis_map}


def _as_contraction(node: Node) -> Node | None:
    """A sum of products."""
    (source,) = node.operands
    combiner, summed = node.attrs
    if combiner != "add" or not _is_map(source, "multiply"):
        return None
    order = [p for p in range(source.rank) if p not in summed] + list(summed)
    new_position = [order.index(p) for p in range(source.rank)]
    left, right = (_composed(operand, new_position) for operand in _operands(source))
    if not _spans(left, right, node.rank, source.rank):
        return None
    return prim.contract(left, right, node.axes)


def _simplified_contraction(node: Node) -> Node:
    left, right = map(_through_copy, _operands(node))
    if not _spans(left, right, node.rank, len(prim.contraction_axes(node))):
        return node
    return prim.contract(left, right, node.axes)


def _always_passes(guard: Node) -> bool:
    holds = guard.operands[0]
    if not _is_map(holds, "equal"):
        return False
    left, right = _operands(holds)
    return left == right and left.node.dtype == "int64"
