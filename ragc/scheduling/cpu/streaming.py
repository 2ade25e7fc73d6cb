"""The rule for a product whose results are reduced at once, as in attention and MaxSim.

Call the product's rows queries, and its columns keys. Queries go across the lanes, so that no
reduction crosses lanes, however short the rows are.

    for each block of queries, shared among threads:
        stage the queries, transposed
        stage the scores, a tile of keys at a time, and the costly maps of them
        for the remaining loops, a tile at a time: reduce over the keys, and store

Memory is one block of queries by the keys. A last block or tile repeats its last index.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Form, Kernel
from ragc.kernels.products import as_product
from ragc.kernels.rewriting import reductions, shapes_other_loops, substituter, walk
from ragc.lowering.function import Functions
from ragc.lowering.points import Point, clamped, vectors
from ragc.lowering.values import Buffer, integer, steps_over
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.stages import Stage, staged
from ragc.scheduling.cpu.staging import Staging
from ragc.scheduling.cpu.tasks import repays_threads, units
from ragc.scheduling.rule import Declined, Processor, Rule


class Knobs(NamedTuple):
    # A block is this many vectors of queries, and a tile is a block by this many keys or columns.
    vectors: int
    tile: int


def default_knobs(processor: Processor) -> Knobs:
    # Most texts are short, so blocks stay at 16 queries and the tile takes up the registers.
    vectors = max(1, 16 // processor.lanes)
    return Knobs(vectors, tile=min(8, processor.vector_registers // 2 // vectors))


def schedule(kernel: Kernel, processor: Processor, knobs: Knobs) -> Functions | Declined:
    match = _match(kernel)
    if match is None:
        return Declined("no product has its columns reduced and its rows kept")
    query = match.query
    size = knobs.vectors * processor.lanes
    block, lane = ex.index(ex.ceil_divide(query.extent, size), "block"), ex.index(size, "lane")
    in_blocks = substituter({query: ex.apply("minimum", block * size + lane, query.extent - 1)})
    outer = [*(loop for loop in kernel.loops if loop in match.loops - {query}), block]
    inner = [loop for loop in kernel.loops if loop not in match.loops]
    address = in_blocks(kernel.address)
    value, stages = staged(in_blocks(kernel.value), frozenset(outer), lane)

    worker = Worker(kernel, processor.lanes, len(stages))
    evaluator = worker.evaluator
    queries = vectors(integer(0), knobs.vectors, processor.lanes)

    def store(
        buffer: Buffer, dtype: str, at: Expr, expr: Expr, loops: Sequence[Expr], point: Point
    ) -> None:
        across = [{**point, lane: lanes} for lanes in queries] if lane in at.free else [point]
        evaluator.hoist([expr, at], across)
        for tile in _tiles(worker, expr, loops, across, knobs):
            evaluator.store(buffer, dtype, at, expr, tile)

    def fill(buffer: Buffer, stage: Stage, point: Point) -> None:
        store(buffer, stage.value.dtype, stage.address, stage.value, [stage.along], point)

    staging = Staging(worker, [value, address], stages, fill)
    staging.settle({})
    # Each unit would repeat the work of the loops above it, so those that have any end the units.
    depth = next((n for n in range(1, len(outer)) if staging.has_work_at(*outer[:n])), len(outer))
    with (
        units(worker, outer[:depth]) as (unit, remaining),
        staging.loops([*remaining, *outer[depth:]], unit) as point,
    ):
        store(worker.output, kernel.dtype, address, value, inner, point)
    return worker.functions(repays_threads(kernel))


class _Match(NamedTuple):
    query: Expr
    # The kernel's loops that the scores depend on, but for the keys.
    loops: frozenset[Expr]


def _match(kernel: Kernel) -> _Match | None:
    if kernel.form is not Form.STORE:
        return None
    for reduction in walk([kernel.value]):
        if reduction.kind is not Kind.REDUCE:
            continue
        key, body = reduction.args
        for scores in filter(None, map(as_product, reductions(body))):
            scores = scores.swapped() if key in scores.rows else scores
            loops = scores.whole.free - {key}
            if key not in scores.columns or not loops <= set(kernel.loops):
                continue
            queries = [
                loop
                for loop in kernel.loops
                if loop in scores.rows and not shapes_other_loops(loop, kernel.value, *kernel.loops)
            ]
            if queries:
                return _Match(max(queries, key=lambda q: q.extent.value or math.inf), loops)
    return None


def _tiles(
    worker: Worker, value: Expr, loops: Sequence[Expr], across: Sequence[Point], knobs: Knobs
) -> Iterator[list[Point]]:
    """Opens `loops` round the vectors of a block. Reductions make the last go by tiles."""
    if not loops:
        yield list(across)
        return
    loop, *deeper = loops
    extent = worker.evaluator.value(loop.extent, across[0])
    is_tiled = not deeper and any(loop in reduction.free for reduction in reductions(value))
    size = knobs.tile if is_tiled else 1
    is_exact = size == 1 or (loop.extent.value or 1) % size == 0
    with worker.code.loop(0, steps_over(extent, size), "tile") as tile:
        run = clamped(tile * size, size, None if is_exact else extent - 1)
        points = [{**point, loop: single} for single in run for point in across]
        if deeper:
            worker.evaluator.hoist([value], points)
        yield from _tiles(worker, value, deeper, points, knobs)


STREAMING = Rule("streaming", default_knobs, schedule)
