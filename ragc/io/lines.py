"""Streams the lines of a UTF-8 file in bounded memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ragc.errors import FileError, file_errors

# NUL, and the lone surrogates that stand for undecodable bytes.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


@contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    with file_errors("read", path):
        # Bad bytes are escaped, so that the error can name their line.
        stream = path.open(encoding="utf-8-sig", errors="surrogateescape")
    with stream:
        yield Lines(path, stream)


class Lines:
    def __init__(self, path: Path, stream: TextIO) -> None:
        self._path = path
        self._stream = stream

    def count(self) -> int | None:
        """Checks and counts the lines before they are read. None for a pipe."""
        if not self._stream.seekable():
            return None
        total = sum(1 for _ in self.read(max_characters=1 << 16))
        self._stream.seek(0)
        return total

    def read(self, max_characters: int) -> Iterator[str]:
        """The start of each line, without its ending."""
        number = 1
        with file_errors("read", self._path):
            while start := self._piece(max_characters, number):
                piece = start
                while piece and not piece.endswith("\n"):
                    piece = self._piece(max_characters, number)
                yield start.removesuffix("\n")
                number += 1

    def _piece(self, max_characters: int, number: int) -> str:
        piece = self._stream.readline(max_characters)
        if found := _NOT_TEXT.search(piece):
            raise FileError(
                f"{self._path} is not UTF-8 text: line {number} has the byte "
                f"0x{ord(found[0]) & 0xFF:02x}; save it again as UTF-8, and not compressed"
            )
        return piece
