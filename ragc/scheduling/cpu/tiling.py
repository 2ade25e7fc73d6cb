"""The loops of a matrix product, round a tile of sums in registers.

    for each block of rows and each panel of columns, shared among threads:
        copy the panel of the right operand, unless it is packed already
        for each tile of rows:
            sum the tile in registers
            for each of its rows: apply the epilogue, and store

A block of the left operand stays in L2 while the panels pass. Where a small matrix meets very many
rows, the matrix stays instead, and a block is one tile, so that rows pass through memory in order.
The last tile, or its upper half if that is enough, sums its last row again, and the last panel
masks its stores. So the inner loop has no branch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvm import tirx as T

from ragc import dtypes
from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr
from ragc.kernels.kernel import Kernel
from ragc.kernels.processor import Processor
from ragc.kernels.products import Product
from ragc.lowering.code import CACHE_LINE, read
from ragc.lowering.dots import spare_registers
from ragc.lowering.points import Lanes, Point, clamped, even_tile, vectors
from ragc.lowering.values import Buffer, Value, constant, integer, minimum, quotient, ramp
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.flat_rows import fill_table
from ragc.scheduling.cpu.panel_prefetch import TILES_PER_PANEL, PanelPrefetch
from ragc.scheduling.cpu.panels import COPY, Panels
from ragc.scheduling.cpu.tasks import NEVER, units
from ragc.scheduling.cpu.transposing import copy_turned
from ragc.scheduling.loops import hoisting_loops
from ragc.scheduling.products import FlatRows

_TILE_ROWS = (6, 4, 2, 8, 12)
# The L2 cache over the size of a block.
_BLOCK_SHARES = (4, 16, 8, 2, 1)
# Copying a panel takes as long as a tile or two, so a block is large even if it must leave L2.
_TILES_PER_COPY = 64
# Gains about 1% where a vector is a whole line, but spills sums whose terms take registers.
_WIDE_UNROLLING = 4
# Blocks may follow from this, since no result depends on where they end.
THREADS = ex.size("threads")


class Tiling:
    temporaries = 2

    def __init__(
        self,
        worker: Worker,
        kernel: Kernel,
        product: Product,
        row: Expr,
        flat: FlatRows | None,
        processor: Processor,
    ) -> None:
        self.worker, self.code, self.evaluator = worker, worker.code, worker.evaluator
        panels = Panels(kernel, product, processor)
        self.flat, self.panels, self.row, self.knobs = flat, panels, row, worker.knobs
        self.others = [loop for loop in kernel.loops[:-1] if loop is not row]
        self.dtype, term = panels.sum.dtype, ex.unnested(panels.sum)[1]
        spare = spare_registers(self.code, term)
        self.registers = processor.vector_registers - spare
        self.prefetch = PanelPrefetch(worker, panels)
        if processor.vector_bytes == CACHE_LINE and not spare:
            self.evaluator.unrolled_steps = _WIDE_UNROLLING
        self.evaluator.sources[THREADS.attr] = worker.threads
        self.tabled = self.code.variable(-1, "tabled")
        # A tile of one vector across would load an element for each of its sums.
        least = min(2, panels.width // panels.lanes)
        heights = [rows for rows in _TILE_ROWS if self._tile_vectors(rows) >= least]
        self.tile_rows = self.knobs.pick("tile_rows", heights)
        self.tiles = ex.ceil_divide(row.extent, self.tile_rows)
        self.in_order = self._goes_in_order(processor.l2_cache)
        sizes = self._block_sizes(processor.l2_cache)
        self.block = ex.index(self.knobs.decide("block_kib", sizes, self._blocks), "block")

    def _block_sizes(self, cache: int) -> list[int]:
        """In KiB, with the default first."""
        return [cache // share // 1024 for share in _BLOCK_SHARES]

    def _tile_vectors(self, rows: int) -> int:
        """Besides the sums, registers hold one row of the tile and a broadcast element."""
        return even_tile(self.panels.width // self.panels.lanes, (self.registers - 1) // (rows + 1))

    def _goes_in_order(self, cache: int) -> Expr:
        """Whether the matrix fits in the cache, and the rows of the operand and result do not."""
        panels, elements = self.panels, cache // dtypes.size_of(self.dtype)
        depth, count = panels.depth.value, panels.panel.extent.value
        # A table of flat rows would need a search for every tile.
        if self.flat or not panels.is_packed or not depth or not count:
            return NEVER
        columns = count * panels.width
        if depth * columns > elements // 2 or not self.knobs.allow("rows_in_order"):
            return NEVER
        return ex.apply("less", elements // (depth + columns), self.row.extent)

    def _fitting(self, kib: int, depth: Expr) -> Expr:
        tile_bytes = depth * (self.tile_rows * dtypes.size_of(self.dtype))
        return ex.apply("floor_divide", kib * 1024, tile_bytes)

    def _blocks(self, kib: int) -> Expr:
        fitting = ex.apply("maximum", self._fitting(kib, self.panels.depth), TILES_PER_PANEL)
        if not self.panels.is_packed:
            shared = ex.ceil_divide(self.tiles * self.panels.panel.extent, THREADS * 2 - 1)
            fitting = ex.apply("maximum", fitting, ex.apply("minimum", shared, _TILES_PER_COPY))
        blocks = ex.ceil_divide(self.tiles, fitting)
        if self.in_order is NEVER:
            return blocks
        return ex.apply("where", self.in_order, self.tiles, blocks)

    def emit(self) -> None:
        code, evaluator = self.code, self.evaluator
        order = [self.block, self.panels.panel]
        if all(loop.extent.value != 1 for loop in order) and not self.knobs.allow("blocks_first"):
            order.reverse()
        with (
            units(self.worker, [*self.others, *order]) as (unit, remaining),
            hoisting_loops(evaluator, remaining, [], unit) as point,
        ):
            begin, end = self._tiles_of_block(point)
            last_lane = self._start_panel(point)
            with code.loop(begin, end, "tile") as tile:
                self.prefetch.next_panel(point, tile - begin, end - begin)
                first = code.let(tile * self.tile_rows)
                self._epilogue(point, first, self._sums(point, first, T.const(True)), last_lane)

    def _share(self, point: Point, part: Expr, total: Expr) -> tuple[Value, Value]:
        """Where a part of `total` begins and ends. Parts are as equal as they can be."""
        count, parts = (self.evaluator.value(n, point) for n in (total, part.extent))
        size = self.code.let(quotient(count, parts))
        numbers = point[part].first, point[part].first + 1
        begin, end = (self.code.let(n * size + minimum(n, count - size * parts)) for n in numbers)
        return begin, end

    def _tiles_of_block(self, point: Point) -> tuple[Value, Value]:
        """Also makes the table of flat rows hold them."""
        code = self.code
        begin, end = self._share(point, self.block, self.tiles)
        if self.flat:
            stop = minimum(end * self.tile_rows, self.evaluator.value(self.row.extent, point))
            start = code.let(begin * self.tile_rows)
            count = code.let(stop - start)
            fill_table(self.flat, self.worker, start, count, T.NE(self.tabled.get(), start))
            self.tabled.set(start)
        return begin, end

    def _start_panel(self, point: Point) -> Value | None:
        """Gives its last lane, unless all panels are whole."""
        panels = self.panels
        last_lane = panels.last_lane and self.evaluator.value(panels.last_lane, point)
        if not panels.is_packed:
            self._copy_panel(point, last_lane)
        self.evaluator.hoist([panels.value, panels.address, self.row.extent], [point])
        return last_lane

    def _across(self, point: Point, last_lane: Value | None = None) -> list[Point]:
        """The vectors of one row of the panel."""
        panels = self.panels
        run = vectors(integer(0), panels.width // panels.lanes, panels.lanes, last_lane)
        return [{**point, panels.lane: lanes} for lanes in run]

    def _copy_panel(self, point: Point, last_lane: Value | None) -> None:
        evaluator, panels = self.evaluator, self.panels
        elements = evaluator.value(panels.depth * panels.width, point)
        copy = evaluator.sources[COPY] = self.worker.temporary(elements, self.dtype, COPY)
        if panels.lies_in_columns:
            self._turn_panel(point, last_lane, copy)
            return
        with hoisting_loops(evaluator, panels.summed, [panels.right], point) as inside:
            whole = self._across(inside)
            for existing, padded in zip(self._across(inside, last_lane), whole, strict=True):
                evaluator.assume(panels.right, padded, evaluator.value(panels.right, existing))
            evaluator.store(copy, self.dtype, panels.in_copy, panels.right, whole)

    def _turn_panel(self, point: Point, last_lane: Value | None, copy: Buffer) -> None:
        evaluator, panels = self.evaluator, self.panels
        *outer, along = panels.summed
        with (
            self.code.loop(0, panels.width // panels.lanes) as vector,
            hoisting_loops(evaluator, outer, [], point) as inside,
        ):
            first = self.code.let(vector * panels.lanes)
            lanes = clamped(first, panels.lanes, last_lane)
            corner = {**inside, along: Lanes(integer(0)), panels.lane: Lanes(first)}
            place = evaluator.value(panels.in_copy, corner)
            columns = [{**inside, panels.lane: lane} for lane in lanes]
            copy_turned(evaluator, panels.right, columns, along, copy, place, panels.width)

    def _sums(self, point: Point, first: Value, is_last: Value) -> Buffer:
        """The tile, on the stack. An epilogue on all of it at once would run out of registers."""
        code, panels, half = self.code, self.panels, self.tile_rows // 2
        sums = code.local(self.tile_rows * panels.width, self.dtype, "sums")
        last = self.evaluator.value(self.row.extent, point) - 1
        is_half = code.let(last - first < half)

        def sum_all_rows(used: int | None = None) -> None:
            rows = clamped(first, self.tile_rows, last)
            with code.when(is_last):
                self._prefetch_rows(point, rows, last)
            self._sum_rows(point, rows, sums, used)

        with code.when(T.Not(is_half)):
            if panels.last_lane and panels.last_vectors:
                is_narrow = code.let(self.evaluator.value(panels.last_lane, point) < panels.width)
                with code.when(is_narrow):
                    sum_all_rows(panels.last_vectors)
                with code.when(T.Not(is_narrow)):
                    sum_all_rows()
            else:
                sum_all_rows()
        with code.when(is_half):
            self._sum_rows(point, clamped(first, half, last), sums)
        return sums

    def _prefetch_rows(self, point: Point, rows: Sequence[Lanes], last: Value) -> None:
        """Rows that go in order come from memory, which is slower than a shallow tile's sums."""
        if self.in_order is not NEVER:
            in_order = self.evaluator.value(self.in_order, point)
            ahead = T.Select(in_order, integer(self.tile_rows), integer(0))
            rows = clamped(self.code.let(rows[0].first + ahead), self.tile_rows, last)
            with self.code.when(in_order):
                self.prefetch.left(point, self.row, rows)
        self.prefetch.epilogue(point, self.row, rows)

    def _sum_rows(
        self, point: Point, rows: Sequence[Lanes], sums: Buffer, used: int | None = None
    ) -> None:
        """In several passes, if the registers cannot hold so many rows of the vectors `used`."""
        lanes, across = self.panels.lanes, self._across(point)
        count, used = self._tile_vectors(len(rows)), used or len(across)
        for first in range(0, used, count):
            tile = {
                number * len(across) + column: {**across[column], self.row: row}
                for number, row in enumerate(rows)
                for column in range(first, min(first + count, used))
            }
            for number, total in zip(tile, self._sum_tile(tile), strict=True):
                self.code.write(sums, ramp(integer(number * lanes), lanes), total)
        # A vector left as it was would live on from tile to tile, and LLVM would spill its sum.
        for number in range(self.tile_rows * len(across)):
            if number % len(across) >= used or number >= len(rows) * len(across):
                place = ramp(integer(number * lanes), lanes)
                self.code.write(sums, place, constant(0, self.dtype, lanes))

    def _sum_tile(self, tile: Mapping[int, Point]) -> list[Value]:
        """The points are given by the numbers of their vectors in the tile."""
        self.evaluator.reduce_together(self.panels.sum, list(tile.values()))
        return [self.evaluator.value(self.panels.sum, at) for at in tile.values()]

    def _epilogue(self, point: Point, first: Value, sums: Buffer, last_lane: Value | None) -> None:
        code, evaluator, panels, worker = self.code, self.evaluator, self.panels, self.worker
        count = minimum(evaluator.value(self.row.extent, point) - first, self.tile_rows)

        def store_rows(last_lane: Value | None) -> None:
            with code.loop(0, count, "row") as row:
                across = self._across({**point, self.row: Lanes(first + row)}, last_lane)
                for at in across:
                    place = ramp(row * panels.width + at[panels.lane].first, panels.lanes)
                    evaluator.assume(panels.sum, at, code.let(read(sums, place)))
                dtype = worker.kernel.dtype
                evaluator.store(worker.output, dtype, panels.address, panels.value, across)

        if last_lane is None:
            store_rows(None)
            return
        with code.when(last_lane >= panels.width - 1):
            store_rows(None)
        with code.when(last_lane < panels.width - 1):
            store_rows(last_lane)
