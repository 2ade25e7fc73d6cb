"""Makes a cross-encoder's `ids` and `segments` from a table's two columns of texts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from ragc.errors import FileError, RagcError
from ragc.io.source import Chunk, Source, find_column

_INPUTS = ("ids", "segments")
_COLUMNS = (("text", "text_pair"), ("query", "passage"))
_ADVICE = "; pairs of texts come from a table with the columns " + ", or ".join(
    f"{first!r} and {second!r}" for first, second in _COLUMNS
)


@runtime_checkable
class PairTokenizer(Protocol):
    """That of a model which takes pairs and nothing else."""

    takes_pairs: bool

    def pairs(self, pairs: Iterable[Sequence[str]], *, first: int) -> Mapping[str, Any]: ...


def with_pairs(source: Source, tokenizer: object) -> Source:
    """The source itself unless the model takes pairs, and they are there but not as ids."""
    if not isinstance(tokenizer, PairTokenizer) or any(find_column(source, n) for n in _INPUTS):
        return source
    for names in _COLUMNS:
        found = [column for name in names if (column := find_column(source, name))]
        # Only a table's columns can be kept, and only they are Arrow arrays.
        if len(found) == len(names) and source.keepable:
            return _Pairs(source, tokenizer, found)
    source.advice += _ADVICE
    return source


class _Pairs(Source):
    def __init__(self, table: Source, tokenizer: PairTokenizer, columns: list[str]) -> None:
        self.path, self.names, self.texts = table.path, [*table.names, *_INPUTS], ()
        self._table, self._tokenizer, self._columns = table, tokenizer, columns

    @property
    def keepable(self) -> Mapping[str, Any]:
        return self._table.keepable

    def count(self) -> int | None:
        return self._table.count()

    def chunks(self, names: Sequence[str], ragged: Collection[str]) -> Iterator[Chunk]:
        stored = list(dict.fromkeys([*self._columns, *(n for n in names if n not in _INPUTS)]))
        first = 0
        for chunk in self._table.chunks(stored, ragged):
            pairs = list(zip(*(chunk[name].to_pylist() for name in self._columns), strict=True))
            try:
                inputs = self._tokenizer.pairs(pairs, first=first)
            except RagcError as error:
                raise FileError(f"{self.path}, columns {self._columns}: {error.cause}") from None
            yield {**chunk, **inputs}
            first += len(pairs)
