"""What each primitive computes at one index, in terms of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ragc.dtypes import FLOATS, working_dtype
from ragc.ir import primitives as prim
from ragc.ir.functions import CONVERSIONS, FUNCTIONS
from ragc.ir.node import Axis, AxisMap, Node, Op
from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr
from ragc.transforms.contractions import roles

Indices = tuple[Expr, ...]


class Reader(Protocol):
    def __call__(self, node: Node, at: Indices, mask: Expr | None = None) -> Expr:
        """The value of `node` at an index, which is in range wherever `mask` holds."""


def extent_at(axis: Axis, at: Sequence[Expr], read: Reader, mask: Expr | None = None) -> Expr:
    if isinstance(axis.extent, int):
        return ex.const(axis.extent)
    return read(axis.extent, tuple(at[p] for p in axis.over), mask if axis.over else None)


def loop_over(extent: Expr, others: Sequence[Expr]) -> Expr:
    """An index that is none of those in `others`, or 0 if there is only one value.

    It takes the first free tag, so that two passes over one row use the same index and the values
    they share are the same expressions.
    """
    if extent.value == 1:
        return ex.const(0)
    return ex.fresh_index(extent, frozenset[Expr]().union(*(other.free for other in others)))


def loops_over(axes: Sequence[Axis], read: Reader, outer: Indices = ()) -> Indices:
    """`outer`, followed by an index for each of the remaining axes."""
    at = list(outer)
    for axis in axes[len(outer) :]:
        at.append(loop_over(extent_at(axis, at, read), at))
    return tuple(at)


def define(node: Node, at: Indices, read: Reader) -> Expr:
    match node.op:
        case Op.CONST:
            assert node.literal is not None
            return ex.const(node.literal, working_dtype(node.dtype))
        case Op.IOTA:
            return at[-1]
        case Op.MAP:
            args = _read_all(node.operands, node.attrs.axis_maps, at, read)
            if node.attrs.function == "reinterpret":
                args = [ex.cast(args[0], node.operands[0].dtype)]
            if node.attrs.function in CONVERSIONS:
                return ex.cast(args[0], node.dtype, node.attrs.function)
            if FUNCTIONS[node.attrs.function].commutes and args[0].dtype == "int64":
                # The node has them by age, which for a constant depends on earlier graphs.
                args = sorted(args, key=lambda arg: (arg.value is not None, arg.order))
            return ex.apply(node.attrs.function, *args)
        case Op.CHECK:
            return _read_all(node.operands[:1], [node.attrs], at, read)[0]
        case Op.REDUCE:
            return _reduce(node, at, read)
        case Op.CONTRACT:
            parts = roles(node)
            inner = loops_over(parts.axes, read, at)
            factors = _read_all(node.operands, node.attrs.axis_maps, inner, read)
            product = ex.apply(node.attrs.function, *factors)
            combiner = ex.ORDERED_SUM if parts.is_matrix_product else "add"
            return ex.reduce(combiner, inner[node.rank :], product)
        case Op.GATHER:
            return _gather(node, at, read)
        case Op.SEARCH:
            return _search(node, at, read)
        case Op.PACK:
            return _pack(node, at, read)
    raise AssertionError(f"{node.op} has no value at an index")


def _read_all(
    operands: Sequence[Node], axis_maps: Sequence[AxisMap], at: Indices, read: Reader
) -> list[Expr]:
    return [
        read(operand, tuple(ex.const(0) if p is None else at[p] for p in axis_map))
        for operand, axis_map in zip(operands, axis_maps, strict=True)
    ]


def _reduce(node: Node, at: Indices, read: Reader) -> Expr:
    combiner, reduced = node.attrs
    (source,) = node.operands
    kept = iter(at)
    inner: list[Expr] = []
    for position, axis in enumerate(source.axes):
        if position in reduced:
            inner.append(loop_over(extent_at(axis, inner, read), [*at, *inner]))
        else:
            inner.append(next(kept))
    return ex.reduce(combiner, [inner[p] for p in reduced], read(source, tuple(inner)))


def _search(node: Node, at: Indices, read: Reader) -> Expr:
    inner = loops_over(prim.searched_axes(node), read, at)
    element, wanted = _read_all(node.operands, node.attrs.axis_maps, inner, read)
    is_after = ex.apply("less" if node.attrs.counts_equals else "less_equal", wanted, element)
    if element.dtype in FLOATS:
        past_numbers = ex.apply("not_equal", element, element)
        if node.attrs.counts_equals:
            past_numbers = ex.apply("and", past_numbers, ex.apply("equal", wanted, wanted))
        is_after = ex.apply("or", is_after, past_numbers)
    return ex.reduce(ex.LEADING_ONES, inner[-1:], ex.cast(ex.apply("not", is_after), "int64"))


def picks(
    node: Node, others: Sequence[Node], at: Indices, read: Reader
) -> tuple[Indices, list[Expr]]:
    """Where a gather reads or a scatter writes, and the operands that follow the indices."""
    along, axis_maps, *_ = node.attrs
    values = iter(zip(_read_all(others, axis_maps, at, read), axis_maps, strict=True))
    picked: list[Expr] = []
    for axis, position in zip(node.operands[0].axes, along, strict=True):
        if position is not None:
            picked.append(at[position])
            continue
        # A guard checked the index on these axes only, though inlining may have cancelled some.
        index, axis_map = next(values)
        checked_at = [*(at[p] for p in axis_map if p is not None), *(picked[p] for p in axis.over)]
        picked.append(ex.anchored(index, checked_at))
    return tuple(picked), [value for value, _ in values]


def _gather(node: Node, at: Indices, read: Reader) -> Expr:
    source, *others = node.operands
    picked, masking = picks(node, others, at, read)
    if not masking:
        return read(source, picked)
    mask, fill = masking
    return ex.apply("where", mask, read(source, picked, mask), fill)


def _pack(node: Node, at: Indices, read: Reader) -> Expr:
    (source,) = node.operands
    panel, *others, lane = at
    column = panel * extent_at(node.axes[-1], at, read) + lane
    by_position = dict(zip(node.attrs, [*others, column], strict=True))
    picked = tuple(by_position[position] for position in range(source.rank))
    inside = ex.apply("less", column, extent_at(source.axes[node.attrs[-1]], picked, read))
    zero = ex.const(0, working_dtype(node.dtype))
    return ex.apply("where", inside, read(source, picked, inside), zero)
