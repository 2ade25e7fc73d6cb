"""A matrix product whose summed axis is cut into parts, as a weight's gradient over tokens needs.

    for each block of rows and each group of panels, shared among threads:
        for each part of the summed axis:
            copy the block of the left operand into strips, if its rows lie side by side
            for each panel of the group: copy it, unless it is packed already
                for each tile of rows:
                    sum the part in registers, and join that to the tile's total
                    after the last part: apply the epilogue, and store

The parts end where any other rule's sum would move to float64, or else go on from the total so
far. So the result has the bits of a sum that is not cut.
"""

from __future__ import annotations

from collections.abc import Mapping

from tvm import tirx as T

from ragc.ir.functions import PRODUCTS
from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Kernel
from ragc.kernels.processor import Processor
from ragc.kernels.products import Product
from ragc.kernels.rewriting import applies, loads_along, substituter, transformer
from ragc.lowering.code import read
from ragc.lowering.points import Lanes, Point
from ragc.lowering.reductions import SUM_BLOCK, emit_part, is_short_sum
from ragc.lowering.values import (
    Buffer,
    Value,
    converted,
    integer,
    like,
    minimum,
    quotient,
    ramp,
    steps_over,
    widened,
)
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.panel_prefetch import TILES_PER_PANEL
from ragc.scheduling.cpu.tasks import units
from ragc.scheduling.cpu.tiling import THREADS, Tiling
from ragc.scheduling.cpu.transposing import lies_along
from ragc.scheduling.loops import hoisting_loops
from ragc.scheduling.products import FlatRows

_GROUP_COLUMNS = (384, 128, 192, 768)
# Every block copies all the panels, and a smaller one repays that less well, even in a small L2.
_BLOCK_KIB = 256
# Name the copy of the left operand, and the tile that it starts at.
_STRIPS, _FIRST_TILE = "strips", "first tile of strips"


def is_long(product: Product, row: Expr) -> bool:
    """A left operand whose rows lie side by side takes a line of the cache for every term."""
    summed, *others = product.summed
    depth = summed.extent.value
    if others or summed.extent.free or (depth is not None and depth <= SUM_BLOCK):
        return False
    return not is_short_sum(depth, is_dot=True) or lies_along(product.left, row, summed)


class LongSums(Tiling):
    temporaries = Tiling.temporaries + 2

    def __init__(
        self,
        worker: Worker,
        kernel: Kernel,
        product: Product,
        row: Expr,
        flat: FlatRows | None,
        processor: Processor,
    ) -> None:
        (summed,), term = product.summed, product.whole.args[1]
        is_short = is_short_sum(summed.extent.value, applies(term, *PRODUCTS))
        self.widens = product.whole.dtype == "float32" and not is_short
        # A sum of no terms has one part, to store its zeros.
        parts = ex.apply("maximum", ex.ceil_divide(summed.extent, SUM_BLOCK), 1)
        self.part = ex.index(parts, "part")
        remaining = summed.extent - self.part * SUM_BLOCK
        self.step = ex.index(ex.apply("minimum", remaining, SUM_BLOCK), "step")
        in_part = substituter({summed: self.part * SUM_BLOCK + self.step})
        whole = ex.reduce(product.whole.attr, [self.step], in_part(term))
        kernel = kernel._replace(values=(transformer({product.whole: whole}.get)(kernel.value),))
        cut = Product(whole, (self.step,), in_part(product.left), in_part(product.right))
        super().__init__(worker, kernel, cut, row, flat, processor)
        # With one vector across, a copy or a prefetch for each term costs as much as its sums.
        self.is_narrow = self.panels.width == self.panels.lanes
        copies_left = lies_along(product.left, row, summed) and not self.is_narrow
        self.left = cut.left if copies_left else None
        # A strip's rows are copied as one vector, whose spare lanes the next one overwrites.
        self.strip_lanes = 1 << (self.tile_rows - 1).bit_length()
        self.strip = SUM_BLOCK * self.tile_rows + self.strip_lanes
        self.tile = ex.index(self.tiles, "tile")
        self.group = ex.index(
            self.knobs.decide("group_columns", _GROUP_COLUMNS, self._groups), "group"
        )

    def _groups(self, columns: int) -> Expr:
        return ex.ceil_divide(self.panels.panel.extent, columns // self.panels.width)

    def _block_sizes(self, cache: int) -> list[int]:
        return sorted(super()._block_sizes(cache), key=lambda kib: kib != _BLOCK_KIB)

    def _blocks(self, kib: int) -> Expr:
        return ex.ceil_divide(self.tiles, max(self._fitting(kib, ex.const(SUM_BLOCK)).value, 1))

    def _even_blocks(self) -> Expr:
        """There are few units, and large ones, so each thread should get as many."""
        step = ex.ceil_divide(THREADS, ex.apply("maximum", self.group.extent, 1))
        most = ex.apply("maximum", ex.ceil_divide(self.tiles, TILES_PER_PANEL), self.block.extent)
        return ex.apply("minimum", ex.ceil_divide(self.block.extent, step) * step, most)

    def emit(self) -> None:
        code, evaluator, panels = self.code, self.evaluator, self.panels
        self.block = ex.index(self._even_blocks(), "block")
        self.sum = self._reading_strips()
        with (
            units(self.worker, [*self.others, self.block, self.group]) as (unit, remaining),
            hoisting_loops(evaluator, remaining, [], unit) as point,
        ):
            begin, end = self._tiles_of_block(point)
            first, stop = self._share(point, self.group, panels.panel.extent)
            self.rows = code.let((end - begin) * self.tile_rows)
            parts = evaluator.value(self.part.extent, point)
            size = self.tile_rows * panels.width
            count = T.Select(parts > 1, (stop - first) * (end - begin), like(begin, 1))
            dtype = "float64" if self.widens else self.dtype
            self.totals = self.worker.temporary(count * size, dtype, "totals")
            with hoisting_loops(evaluator, [self.part], [], point) as point:
                self._copy_strips(point, begin, end)
                is_last = code.let(point[self.part].first + 1 >= parts)
                with code.loop(first, stop, "panel") as panel:
                    point = {**point, panels.panel: Lanes(panel)}
                    last_lane = self._start_panel(point)
                    evaluator.hoist([self.sum], [point])
                    with code.loop(begin, end, "tile") as tile:
                        turn = code.let((panel - first) * (end - begin) + tile - begin)
                        self.place = code.let(turn * size)
                        if not self.is_narrow and self.knobs.allow("prefetch_columns"):
                            self._prefetch_panel(point, (first, stop), tile - begin)
                            with code.when(T.Not(is_last)):
                                self._prefetch_strips(point, begin, turn, count)
                        row = code.let(tile * self.tile_rows)
                        sums = self._sums({**point, self.tile: Lanes(tile)}, row, is_last)
                        with code.when(parts > 1):
                            self._join(point, sums, is_last)
                        with code.when(is_last):
                            self._epilogue(point, row, sums, last_lane)

    def _reading_strips(self) -> Expr:
        if self.left is None:
            return self.panels.sum
        strip, place = self.tile - ex.size(_FIRST_TILE), self.row - self.tile * self.tile_rows
        address = strip * self.strip + self.step * self.tile_rows + place
        strips = ex.placeholder(_STRIPS, (address, *ex.in_order(self.left.free)), self.left.dtype)
        return transformer({self.left: strips}.get)(self.panels.sum)

    def _copy_strips(self, point: Point, begin: Value, end: Value) -> None:
        if self.left is None:
            return
        code, evaluator, lanes = self.code, self.evaluator, self.strip_lanes
        strips = self.worker.temporary((end - begin) * self.strip, self.left.dtype, _STRIPS)
        evaluator.sources.update({_STRIPS: strips, _FIRST_TILE: begin})
        last = code.let(evaluator.value(self.row.extent, point) - 1)
        whole = code.let(minimum(end, T.max(begin, quotient(last + 1 - lanes, self.tile_rows))))
        with hoisting_loops(evaluator, [self.step], [self.left], point) as inside:
            for span, limit in ((begin, whole), None), ((whole, end), last):
                with code.loop(*span, "strip") as tile:
                    rows = Lanes(code.let(tile * self.tile_rows), lanes, limit)
                    vector = widened(evaluator.value(self.left, {**inside, self.row: rows}), lanes)
                    place = (tile - begin) * self.strip + inside[self.step].first * self.tile_rows
                    code.write(strips, ramp(place, lanes), vector)

    def _prefetch_panel(self, point: Point, group: tuple[Value, Value], tile: Value) -> None:
        """The next in the group, or its first for the next part."""
        if not self.panels.lies_in_rows or not self._can_look_ahead(self.panels.right):
            return
        code, panel = self.code, self.panels.panel
        part, wraps = point[self.part].first, code.let(point[panel].first + 1 >= group[1])
        ahead = {**point, self.part: Lanes(code.let(T.Select(wraps, part + 1, part)))}
        ahead[panel] = Lanes(code.let(T.Select(wraps, group[0], point[panel].first + 1)))
        self.prefetch.columns(ahead, tile, self.sum)

    def _prefetch_strips(self, point: Point, begin: Value, turn: Value, turns: Value) -> None:
        """Each of a part's tiles has a turn to ask for a few steps of the next part's strips."""
        code, left, line = self.code, self.left, self.prefetch.line
        if left is None or not self._can_look_ahead(left):
            return
        each = code.let(steps_over(integer(SUM_BLOCK), turns))
        with (
            code.loop(turn * each, minimum((turn + 1) * each, SUM_BLOCK), "step") as step,
            code.loop(0, steps_over(self.rows, line) + 1, "line") as number,
        ):
            at = {**point, self.part: Lanes(code.let(point[self.part].first + 1))}
            at[self.step] = Lanes(step)
            at[self.row] = Lanes(code.let(begin * self.tile_rows + number * line))
            address = self.evaluator.value(left.args[0], at)
            code.prefetch(self.evaluator.sources[left.attr], address, level=2)

    def _can_look_ahead(self, operand: Expr) -> bool:
        """What lies ahead may not exist, so no index may be loaded to find it."""
        moved = self.step, self.part, self.row, self.panels.panel, self.panels.lane
        return operand.kind is Kind.LOAD and not any(
            loads_along(operand.args[0], index) for index in moved
        )

    def _sum_tile(self, tile: Mapping[int, Point]) -> list[Value]:
        points, lanes = list(tile.values()), self.panels.lanes
        if self.widens:
            return emit_part(self.evaluator, self.sum, points)
        goes_on = self.code.let(points[0][self.part].first > 0)
        first = self.code.let(T.Select(goes_on, self.place, like(self.place, 0)))
        totals = [self.code.let(read(self.totals, ramp(first + n * lanes, lanes))) for n in tile]
        starts = [T.Select(goes_on, total, like(total, 0)) for total in totals]
        return emit_part(self.evaluator, self.sum, points, starts)

    def _join(self, point: Point, sums: Buffer, is_last: Value) -> None:
        """Leaves the tile's totals so far in `totals`, or after the last part in `sums`."""
        code, lanes = self.code, self.panels.lanes

        def move(adds: bool, ends: bool) -> None:
            with code.loop(0, self.tile_rows * self.panels.width // lanes) as vector:
                own, kept = ramp(vector * lanes, lanes), ramp(self.place + vector * lanes, lanes)
                total = code.let(read(sums, own))
                total = converted(total, "float64") if self.widens else total
                total = T.Add(read(self.totals, kept), total) if adds else total
                if ends:
                    code.write(sums, own, converted(total, "float32"))
                else:
                    code.write(self.totals, kept, total)

        if not self.widens:
            with code.when(T.Not(is_last)):
                move(adds=False, ends=False)
            return
        is_first = code.let(T.EQ(point[self.part].first, integer(0)))
        with code.when(is_first):
            move(adds=False, ends=False)
        with code.when(T.Not(T.Or(is_first, is_last))):
            move(adds=True, ends=False)
        with code.when(is_last):
            move(adds=True, ends=True)
