"""Checks that every node is well typed. A failure is a fault in ragc, not in a user's program."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ragc.dtypes import working_dtype
from ragc.errors import ShapeError
from ragc.ir import primitives as prim
from ragc.ir.axes import has_dependents, moved, passes_through, select, static_shape
from ragc.ir.functions import COMBINERS, CONVERSIONS, FUNCTIONS, PRODUCTS, REPLACE
from ragc.ir.loops import Loop
from ragc.ir.node import Axes, AxisMap, Node, Op, Type
from ragc.ir.traversal import ordered, retyped, rewrite


class MalformedGraphError(Exception):
    """A node breaks a rule of the IR."""


def verify(roots: Sequence[Node]) -> None:
    for node in ordered(roots):
        try:
            for result_type in node.types:
                _verify_type(result_type)
            _RULES[node.op](node)
        except (MalformedGraphError, ShapeError) as error:
            origin = f" from {node.site.operation} at {node.site.location}" if node.site else ""
            raise MalformedGraphError(f"{node!r}{origin}: {error}") from None


def _expect(condition: object, rule: str) -> None:
    if not condition:
        raise MalformedGraphError(rule)


def _verify_type(checked: Type) -> None:
    for position, (extent, over) in enumerate(checked.axes):
        _expect(all(0 <= p < position for p in over), "an extent is indexed by earlier axes")
        if isinstance(extent, int):
            _expect(extent >= 0 and not over, "a constant extent is one size, not negative")
        else:
            _expect(
                extent.type == Type("int64", select(checked.axes, over)),
                "an extent is int64 and has the axes that index it",
            )


def _verify_reads(axes: Axes, operands: Sequence[Node], axis_maps: Sequence[AxisMap]) -> None:
    _expect(len(operands) == len(axis_maps), "each operand has an axis map")
    for operand, axis_map in zip(operands, axis_maps, strict=True):
        _expect(_fits(operand, axis_map, axes), "an operand's axes are those it is mapped to")


def _fits(operand: Node, axis_map: AxisMap, axes: Axes) -> bool:
    return len(axis_map) == operand.rank and all(
        axis.extent == 1 if to is None else to < len(axes) and axes[to] == moved(axis, axis_map)
        for axis, to in zip(operand.axes, axis_map, strict=True)
    )


def _leaf(node: Node) -> None:
    _expect(not node.operands, "a leaf has no operands")


def _map(node: Node) -> None:
    name = node.attrs.function
    function = FUNCTIONS[name]
    _expect(len(node.operands) == function.arity, f"{name} takes {function.arity} operands")
    _verify_reads(node.axes, node.operands, node.attrs.axis_maps)
    given = [operand.dtype for operand in node.operands]
    if name == "where":
        _expect(given.pop(0) == "bool", "a condition is bool")
    _expect(len(set(given)) == 1 and given[0] in function.accepts, f"{name} takes no {given}")
    gives = "bool" if function.gives_bool else given[0]
    _expect(name in CONVERSIONS or node.dtype == gives, f"{name} gives {gives}")


def _verify_combiner(combiner: str, dtype: str) -> None:
    _expect(combiner in COMBINERS, "the combiner is known")
    _expect(dtype in FUNCTIONS[combiner].accepts, f"{combiner} takes no {dtype}")


def _reduce(node: Node) -> None:
    combiner, positions = node.attrs
    (source,) = node.operands
    _verify_combiner(combiner, source.dtype)
    _expect(prim.reduce(combiner, source, positions) is node, "the other axes remain")


def _contract(node: Node) -> None:
    _verify_type(Type(node.dtype, prim.contraction_axes(node)))
    _verify_reads(prim.contraction_axes(node), node.operands, node.attrs.axis_maps)
    _expect(node.attrs.function in PRODUCTS, "the terms are products")
    for operand in node.operands:
        _expect(node.dtype in (operand.dtype, working_dtype(operand.dtype)), "dtypes agree")


def _gather(node: Node) -> None:
    source, *others = node.operands
    along, axis_maps, masked = node.attrs
    _expect(len(along) == source.rank and source.dtype == node.dtype, "each axis has a pick")
    _verify_reads(node.axes, others, axis_maps)
    wanted = ["int64"] * along.count(None) + (["bool", node.dtype] if masked else [])
    _expect([other.dtype for other in others] == wanted, "indices are int64, and a mask bool")
    _verify_passing(source.axes, along, node.axes)


def _verify_passing(indexed: Axes, along: AxisMap, axes: Axes) -> None:
    _expect(passes_through(indexed, along, axes), "an axis passes through unchanged")


def _scatter(node: Node) -> None:
    base, updates, *others = node.operands
    along, axis_maps, masked, combiner, _ = node.attrs
    _expect(base.type == node.type and updates.dtype == node.dtype, "it has the type of its base")
    _expect(len(along) == base.rank, "each axis has a pick")
    if combiner != REPLACE:
        _verify_combiner(combiner, node.dtype)
    _verify_reads(updates.axes, others, axis_maps)
    wanted = ["int64"] * along.count(None) + ["bool"] * masked
    _expect([other.dtype for other in others] == wanted, "indices are int64, and a mask bool")
    _verify_passing(base.axes, along, updates.axes)


def _scan(node: Node) -> None:
    _verify_combiner(node.attrs.combiner, node.dtype)
    _expect(node.operands[0].type == node.type, "it has the type of its operand")
    _expect(not has_dependents(node.axes, node.attrs.position), "nothing depends on its axis")


def _argsort(node: Node) -> None:
    (keys,) = node.operands
    _expect(keys.dtype in ("int32", "int64") and node.dtype == "int64", "keys are integers")
    _expect(keys.axes and keys.axes[:-1] == node.axes[:-1], "the other axes remain")


def _search(node: Node) -> None:
    rows, wanted = node.operands
    _verify_reads(prim.searched_axes(node), node.operands, node.attrs.axis_maps)
    _expect(rows.dtype == wanted.dtype and node.dtype == "int64", "dtypes agree")


def _reshape(node: Node) -> None:
    (source,) = node.operands
    _expect(source.dtype == node.dtype, "dtypes agree")
    before, after = static_shape(source.axes), static_shape(node.axes)
    # Other sizes are equal by construction, or a guard compares them.
    if before is not None and after is not None:
        _expect(math.prod(before) == math.prod(after), "the number of elements stays")


def _offsets(node: Node) -> None:
    _expect(node.operands[0].dtype == node.dtype == "int64", "sizes and offsets are int64")
    _expect(node.rank == 1, "a table is flat")


def _pack(node: Node) -> None:
    width = node.axes[-1].extent
    _expect(
        isinstance(width, int) and prim.pack(node.operands[0], node.attrs, width) is node,
        "the panels cover the source",
    )


def _require(node: Node) -> None:
    holds, *details = node.operands
    _expect(holds.dtype == "bool", "a condition is bool")
    _expect({detail.type for detail in details} == {Type("int64", holds.axes)}, "details are int64")


def _check(node: Node) -> None:
    source, *guards = node.operands
    _expect(guards and all(guard.op is Op.REQUIRE for guard in guards), "a check has guards")
    _expect(source.dtype == node.dtype and len(node.attrs) == source.rank, "it returns its operand")


def _call(node: Node) -> None:
    assert node.body is not None
    arguments, results = node.body
    verify(results)
    _expect(len(arguments) == len(node.operands), "each argument has an operand")
    leaves = {n for n in ordered(results) if n.op in (Op.INPUT, Op.DIM)}
    _expect(leaves <= set(arguments), "a body is closed")
    bindings = dict(zip(arguments, node.operands, strict=True))
    for argument, operand in bindings.items():
        extents = [axis.extent for axis in argument.axes if isinstance(axis.extent, Node)]
        new_extent = dict(zip(extents, rewrite(extents, replace=bindings), strict=True))
        _expect(retyped(argument.type, new_extent) == operand.type, "operands fit the arguments")


def _index(node: Node) -> None:
    _expect(node.operands[0].type == node.type == Type("int64", ()), "an extent is one size")


def _carry(node: Node) -> None:
    initial, step = node.operands
    _expect(initial.type == node.type and step.op is Op.INDEX, "it has the type it starts with")


def _loop(node: Node) -> None:
    loop = Loop.of(node)
    _expect(all(index.op is Op.INDEX for index in (*loop.rows, loop.step)), "indices are variables")
    for carry, update in zip(loop.carries, loop.updates, strict=True):
        _expect(carry.op is Op.CARRY and carry.operands[1] is loop.step, "a carry is the loop's")
        _expect((carry.dtype, carry.rank) == (update.dtype, update.rank), "an update fits")
    depth = len(loop.rows)
    gives = [(carry.dtype, depth + carry.rank) for carry in loop.carries]
    gives += [(output.dtype, depth + 1 + output.rank) for output in loop.outputs]
    _expect(gives == [(dtype, len(axes)) for dtype, axes in node.types], "results gain the axes")


def _result(node: Node) -> None:
    _expect(node.operands[0].types[node.attrs] == node.type, "a result has its call's type")


_RULES: dict[Op, Callable[[Node], None]] = {
    **dict.fromkeys((Op.INPUT, Op.DIM, Op.PARAMETER, Op.CONST, Op.IOTA), _leaf),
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
    Op.PACK: _pack,
    Op.REQUIRE: _require,
    Op.CHECK: _check,
    Op.CALL: _call,
    Op.INDEX: _index,
    Op.CARRY: _carry,
    Op.LOOP: _loop,
    Op.ADVANCE: _loop,
    Op.RESULT: _result,
}
