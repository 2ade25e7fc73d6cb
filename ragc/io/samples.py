"""Streams a module's inputs from a file of any format that ragc reads."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from ragc.data.arguments import integer
from ragc.errors import ArgumentError, FileError
from ragc.io.batching import check_inputs_have_rows, rebatched
from ragc.io.columns import Tokenizer, choose_columns
from ragc.io.feeding import Batch, Feed
from ragc.io.formats import input_format
from ragc.io.kaldi.reading import files_of
from ragc.io.kaldi.source import Features, table_named
from ragc.io.lines import Lines, open_lines
from ragc.io.npz import open_npz
from ragc.io.recommender_source import RecommenderRows
from ragc.io.source import Chunk, Source
from ragc.io.tables import open_table
from ragc.io.text_pairs import with_pairs
from ragc.limits import GPU_FACTOR, MAX_SIZE, TEXTS_IN_BATCH
from ragc.runtime.signature import Signature

MAX_ELEMENTS = 2**16
MAX_ROWS = 2**13


def read_batches(
    path: str | os.PathLike[str],
    signature: Signature,
    tokenizer: Tokenizer | None = None,
    max_elements: int | None = None,
    max_rows: int | None = None,
    *,
    on_gpu: bool = False,
) -> Iterator[Batch]:
    """The file's rows in order, as dicts of inputs. A file with no rows gives no batch.

    With a tokenizer and no limit, the batches are those of `ragc embed`. Inputs that do not
    share their rows can come only from a `.npz` file, which is then one batch.
    """
    path = os.fspath(path)
    limits = batch_limits(tokenizer, max_elements, max_rows, on_gpu)
    if not (is_npz := input_format(path) == "npz"):
        check_inputs_have_rows(signature)
    with open_source(path, tokenizer) as source:
        columns = choose_columns(source, signature, tokenizer, {})
        feed = Feed(source.path, signature, tokenizer, columns)
        chunks = source.chunks(feed.names, feed.ragged)
        if is_npz:
            whole = feed.block(next(chunks), 0)
            blocks = rebatched([whole], *limits) if feed.can_cut(whole) else iter([whole])
        else:
            blocks = rebatched(feed.blocks(chunks), *limits)
        yield from (Batch(feed, block) for block in blocks)


def batch_limits(
    tokenizer: Tokenizer | None, max_elements: int | None, max_rows: int | None, on_gpu: bool
) -> tuple[int, int]:
    for name, limit in ("max_elements", max_elements), ("max_rows", max_rows):
        if limit is not None and integer(limit, name) < 1:
            raise ArgumentError(f"{name} must be at least 1, not {limit}")
    factor = GPU_FACTOR if on_gpu else 1
    if tokenizer and max_elements is None and max_rows is None:
        return MAX_SIZE, TEXTS_IN_BATCH * factor
    return max_elements or MAX_ELEMENTS * factor, max_rows or MAX_ROWS * factor


def files_read(name: Path | str | None) -> Iterator[Path]:
    """Those that an output must not replace."""
    if name:
        yield from files_of(table_named(name)) if input_format(name) == "kaldi" else [Path(name)]


def can_read_twice(name: Path | str) -> bool:
    """A command can be run again. A missing file is left for its reader to report."""
    if input_format(name) == "kaldi":
        location = table_named(name).location
        if location.kind != "file":
            return location.kind == "command"
        name = location.text
    return os.path.isfile(name) or not os.path.exists(name)


@contextmanager
def open_source(name: Path | str, tokenizer: Tokenizer | None) -> Iterator[Source]:
    path, format = Path(name), input_format(name)
    if format == "kaldi":
        yield Features(name)
    elif format == "recommender":
        yield RecommenderRows(path)
    elif format == "npz":
        with open_npz(path) as archive:
            yield archive
    elif format != "text":
        with open_table(path, is_parquet=format == "parquet") as table:
            yield with_pairs(table, tokenizer)
    else:
        with open_lines(path) as lines:
            if tokenizer is None:
                raise FileError(
                    f"cannot read {path} as text, since the model has no tokenizer; "
                    "the name of any other file must end in .parquet, .arrow, .npz,"
                    " .ark, .scp or .rmf"
                )
            yield with_pairs(_Text(path, lines, tokenizer.max_characters), tokenizer)


class _Text(Source):
    def __init__(self, path: Path, lines: Lines, max_characters: int) -> None:
        self.path, self._lines, self._max_characters = path, lines, max_characters
        self.names = self.texts = ("text",)

    def count(self) -> int | None:
        return self._lines.count()

    def chunks(self, names: Sequence[str], ragged: Collection[str]) -> Iterator[Chunk]:
        texts = self._lines.read(self._max_characters)
        while chunk := list(islice(texts, TEXTS_IN_BATCH)):
            yield {"text": chunk}
