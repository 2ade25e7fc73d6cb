"""Turns a graph for one sample into the graph for a batch: each primitive gains a first axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ragc.errors import at_site
from ragc.ir import layout
from ragc.ir import primitives as prim
from ragc.ir.axes import passes_through
from ragc.ir.calls import inline_calls, results_of
from ragc.ir.loops import Loop, axis_of_index, sample
from ragc.ir.node import Axes, Axis, AxisMap, Node, Op, Type, make
from ragc.ir.primitives import Operand
from ragc.ir.traversal import ordered
from ragc.ir.variables import Scope, body_of


def batched(roots: Sequence[Node], index: Node) -> list[Node]:
    """Each root at every value of the variable `index`, along a new first axis."""
    batch = _Batch(index)
    roots = inline_calls(roots, unchanged=batch.scope.border(roots))
    batch.add(roots)
    return [batch.filled(root) for root in roots]


def batched_over(roots: Sequence[Node], indices: Sequence[Node]) -> list[Node]:
    """The extent of each index may depend on those before it."""
    for index in reversed(indices):
        roots = batched(roots, index)
    return list(roots)


def batched_axes(axes: Axes, index: Node) -> Axes:
    return batched([prim.broadcast(Operand(prim.const(0)), axes)], index)[0].axes


def _shifted(positions: AxisMap) -> AxisMap:
    return tuple(None if position is None else position + 1 for position in positions)


class _Batch:
    """The batched form of each node that depends on the index."""

    def __init__(self, index: Node) -> None:
        self.index = index
        self.scope = Scope([index])
        self.axis = axis_of_index(index)
        self.of: dict[Node, Node] = {}

    def add(self, roots: Sequence[Node]) -> None:
        for node in ordered(self._varying(roots), lambda node: self._varying(self._needs(node))):
            with at_site(node.site):
                self.of[node] = _RULES[node.op](self, node)

    def _varying(self, nodes: Iterable[Node]) -> list[Node]:
        return list(filter(self.scope.holds, nodes))

    def _needs(self, node: Node) -> Iterable[Node]:
        return self.read_by(node) if node.op is Op.LOOP else node.dependencies()

    def read_by(self, loop: Node) -> list[Node]:
        """What a loop takes from outside, and so finds batched."""
        return self._varying(body_of(loop).border(loop.dependencies()))

    def axes(self, axes: Axes) -> Axes:
        def batched_axis(extent: int | Node, over: tuple[int, ...]) -> Axis:
            over = tuple(position + 1 for position in over)
            if isinstance(extent, Node) and extent in self.of:
                return Axis(self.of[extent], (0, *over))
            return Axis(extent, over)

        return (self.axis, *(batched_axis(*axis) for axis in axes))

    def operand(self, node: Node, axis_map: AxisMap) -> Operand:
        if node in self.of:
            return Operand(self.of[node], (0, *_shifted(axis_map)))
        return Operand(node, _shifted(axis_map))

    def operands(self, nodes: Sequence[Node], axis_maps: Sequence[AxisMap]) -> list[Operand]:
        return [self.operand(*pair) for pair in zip(nodes, axis_maps, strict=True)]

    def filled(self, node: Node) -> Node:
        """The node for each sample, even if that is the same for all."""
        return prim.broadcast(self.operand(*prim.whole(node)), self.axes(node.axes))

    def picks(self, node: Node) -> tuple[list[int | Operand], list[Operand]]:
        picks, others = prim.picks_of(node)
        return (
            [pick + 1 if isinstance(pick, int) else self.operand(*pick) for pick in picks],
            [self.operand(*other) for other in others],
        )


def _index(batch: _Batch, node: Node) -> Node:
    assert node is batch.index, "the index of a loop is batched only with that loop"
    return prim.iota([batch.axis], 0).node


def _iota(batch: _Batch, node: Node) -> Node:
    return prim.iota(batch.axes(node.axes), node.rank).node


def _map(batch: _Batch, node: Node) -> Node:
    operands = batch.operands(node.operands, node.attrs.axis_maps)
    return prim.map_(node.attrs.function, operands, batch.axes(node.axes), node.dtype)


def _reduce(batch: _Batch, node: Node) -> Node:
    combiner, positions = node.attrs
    return prim.reduce(combiner, batch.filled(node.operands[0]), [p + 1 for p in positions])


def _contract(batch: _Batch, node: Node) -> Node:
    left, right = batch.operands(node.operands, node.attrs.axis_maps)
    return prim.contract(left, right, batch.axes(node.axes))


def _gather(batch: _Batch, node: Node) -> Node:
    source = node.operands[0]
    axes = batch.axes(node.axes)
    picks, masking = batch.picks(node)
    if source in batch.of:
        source, picks = batch.of[source], [0, *picks]
    # The samples of an array, taken together, are that array again, with the same extents.
    in_place = [0 if pick == prim.iota(axes, 0) else pick for pick in picks]
    along = tuple(pick if isinstance(pick, int) else None for pick in in_place)
    if masking or along.count(0) > 1 or not passes_through(source.axes, along, axes):
        return prim.gather(source, axes, picks, *masking)
    if None in along:
        return prim.gather(source, axes, in_place)
    return prim.broadcast(Operand(source, along), axes)


def _scatter(batch: _Batch, node: Node) -> Node:
    base, updates = map(batch.filled, node.operands[:2])
    picks, mask = batch.picks(node)
    return prim.scatter(node.attrs.combiner, base, updates, [0, *picks], *mask)


def _scan(batch: _Batch, node: Node) -> Node:
    combiner, position, reverse = node.attrs
    return prim.scan(combiner, batch.filled(node.operands[0]), position + 1, reverse)


def _argsort(batch: _Batch, node: Node) -> Node:
    return prim.argsort(batch.filled(node.operands[0]), batch.axes(node.axes)[-1])


def _search(batch: _Batch, node: Node) -> Node:
    rows, wanted = batch.operands(node.operands, node.attrs.axis_maps)
    return prim.search(rows, wanted, batch.axes(node.axes), node.attrs.counts_equals)


def _reshape(batch: _Batch, node: Node) -> Node:
    return prim.reshape(batch.filled(node.operands[0]), batch.axes(node.axes))


def _offsets(batch: _Batch, node: Node) -> Node:
    """Each sample's table is a stretch of one table for all, less its first entry."""
    sizes, axes = batch.filled(node.operands[0]), batch.axes(node.axes)
    table = prim.offsets(sizes, layout.size(sizes.axes))
    counts = prim.broadcast(prim.apply("subtract", axes, prim.lengths(axes[1]), 1), axes[:1])
    starts = prim.offsets(counts, batch.axis.extent)
    start = prim.whole(prim.gather(starts, axes[:1], [prim.iota(axes, 0)]))
    entries = prim.gather(table, axes, [prim.apply("add", axes, start, prim.iota(axes, 1))])
    first = prim.gather(table, axes[:1], [start])
    return prim.map_("subtract", [prim.whole(entries), prim.whole(first)], axes)


def _require(batch: _Batch, node: Node) -> Node:
    return make(Op.REQUIRE, tuple(map(batch.filled, node.operands)), node.attrs, node.type)


def _check(batch: _Batch, node: Node) -> Node:
    # Even a shared value gains the axis, since in an empty batch no guard has looked at it.
    source, *guards = node.operands
    guards = [batch.of.get(guard, guard) for guard in guards]
    return prim.check(batch.operand(source, node.attrs), batch.axes(node.axes), guards)


def _loop(batch: _Batch, node: Node) -> Node:
    """The loop binds the index as one more axis of rows, and reads a sample of all it takes."""

    def sampled(value: Node) -> Node:
        if value.op is Op.INDEX:
            return value
        return batch.of[value] if value.op is Op.REQUIRE else sample(batch.of[value], batch.index)

    samples = {value: sampled(value) for value in batch.read_by(node)}
    loop = Loop.of(node, body_of(node).rewrite(node.operands, replace=samples))
    types = [Type(dtype, batch.axes(axes)) for dtype, axes in node.types]
    return loop._replace(rows=[batch.index, *loop.rows]).node(Op.LOOP, types)


def _result(batch: _Batch, node: Node) -> Node:
    number: int = node.attrs
    return results_of(batch.of[node.operands[0]])[number]


_RULES: dict[Op, Callable[[_Batch, Node], Node]] = {
    Op.INDEX: _index,
    Op.IOTA: _iota,
    Op.MAP: _map,
    Op.REDUCE: _reduce,
    Op.CONTRACT: _contract,
    Op.GATHER: _gather,
    Op.SCATTER: _scatter,
    Op.SCAN: _scan,
    Op.ARGSORT: _argsort,
    Op.SEARCH: _search,
    Op.RESHAPE: _reshape,
    Op.OFFSETS: _offsets,
    Op.REQUIRE: _require,
    Op.CHECK: _check,
    Op.LOOP: _loop,
    Op.RESULT: _result,
}
