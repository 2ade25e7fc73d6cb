"""Streams the matrices of an archive, or those that a script file lists."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from io import BufferedReader
from pathlib import Path

import numpy as np

from ragc.errors import ArgumentError, FileError, OutOfMemoryError
from ragc.io.kaldi.entries import read_key, read_matrix
from ragc.io.kaldi.scripts import read_lines, selected
from ragc.io.kaldi.specifiers import InputTable, Location, input_table
from ragc.io.kaldi.streams import reading

Entry = tuple[str, np.ndarray]
Entries = Generator[Entry, None, None]


def read_matrices(rspecifier: str) -> Entries:
    """Each key with its float32 matrix, in order. Pipes are run, also those in a script file."""
    return read_table(input_table(rspecifier))


def read_table(table: InputTable, on_open: Callable[[Location], None] = lambda _: None) -> Entries:
    """`on_open` is told of each place that a script file leads to, and may refuse it."""
    return _listed(table, on_open) if table.is_script else _archived(table)


def files_of(table: InputTable) -> Iterator[Path]:
    """Those that it is read from, as far as they are known without running a command."""
    yield from table.location.paths
    if table.is_script and table.location.kind == "file" and os.path.isfile(table.location.text):
        for line in read_lines(table.location):
            yield from line.source()[0].paths


def _archived(table: InputTable) -> Entries:
    is_open = False
    try:
        with reading(table.location) as stream:
            is_open, place = True, str(table.location)
            while True:
                with _blaming(place):
                    if (key := read_key(stream)) is None:
                        return
                with _blaming(f"{table.location}, key {key[:100]!r}"):
                    matrix = read_matrix(stream)
                yield key, matrix
                place = f"{table.location}, after key {key[:100]!r}"
    except FileError as error:
        if not (table.is_permissive and is_open):
            raise
        warnings.warn(f"{error.cause}; the rest is skipped", stacklevel=2)


def _listed(table: InputTable, on_open: Callable[[Location], None]) -> Entries:
    with closing(_Fetcher()) as fetcher:
        for line in read_lines(table.location):
            place = f"{table.location}, line {line.number}, key {line.key!r}"
            with _blaming(place):
                location, selection = line.source()
            on_open(location)
            try:
                with _blaming(place):
                    matrix = fetcher.matrix_at(location)
                    matrix = matrix if selection is None else selected(matrix, selection)
            except FileError as error:
                if not table.is_permissive:
                    raise
                warnings.warn(f"{error.cause}; it is skipped", stacklevel=2)
            else:
                yield line.key, matrix


class _Fetcher:
    """Keeps the last archive open, since a script file mostly lists its entries in order."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._open: dict[Location, BufferedReader] = {}

    def matrix_at(self, location: Location) -> np.ndarray:
        if location.kind != "standard" and location.offset is None:
            with reading(location) as stream, _blaming(str(location)):
                matrix = read_matrix(stream)
                # A command that has still to end its line would fail on a closed pipe.
                stream.read(16)
                return matrix
        whole = location._replace(offset=None)
        if whole not in self._open:
            self.close()
            self._open[whole] = self._stack.enter_context(reading(whole))
        stream = self._open[whole]
        with _blaming(str(location)):
            if location.offset is not None:
                stream.seek(location.offset)
            return read_matrix(stream)

    def close(self) -> None:
        self._open.clear()
        self._stack.close()


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (FileError, ArgumentError, OutOfMemoryError) as error:
        raise type(error)(f"{place}: {error.cause}") from None
    except OSError as error:
        raise FileError(f"{place}: {error.strerror or error}") from error
