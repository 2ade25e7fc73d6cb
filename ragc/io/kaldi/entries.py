"""The bytes of a key and of a matrix.

kaldi_native_io takes a truncated archive for a complete one, and crashes on some sizes in a header.
So the end of each matrix is found here, and the library is given only whole ones, in a memory file.
"""

from __future__ import annotations

import ctypes
import os
import re
import struct
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import Any, BinaryIO

import numpy as np

from ragc.device.memory import too_large
from ragc.errors import ArgumentError, FileError
from ragc.extras import import_extra
from ragc.io.kaldi.streams import CutShortError

MAX_KEY_BYTES = 4096
_BINARY = b"\0B"
# Rows and columns, each after its own size in bytes.
_PLAIN_HEADER = struct.Struct("<bibi")
# The least value, the range, rows and columns.
_COMPRESSED_HEADER = struct.Struct("<ffii")
# Bytes for each value, and for each column.
_SIZES = {b"FM": (4, 0), b"DM": (8, 0), b"CM": (1, 8), b"CM2": (2, 0), b"CM3": (1, 0)}
# The library counts values, and the bytes of a compressed matrix, in 32 bits.
_MAX_COUNT = 2**31 - 2**10
_PIECE_BYTES = 2**20
# conda's Pythons are built for an old C library, and so have no `os.memfd_create`.
_memfd_create, _CLOSE_ON_EXEC = ctypes.CDLL(None, use_errno=True).memfd_create, 1

_KEY = re.compile(r"[^\0- \x7f]+")
_SPACE_OR_CONTROL, _NOT_SPACE = re.compile(rb"[\0- \x7f]"), re.compile(rb"\S")
_NOT_ZERO, _CLOSING = re.compile(rb"[^\0]"), re.compile(rb"\]")
_NOT_SPACE_OR_BOM = re.compile(rb"[^\s" + BOM_UTF8 + rb"]")


def is_key(key: str) -> bool:
    return bool(_KEY.fullmatch(key)) and len(key) <= MAX_KEY_BYTES


def encode_key(key: str) -> bytes:
    """With the space that follows it. Bytes that were not UTF-8 come out as they went in."""
    if not isinstance(key, str) or not is_key(key):
        raise ArgumentError(f"a key must be one word of text, not {key!r}")
    return key.encode(errors="surrogateescape") + b" "


def read_key(stream: BufferedReader) -> str | None:
    """None at the end of the archive."""
    word = b""
    while not word:
        _skip_to(_NOT_SPACE, stream)
        if not stream.peek(1):
            return None
        found = _word(stream, MAX_KEY_BYTES)
        word, after = found.removeprefix(BOM_UTF8), stream.read(1)
        if not after and word:
            raise CutShortError("it ends in the middle of a key")
        if after.strip() or len(found) > MAX_KEY_BYTES:
            raise FileError(
                f"found {(found + after)[:20]!r} in place of a key and a space; an archive is "
                "binary or UTF-8, and a compressed one needs a pipe, as in 'ark:gunzip -c FILE |'"
            )
    return word.decode(errors="surrogateescape")


def read_matrix(stream: BufferedReader) -> np.ndarray:
    """As float32, from any of Kaldi's forms."""
    pieces = _binary_pieces(stream) if stream.peek(1)[:1] == b"\0" else _text_pieces(stream)
    with _memory_file() as (file, name):
        file.writelines(pieces)
        if not file.tell():
            return np.empty((0, 0), np.float32)
        file.flush()
        try:
            return np.ascontiguousarray(_library().FloatMatrix.read(name).numpy())
        except MemoryError:
            raise too_large(file.tell(), "memory") from None
        except (RuntimeError, UnicodeDecodeError) as error:
            raise FileError(f"the matrix is malformed: {_complaint(error)}") from None


def encode_matrix(matrix: np.ndarray, is_text: bool) -> list[bytes | memoryview]:
    # Kaldi reads no other shape with no values.
    matrix = np.ascontiguousarray(matrix if matrix.size else np.empty((0, 0)), "<f4")
    if is_text:
        with _memory_file() as (file, name):
            _library().FloatMatrix(matrix).write(name, binary=False)
            return [file.read()]
    # The library would copy the values one at a time, which takes longer than writing them.
    header = _BINARY + b"FM " + _PLAIN_HEADER.pack(4, matrix.shape[0], 4, matrix.shape[1])
    return [header, matrix.reshape(-1).view(np.uint8).data]


def _binary_pieces(stream: BufferedReader) -> Iterator[bytes]:
    """None at all for an empty matrix."""
    start = _exactly(len(_BINARY), stream)
    form = _word(stream, 3)
    start += form + _exactly(1, stream)
    if form not in _SIZES or start != _BINARY + form + b" ":
        raise FileError(f"found {start[:8]!r} in place of a matrix")
    if is_compressed := form.startswith(b"C"):
        header = _exactly(_COMPRESSED_HEADER.size, stream)
        _, _, rows, columns = _COMPRESSED_HEADER.unpack(header)
    else:
        header = _exactly(_PLAIN_HEADER.size, stream)
        first, rows, second, columns = _PLAIN_HEADER.unpack(header)
        if (first, second) != (4, 4):
            raise FileError("the matrix's header is damaged")
    if rows == columns == 0:
        if is_compressed:
            _skip_to(_NOT_ZERO, stream)  # Kaldi writes a longer header for this one.
        return
    for_value, for_column = _SIZES[form]
    size = (rows * for_value + for_column) * columns
    if min(rows, columns) < 1 or (size if is_compressed else rows * columns) > _MAX_COUNT:
        raise FileError(
            f"the header gives an impossible size, {rows} by {columns}; a matrix must have "
            "under 2^31 values, and a compressed one under 2^31 bytes"
        )
    yield start + header
    # Memory follows the data that is there, and not what the header claims.
    for done in range(0, size, _PIECE_BYTES):
        yield _exactly(min(size - done, _PIECE_BYTES), stream)


def _text_pieces(stream: BufferedReader) -> Iterator[bytes]:
    _skip_to(_NOT_SPACE_OR_BOM, stream)
    if (first := _exactly(1, stream)) != b"[":
        raise FileError(
            f"found {first!r} in place of the [ that starts a matrix; "
            "a file that lists where matrices are takes scp:"
        )
    yield b"[ "
    # The library ends a row only at a line feed.
    yield from (piece.replace(b"\r", b"\n") for piece in _until(_CLOSING, stream))
    yield b" " + _exactly(1, stream)


def _until(pattern: re.Pattern[bytes], stream: BufferedReader) -> Iterable[bytes]:
    """All that comes before the first byte that matches. It waits for none after that."""
    while ahead := stream.peek(1):
        found = pattern.search(ahead)
        yield stream.read(found.start() if found else len(ahead))
        if found:
            return


def _skip_to(pattern: re.Pattern[bytes], stream: BufferedReader) -> None:
    for _ in _until(pattern, stream):
        pass


def _word(stream: BufferedReader, longest: int) -> bytes:
    """Only the start of one that is longer."""
    word = b""
    for piece in _until(_SPACE_OR_CONTROL, stream):
        if len(word := word + piece) > longest:
            break
    return word


def _exactly(size: int, stream: BufferedReader) -> bytes:
    if len(data := stream.read(size)) < size:
        raise CutShortError("it ends before the matrix is complete")
    return data


@contextmanager
def _memory_file() -> Iterator[tuple[BinaryIO, str]]:
    """The library reads and writes only by name."""
    if (descriptor := _memfd_create(b"matrix", _CLOSE_ON_EXEC)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    with open(descriptor, "r+b") as file:
        yield file, f"/proc/self/fd/{file.fileno()}"


def _library() -> Any:
    return import_extra("kaldi_native_io", "kaldi")


def _complaint(error: Exception) -> str:
    """The library's reason, without the place in its source and in the memory file."""
    found = re.search(r"from stream\.\W*(.*?)\.? *File position", str(error))
    return ascii(found[1])[1:-1] if found else "it holds something other than numbers"
