"""Cuts a dense loop where its masks change, so that each piece computes only its own branch.

A join has a masked read for each part, and so has the gradient of a split. Without this, every
element would compute all of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

from tvm import tirx as T

from ragc.kernels import expr as ex
from ragc.kernels.comparisons import margin
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.rewriting import applies, reductions, substituter, transformer, walk
from ragc.lowering.values import integer, minimum
from ragc.lowering.worker import Worker
from ragc.scheduling.loops import Span

_MAX_PIECES = 8
# Each piece ends in a masked vector, which shorter ones would not repay.
_MIN_MEAN_VECTORS = 2
_MAX_UNROLLED = 4
_TRUE, _FALSE = ex.const(True, "bool"), ex.const(False, "bool")


def pieces(worker: Worker, value: Expr, along: Expr, span: Span) -> Iterator[tuple[Expr, Span]]:
    """What `value` comes to in each piece of `span`."""
    extent, margins = along.extent.value or 0, _margins(value, along)
    turns = (_turn(each, along) for each in margins.values())
    cuts = sorted({0, extent, *(turn for turn in turns if 0 < turn < extent)})
    most = min(_MAX_PIECES, extent // (_MIN_MEAN_VECTORS * worker.evaluator.lanes))
    # Every piece has code of its own for each loop that runs across it.
    across = (each for each in reductions(value) if along in each.free)
    if not 1 < len(cuts) - 1 <= most or not all(map(_is_unrolled, across)):
        yield value, span
        return
    for begin, end in pairwise(cuts):
        there = substituter({along: ex.const(begin)})
        known = {
            test: _TRUE if there(each).value >= 0 else _FALSE for test, each in margins.items()
        }
        bounds = integer(begin), integer(end)
        if span:
            low, high = (worker.code.let(minimum(T.max(x, bounds[0]), bounds[1])) for x in span)
            bounds = low, high
        yield _given(known, value, along), bounds


def _is_unrolled(reduction: Expr) -> bool:
    return 0 < (reduction.args[0].extent.value or 0) <= _MAX_UNROLLED


def _margins(value: Expr, along: Expr) -> dict[Expr, Expr]:
    """The comparisons of `along` with a constant, each with what is at least 0 where it holds."""
    found = ((part, margin(part, ())) for part in walk([value], lambda part: along in part.free))
    return {
        test: each
        for test, each in found
        if each and any((each + along * sign).value is not None for sign in (1, -1))
    }


def _turn(margin: Expr, along: Expr) -> int:
    """The first index at which a comparison gives its second answer."""
    rising = (margin - along).value
    return int((margin + along).value + 1 if rising is None else -rising)


def _given(known: Mapping[Expr, Expr], value: Expr, along: Expr) -> Expr:
    def rule(expr: Expr) -> Expr | None:
        # A reduction over the whole row may use the same index.
        if along not in expr.free:
            return expr
        if expr in known:
            return known[expr]
        if expr.kind is Kind.LOAD and len(expr.args) > 1 and settled(expr.args[1]) is _TRUE:
            return ex.load(expr.attr, settled(expr.args[0]), expr.dtype)
        if applies(expr, "where") and (condition := settled(expr.args[0])) in (_TRUE, _FALSE):
            return settled(expr.args[1 if condition is _TRUE else 2])
        if applies(expr, "and") and expr.dtype == "bool":
            left, right = map(settled, expr.args)
            if _FALSE in (left, right):
                return _FALSE
            return right if left is _TRUE else left if right is _TRUE else None
        return None

    settled = transformer(rule)
    return settled(value)
