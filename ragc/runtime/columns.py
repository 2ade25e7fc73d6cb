"""A module's inputs and outputs as columns, which have one row for each row of the batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from ragc import dtypes
from ragc.data.building import flat_of
from ragc.data.extents import unravel
from ragc.data.flat import Flat
from ragc.data.foreign.arrow import to_arrow
from ragc.data.storage import RaggedStorage, wrap
from ragc.errors import RangeError, in_row
from ragc.extras import import_extra
from ragc.runtime.binding import converted
from ragc.runtime.signature import ArraySpec, Signature


def has_rows(signature: Signature, spec: ArraySpec) -> bool:
    """Whether its first axis, and no other, is the batch."""
    batch = _batch_dims(signature)
    return [position for position, axis in enumerate(spec.axes) if axis.dim in batch] == [0]


def _batch_dims(signature: Signature) -> set[int]:
    """The first dimension that an input starts with, and any that `export` named for an input.

    Two that the user declared differ on purpose, but `export` gives each input its own.
    """
    leading = [
        (axis.dim, signature.dims[axis.dim] == f"{name}.shape[0]")
        for name, spec in signature.inputs.items()
        for axis in spec.axes[:1]
        if axis.dim is not None
    ]
    return {dim for dim, is_exported in leading if is_exported or dim == leading[0][0]}


def from_column(flat: Flat, name: str, spec: ArraySpec) -> Flat:
    """It has the input's dtype and number of axes, but their sizes are not checked."""
    return converted(name, wrap(RaggedStorage, _cast(flat, spec.dtype)), spec.dtype, len(spec.axes))


def _cast(flat: Flat, dtype: str) -> Flat:
    """A float may be rounded, but not to infinity. Any other value must stay as it is."""
    if flat.dtype == dtype:
        return flat
    given = flat.buffer
    with np.errstate(all="ignore"):
        cast = given.astype(dtype)
        if dtype in dtypes.FLOATS:
            lost = np.isinf(cast) & np.isfinite(given)
        else:
            lost = cast != given
            if flat.dtype in dtypes.FLOATS:
                # The highest int64 equals the float above it, to which a cast may saturate.
                lost |= given.astype(np.float64) >= float(dtypes.highest(dtype) + 1)
    if lost.any():
        place = int(lost.argmax())
        where = in_row(unravel(flat.extents, len(flat.extents), place))
        raise RangeError(f"{given[place]} does not fit {dtype}{where}")
    return Flat(cast, flat.extents)


def column_type(spec: ArraySpec) -> Any:
    """A fixed-size list for each fixed axis, and a list for each that a call decides."""
    pa = import_extra("pyarrow", "arrow")
    kind = pa.from_numpy_dtype(spec.dtype)
    for size in reversed(spec.shape[1:]):
        # Parquet cannot give back lists whose fixed size is 0.
        kind = pa.list_(kind, size) if size else pa.large_list(kind)
    return kind


def as_column(array: Any, kind: Any) -> Any:
    column = to_arrow(flat_of(array))
    return column if column.type == kind else column.cast(kind)
