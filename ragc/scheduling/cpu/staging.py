"""The outer loops of a rule, which fill each stage and hoist each value as soon as they can."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ragc.kernels.expr import Expr, Kind
from ragc.kernels.rewriting import invariants, walk
from ragc.lowering.points import Point
from ragc.lowering.values import Buffer
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.stages import Stage
from ragc.scheduling.loops import Span, serial_loops


class Staging:
    def __init__(
        self,
        worker: Worker,
        body: Sequence[Expr],
        stages: Sequence[Stage],
        fill: Callable[[Buffer, Stage, Point], None],
    ) -> None:
        self._worker = worker
        self._body = [*(stage.value for stage in stages), *body]
        self._unfilled = list(stages)
        self._fill = fill

    def has_work_at(self, *loops: Expr) -> bool:
        """Whether a stage or a reduction is computed once for each index of these loops."""
        bound = frozenset(loops)
        return any(stage.context <= bound for stage in self._unfilled) or any(
            part.kind is Kind.REDUCE and part.free for part in walk(invariants(self._body, bound))
        )

    def settle(self, point: Point) -> None:
        """Computes all that the indices of `point` determine."""
        evaluator = self._worker.evaluator
        for stage in [stage for stage in self._unfilled if stage.context <= point.keys()]:
            self._unfilled.remove(stage)
            elements = evaluator.value(stage.elements, point)
            buffer = self._worker.temporary(elements, stage.value.dtype, repr(stage))
            evaluator.sources[stage] = buffer
            self._fill(buffer, stage, point)
        evaluator.hoist(self._body, [point])

    @contextmanager
    def loops(
        self, loops: Sequence[Expr], point: Point, first_span: Span = None
    ) -> Iterator[Point]:
        """Serial loops inside `point`, settled at every level."""
        with serial_loops(self._worker.evaluator, loops, point, self.settle, first_span) as inside:
            self.settle(inside)
            yield inside
