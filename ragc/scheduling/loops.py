"""Serial loops over a kernel's indices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from ragc.kernels.expr import Expr
from ragc.lowering.evaluator import Evaluator
from ragc.lowering.points import Lanes, Point
from ragc.lowering.values import Value

# The part of a loop to run, or None for all of it.
Span = tuple[Value, Value] | None


@contextmanager
def serial_loops(
    evaluator: Evaluator,
    loops: Sequence[Expr],
    point: Point,
    prepare: Callable[[Point], None],
    first_span: Span = None,
) -> Iterator[Point]:
    """Opens `loops` inside `point`, and calls `prepare` before each."""
    with ExitStack() as stack:
        for loop in loops:
            prepare(point)
            begin, end = first_span or (0, evaluator.value(loop.extent, point))
            first_span = None
            point = {**point, loop: Lanes(stack.enter_context(evaluator.code.loop(begin, end)))}
        yield point


def hoisting_loops(
    evaluator: Evaluator, loops: Sequence[Expr], body: Sequence[Expr], point: Point
) -> AbstractContextManager[Point]:
    """Loops that compute each part of `body` as early as they can."""
    return serial_loops(evaluator, loops, point, lambda at: evaluator.hoist(body, [at]))
