"""Constructors for the primitives. Each derives its node's type; `verifier.py` checks it again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ragc import dtypes
from ragc.errors import Failure
from ragc.ir.axes import closure, identity, moved, relative_to, select
from ragc.ir.functions import CONVERSIONS, FUNCTIONS
from ragc.ir.node import Axes, Axis, AxisMap, Node, Op, Symbol, Type, axis_of, make
from ragc.limits import MAX_SIZE


class Operand(NamedTuple):
    """A node, and where each of its axes lies among the axes of the node that reads it."""

    node: Node
    axis_map: AxisMap = ()


class MapAttrs(NamedTuple):
    function: str
    axis_maps: tuple[AxisMap, ...]


class ReduceAttrs(NamedTuple):
    combiner: str
    positions: tuple[int, ...]


class GatherAttrs(NamedTuple):
    """`along` gives each source axis a result position, or None where an index operand picks.

    The operands are the source, the indices, then a mask and a fill if `masked`.
    """

    along: tuple[int | None, ...]
    axis_maps: tuple[AxisMap, ...]
    masked: bool


class ScatterAttrs(NamedTuple):
    """`along` gives each axis of the base a position in the updates, or None for an index operand.

    The operands are the base, the updates, the indices, then a mask if `masked`.
    """

    along: tuple[int | None, ...]
    axis_maps: tuple[AxisMap, ...]
    masked: bool
    combiner: str
    # A promise that two indices along the first axis of the updates never reach one element.
    distinct: bool = False


class ScanAttrs(NamedTuple):
    combiner: str
    position: int
    reverse: bool


class SearchAttrs(NamedTuple):
    axis_maps: tuple[AxisMap, AxisMap]
    counts_equals: bool


def whole(node: Node) -> Operand:
    """`node` as the operand of a result whose leading axes are its own."""
    return Operand(node, identity(node.rank))


def input_(symbol: Symbol, dtype: str, axes: Axes) -> Node:
    return make(Op.INPUT, (), symbol, Type(dtype, axes))


def dim(symbol: Symbol, axes: Axes = ()) -> Node:
    """An extent that each call supplies: one size, or a length for each index of `axes`."""
    return make(Op.DIM, (), symbol, Type("int64", axes))


def parameter(name: str, value: np.ndarray, axes: Axes) -> Node:
    """An array known when compiling. `value` is contiguous, aligned and never written."""
    return make(Op.PARAMETER, (), Symbol(name, value), Type(dtypes.name_of(value.dtype), axes))


def const(value: dtypes.Scalar, dtype: str = "int64") -> Node:
    return make(Op.CONST, (), dtypes.to_bits(value, dtype), Type(dtype, ()))


def as_node(extent: int | Node) -> Node:
    return const(extent) if isinstance(extent, int) else extent


def lengths(axis: Axis) -> Operand:
    """The extent of `axis`, as an operand of a result that has the axes before it."""
    return Operand(as_node(axis.extent), axis.over)


def iota(axes: Sequence[Axis], position: int) -> Operand:
    """The index along one of `axes`, as an operand of a result that has them."""
    kept = closure(axes, [position])
    return Operand(make(Op.IOTA, (), None, Type("int64", select(axes, kept))), kept)


def map_(function: str, operands: Sequence[Operand], axes: Axes, dtype: str | None = None) -> Node:
    """Applies a scalar function at every index of `axes`. Conversions take a `dtype`."""
    spec = FUNCTIONS[function]
    operand_dtype = operands[-1].node.dtype
    dtype = dtype or ("bool" if spec.gives_bool else operand_dtype)
    if function in CONVERSIONS and dtype == operand_dtype:
        function = "copy"
    first = operands[0]
    if function == "copy" and first == whole(first.node) and first.node.axes == axes:
        return first.node
    # Extents are compared by identity, so integer arithmetic is kept in a normal form.
    if operand_dtype == "int64":
        folded = _fold(function, operands)
        if folded is not None:
            return broadcast(folded, axes)
        if spec.commutes:
            operands = sorted(operands, key=lambda o: (o.node.op is Op.CONST, o.node.serial))
    nodes, axis_maps = zip(*operands, strict=True)
    return make(Op.MAP, nodes, MapAttrs(function, axis_maps), Type(dtype, axes))


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "multiply_sizes": lambda a, b: min(a * b, MAX_SIZE),
    "floor_divide": lambda a, b: a // b if b else 0,
    "maximum": max,
    "minimum": min,
}
_NEUTRAL_ON_THE_RIGHT = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1}


def _fold(function: str, operands: Sequence[Operand]) -> Operand | None:
    if function not in _FOLDS:
        return None
    left, right = (operand.node.literal for operand in operands)
    if left is not None and right is not None:
        value = _FOLDS[function](int(left), int(right))
        return Operand(const(value)) if abs(value) <= MAX_SIZE else None
    neutral = _NEUTRAL_ON_THE_RIGHT.get(function)
    if neutral is not None and right == neutral:
        return operands[0]
    if neutral is not None and left == neutral and FUNCTIONS[function].commutes:
        return operands[1]
    return None


def apply(function: str, axes: Sequence[Axis], *operands: Operand | int) -> Operand:
    """A map over only those of `axes` that its operands use. An int is an int64 constant."""
    given = [Operand(const(o)) if isinstance(o, int) else o for o in operands]
    kept = closure(axes, [position for operand in given for position in operand.axis_map])
    local = [Operand(node, relative_to(kept, axis_map)) for node, axis_map in given]
    return Operand(map_(function, local, select(axes, kept)), kept)


def scalar(function: str, *operands: Node | int) -> Node:
    """Arithmetic on sizes."""
    return apply(function, (), *(Operand(as_node(operand)) for operand in operands)).node


def broadcast(operand: Operand, axes: Axes) -> Node:
    """Transposes and repeats `operand` to fill `axes`."""
    return map_("copy", [operand], axes)


def cast(node: Node, dtype: str) -> Node:
    return map_("cast", [whole(node)], node.axes, dtype)


def reduce(combiner: str, source: Node, positions: Sequence[int]) -> Node:
    if not positions:
        return source
    kept = select(source.axes, [p for p in range(source.rank) if p not in positions])
    attrs = ReduceAttrs(combiner, tuple(sorted(positions)))
    return make(Op.REDUCE, (source,), attrs, Type(source.dtype, kept))


def contract(
    left: Operand, right: Operand, axes: Axes, dtype: str | None = None, function: str = "multiply"
) -> Node:
    """Sums `left * right` over the positions past `axes`, whose extents the operands supply.

    With `dtype` float32, an operand may be float16. `function` may be one of `functions.DOTS`.
    """
    attrs = MapAttrs(function, (left.axis_map, right.axis_map))
    return make(Op.CONTRACT, (left.node, right.node), attrs, Type(dtype or left.node.dtype, axes))


def contraction_axes(node: Node) -> Axes:
    """The result's axes, then the summed ones."""
    found = dict(enumerate(node.axes))
    for operand, axis_map in zip(node.operands, node.attrs.axis_maps, strict=True):
        for axis, position in zip(operand.axes, axis_map, strict=True):
            if position is not None:
                found.setdefault(position, moved(axis, axis_map))
    return tuple(found[position] for position in range(len(found)))


def gather(
    source: Node,
    axes: Axes,
    picks: Sequence[int | Operand],
    mask: Operand | None = None,
    fill: Operand | None = None,
) -> Node:
    """Reads `source` at one pick for each of its leading axes: a position or an int64 index.

    The result has `axes`, then the axes of `source` that have no pick. Indices must be in range
    wherever `mask` holds. Elsewhere nothing is read: values are `fill`, and rows are empty.
    """
    picks = list(picks)
    for axis in source.axes[len(picks) :]:
        picked = _picked_axis(axis, axes, picks, mask)
        picks.append(len(axes))
        axes = (*axes, picked)
    along = tuple(pick if isinstance(pick, int) else None for pick in picks)
    operands = [pick for pick in picks if isinstance(pick, Operand)]
    if mask is not None:
        operands += [mask, fill or Operand(const(0, source.dtype))]
    attrs = GatherAttrs(along, tuple(o.axis_map for o in operands), mask is not None)
    return make(Op.GATHER, (source, *(o.node for o in operands)), attrs, Type(source.dtype, axes))


def picks_of(node: Node) -> tuple[list[int | Operand], list[Operand]]:
    """The picks of a gather or a scatter, and the operands that follow its indices."""
    along, axis_maps, *_ = node.attrs
    nodes = node.operands[len(node.operands) - len(axis_maps) :]
    operands = map(Operand, nodes, axis_maps)
    return [next(operands) if position is None else position for position in along], list(operands)


def _picked_axis(
    axis: Axis, axes: Axes, picks: Sequence[int | Operand], mask: Operand | None
) -> Axis:
    """An axis of a gather's source, with the picks put into its extent."""
    used = [picks[position] for position in axis.over]
    if all(isinstance(pick, int) for pick in used):
        return moved(axis, [pick if isinstance(pick, int) else None for pick in picks])
    positions = list(mask.axis_map) if mask else []
    for pick in used:
        positions += [pick] if isinstance(pick, int) else pick.axis_map
    over = closure(axes, positions)

    def local(operand: Operand) -> Operand:
        return Operand(operand.node, relative_to(over, operand.axis_map))

    local_picks = [over.index(pick) if isinstance(pick, int) else local(pick) for pick in used]
    extent = gather(
        as_node(axis.extent), select(axes, over), local_picks, local(mask) if mask else None
    )
    return axis_of(extent, over)


def scatter(
    combiner: str,
    base: Node,
    updates: Node,
    picks: Sequence[int | Operand],
    mask: Operand | None = None,
    *,
    distinct: bool = False,
) -> Node:
    """`base`, with each update in turn combined into the element that its picks give.

    Each axis of `base` has a pick: a position in `updates`, or an int64 index over their axes.
    Indices must be in range wherever `mask` holds, and other updates are skipped.
    """
    along = tuple(pick if isinstance(pick, int) else None for pick in picks)
    operands = [pick for pick in (*picks, mask) if isinstance(pick, Operand)]
    axis_maps = tuple(o.axis_map for o in operands)
    attrs = ScatterAttrs(along, axis_maps, mask is not None, combiner, distinct)
    return make(Op.SCATTER, (base, updates, *(o.node for o in operands)), attrs, base.type)


def scan(combiner: str, source: Node, position: int, reverse: bool = False) -> Node:
    """Each element combined with all before it, or after it, along an axis that none depends on."""
    return make(Op.SCAN, (source,), ScanAttrs(combiner, position, reverse), source.type)


def argsort(keys: Node, count: Axis | None = None) -> Node:
    """The places in each row of the last axis, by rising int32 or int64 key. Ties keep their order.

    With `count`, which is at most the row's length, only that many of the first.
    """
    axes = keys.axes if count is None else (*keys.axes[:-1], count)
    return make(Op.ARGSORT, (keys,), None, Type("int64", axes))


def search(rows: Operand, wanted: Operand, axes: Axes, counts_equals: bool = False) -> Node:
    """How many elements of a sorted row come before `wanted`, by bisection. NaN sorts last.

    The row lies along the position after `axes`, as the summed axis of a contraction would.
    """
    attrs = SearchAttrs((rows.axis_map, wanted.axis_map), counts_equals)
    return make(Op.SEARCH, (rows.node, wanted.node), attrs, Type("int64", axes))


def searched_axes(node: Node) -> Axes:
    """The result's axes, then that of the sorted rows."""
    axis_map = node.attrs.axis_maps[0]
    return (*node.axes, moved(node.operands[0].axes[axis_map.index(node.rank)], axis_map))


def reshape(source: Node, axes: Axes) -> Node:
    """The same buffer under other axes, which must hold as many elements."""
    if source.op is Op.RESHAPE:
        source = source.operands[0]
    if source.axes == axes:
        return source
    if not source.axes:
        return broadcast(Operand(source), axes)
    return make(Op.RESHAPE, (source,), None, Type(source.dtype, axes))


def offsets(sizes: Node, count: int | Node) -> Node:
    """The `count + 1` running sums of the `count` elements of `sizes`, from 0 to their total."""
    return make(Op.OFFSETS, (sizes,), None, Type("int64", (axis_of(scalar("add", count, 1)),)))


def pack(source: Node, order: Sequence[int], width: int) -> Node:
    """Cuts the last axis in `order` into zero-filled panels: (panels, other axes..., width)."""
    *others, columns = select(source.axes, order)
    panels = scalar("floor_divide", scalar("add", columns.extent, width - 1), width)
    axes = (axis_of(panels), *others, Axis(width))
    return make(Op.PACK, (source,), tuple(order), Type(source.dtype, axes))


def require(
    holds: Operand, found: Operand, expected: Operand, axes: Sequence[Axis], failure: Failure
) -> Node:
    """A guard: it fails the call at the first index where `holds` is false."""
    kept = closure(axes, holds.axis_map + found.axis_map + expected.axis_map)
    operands = tuple(
        broadcast(Operand(node, relative_to(kept, axis_map)), select(axes, kept))
        for node, axis_map in (holds, found, expected)
    )
    return make(Op.REQUIRE, operands, failure, Type("bool", ()))


def reporting(guard: Node, position: Sequence[Node]) -> Node:
    """A guard that gives these scalars as the place of a failure, unless it has such already."""
    holds, _, _, *given = guard.operands
    position = [] if given else [broadcast(Operand(index), holds.axes) for index in position]
    return make(Op.REQUIRE, (*guard.operands, *position), guard.attrs, guard.type)


def check(operand: Operand, axes: Axes, guards: Sequence[Node]) -> Node:
    """`operand` over `axes` once the guards have passed. They vouch that the extents agree."""
    if not guards:
        return broadcast(operand, axes)
    node = operand.node
    return make(Op.CHECK, (node, *guards), operand.axis_map, Type(node.dtype, axes))


def checked(node: Node, *guards: Node) -> Node:
    return check(whole(node), node.axes, guards)
