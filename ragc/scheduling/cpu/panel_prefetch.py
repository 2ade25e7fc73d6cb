"""What a tile of a matrix product prefetches: its part of the next panel, and its own epilogue."""

from __future__ import annotations

from collections.abc import Sequence

from ragc import dtypes
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.rewriting import is_contiguous, walk
from ragc.lowering.code import CACHE_LINE
from ragc.lowering.points import Lanes, Point
from ragc.lowering.values import Value, integer, minimum, quotient, steps_over
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.panels import Panels

# However deep the product, a panel serves about this many tiles, which prefetch the next one.
TILES_PER_PANEL = 4
# The fewest tiles that share that prefetch, or 0 for none. Few rows make few tiles.
_PREFETCHING_TILES = (TILES_PER_PANEL, 0, 1, 2, 8)


class PanelPrefetch:
    def __init__(self, worker: Worker, panels: Panels) -> None:
        self._code, self._evaluator, self._knobs = worker.code, worker.evaluator, worker.knobs
        self._output, self._panels = worker.output, panels
        self.line = CACHE_LINE // dtypes.size_of(panels.sum.dtype)

    def next_panel(self, point: Point, tile: Value, tiles: Value) -> None:
        """Each of a block's `tiles` asks for its part, a little in every step of its sum."""
        if self._panels.is_packed:
            self._next_packed(point, tile, tiles)
        elif self._panels.lies_in_rows and self._knobs.allow("prefetch_columns"):
            panel = self._panels.panel
            ahead = {**point, panel: Lanes(self._code.let(point[panel].first + 1))}
            self.columns(ahead, tile, self._panels.sum)

    def _next_packed(self, point: Point, tile: Value, tiles: Value) -> None:
        """As slowly as the tiles allow: requests that outrun L3 hold up the tile's own loads."""
        code, evaluator, panels = self._code, self._evaluator, self._panels
        fastest = self._knobs.decide(
            "prefetch_tiles", _PREFETCHING_TILES, lambda n: n and max(1, panels.width // n)
        )
        pace = code.let(minimum(steps_over(panels.width, tiles), fastest))
        part = tile * evaluator.value(panels.depth, point) * pace
        # From `term * pace`, LLVM would leave a multiply in the loop, on a port that FMAs need.
        place = code.variable(evaluator.value(panels.next_panel(), point) + part, "ahead")
        operand = evaluator.sources[panels.right.attr]

        def prefetch(_: Point) -> None:
            for offset in range(0, fastest, self.line):
                code.prefetch(operand, place.current + offset, level=2)
            place.set(place.current + pace)

        evaluator.each_step[panels.innermost_sum] = prefetch

    def columns(self, point: Point, tile: Value, within: Expr) -> None:
        """The panel at `point`, whose copy would otherwise wait for each line of its rows.

        The first tiles each ask for a line of every row. Later ones stay at one address, since
        these far-apart lines share a few sets of L1, where they evict what the tile is reading.
        """
        code, evaluator, panels = self._code, self._evaluator, self._panels
        (along,), address = panels.summed, panels.right.args[0]
        lane = Lanes(code.let(minimum(tile * self.line, panels.width - 1)))
        lines = -(-panels.width // self.line) + 1
        # This is `tile < lines`, which LLVM would test again in every step.
        pace = code.let(minimum(quotient(integer(lines), tile + 1), 1))

        def prefetch(at: Point) -> None:
            ahead = {**point, panels.lane: lane, along: Lanes(code.let(at[along].first * pace))}
            operand = evaluator.sources[panels.right.attr]
            code.prefetch(operand, evaluator.value(address, ahead), level=2)

        evaluator.each_step[within] = prefetch

    def left(self, point: Point, row: Expr, rows: Sequence[Lanes]) -> None:
        """Each panel asks for its share of these rows of the left operand."""
        evaluator, panels = self._evaluator, self._panels
        left, (along, *others) = panels.left, panels.summed
        if others or left.kind is not Kind.LOAD or not is_contiguous(left.args[0], along):
            return
        # With less than a line for each panel, the processor's own prefetch keeps up.
        whole_lines = self.line * panels.panel.extent.value
        if along.extent.value < whole_lines or not self._knobs.allow("prefetch"):
            return
        origin = {**point, along: Lanes(integer(0))}
        starts = [evaluator.value(left.args[0], {**origin, row: each}) for each in rows]
        lines = -(-along.extent.value // whole_lines)
        with self._code.loop(0, lines) as line:
            offset = self._code.let((point[panels.panel].first * lines + line) * self.line)
            for start in starts:
                self._code.prefetch(evaluator.sources[left.attr], start + offset, level=2)

    def epilogue(self, point: Point, row: Expr, rows: Sequence[Lanes]) -> None:
        """The tile's rows lie far apart, where the processor would not think to look.

        They wait in L2, since the panel passes through L1 before they are used.
        """
        if not self._knobs.allow("prefetch"):
            return
        evaluator, panels = self._evaluator, self._panels
        places = [(self._output, panels.address)] + [
            (evaluator.sources[load.attr], load.args[0])
            for load in walk([panels.value], lambda part: part is not panels.sum)
            if load.kind is Kind.LOAD
            and row in load.free
            and is_contiguous(load.args[0], panels.lane)
        ]
        for lane in range(0, panels.width, self.line):
            for each in rows:
                at = {**point, row: each, panels.lane: Lanes(integer(lane))}
                for buffer, address in places:
                    self._code.prefetch(buffer, evaluator.value(address, at), level=2)
