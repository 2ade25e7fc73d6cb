"""A matrix product restated over panels of columns, each as wide as a tile of registers."""

from __future__ import annotations

from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Kernel
from ragc.kernels.processor import Processor, lanes_for, panel_width
from ragc.kernels.products import Product
from ragc.kernels.rewriting import is_contiguous, stride, substituter, transformer
from ragc.scheduling.cpu.transposing import lies_along

# Names the buffer that holds a panel of an operand that is not packed.
COPY = "copy"
_MIN_SAVING = 1 / 32


class Panels:
    """The kernel's last loop becomes `panel * width + lane`."""

    def __init__(self, kernel: Kernel, product: Product, processor: Processor) -> None:
        column, dtype = kernel.loops[-1], product.whole.dtype
        self.lanes = lanes_for(processor, dtype)
        self.width = panel_width(processor, dtype, column.extent.value)
        self.panel = ex.index(ex.ceil_divide(column.extent, self.width), "panel")
        self.lane = ex.index(self.width, "lane")
        is_whole = column.extent.value is not None and column.extent.value % self.width == 0
        self.last_lane = None if is_whole else column.extent - self.panel * self.width - 1
        self.last_vectors = self._last_vectors(column.extent.value or 0)
        self.summed = product.summed
        self.depth = ex.product([index.extent for index in self.summed])

        restated = substituter({column: self.panel * self.width + self.lane})
        self.left, self.right = product.left, restated(product.right)
        # The number of a term in the whole sum.
        number = ex.const(0)
        for index in self.summed:
            number = number * index.extent + index
        self.in_copy = number * self.width + self.lane
        self.is_packed = self._is_packed()
        self.lies_in_rows = (
            self.right.kind is Kind.LOAD
            and len(self.summed) == 1
            and is_contiguous(self.right.args[0], self.lane)
        )
        along = self.summed[-1]
        fills_a_square = (along.extent.value or self.lanes) >= self.lanes
        self.lies_in_columns = fills_a_square and lies_along(self.right, along, self.lane)
        copy = ex.placeholder(COPY, (self.in_copy, *self.right.free), dtype)
        term = restated(ex.unnested(product.whole)[1])
        term = term if self.is_packed else transformer({self.right: copy}.get)(term)
        self.sum = ex.reduce(ex.ORDERED_SUM, self.summed, term)
        self.innermost_sum = ex.reduce(ex.ORDERED_SUM, self.summed[-1:], term)
        self.value = transformer({restated(product.whole): self.sum}.get)(restated(kernel.value))
        self.address = restated(kernel.address)

    def _last_vectors(self, columns: int) -> int | None:
        """Those of the last panel that have columns, if the others are worth code to skip them."""
        unused = -columns % self.width // self.lanes
        is_worth_it = unused and unused * self.lanes >= columns * _MIN_SAVING
        return self.width // self.lanes - unused if is_worth_it else None

    def _is_packed(self) -> bool:
        """Whether each panel lies whole in memory, row after row, the last one too."""
        if self.right.kind is not Kind.LOAD or len(self.right.args) > 1:
            return False
        address = self.right.args[0]
        sizes = [*ex.terms_of(address - self.lane).values(), self.right.attr.elements or 1]
        return (
            is_contiguous(address, self.lane)
            and stride(address, self.summed[-1]) is ex.const(self.width)
            and all(size % self.width == 0 for size in sizes)
        )

    def next_panel(self) -> Expr:
        """Where a packed operand's next panel starts."""
        start = dict.fromkeys((*self.summed, self.lane), ex.const(0))
        return substituter({**start, self.panel: self.panel + 1})(self.right.args[0])
