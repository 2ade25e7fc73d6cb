"""Streams the rows of a file through a module."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ragc.data.arguments import check_names
from ragc.errors import ArgumentError, ShapeError
from ragc.io.batching import check_inputs_have_rows, rebatched
from ragc.io.columns import Tokenizer, choose_columns
from ragc.io.feeding import Batch, Feed
from ragc.io.source import Chunk, Source, find_column, missing_column
from ragc.io.tables import pyarrow
from ragc.io.workers import Call, Workers
from ragc.runtime.columns import as_column, column_type, has_rows
from ragc.runtime.module import Module
from ragc.runtime.signature import Signature

# A batch ends early once this much waits for it, as when images are kept beside a small input.
_MAX_KEPT_BYTES = 2**25
# No more batches go to a cluster while this much waits for those that are there.
_MAX_SENT_KEPT_BYTES = 2**28


class Job:
    """What is read and what is written. Making one checks all that needs no row of the file."""

    def __init__(
        self,
        source: Source,
        signature: Signature,
        tokenizer: Tokenizer | None,
        renamed: Mapping[str, str],
        keep: Sequence[str],
        select: Sequence[str],
    ) -> None:
        check_inputs_have_rows(signature)
        check_names(renamed, signature.inputs, "input", all_needed=False)
        self._outputs, self._kept = _output_types(signature, select), _kept_types(source, keep)
        if both := [name for name in self._kept if name in self._outputs]:
            raise ArgumentError(f"cannot keep the column {both[0]!r}: an output has that name")
        self.schema = pyarrow().schema(self._kept | self._outputs)
        columns = choose_columns(source, signature, tokenizer, renamed, self._kept)
        self._source, self._feed = source, Feed(source.path, signature, tokenizer, columns)

    def results(
        self, module: Module, max_elements: int, max_rows: int, workers: Workers | None = None
    ) -> Iterator[Any]:
        """An Arrow table for each batch."""
        waiting = _Waiting(self._kept)
        names = list(dict.fromkeys([*self._feed.names, *self._kept]))
        chunks = self._source.chunks(names, self._feed.ragged)
        blocks = self._feed.blocks(map(waiting.add, chunks))
        sent = _Sent()

        def calls() -> Iterator[Call]:
            for block in rebatched(blocks, max_elements, max_rows, waiting.is_full):
                sent.add(waiting.take(block.rows))
                yield Batch(self._feed, block).run

        for outputs in (workers or Workers()).map(module, calls(), sent.is_full):
            columns = sent.take()
            columns += [as_column(outputs[name], kind) for name, kind in self._outputs.items()]
            yield pyarrow().Table.from_arrays(columns, schema=self.schema)


class _Waiting:
    """The kept columns of the rows that have been read and not yet run."""

    def __init__(self, names: Iterable[str]) -> None:
        self._columns: dict[str, list[Any]] = {name: [] for name in names}
        self._bytes = 0

    def add(self, chunk: Chunk) -> Chunk:
        for name, pieces in self._columns.items():
            pieces.append(chunk[name])
            self._bytes += chunk[name].nbytes
        return chunk

    def is_full(self) -> bool:
        return self._bytes > _MAX_KEPT_BYTES

    def take(self, rows: int) -> list[Any]:
        taken, self._bytes = [], 0
        for pieces in self._columns.values():
            column = pyarrow().chunked_array(pieces)
            taken.append(column[:rows].combine_chunks())
            pieces[:] = column[rows:].chunks
            self._bytes += sum(piece.nbytes for piece in pieces)
        return taken


class _Sent:
    """The kept columns of each batch whose outputs have not come yet."""

    def __init__(self) -> None:
        self._batches: deque[list[Any]] = deque()
        self._bytes = 0

    def add(self, columns: list[Any]) -> None:
        self._batches.append(columns)
        self._bytes += sum(column.nbytes for column in columns)

    def is_full(self) -> bool:
        return self._bytes > _MAX_SENT_KEPT_BYTES

    def take(self) -> list[Any]:
        columns = self._batches.popleft()
        self._bytes -= sum(column.nbytes for column in columns)
        return columns


def _output_types(signature: Signature, select: Sequence[str]) -> dict[str, Any]:
    check_names(select, signature.outputs, "output", all_needed=False)
    specs = {name: signature.outputs[name] for name in select or signature.outputs}
    for name, spec in specs.items():
        if not has_rows(signature, spec):
            raise ShapeError(
                f"output {name!r} does not have one row for each row of the batch, so it cannot "
                f"be a column; choose others with --select; the model is {signature}"
            )
    return {name: column_type(spec) for name, spec in specs.items()}


def _kept_types(source: Source, keep: Sequence[str]) -> dict[str, Any]:
    types = {}
    for name in keep:
        if source.names and not source.keepable:
            raise ArgumentError(f"--keep needs a Parquet or Arrow file, which {source.path} is not")
        if (found := find_column(source, name)) is None:
            raise missing_column(source, name, " to keep")
        if found not in source.keepable:
            raise ArgumentError(f"cannot keep the column {found!r} of {source.path}")
        types[found] = source.keepable[found]
    return types
