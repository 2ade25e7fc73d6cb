"""Builds the kernel record that ends in one stored node."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

from ragc.dtypes import working_dtype
from ragc.ir import layout
from ragc.ir.axes import static_shape
from ragc.ir.node import LEAVES, Axes, Axis, Node, Op
from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Argument, Form, Kernel
from ragc.kernels.program import Step
from ragc.kernels.rewriting import transformer
from ragc.transforms.fusion.definitions import Indices, define, extent_at, root_values
from ragc.transforms.fusion.flatten import Nest, RowStart, elements_before, flatten

_FORMS = {Op.REQUIRE: Form.GUARD, Op.OFFSETS: Form.OFFSETS}


def storage(node: Node) -> Node:
    """The node whose buffer holds the values of `node`."""
    return node.operands[0] if node.op is Op.RESHAPE else node


def build_step(root: Node, stored: Container[Node]) -> Step:
    reader = _Reader(stored)
    at, values = root_values(root, reader)
    form = _FORMS.get(root.op, Form.STORE)
    address = reader.address(root.axes, at) if form is Form.STORE else ex.const(0)
    loops = [index for index in at if index.kind is Kind.INDEX]
    nest = Nest(loops, [address, *values], list(reader.row_starts))
    # A guard keeps its loops, to report the position of a failure axis by axis.
    nest = nest._replace(body=[*nest.body, *at]) if form is Form.GUARD else flatten(nest)

    arguments: dict[tuple[Node, bool], Argument] = {}

    def argument_for(expr: Expr) -> Expr | None:
        if expr.kind not in (Kind.LOAD, Kind.SIZE):
            return None
        by_value = expr.kind is Kind.SIZE
        shape = static_shape(expr.attr.axes)
        elements = None if by_value or shape is None else math.prod(shape)
        argument = arguments.setdefault(
            (expr.attr, by_value), Argument(len(arguments) + 1, elements)
        )
        if by_value:
            return ex.size(argument)
        address, *mask = map(anonymous, expr.args)
        return ex.load(argument, address, expr.dtype, *mask)

    anonymous = transformer(argument_for)
    loops = list(map(anonymous, nest.loops))
    address, *body = map(anonymous, nest.body)
    before = anonymous(elements_before(nest))
    kernel = Kernel(form, tuple(loops), tuple(body), address, root.dtype, before)
    size = [f if isinstance(f, int) else storage(f) for f in layout.size_factors(root.axes)]
    return Step(kernel, root, tuple(size), tuple(arguments))


class _Reader:
    """Loads stored nodes, and inlines the others."""

    def __init__(self, stored: Container[Node]) -> None:
        self.stored = stored
        self.known: dict[tuple[Node, Indices, Expr | None], Expr] = {}
        self.row_starts: dict[RowStart, None] = {}

    def __call__(self, node: Node, at: Indices, mask: Expr | None = None) -> Expr:
        key = (node, at, mask)
        if key not in self.known:
            in_memory = node in self.stored or node.op in (*LEAVES, Op.RESHAPE)
            if not in_memory or node.op is Op.CONST:
                # Rounding as a store would gives float16 the same value in every kernel.
                value = ex.cast(
                    ex.cast(define(node, at, self), node.dtype), working_dtype(node.dtype)
                )
            elif node.dtype == "int64" and not node.axes:
                value = ex.size(storage(node))
            else:
                loaded = ex.load(storage(node), self.address(node.axes, at, mask), node.dtype, mask)
                value = ex.cast(loaded, working_dtype(node.dtype))
            self.known[key] = value
        return self.known[key]

    def address(self, axes: Axes, at: Indices, mask: Expr | None = None) -> Expr:
        level = layout.blocks(axes)
        start = level.start if level else 0
        extents = [extent_at(axis, at, self, mask) for axis in axes[start:]]
        address = ex.const(0)
        for extent, index in zip(extents, at[start:], strict=True):
            address = address * extent + index
        if level is None:
            return address
        by_kind: tuple[list[Expr], list[Expr]] = ([], [])
        for axis, extent in zip(axes[start:], extents, strict=True):
            by_kind[bool(axis.over)].append(extent)
        dense, ragged = map(ex.product, by_kind)
        row_start = self(level.table, (self.address(axes[:start], at[:start], mask),), mask)
        rows = self._product(layout.size_factors(axes[:start]))
        self.row_starts[RowStart(row_start, ragged, rows, self(level.total, ()))] = None
        return row_start * dense + address

    def _product(self, factors: Sequence[int | Node]) -> Expr:
        return ex.product([extent_at(Axis(factor), (), self) for factor in factors])
