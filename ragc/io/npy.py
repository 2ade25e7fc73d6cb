"""Writes a `.npy` file block by block, without knowing how many rows will come."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


def write_rows(stream: BinaryIO, blocks: Iterable[NDArray[Any]]) -> tuple[int, ...]:
    """Saves one or more blocks joined along their first axis, and gives the shape of the whole."""
    blocks = iter(blocks)
    first = np.ascontiguousarray(next(blocks))
    header = np.lib.format.header_data_from_array_1_0(first)
    np.lib.format.write_array_header_1_0(stream, header)
    stream.write(first.tobytes())

    rows = len(first)
    for block in blocks:
        stream.write(block.tobytes())
        rows += len(block)

    # NumPy leaves room in a header for the first axis to grow.
    shape = (rows, *first.shape[1:])
    stream.seek(0)
    np.lib.format.write_array_header_1_0(stream, {**header, "shape": shape})
    return shape
