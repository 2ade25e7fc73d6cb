"""The same lengths, said to vary with other axes: a dense axis as a ragged one, or the reverse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ragc.data import extents as layout
from ragc.data.extents import Extent, Extents, Positions
from ragc.errors import ShapeError, in_row


def restated(
    given: Extents,
    earlier: Sequence[Extent],
    over: Positions,
    expected: Any,
    name: str,
    origin: str = "",
) -> Extent:
    """The next axis of `given` after `earlier`, which restate those before it, varying with `over`.

    Its lengths must equal `expected`, which came from `origin`, unless that is None.
    """
    rank = len(earlier)
    extent = given[rank]
    if not extent.over and not over:
        if expected is not None and expected != extent.size:
            raise ShapeError(f"{name} has size {extent.size}, but must have {expected}{origin}")
        return extent
    prefix = tuple(range(rank))
    lengths = layout.spread(given, extent, prefix)
    if expected is None:
        expected, origin = _narrowed(extent, lengths, earlier, over), " like the others"
    wanted = layout.spread(earlier, Extent(expected, over), prefix)
    if len(differing := np.flatnonzero(lengths != wanted)):
        place = int(differing[0])
        raise ShapeError(
            f"{name} has length {lengths[place]}, but must have {wanted[place]}{origin}"
            + in_row(layout.unravel(earlier, rank, place))
        )
    return Extent(expected, over)


def _narrowed(
    extent: Extent, lengths: np.ndarray, earlier: Sequence[Extent], over: Positions
) -> Any:
    """The first of the lengths at each index of `over`."""
    if extent.over == over and len(extent.size) == layout.count(earlier, over):
        return extent.size
    narrow = np.full(layout.count(earlier, over), 0 if extent.over else extent.size, np.int64)
    if extent.over:
        places = layout.projection(earlier, tuple(range(len(earlier))), over)
        seen, first = np.unique(places, return_index=True)
        narrow[seen] = lengths[first]
    return layout.ragged_extent(narrow, over).size if over else int(narrow[0])
