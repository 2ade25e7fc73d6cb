"""Prefetches of the vectors that rows reduce or look up, which run on across the ends of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvm import tirx as T

from ragc import dtypes
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.processor import Processor
from ragc.kernels.rewriting import (
    is_contiguous,
    loads_along,
    reductions,
    stride,
    suits_vectors,
    walk,
)
from ragc.lowering.code import CACHE_LINE
from ragc.lowering.points import Lanes, Point
from ragc.lowering.values import Value, integer, minimum
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.stages import Stage
from ragc.scheduling.cpu.tasks import LONG_ROW

# The lines by which prefetches lead, or 0 for none. Vectors that are read once and in order are
# by default left to the processor.
_GATHERED_LEADS = (48, 0, 24, 96, 192)
_ORDERED_LEADS = (0, 16, 48, 96)
# A stream that is read in two passes leads the first by at least one of these, and by no more than:
_STREAM_LEADS, _MOST_LEAD = (16, 0, 64, 256), 1024
_LINES_BETWEEN_PASSES = 8
# The processor's own prefetcher takes up a longer vector.
_MOST_GATHERED_BYTES = 256


class Lookahead:
    """The places where the rows rule offers to prefetch. This one never does."""

    def begin_row(self, row: Point) -> None: ...

    def filling(self, stage: Stage, point: Point) -> None: ...

    def between_passes(self) -> None: ...


class _Vectors(NamedTuple):
    """A load in a reduction, which reads a vector `across` for each index `along` a row."""

    load: Expr
    reduction: Expr
    rows: Expr
    along: Expr
    across: Expr
    # The stage that reads the same buffer before the reduction does.
    first_pass: Stage | None


def lookahead_for(
    worker: Worker, value: Expr, stages: Sequence[Stage], processor: Processor
) -> Lookahead:
    loops = worker.kernel.loops
    if len(loops) != 2 or not 0 < (loops[1].extent.value or 0) < LONG_ROW:
        return Lookahead()
    rows, across = loops
    in_order: _Vectors | None = None
    for reduction in reductions(value):
        along = reduction.args[0]
        for load in () if across in along.free else loads_along(reduction.args[1], along):
            if load.free != {rows, along, across} or not _repays(load, across, processor):
                continue
            readers = (s for s in stages if s.along is along and rows in s.context)
            first = next((s for s in readers if load.attr in _sources(s.value)), None)
            vectors = _Vectors(load, reduction, rows, along, across, first)
            if stride(load.args[0], along) is None:
                is_narrow = across.extent.value < processor.lanes and not suits_vectors(
                    value, across
                )
                kind = _GatheredNarrow if is_narrow else _Gathered
                return kind.leading(_gathered_leads(vectors), worker, vectors)
            if first and stride(load.args[0], along) is across.extent:
                return _Stream.leading(_STREAM_LEADS, worker, vectors)
            if stride(load.args[0], along) is across.extent:
                in_order = vectors
    if in_order:
        return _InOrder.leading(_ORDERED_LEADS, worker, in_order)
    return _picked(worker, value, processor)


def _gathered_leads(vectors: _Vectors) -> list[int]:
    """It takes a lead of some 20 vectors to hide the wait for main memory."""
    size = vectors.across.extent.value * dtypes.size_of(vectors.load.dtype)
    default = 0 if size > _MOST_GATHERED_BYTES else 96 if size > CACHE_LINE else 48
    return sorted(_GATHERED_LEADS, key=lambda lead: lead != default)


def _picked(worker: Worker, value: Expr, processor: Processor) -> Lookahead:
    rows, across = worker.kernel.loops
    loads = [
        load
        for load in loads_along(value, across)
        if load.free == {rows, across}
        and loads_along(load.args[0], rows)
        and _repays(load, across, processor)
        and across.extent.value * dtypes.size_of(load.dtype) <= _MOST_GATHERED_BYTES
    ]
    lead = worker.knobs.pick("lines_ahead", _GATHERED_LEADS) if loads else 0
    return _Picked(worker, loads, lead) if lead else Lookahead()


def _line_offsets(width: int, dtype: str) -> list[int]:
    """A vector need not start on a line, so its last element may be on one more."""
    return [*range(0, width - 1, CACHE_LINE // dtypes.size_of(dtype)), width - 1]


def _sources(expr: Expr) -> list[object]:
    return [part.attr for part in walk([expr]) if part.kind is Kind.LOAD]


def _repays(load: Expr, across: Expr, processor: Processor) -> bool:
    """Whether the vectors may be outside the cache, and their addresses are cheap to find."""
    if any(part.kind in (Kind.REDUCE, Kind.PLACEHOLDER) for part in walk([load])):
        return False
    elements = load.attr.elements
    is_small = elements is not None and elements * dtypes.size_of(load.dtype) <= processor.l2_cache
    return is_contiguous(load.args[0], across) and not is_small


class _Prefetcher(Lookahead):
    def __init__(self, worker: Worker, vectors: _Vectors, lead: int) -> None:
        self.worker, self.code, self.vectors, self.lead = worker, worker.code, vectors, lead
        self.buffer = worker.evaluator.sources[vectors.load.attr]
        self.line = CACHE_LINE // dtypes.size_of(vectors.load.dtype)
        self.width: int = vectors.across.extent.value
        worker.evaluator.each_step[vectors.reduction] = self._reducing

    @classmethod
    def leading(cls, leads: Sequence[int], worker: Worker, vectors: _Vectors) -> Lookahead:
        lead = worker.knobs.pick("lines_ahead", leads)
        return cls(worker, vectors, lead) if lead else Lookahead()

    def filling(self, stage: Stage, point: Point) -> None:
        if stage is self.vectors.first_pass:
            self.first_pass(point)

    def _reducing(self, point: Point) -> None:
        # A wide vector takes several loops along the row, of which one prefetches.
        with self.code.when(T.EQ(point[self.vectors.across].first, integer(0))):
            self.last_pass() if self.vectors.first_pass else self.first_pass(point)

    def first_pass(self, point: Point) -> None: ...

    def last_pass(self) -> None: ...

    def address(self, row: Value, position: Value) -> Value:
        load, _, *indices, _ = self.vectors
        point = dict(zip(indices, map(Lanes, (row, position, integer(0))), strict=True))
        return self.worker.evaluator.value(load.args[0], point)


class _Gathered(_Prefetcher):
    """Vectors at computed places. A cursor goes over the same indices, some steps ahead."""

    def __init__(self, worker: Worker, vectors: _Vectors, lead: int) -> None:
        super().__init__(worker, vectors, lead)
        self._offsets = _line_offsets(self.width, vectors.load.dtype)
        self._row, self._position, self._length, self._expected = (
            self.code.variable(-1, "cursor") for _ in range(4)
        )

    def begin_row(self, row: Point) -> None:
        number = row[self.vectors.rows].first
        with self.code.when(T.NE(number, self._expected.current)):
            self._move_to(number)
            if span := self.worker.own_span(self.vectors.along, row):
                self._position.set(span[0])
            with self.code.loop(0, self.lead // len(self._offsets) + 1):
                self.first_pass(row)
        self._expected.set(number + 1)
        # A store that missed would wait behind all those prefetches.
        kernel = self.worker.kernel
        start = {**row, self.vectors.across: Lanes(integer(0))}
        output = self.worker.evaluator.value(kernel.address, start)
        for offset in range(0, self.width, CACHE_LINE // dtypes.size_of(kernel.dtype)):
            self.code.prefetch(self.worker.output, output + offset)

    def _move_to(self, row: Value) -> None:
        self._row.set(row)
        self._position.set(0)
        point = {self.vectors.rows: Lanes(self._row.get())}
        self._length.set(self.worker.evaluator.value(self.vectors.along.extent, point))

    def first_pass(self, point: Point) -> None:
        code, row, position = self.code, self._row, self._position
        rows = self.worker.evaluator.value(self.vectors.rows.extent, {})
        is_past_the_row = position.current >= self._length.current
        with code.repeat_while(T.And(is_past_the_row, row.current + 1 < rows)):
            self._move_to(row.current + 1)
        with code.when(T.Not(is_past_the_row)):
            start = self.address(row.get(), position.get())
            for offset in self._offsets:
                code.prefetch(self.buffer, start + offset)
            position.set(position.current + 1)


class _GatheredNarrow(_Gathered):
    """Too narrow for lanes, which run along the row. The cursor takes a row's steps all at once."""

    def begin_row(self, row: Point) -> None:
        super().begin_row(row)
        along = self.vectors.along
        whole = integer(0), self.worker.evaluator.value(along.extent, row)
        with self.code.loop(*(self.worker.own_span(along, row) or whole)):
            self.first_pass(row)

    def _reducing(self, point: Point) -> None: ...


class _Picked(Lookahead):
    """One short vector for each row, at a computed place. Each asks for that of a later row."""

    def __init__(self, worker: Worker, loads: Sequence[Expr], lead: int) -> None:
        self._worker, self._loads, self._lead = worker, loads, lead

    def begin_row(self, row: Point) -> None:
        (rows, across), evaluator = self._worker.kernel.loops, self._worker.evaluator
        last, width = evaluator.value(rows.extent, {}) - 1, across.extent.value
        for load in self._loads:
            offsets = _line_offsets(width, load.dtype)
            later = minimum(row[rows].first + self._lead // len(offsets) + 1, last)
            point = {rows: Lanes(self._worker.code.let(later)), across: Lanes(integer(0))}
            start = evaluator.value(load.args[0], point)
            for offset in offsets:
                self._worker.code.prefetch(evaluator.sources[load.attr], start + offset)


class _InOrder(_Prefetcher):
    """Vectors in order, read once. That gains at some sizes and loses at others."""

    def first_pass(self, point: Point) -> None:
        here = self.address(point[self.vectors.rows].first, point[self.vectors.along].first)
        for offset in range(0, self.width, self.line):
            self.code.prefetch(self.buffer, here + self.lead * self.line + offset, level=2)


class _Stream(_Prefetcher):
    """Vectors in order, read in two passes. The processor would fetch during the first alone.

    So that pass asks for only half as much as it reads, and the other steps for the rest.
    """

    def __init__(self, worker: Worker, vectors: _Vectors, lead: int) -> None:
        super().__init__(worker, vectors, lead)
        self._lines = -(-self.width // self.line)
        self._next, self._limit = (self.code.variable(0, "stream") for _ in range(2))

    def first_pass(self, point: Point) -> None:
        code, ahead, half = self.code, self._next, self._lines // 2
        here = self.address(point[self.vectors.rows].first, point[self.vectors.along].first)
        nearest = code.let(here + self.lead * self.line)
        self._limit.set(here + _MOST_LEAD * self.line)
        is_astray = T.Or(ahead.current < nearest, ahead.current > self._limit.current + self.width)
        with code.when(is_astray):
            ahead.set(nearest)
        with code.when(ahead.current < nearest + self.lead * self.line):
            self._ask(self._lines - half)
        self._ask(half)

    def last_pass(self) -> None:
        self._ask(-(-self._lines // 4))

    def between_passes(self) -> None:
        self._ask(_LINES_BETWEEN_PASSES)

    def _ask(self, lines: int) -> None:
        for line in range(lines):
            self.code.prefetch(self.buffer, self._next.current + line * self.line, level=2)
        self._next.set(minimum(self._next.current + lines * self.line, self._limit.current))
