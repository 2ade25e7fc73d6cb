"""Script files, whose lines each give a key and where its matrix is."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ragc.errors import FileError
from ragc.io.kaldi.entries import is_key
from ragc.io.kaldi.specifiers import Location, input_location
from ragc.io.kaldi.streams import reading

_MAX_LINE = 2**20
_SPAN = r"(?:([0-9]{1,10}):([0-9]{1,10})|:)"
_RANGE = re.compile(f"{_SPAN}(?:,{_SPAN})?")
# Kaldi's allowance for the rounding of times to frames.
_SPARE_ROWS = 3


class Line(NamedTuple):
    number: int
    key: str
    name: str

    def source(self) -> tuple[Location, str | None]:
        """Where the matrix is, and the range in brackets after that."""
        name, bracket, selection = self.name.rpartition("[")
        if bracket and name and selection.endswith("]"):
            return input_location(name), selection[:-1]
        return input_location(self.name), None


def read_lines(script: Location) -> Iterator[Line]:
    with reading(script) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        for number, line in enumerate(iter(partial(text.readline, _MAX_LINE), ""), 1):
            words = re.split("[ \t]+", line.strip(" \t\n"), maxsplit=1)
            if words == [""]:
                continue
            is_entry = len(words) == 2 and is_key(words[0]) and words[1] != "["
            if not is_entry or "\0" in line or len(line) == _MAX_LINE:
                raise FileError(
                    f"{script}, line {number}: found {line[:30]!r} in place of a key and a file; "
                    "a script file is UTF-8 text, and an archive takes ark:"
                )
            yield Line(number, *words)


def selected(matrix: np.ndarray, selection: str) -> np.ndarray:
    """`selection` has rows and perhaps columns, with both ends included, as in `0:9,2:4`."""
    if not (found := _RANGE.fullmatch(selection)):
        raise FileError(f"[{selection}] is not a range such as [0:9] or [0:9,2:4]")
    spans, ends = [], found.groups()
    for first, last, size, spare in zip(
        ends[::2], ends[1::2], matrix.shape, (_SPARE_ROWS, 0), strict=True
    ):
        if first and not (int(first) <= int(last) < size + spare and int(first) < size):
            raise FileError(f"[{selection}] does not fit a matrix of shape {matrix.shape}")
        spans.append(slice(int(first), int(last) + 1) if first else slice(None))
    return matrix[tuple(spans)].copy()
