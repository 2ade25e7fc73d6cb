"""Emits the code of scalar expressions at points: single elements, vectors, or whole tiles.

Rules choose the loops and the points. What is computed at them is decided here, once for all.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce

from tvm import tirx as T

from ragc.kernels.expr import LEADING_ONES, Expr, Kind
from ragc.kernels.rewriting import invariants, is_contiguous, reductions
from ragc.lowering import arithmetic
from ragc.lowering.bisection import emit_bisection
from ragc.lowering.code import Code, read, stored_type
from ragc.lowering.instructions import wrapping
from ragc.lowering.knobs import Knobs
from ragc.lowering.points import Lanes, Point, vector_index
from ragc.lowering.reductions import emit_reduction
from ragc.lowering.values import (
    Buffer,
    Value,
    bits_as,
    constant,
    joined,
    lanes_of,
    like,
    ramp,
    vector_type,
    widened,
    width_of,
)


class Evaluator:
    """A reduction may take `lanes` of its terms at once. With 1, it takes them in order."""

    def __init__(
        self, code: Code, lanes: int = 1, knobs: Knobs | None = None, *, joins_sums: bool = False
    ) -> None:
        self.code = code
        self.lanes = lanes
        self.knobs = knobs or Knobs()
        # Whether a product's nested sums run on as one. All rules of a target must agree.
        self.joins_sums = joins_sums
        # The default for the terms in a step of a long, ordered sum.
        self.unrolled_steps = 1
        # The value of each size, and the buffer of each load or placeholder, by their `attr`.
        self.sources: dict[Hashable, Value | Buffer] = {}
        # What a rule wants done in each step of a reduction's loop, such as a prefetch.
        self.each_step: dict[Expr, Callable[[Point], None]] = {}
        # A rule's own way to run the reductions of an extent.
        self.reducers: dict[Expr, Callable[[Evaluator, Expr, Sequence[Point]], list[Value]]] = {}

    def value(self, expr: Expr, point: Point) -> Value:
        """A vector if the expression depends on an index with several lanes, or else a scalar."""
        key = _key(expr, point)
        if key not in self.code.known:
            if expr.kind is Kind.REDUCE:
                self._reduce(expr, [point])
            else:
                self.code.known[key] = self.code.let(self._compute(expr, point))
        return self.code.known[key]

    def has(self, expr: Expr, point: Point) -> bool:
        return _key(expr, point) in self.code.known

    def assume(self, expr: Expr, point: Point, value: Value) -> None:
        self.code.known[_key(expr, point)] = value

    def reduce_together(self, expr: Expr, tile: Sequence[Point]) -> None:
        """Runs each reduction in `expr` as one loop for the whole tile, which shares its loads."""
        for reduction in reductions(expr):
            self._reduce(reduction, tile)

    def hoist(self, exprs: Iterable[Expr], tile: Sequence[Point]) -> None:
        """Computes now whatever in `exprs` needs only the indices that the tile has."""
        for invariant in invariants(exprs, frozenset(tile[0])):
            self.reduce_together(invariant, tile)
            for point in tile:
                self.value(invariant, point)

    def store(
        self, buffer: Buffer, dtype: str, address: Expr, expr: Expr, tile: Sequence[Point]
    ) -> None:
        self.reduce_together(expr, tile)
        for point in tile:
            value = arithmetic.cast(self.value(expr, point), stored_type(dtype))
            self._store(buffer, address, value, point)

    def _store(self, buffer: Buffer, address: Expr, value: Value, point: Point) -> None:
        along = vector_index(address.free, point)
        if along is None:
            self.code.write(buffer, self.value(address, point), value)
            return
        lanes = point[along]
        value = self.code.let(widened(value, lanes.width))
        if is_contiguous(address, along):
            first = self.value(address, {**point, along: Lanes(lanes.first)})
            addresses, mask = ramp(first, lanes.width), lanes.mask()
            if mask is None:
                self.code.write(buffer, addresses, value)
            else:
                self.code.run(T.op.masked_store(buffer, value, addresses, mask))
            return
        for lane in range(lanes.width):
            exists = T.const(True) if lanes.last is None else lanes.first + lane <= lanes.last
            single = self.value(address, {**point, along: lanes.single(lane)})
            with self.code.when(exists):
                self.code.write(buffer, single, lanes_of(value, [lane]))

    def _reduce(self, reduction: Expr, tile: Sequence[Point]) -> None:
        """Points whose extents agree share a loop."""
        groups: dict[Hashable, dict[Hashable, Point]] = {}
        for point in tile:
            if (key := _key(reduction, point)) not in self.code.known:
                needed = {index: point[index] for index in reduction.free}
                groups.setdefault(_key(reduction.args[0].extent, point), {})[key] = needed
        usual = emit_bisection if reduction.attr == LEADING_ONES else emit_reduction
        emit = self.reducers.get(reduction.args[0].extent, usual)
        for group in groups.values():
            values = emit(self, reduction, list(group.values()))
            self.code.known.update(zip(group, values, strict=True))

    def _compute(self, expr: Expr, point: Point) -> Value:
        match expr.kind:
            case Kind.CONST:
                return constant(expr.value, expr.dtype)
            case Kind.INDEX:
                return ramp(point[expr].first, point[expr].width)
            case Kind.ANCHORED:
                along = vector_index(expr.free, point)
                return widened(self.value(expr.args[0], point), point[along].width if along else 1)
            case Kind.SIZE:
                return self.sources[expr.attr]
            case Kind.LOAD | Kind.PLACEHOLDER:
                return self._load(expr, point)
        operands = [self.value(arg, point) for arg in expr.args]
        width = max(map(width_of, operands))
        operands = [widened(operand, width) for operand in operands]
        add, multiply = (partial(wrapping, self.code, opcode) for opcode in ("add", "mul"))
        if expr.kind is Kind.PRODUCT:
            return reduce(multiply, operands)
        if expr.kind is Kind.SUM:
            coefficients, offset = expr.attr
            pairs = zip(operands, coefficients, strict=True)
            terms = [term if c == 1 else multiply(term, like(term, c)) for term, c in pairs]
            return reduce(add, terms + [like(terms[0], offset)] * bool(offset))
        if expr.attr == "cast":
            return arithmetic.cast(operands[0], expr.dtype)
        if expr.attr == "reinterpret":
            return bits_as(operands[0], expr.dtype)
        return arithmetic.apply(self.code, expr.attr, *operands)

    def _load(self, expr: Expr, point: Point) -> Value:
        buffer, address = self.sources[expr.attr], expr.args[0]
        conditions = expr.args[1:] if expr.kind is Kind.LOAD else ()
        along = vector_index(expr.free, point)

        def start(first: Point) -> Value:
            """Even a vector that is masked off is slow to load from memory that is not mapped."""
            at = self.value(address, first)
            for condition in conditions:
                if along not in condition.free:
                    at = self.code.let(T.Select(self.value(condition, point), at, like(at, 0)))
            return at

        if along is None:
            return arithmetic.cast(read(buffer, start(point)), expr.dtype)
        lanes = point[along]
        if not is_contiguous(address, along):
            singles = ({**point, along: lanes.single(lane)} for lane in range(lanes.width))
            return joined([self.value(expr, single) for single in singles])
        masks = [widened(self.value(condition, point), lanes.width) for condition in conditions]
        masks += [] if lanes.last is None else [lanes.mask()]
        addresses = ramp(start({**point, along: Lanes(lanes.first)}), lanes.width)
        if not masks:
            return arithmetic.cast(read(buffer, addresses), expr.dtype)
        loaded_type = vector_type(stored_type(expr.dtype), lanes.width)
        loaded = T.op.masked_load(loaded_type, buffer, addresses, reduce(T.And, masks))
        return arithmetic.cast(loaded, expr.dtype)


def _key(expr: Expr, point: Point) -> Hashable:
    return expr, frozenset((index, point[index]) for index in expr.free)
