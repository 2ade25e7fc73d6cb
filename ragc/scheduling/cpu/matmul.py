"""The rule for a matrix product and the elementwise work after it.

`tiling` makes the loops, or `long_sums` where the summed axis is too long for the caches.
"""

from __future__ import annotations

from ragc.kernels.kernel import Kernel
from ragc.kernels.processor import Processor
from ragc.lowering.function import Functions
from ragc.lowering.knobs import Knobs
from ragc.lowering.worker import Worker
from ragc.scheduling.cpu.long_sums import LongSums, is_long
from ragc.scheduling.cpu.tasks import repays_threads
from ragc.scheduling.cpu.tiling import Tiling
from ragc.scheduling.products import FlatRows, has_flat_rows, product_of
from ragc.scheduling.rule import Declined, Rule


def schedule(kernel: Kernel, processor: Processor, knobs: Knobs) -> Functions | Declined:
    product = product_of(kernel)
    if isinstance(product, Declined):
        return product
    tiled, flat = kernel, None
    if has_flat_rows(kernel, product):
        flat = FlatRows(kernel)
        tiled, product = flat.kernel, flat.restated(product)
    row = next(loop for loop in reversed(tiled.loops) if loop in product.rows)
    tiling = LongSums if is_long(product, row) else Tiling
    worker = Worker(kernel, processor.lanes, tiling.temporaries, knobs)
    worker.code.dot = processor.dot
    tiling(worker, tiled, product, row, flat, processor).emit()
    return worker.functions(repays_threads(worker))


MATMUL = Rule("matmul", schedule)
