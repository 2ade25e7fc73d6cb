"""Cuts a stream of rows into batches, wherever its chunks happen to end."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ragc.data.extents import Extent, ragged_extent
from ragc.data.flat import Flat
from ragc.data.rows import Rows, cuts
from ragc.errors import ShapeError
from ragc.runtime.columns import has_rows
from ragc.runtime.signature import Signature


class Block(NamedTuple):
    """The same rows of each input, from row `first` of the file on."""

    first: int
    arrays: Sequence[Flat]

    @property
    def counts(self) -> list[int]:
        return [flat.extents[0].size for flat in self.arrays]

    @property
    def rows(self) -> int:
        return self.counts[0]

    def parts(self, bounds: Iterable[tuple[int, int]]) -> Iterator[Block]:
        columns = list(map(Rows, self.arrays))
        for start, stop in bounds:
            yield Block(self.first + start, [rows.between(start, stop) for rows in columns])


def check_inputs_have_rows(signature: Signature) -> None:
    if not signature.inputs:
        raise ShapeError("the model has no inputs to read from a file")
    for name, spec in signature.inputs.items():
        if not has_rows(signature, spec):
            raise ShapeError(
                f"input {name!r} does not have one row for each row of the batch, "
                f"so it cannot be a column; the model is {signature}"
            )


def rebatched(
    blocks: Iterable[Block],
    max_elements: int,
    max_rows: int,
    must_drain: Callable[[], bool] = lambda: False,
) -> Iterator[Block]:
    """As many rows at a time as both limits allow, and a larger row alone."""
    held: list[Block] = []
    elements = rows = 0
    for block in filter(lambda block: block.rows, blocks):
        held.append(block)
        elements, rows = elements + _elements(block), rows + block.rows
        if must_drain():
            yield from _cut(held, max_elements, max_rows)
            held, elements, rows = [], 0, 0
        elif elements > max_elements or rows > max_rows:
            batches = _cut(held, max_elements, max_rows)
            last = next(batches)
            for batch in batches:
                yield last
                last = batch
            # The rows to come may still fit in the last batch.
            held, elements, rows = [last], _elements(last), last.rows
    if rows:
        yield from _cut(held, max_elements, max_rows)


def _elements(block: Block) -> int:
    return max(
        max([flat.buffer.size, *(len(size) for size, over in flat.extents if 0 in over)])
        for flat in block.arrays
    )


def _cut(blocks: Sequence[Block], max_elements: int, max_rows: int) -> Iterator[Block]:
    columns = zip(*(block.arrays for block in blocks), strict=True)
    whole = Block(blocks[0].first, list(map(_joined, columns)))
    # Lists take memory even when they are empty, so each level of them has the limit too.
    offsets = [
        starts
        for rows in map(Rows, whole.arrays)
        for starts in (rows.buffer_starts, *rows.extent_starts.values())
    ]
    return whole.parts(cuts(offsets, whole.rows, max_elements, max_rows))


def _joined(flats: Sequence[Flat]) -> Flat:
    """Runs of one column's rows as one array."""
    if len(flats) == 1:
        return flats[0]
    rows, *inner = zip(*(flat.extents for flat in flats), strict=True)
    extents = [Extent(sum(size for size, _ in rows))]
    for axis in inner:
        sizes, over = [size for size, _ in axis], axis[0].over
        extents.append(ragged_extent(np.concatenate(sizes), over) if over else axis[0])
    return Flat(np.concatenate([flat.buffer for flat in flats]), tuple(extents))
