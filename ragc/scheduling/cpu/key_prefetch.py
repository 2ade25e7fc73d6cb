"""Prefetches the keys and the values of a streamed product."""

from __future__ import annotations

from functools import partial

from ragc.kernels.expr import ORDERED_SUM, Expr, Kind, const
from ragc.kernels.rewriting import is_contiguous, loads_along, reductions, stride
from ragc.lowering.evaluator import Evaluator
from ragc.lowering.points import Point

_TILES_AHEAD = (2, 0, 1, 4)


def prefetch_keys(evaluator: Evaluator, value: Expr, tiled: Expr, size: int) -> None:
    """Each step of a sum over a tile of `size` keys or columns asks for a line that comes later."""

    def prefetch(load: Expr, address: Expr, point: Point) -> None:
        evaluator.code.prefetch(evaluator.sources[load.attr], evaluator.value(address, point))

    for product in reductions(value):
        summed, term = product.args
        for load in loads_along(term, tiled) if product.attr == ORDERED_SUM else ():
            if load.kind is not Kind.LOAD or not load.free <= {*product.free, summed}:
                continue
            address = load.args[0]
            apart = stride(address, summed)
            if is_contiguous(address, summed) and stride(address, tiled) is summed.extent:
                # Keys that lie one after another, of which each step takes its share.
                address, step = address + summed * (size - 1), summed.extent
            elif is_contiguous(address, tiled) and apart and apart is not const(0):
                # Some columns of each term's row, as of values with other heads between them.
                step = apart
            else:
                continue
            if tiles := evaluator.knobs.pick("tiles_ahead", _TILES_AHEAD):
                ahead = address + step * (size * tiles)
                evaluator.each_step[product] = partial(prefetch, load, ahead)
