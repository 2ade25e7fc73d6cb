"""Any array, dense or ragged, as one buffer that a kernel can read, and its extents."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ragc import dtypes
from ragc.data.extents import Extent, Extents
from ragc.errors import DTypeError
from ragc.limits import check_rank


class Flat(NamedTuple):
    """`buffer` is 1-D, contiguous, aligned, native-endian and as long as `extents` imply."""

    buffer: np.ndarray
    extents: Extents

    @property
    def dtype(self) -> str:
        return dtypes.name_of(self.buffer.dtype)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple([None if over else size for size, over in self.extents])

    @property
    def is_ragged(self) -> bool:
        return any(over for _, over in self.extents)


def from_dense(array: np.ndarray | np.generic) -> Flat:
    """Shares the array's memory unless its layout is one that kernels do not read."""
    if type(array) is not np.ndarray:
        if np.ma.isMaskedArray(array):
            raise DTypeError("a masked array has no meaning here; call its filled() first")
        array = np.asarray(array)
    check_rank(array.ndim)
    dtype = dtypes.name_of(array.dtype)
    flags = array.flags
    readable = flags.c_contiguous and flags.aligned and array.dtype.isnative
    buffer = array if readable else np.array(array, dtype, order="C")
    return Flat(buffer.reshape(-1), tuple(map(Extent, array.shape)))


def frozen(flat: Flat) -> Flat:
    """The same contents, safe from later writes. A read-only buffer is kept, and not copied."""
    if not flat.buffer.flags.writeable:
        return flat
    buffer = flat.buffer.copy()
    buffer.flags.writeable = False
    return Flat(buffer, flat.extents)
