"""The rule for a matrix product and the elementwise work after it.

    for each block of rows and each panel of columns, shared among threads:
        copy the panel of the right operand, unless it is packed already
        for each tile of rows:
            sum the tile in registers, apply the epilogue, and store

A block of the left operand stays in L2 while the panels pass. The last tile repeats its last row
and the last panel masks its stores, so the inner loop has no branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ragc import dtypes
from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Form, Kernel
from ragc.kernels.products import Product, as_product
from ragc.kernels.rewriting import (
    is_contiguous,
    reductions,
    shapes_other_loops,
    stride,
    substituter,
    transformer,
    walk,
)
from ragc.lowering.function import Functions
from ragc.lowering.points import Lanes, Point, clamped, vectors
from ragc.lowering.values import Value, integer, minimum, static_value, steps_over
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.tasks import repays_threads, units
from ragc.scheduling.plain import nest
from ragc.scheduling.rule import Declined, Processor, Rule

_PANEL = "panel"
# However deep the product, a panel serves this many tiles before the next one is read.
_MIN_TILES = 4


class Knobs(NamedTuple):
    tile_rows: int
    block_bytes: int
    min_tiles: int = 4
    ahead: int = 0
    out: int = 0
    level: int = 2


def _tile_vectors(processor: Processor) -> int:
    return processor.vector_registers // 8


def default_knobs(processor: Processor) -> Knobs:
    # Besides the sums, registers hold one row of the panel and a broadcast element.
    vectors = _tile_vectors(processor)
    return Knobs((processor.vector_registers - vectors - 1) // vectors, processor.l2_cache // 4)


def panel_width(processor: Processor, dtype: str, columns: int | None) -> int:
    """The columns in a tile. It is no knob, so that every schedule reads one copy of a weight."""
    lanes = _lanes(processor, dtype)
    needed = _tile_vectors(processor) if columns is None else max(1, -(-columns // lanes))
    return lanes * min(_tile_vectors(processor), needed)


def _lanes(processor: Processor, dtype: str) -> int:
    return processor.vector_bytes // max(4, dtypes.size_of(dtype))


def schedule(kernel: Kernel, processor: Processor, knobs: Knobs) -> Functions | Declined:
    found = reductions(kernel.value)
    product = as_product(found[0]) if kernel.form is Form.STORE and len(found) == 1 else None
    if product is None or not kernel.loops or reductions(product.left, product.right):
        return Declined("the kernel is not one sum of products")
    column = kernel.loops[-1]
    product = product.swapped() if column in product.rows else product
    rows = [loop for loop in kernel.loops if loop in product.rows]
    if column not in product.columns or not rows:
        return Declined("the last loop and an earlier one do not each belong to one operand")
    if any(shapes_other_loops(i, kernel.value, *kernel.loops) for i in (rows[-1], column)) or any(
        not index.extent.free.isdisjoint(product.summed) for index in product.summed
    ):
        return Declined("the product is not rectangular")
    worker = Worker(kernel, processor.lanes, temporaries=1)
    _Matmul(worker, product, rows[-1], processor, knobs).emit()
    return worker.functions(repays_threads(kernel))


class _Matmul:
    def __init__(
        self, worker: Worker, product: Product, row: Expr, processor: Processor, knobs: Knobs
    ) -> None:
        self.worker, self.code, self.evaluator = worker, worker.code, worker.evaluator
        self.knobs = knobs
        kernel = worker.kernel
        self.row, self.column = row, kernel.loops[-1]
        self.lanes = _lanes(processor, product.whole.dtype)
        self.width = panel_width(processor, product.whole.dtype, self.column.extent.value)
        self.panel = ex.index(ex.ceil_divide(self.column.extent, self.width), "panel")
        self.lane = ex.index(self.width, "lane")
        self.summed = product.summed
        self.depth = ex.product([index.extent for index in product.summed])

        tile_bytes = self.depth * (knobs.tile_rows * dtypes.size_of(product.whole.dtype))
        tiles = ex.apply("floor_divide", knobs.block_bytes, tile_bytes)
        self.block_rows = ex.apply("maximum", tiles, knobs.min_tiles) * knobs.tile_rows
        self.block = ex.index(
            ex.apply("floor_divide", row.extent + self.block_rows - 1, self.block_rows), "block"
        )

        in_panels = substituter({self.column: self.panel * self.width + self.lane})
        self.right = in_panels(product.right)
        self.in_copy = ex.const(0)
        for index in (*self.summed, self.lane):
            self.in_copy = self.in_copy * index.extent + index
        self.is_packed = self._is_packed()
        copy = ex.placeholder(_PANEL, (self.in_copy, *self.right.free), self.right.dtype)
        self.sum = ex.apply("multiply", product.left, self.right if self.is_packed else copy)
        for index in reversed(self.summed):
            self.sum = ex.reduce("add", index, self.sum)
        whole = in_panels(product.whole)
        self.value = transformer({whole: self.sum}.get)(in_panels(kernel.value))
        self.address = in_panels(kernel.address)

    def _is_packed(self) -> bool:
        """Whether each panel lies whole in memory, row after row, the last one too."""
        if self.right.kind is not Kind.LOAD or len(self.right.args) > 1:
            return False
        address = self.right.args[0]
        sizes = [*ex.terms_of(address - self.lane).values(), self.right.attr.elements or 1]
        return (
            stride(address, self.lane) is ex.const(1)
            and stride(address, self.summed[-1]) is ex.const(self.width)
            and all(size % self.width == 0 for size in sizes)
        )

    def emit(self) -> None:
        code, evaluator, tile_rows = self.code, self.evaluator, self.knobs.tile_rows
        others = [i for i in self.worker.kernel.loops if i not in (self.row, self.column)]
        with (
            units(self.worker, [*others, self.block, self.panel]) as (unit, remaining),
            nest(evaluator, remaining, [], unit) as point,
        ):
            last_lane = None
            if (self.column.extent.value or 1) % self.width:
                last_lane = evaluator.value(self.column.extent - self.panel * self.width - 1, point)
            if not self.is_packed:
                self._copy_panel(point, self._vectors(last_lane))
            evaluator.hoist([self.value, self.address], [point])
            first = evaluator.value(self.block * self.block_rows, point)
            rows = evaluator.value(self.row.extent, point)
            count = minimum(rows - first, evaluator.value(self.block_rows, point))
            with code.loop(0, steps_over(count, tile_rows), "tile") as tile:
                if self.is_packed and self.knobs.ahead:
                    self._prefetch_next_panel(point, tile)
                self._tile(point, clamped(first + tile * tile_rows, tile_rows, rows - 1), last_lane)

    def _prefetch_next_panel(self, point: Point, tile: Value) -> None:
        evaluator = self.evaluator
        step = self.width // self.knobs.ahead
        start = substituter(
            {**dict.fromkeys((*self.summed, self.lane), ex.const(0)), self.panel: self.panel + 1}
        )(self.right.args[0])
        first = self.code.let(
            evaluator.value(start, point) + tile * evaluator.value(self.depth * step, point)
        )
        panels = evaluator.sources[self.right.attr]

        def prefetch(at: Point) -> None:
            self.code.prefetch(
                panels, first + at[self.summed[-1]].first * step, level=self.knobs.level
            )

        evaluator.each_step[self.sum] = prefetch

    def _prefetch_epilogue(self, tile: Sequence[Point]) -> None:
        evaluator = self.evaluator
        places = [(self.worker.output, self.address)]
        for load in walk([self.value], lambda part: part is not self.sum):
            if (
                load.kind is Kind.LOAD
                and self.row in load.free
                and is_contiguous(load.args[0], self.lane)
            ):
                places.append((evaluator.sources[load.attr], load.args[0]))
        for point in tile:
            if static_value(point[self.lane].first) % 16 == 0:
                for buffer, address in places:
                    self.code.prefetch(
                        buffer,
                        evaluator.value(address, {**point, self.lane: point[self.lane].single(0)}),
                    )

    def _vectors(self, last_lane: Value | None) -> list[Lanes]:
        return vectors(integer(0), self.width // self.lanes, self.lanes, last_lane)

    def _copy_panel(self, point: Point, columns: Sequence[Lanes]) -> None:
        evaluator, dtype = self.evaluator, self.right.dtype
        elements = evaluator.value(self.depth * self.width, point)
        copy = evaluator.sources[_PANEL] = self.worker.temporary(elements, dtype, _PANEL)
        with nest(evaluator, self.summed, [self.right], point) as inside:
            for existing, whole in zip(columns, self._vectors(None), strict=True):
                loaded = evaluator.value(self.right, {**inside, self.lane: existing})
                evaluator.assume(self.right, {**inside, self.lane: whole}, loaded)
                evaluator.store(
                    copy, dtype, self.in_copy, self.right, [{**inside, self.lane: whole}]
                )

    def _tile(self, point: Point, rows: Sequence[Lanes], last_lane: Value | None) -> None:
        evaluator, kernel = self.evaluator, self.worker.kernel

        def tile_of(columns: Sequence[Lanes]) -> list[Point]:
            return [{**point, self.row: r, self.lane: lanes} for r in rows for lanes in columns]

        def store(tile: Sequence[Point]) -> None:
            for at, total in zip(tile, sums, strict=True):
                evaluator.assume(self.sum, at, total)
                evaluator.store(self.worker.output, kernel.dtype, self.address, self.value, [at])

        whole = tile_of(self._vectors(None))
        if self.knobs.out:
            self._prefetch_epilogue(whole)
        evaluator.reduce_together(self.sum, whole)
        sums = [evaluator.value(self.sum, at) for at in whole]
        if last_lane is None:
            store(whole)
            return
        with self.code.when(last_lane >= self.width - 1):
            store(whole)
        with self.code.when(last_lane < self.width - 1):
            store(tile_of(self._vectors(last_lane)))


MATMUL = Rule("matmul", default_knobs, schedule)
