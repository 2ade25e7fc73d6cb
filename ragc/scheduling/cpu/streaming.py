"""The rule for a product whose results are reduced at once, as in attention and MaxSim.

Queries go across the lanes, so that no reduction crosses lanes, however short the rows are.

    for each block of queries, shared among threads:
        stage the queries, transposed, and the bias or mask for each distance
        stage the scores, a tile of keys at a time, and the costly maps of them
        for the remaining loops, a tile at a time: reduce over the keys, and store

Memory is one block of queries by the keys. A last block or tile repeats its last index, and a block
that is at most half full runs on half the vectors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile

from tvm import tirx as T

from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Kernel
from ragc.kernels.processor import Processor
from ragc.kernels.rewriting import reductions, substituter
from ragc.kernels.scores import find_scores
from ragc.lowering.function import Functions
from ragc.lowering.knobs import Knobs
from ragc.lowering.points import Lanes, Point, clamped, vectors
from ragc.lowering.values import (
    Buffer,
    integer,
    minimum,
    quotient,
    steps_over,
)
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.diagonals import with_diagonals
from ragc.scheduling.cpu.key_prefetch import prefetch_keys
from ragc.scheduling.cpu.queries import Blocks
from ragc.scheduling.cpu.reach import within_reach
from ragc.scheduling.cpu.results import store_results
from ragc.scheduling.cpu.stages import Stage, staged
from ragc.scheduling.cpu.staging import Staging
from ragc.scheduling.cpu.tasks import repays_threads, shares
from ragc.scheduling.cpu.transposing import copy_turned, lies_along
from ragc.scheduling.loops import hoisting_loops
from ragc.scheduling.rule import Declined, Rule

# A tile is a block of queries by some keys or columns, each with a register for its address.
_TILE_KEYS = (8, 4, 6, 12)
# Most texts are short, so by default blocks stay small and the tile takes up the registers.
_BLOCK_QUERIES = (16, 8, 24, 32, 48, 64)
_LEAST_TILE = 3


def schedule(kernel: Kernel, processor: Processor, knobs: Knobs) -> Functions | Declined:
    match = find_scores(kernel)
    if match is None:
        return Declined("no product has its columns reduced and its rows kept")
    lanes, sums = processor.lanes, processor.vector_registers * 3 // 4
    sizes = [n for n in _BLOCK_QUERIES if n % lanes == 0 and n // lanes * _LEAST_TILE <= sums]
    # With one vector of queries, every multiply-add would load an element of its own.
    sizes.sort(key=lambda size: size == lanes)
    blocks = Blocks(kernel, match, knobs.pick("block_queries", sizes))
    value = with_diagonals(within_reach(kernel.value, blocks), blocks)
    value = blocks.with_shared_queries(blocks.restated(value))
    value, stages = staged(value, frozenset([*blocks.outer, blocks.block]), blocks.lane)
    stages = [*blocks.tables, *stages]
    worker = Worker(kernel, lanes, 2 * len(stages), knobs)
    _Streaming(worker, blocks, sums).emit(value, stages)
    return worker.functions(repays_threads(worker))


class _Streaming:
    def __init__(self, worker: Worker, blocks: Blocks, sums: int) -> None:
        self.worker, self.code, self.evaluator = worker, worker.code, worker.evaluator
        self.blocks, self.sums, self.lanes = blocks, sums, worker.evaluator.lanes

    def emit(self, value: Expr, stages: Sequence[Stage]) -> None:
        blocks, most = self.blocks, self.blocks.size // self.lanes
        address = substituter({blocks.query: blocks.first + blocks.lane})(
            self.worker.kernel.address
        )
        own = [stage for stage in stages if blocks.block in stage.context]
        shared = [stage for stage in stages if stage not in own]
        body = [*(stage.value for stage in own), value, address]
        with self._blocks(Staging(self.worker, body, shared, partial(self._fill, most))) as point:
            queries = self.evaluator.value(blocks.last - blocks.first + 1, point)
            is_half = self.code.let(queries <= most // 2 * self.lanes)
            for count, applies in [(most, T.Not(is_half)), (most // 2, is_half)][:most]:
                with self.code.when(applies):
                    Staging(self.worker, [value], own, partial(self._fill, count)).settle(point)
                    for tile in self._tiles(value, blocks.inner, self._across(point, count)):
                        store_results(self.worker, blocks, value, address, tile, count, queries)

    @contextmanager
    def _blocks(self, staging: Staging) -> Iterator[Point]:
        """The loops down to a block. A task may be any run of those that are rectangular."""
        code = self.code
        first, *others = [*self.blocks.outer, self.blocks.block]
        split = list(takewhile(lambda loop: loop.extent.free <= {first}, others))
        staging.settle({})
        with ExitStack() as stack:
            parts = ex.product([loop.extent for loop in split])
            point, begin, end = stack.enter_context(shares(self.worker, first, parts))
            stack.enter_context(code.when(begin < end))
            for number, loop in enumerate(split):
                staging.settle(point)
                inside = ex.product([deeper.extent for deeper in split[number + 1 :]])
                step = self.evaluator.value(inside, point)
                at = stack.enter_context(code.loop(quotient(begin, step), steps_over(end, step)))
                begin = code.let(begin - minimum(begin, at * step))
                end = code.let(minimum(end - at * step, step))
                point = {**point, loop: Lanes(at)}
            yield stack.enter_context(staging.loops(others[len(split) :], point))

    def _across(self, point: Point, count: int) -> list[Point]:
        run = vectors(integer(0), count, self.lanes)
        return [{**point, self.blocks.lane: lanes} for lanes in run]

    def _fill(self, count: int, buffer: Buffer, stage: Stage, point: Point) -> None:
        lane, value = self.blocks.lane, stage.value
        loops = [i for i in self.blocks.tables.get(stage, [stage.along]) if i is not lane]
        if lane in stage.address.free and loops and self._may_turn(value, loops[-1]):
            self._fill_turned(count, buffer, stage, loops, point)
            return
        if lane in stage.address.free:
            tiles = self._tiles(value, loops, self._across(point, count))
        elif stage in self.blocks.tables and loops:
            tiles = self._vectors(loops, point)
        else:
            tiles = self._tiles(value, loops, [point])
        for tile in tiles:
            self.evaluator.store(buffer, value.dtype, stage.address, value, tile)

    def _may_turn(self, value: Expr, along: Expr) -> bool:
        fills_half = (along.extent.value or self.lanes) * 2 >= self.lanes
        is_plain = value.dtype == "float32" and along.kind is Kind.INDEX
        return is_plain and fills_half and lies_along(value, along, self.blocks.lane)

    def _fill_turned(
        self, count: int, buffer: Buffer, stage: Stage, loops: Sequence[Expr], point: Point
    ) -> None:
        evaluator, lane, (*outer, along) = self.evaluator, self.blocks.lane, loops
        with (
            hoisting_loops(evaluator, outer, [], point) as inside,
            self.code.loop(0, count) as vector,
        ):
            first = self.code.let(vector * self.lanes)
            corner = {**inside, along: Lanes(integer(0)), lane: Lanes(first)}
            place = evaluator.value(stage.address, corner)
            queries = [{**inside, lane: each} for each in clamped(first, self.lanes, None)]
            copy_turned(evaluator, stage.value, queries, along, buffer, place, self.blocks.size)

    def _vectors(self, loops: Sequence[Expr], point: Point) -> Iterator[list[Point]]:
        """Opens `loops`, with the lanes along the last, which goes outside the others."""
        *others, last = loops
        extent = self.evaluator.value(last.extent, point)
        with self.code.loop(0, steps_over(extent, self.lanes)) as step:
            point = {**point, last: Lanes(step * self.lanes, self.lanes, extent - 1)}
            with hoisting_loops(self.evaluator, others, [], point) as inside:
                yield [inside]

    def _tile_size(self, loop: Expr, count: int, limit: int) -> int:
        """The largest that the registers hold, or one nearly as large that leaves nothing over."""
        most = min(limit, self.sums // count)
        sizes = range(most, (2 * most - 1) // 3, -1)
        return next((size for size in sizes if (loop.extent.value or most) % size == 0), most)

    def _tiles(
        self, value: Expr, loops: Sequence[Expr], across: Sequence[Point]
    ) -> Iterator[Sequence[Point]]:
        """Opens `loops` round the vectors of a block. Reductions make the last go by tiles."""
        self.evaluator.hoist([value], across)
        if not loops:
            yield across
            return
        loop, *deeper = loops
        extent = self.evaluator.value(loop.extent, across[0])
        is_tiled = not deeper and any(loop in reduction.free for reduction in reductions(value))
        fitted = partial(self._tile_size, loop, len(across))
        size = self.worker.knobs.decide("tile_keys", _TILE_KEYS, fitted) if is_tiled else 1
        if is_tiled and self.blocks.lane in across[0]:
            prefetch_keys(self.evaluator, value, loop, size)
        is_exact = size == 1 or (loop.extent.value or 1) % size == 0
        with self.code.loop(0, steps_over(extent, size), "tile") as tile:
            run = clamped(tile * size, size, None if is_exact else extent - 1)
            points = [{**point, loop: single} for single in run for point in across]
            yield from self._tiles(value, deeper, points) if deeper else [points]


STREAMING = Rule("streaming", schedule)
