"""Several arrays copied into one buffer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ragc import dtypes
from ragc.data.extents import Extent, ragged_extent, spread
from ragc.data.flat import Flat
from ragc.device.memory import too_large
from ragc.errors import ShapeError, in_row
from ragc.limits import check_rank


def array_extents(arrays: list[np.ndarray], depth: int) -> list[Extent]:
    """The axes of arrays under `depth` others. The first is ragged, and any whose sizes differ."""
    shapes = np.array([array.shape for array in arrays], np.int64)
    return [
        ragged_extent(sizes, tuple(range(depth)))
        if axis == 0 or (sizes != sizes[0]).any()
        else Extent(int(sizes[0]))
        for axis, sizes in enumerate(shapes.T)
    ]


def joined(arrays: list[np.ndarray], dtype: str) -> np.ndarray:
    if len({array.dtype for array in arrays}) > 1:
        # NumPy's common dtype for them may be a float that rounds large integers.
        arrays = [joined([array], dtype) for array in arrays]
    try:
        buffer = np.concatenate(arrays, axis=None)
        if buffer.size and buffer.dtype != dtype and dtype in dtypes.INTEGERS:
            dtypes.check_fits(buffer.min().item(), dtype)
            dtypes.check_fits(buffer.max().item(), dtype)
        with np.errstate(over="ignore"):
            return buffer.astype(dtype, copy=False)
    except MemoryError:
        size = sum(array.size for array in arrays) * dtypes.size_of(dtype)
        raise too_large(size, "memory") from None


def stacked(flats: Sequence[Flat]) -> Flat:
    """Each array as a row. Their first axis is ragged, and any that is ragged or differs."""
    rank = len(flats[0].extents)
    check_rank(rank + 1)
    for row, flat in enumerate(flats):
        if len(flat.extents) != rank:
            cause = f"an array of {len(flat.extents)} axes stands beside one of {rank}"
            raise ShapeError(cause + in_row([row]))
    extents = [Extent(len(flats))]
    for position in range(rank):
        given = [flat.extents[position] for flat in flats]
        if position and all(not over and size == given[0].size for size, over in given):
            extents.append(given[0])
            continue
        outer = {p + 1 for extent in given for p in extent.over}
        over = tuple(sorted({0, *outer, *(p for q in outer for p in extents[q].over)}))
        own = tuple(p - 1 for p in over[1:])
        lengths = [spread(flat.extents, flat.extents[position], own) for flat in flats]
        extents.append(ragged_extent(np.concatenate(lengths), over))
    dtype = dtypes.promote(*{flat.dtype for flat in flats})
    return Flat(joined([flat.buffer for flat in flats], dtype), tuple(extents))
