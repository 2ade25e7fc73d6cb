"""Makes batches of a module's inputs from a file's columns. Errors name the rows of the file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ragc.api.array import RaggedNDArray
from ragc.data.storage import wrap
from ragc.errors import DeviceError, OutOfMemoryError, RagcError, ShapeError, rows_from
from ragc.io.batching import Block
from ragc.io.columns import Tokenizer, as_input
from ragc.io.source import Chunk
from ragc.runtime.binding import conformed
from ragc.runtime.columns import has_rows
from ragc.runtime.module import Module
from ragc.runtime.signature import Signature


class Feed:
    """`columns` names the column of each input."""

    def __init__(
        self,
        path: Path | str,
        signature: Signature,
        tokenizer: Tokenizer | None,
        columns: Mapping[str, str],
    ) -> None:
        self.path, self.signature = path, signature
        self._tokenizer, self._columns = tokenizer, columns
        self.names = list(dict.fromkeys(columns.values()))
        self.ragged = {columns[name] for name, spec in signature.inputs.items() if spec.is_ragged}

    def blocks(self, chunks: Iterable[Chunk]) -> Iterator[Block]:
        first = 0
        for chunk in chunks:
            block = self.block(chunk, first)
            if len(set(block.counts)) > 1:
                found = dict(zip(self._columns.values(), block.counts, strict=True))
                raise ShapeError(f"{self.path}: the numbers of rows differ: {found}")
            yield block
            first += block.rows

    def block(self, chunk: Chunk, first: int) -> Block:
        arrays = []
        for name, spec in self.signature.inputs.items():
            column = self._columns[name]
            with _blaming(f"{self.path}, column {column!r}", first):
                arrays.append(as_input(chunk[column], name, spec, self._tokenizer))
        return Block(first, arrays)

    def can_cut(self, block: Block) -> bool:
        has_batch = all(has_rows(self.signature, spec) for spec in self.signature.inputs.values())
        return has_batch and len(set(block.counts)) == 1


class Batch(dict[str, Any]):
    """Inputs by name, with exactly the dense and the ragged axes that the signature declares."""

    def __init__(self, feed: Feed, block: Block) -> None:
        self._feed, self._block = feed, block
        with _blaming(str(feed.path), block.first):
            arrays = [wrap(RaggedNDArray, flat) for flat in conformed(feed.signature, block.arrays)]
        super().__init__(zip(feed.signature.inputs, arrays, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker, which reads no columns and needs no tokenizer."""
        feed = self._feed
        return Batch, (Feed(feed.path, feed.signature, None, feed._columns), self._block)

    @property
    def rows(self) -> int:
        """Inputs that share no rows count as one."""
        return self._block.rows if self._feed.can_cut(self._block) else 1

    def run(self, module: Module) -> dict[str, Any]:
        """The module's outputs, or its error on the first row that fails alone."""
        feed, block = self._feed, self._block
        if not feed.can_cut(block):
            with _blaming(str(feed.path), 0):
                return module(**self)
        try:
            # The first axis of a guard need not be the batch, so the row is found by bisection.
            with rows_from(None):
                return module(**self)
        except DeviceError:
            raise
        except RagcError as error:
            failure, cause = type(error), error.cause
            # Only a guard has a line of the model. Any other error has that of this call.
            if error.site and error.site.operation != "module":
                cause += f" (at {error.site.location})"
        if block.rows == 1:
            raise failure(f"{feed.path}, row {block.first}: {cause}")
        if failure is OutOfMemoryError:
            cause += "; lower --max-elements"
        else:
            middle = block.rows // 2
            for half in block.parts([(0, middle), (middle, block.rows)]):
                Batch(feed, half).run(module)
        raise failure(f"{feed.path}, rows {block.first} to {block.first + block.rows - 1}: {cause}")


@contextmanager
def _blaming(place: str, first: int) -> Iterator[None]:
    try:
        with rows_from(first):
            yield
    except RagcError as error:
        raise type(error)(f"{place}: {error.cause}") from None
