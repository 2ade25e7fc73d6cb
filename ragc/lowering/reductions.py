"""The loop of a reduction, with an accumulator in a register for each point of a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import gcd, prod
from typing import TYPE_CHECKING

from tvm import tirx as T

from ragc import dtypes
from ragc.ir.functions import DOTS, PRODUCTS, neutral
from ragc.kernels.expr import LEADING_ONES, ORDERED_SUM, Expr, Kind, unnested
from ragc.kernels.rewriting import (
    applies,
    is_short,
    loads_along,
    reads_along_itself,
    reductions,
    suits_vectors,
)
from ragc.lowering import arithmetic
from ragc.lowering.code import Code, read
from ragc.lowering.dots import plus_dot
from ragc.lowering.folding import folded
from ragc.lowering.points import Lanes, Point, even_tile, narrow_width, vector_index, vectors
from ragc.lowering.values import (
    Value,
    constant,
    converted,
    fma,
    integer,
    like,
    minimum,
    quotient,
    static_value,
    steps_over,
    vector_type,
    widened,
)

if TYPE_CHECKING:
    from ragc.lowering.evaluator import Evaluator

# A float32 sum moves its total into float64 after this many terms, so long ones do not drift.
SUM_BLOCK = 256
# A dot product of a fixed size, as in a matrix product, may run on for this many.
_DOT_BLOCK = 4096
# Independent accumulators along one row, which hide the latency of the combiner. Where the length
# is not known they cost a short row one more loop.
_CHAINS = 4
_DYNAMIC_CHAINS = (1, 2, 4)
_UNROLLED_STEPS = (1, 2, 4)
# LLVM unrolls a shorter loop by itself.
_LONG_LOOP = 32


def may_reorder(reduction: Expr) -> bool:
    return reduction.attr not in (ORDERED_SUM, LEADING_ONES)


def is_short_sum(terms: int | None, is_dot: bool) -> bool:
    """Whether a float32 sum of so many terms stays in float32."""
    return terms is not None and terms <= (_DOT_BLOCK if is_dot else SUM_BLOCK)


def is_float_sum(reduction: Expr) -> bool:
    return reduction.attr in ("add", ORDERED_SUM) and reduction.dtype in dtypes.FLOATS


def _is_one_short_sum(reduction: Expr) -> bool:
    """Whether a matrix product's nested sums, as over a window's taps, may share their totals."""
    indices, term = unnested(reduction)
    extents = [index.extent.value for index in indices]
    terms = None if None in extents else prod(extents)
    return reduction.attr == ORDERED_SUM and is_short_sum(terms, applies(term, *PRODUCTS))


def _border_mask(term: Expr, index: Expr, tile: Sequence[Point]) -> Expr | None:
    """A term's one mask, if it goes by position and is one answer for a whole tile, as padding is.

    A branch on it is seldom mispredicted, and costs less than masking each vector.
    """
    loads = (load for load in loads_along(term, index) if load.kind is Kind.LOAD)
    masks = {mask for load in loads for mask in load.args[1:]}
    if len(tile) < 2 or len(masks) != 1 or reductions(term):
        return None
    (mask,) = masks
    is_shared = all(len({point[each] for point in tile}) == 1 for each in mask.free)
    is_scalar = vector_index(mask.free, tile[0]) is None
    return mask if is_shared and is_scalar and not loads_along(mask, index) else None


def emit_reduction(
    evaluator: Evaluator,
    reduction: Expr,
    tile: Sequence[Point],
    span: tuple[Value, Value] | None = None,
) -> list[Value]:
    """The reduction's value at each point, over all its terms or a span of them.

    The points agree on its extent.
    """
    index, body = reduction.args
    begin, end = span or (integer(0), evaluator.value(index.extent, tile[0]))
    evaluator.hoist([body], tile)
    across = vector_index(reduction.free, tile[0])
    has_lanes = across is None and evaluator.lanes > 1
    if has_lanes and may_reorder(reduction) and suits_vectors(body, index):
        partials = (_along_lanes(evaluator, reduction, begin, end, point) for point in tile)
        return [folded(evaluator.code, reduction.attr, [each]) for each in partials]
    is_transposed = evaluator.lanes > 1 and is_short(reduction)
    if across and is_transposed and reads_along_itself(reduction, across):
        return [_each_lane(evaluator, reduction, across, begin, end, point) for point in tile]
    width = 1 if across is None else tile[0][across].width
    totals = _Accumulators(evaluator, reduction, len(tile), width)
    totals.repeat(evaluator.code.let(end - begin), lambda step: totals.add_at(tile, begin + step))
    return totals.values()


def emit_part(
    evaluator: Evaluator, reduction: Expr, tile: Sequence[Point], starts: Sequence[Value] = ()
) -> list[Value]:
    """For a rule that cuts a sum itself: terms in order, from `starts`, and never in float64."""
    index, body = reduction.args
    evaluator.hoist([body], tile)
    across = vector_index(reduction.free, tile[0])
    totals = _Accumulators(evaluator, reduction, len(tile), tile[0][across].width if across else 1)
    for total, start in zip(totals.totals, starts, strict=False):
        total.set(start)
    with evaluator.code.loop(0, evaluator.value(index.extent, tile[0]), "k") as position:
        totals.add_at(tile, position)
    return totals.values()


def _each_lane(
    evaluator: Evaluator, reduction: Expr, across: Expr, begin: Value, end: Value, point: Point
) -> Value:
    """A vector of short reductions, each of which has the lanes along its own terms."""
    lanes = point[across]
    singles = [{**point, across: lanes.single(lane)} for lane in range(lanes.width)]
    evaluator.hoist([reduction.args[1]], singles)
    partials = [_along_lanes(evaluator, reduction, begin, end, single) for single in singles]
    return folded(evaluator.code, reduction.attr, partials)


def _along_lanes(
    evaluator: Evaluator, reduction: Expr, begin: Value, end: Value, point: Point
) -> Value:
    """One reduction, a vector of terms at a time. The lanes are still to be combined."""
    code, width, index = evaluator.code, evaluator.lanes, reduction.args[0]
    extent = code.let(end - begin)
    known_extent = static_value(extent)
    width = narrow_width(known_extent, width) if known_extent else width
    whole_vectors = (known_extent or 0) // width
    chains = even_tile(whole_vectors, _CHAINS) if whole_vectors else 1
    if known_extent is None:
        chains = evaluator.knobs.pick("chains", _DYNAMIC_CHAINS)
    totals = _Accumulators(evaluator, reduction, chains, width)
    steps = code.let(quotient(extent, chains * width))

    def step(position: Value) -> None:
        run = vectors(begin + position * (chains * width), chains, width)
        totals.add([{**point, index: lanes} for lanes in run])

    totals.repeat(steps, step)
    if known_extent is None or known_extent % width:
        done = code.let(begin + steps * (chains * width))
        if known_extent is None and chains > 1:
            left = code.let(quotient(end - done, width))
            with code.loop(0, left) as vector:
                totals.add([{**point, index: Lanes(done + vector * width, width)}])
            done = code.let(done + left * width)
        with code.when(done < end):
            totals.add([{**point, index: Lanes(done, width, end - 1)}])
    return reduce(totals.combined, totals.values())


class _Accumulators:
    def __init__(self, evaluator: Evaluator, reduction: Expr, count: int, width: int) -> None:
        self.evaluator = evaluator
        self.code: Code = evaluator.code
        self.combiner: str = "add" if reduction.attr == ORDERED_SUM else reduction.attr
        self.index, self.body = reduction.args
        self.reduction = reduction
        if evaluator.joins_sums and _is_one_short_sum(reduction):
            self.body = unnested(reduction)[1]
        self.width, self.is_ordered = width, reduction.attr == ORDERED_SUM
        start = constant(neutral(self.combiner, reduction.dtype), reduction.dtype, width)
        self.totals = [self.code.variable(start, "total") for _ in range(count)]
        self.is_float_sum = self.combiner == "add" and reduction.dtype in dtypes.FLOATS
        self.has_words = self.combiner == "add" and applies(self.body, *DOTS)
        self.is_dot = self.has_words or (self.is_float_sum and applies(self.body, "multiply"))

    def values(self) -> list[Value]:
        return [total.get() for total in self.totals]

    def combined(self, left: Value, right: Value) -> Value:
        return self.code.let(arithmetic.apply(self.code, self.combiner, left, right))

    def add_at(self, tile: Sequence[Point], position: Value) -> None:
        """One step of the loop, for all the points of a tile."""
        self._step(self.reduction, tile, position)

    def _step(self, reduction: Expr, tile: Sequence[Point], position: Value) -> None:
        (index, inner), here = reduction.args, Lanes(self.code.let(position))
        tile = [{**point, index: here} for point in tile]
        if each_step := self.evaluator.each_step.get(reduction):
            each_step(tile[0])
        if inner is not self.body:
            self.evaluator.hoist([self.body], tile)
            self._unrolled(integer(inner.args[0].extent.value), partial(self._step, inner, tile))
        elif self.width > 1 and (mask := _border_mask(self.body, index, tile)):
            holds = self.evaluator.value(mask, tile[0])
            for case, answer in (holds, True), (T.Not(holds), False):
                with self.code.when(case):
                    self.evaluator.assume(mask, tile[0], T.const(answer))
                    self.add(tile)
        else:
            self.add(tile)

    def add(self, tile: Sequence[Point]) -> None:
        """Takes the term at each point into the accumulator of the same position."""
        self.evaluator.reduce_together(self.body, tile)
        for total, point in zip(self.totals, tile, strict=False):
            parts = self.body.args if self.is_dot else [self.body]
            terms = [widened(self.evaluator.value(part, point), self.width) for part in parts]
            before = total.get()
            after = self._with_term(before, *terms)
            mask = point[self.index].mask()
            total.set(after if mask is None else T.Select(mask, after, before))

    def _with_term(self, total: Value, *parts: Value) -> Value:
        """`parts` are the term, or its two factors."""
        if self.has_words:
            return plus_dot(self.code, self.body.attr, total, *parts)
        return fma(parts[0], parts[1], total) if self.is_dot else self.combined(total, *parts)

    def repeat(self, steps: Value, step: Callable[[Value], None]) -> None:
        if (
            is_short_sum(static_value(steps), self.is_dot)
            or not self.is_float_sum
            or self.body.dtype != "float32"
        ):
            self._unrolled(steps, step)
            return
        code = self.code
        wides = code.local(len(self.totals), vector_type("float64", self.width), "wide")

        def wide_sum(number: int) -> Value:
            return T.Add(read(wides, number), converted(self.totals[number].current, "float64"))

        with code.loop(0, steps_over(steps, SUM_BLOCK), "block") as block:
            # Most rows are one block long, and never touch the wide totals.
            with code.when(block > 0):
                for number, total in enumerate(self.totals):
                    first = converted(total.current, "float64")
                    code.write(wides, number, T.Select(block > 1, wide_sum(number), first))
                    total.set(like(total.current, 0.0))
            with code.loop(
                block * SUM_BLOCK, minimum((block + 1) * SUM_BLOCK, steps), "k"
            ) as position:
                step(position)
        with code.when(steps > SUM_BLOCK):
            for number, total in enumerate(self.totals):
                total.set(converted(wide_sum(number), "float32"))

    def _unrolled(self, steps: Value, step: Callable[[Value], None]) -> None:
        """The terms keep their order, and so the sum its bits."""
        count, known = 1, static_value(steps) or 0
        if self.is_ordered and known >= _LONG_LOOP:
            counts = self.evaluator.unrolled_steps, *_UNROLLED_STEPS
            count = self.evaluator.knobs.decide("unroll", counts, partial(gcd, known))
        with self.code.loop(0, known // count if count > 1 else steps, "k") as position:
            for number in range(count):
                step(position * count + number)
