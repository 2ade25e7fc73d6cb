"""Writes a bundle's model: the records that c/file.c declares, each after those that it names."""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO

import numpy as np

from ragc import dtypes
from ragc.bundle.joining import joined
from ragc.bundle.sources import FORMAT_VERSION, MAGIC, fingerprint
from ragc.runtime.executable import Executable
from ragc.runtime.image import Image
from ragc.runtime.module import Module, executable_of
from ragc.runtime.processors import BEST_FIRST
from ragc.runtime.routine import Guard
from ragc.runtime.signature import ArraySpec, AxisSpec

Record = Sequence[int]

_HEADER = struct.Struct("<8s4q")
_CACHE_LINE = 64


def write_model(module: Module, stream: BinaryIO) -> None:
    file, signature = _File(stream), module.signature
    targets = [target for target in BEST_FIRST if target in module.targets]
    attachments = module.attachments.items()
    file.finish(
        file.text(str(signature)),
        *file.records([file.text(dim)] for dim in signature.dims),
        *_arrays(file, signature.inputs),
        *_arrays(file, signature.outputs),
        *file.records([file.text(name), *file.blob(contents)] for name, contents in attachments),
        *file.records(_program(file, executable_of(module, target)) for target in targets),
    )


def _arrays(file: _File, arrays: Mapping[str, ArraySpec]) -> Record:
    return file.records(
        [file.text(name), dtypes.ALL.index(spec.dtype), *file.records(map(_axis, spec.axes))]
        for name, spec in arrays.items()
    )


def _axis(axis: AxisSpec) -> Record:
    return _number(axis.size), _number(axis.dim), sum(1 << position for position in axis.over)


def _number(value: int | None) -> int:
    return -1 if value is None else value


def _program(file: _File, executable: Executable) -> Record:
    binary, interface = executable.binary, executable.interface
    code, kernels = joined(binary)
    return (
        file.text(binary.target),
        *_image(file, binary.pool),
        *_image(file, code),
        kernels,
        interface.cells,
        interface.slots,
        *file.records([_number(cell)] for cell in interface.arguments),
        *file.records([cell] for cell, _ in interface.results),
        *file.records([cell, file.array(value)] for cell, value in executable.constants.items()),
        *file.records(_guard(file, guard) for guard in interface.guards),
    )


def _image(file: _File, image: Image) -> Record:
    pointers = (
        (place, file.text(to), 0) if isinstance(to, str) else (place, 0, to)
        for place, to in image.pointers
    )
    return *file.blob(image.code), *file.records(pointers), image.start


def _guard(file: _File, guard: Guard) -> Record:
    """The message is the one that Python gives."""
    failure, site, rank = guard
    before, between, after = failure.words
    ending = f"; {failure.advice}" if failure.advice else ""
    if site:
        before, ending = f"{site.operation}: {before}", f"{ending} (at {site.location})"
    return *map(file.text, (before, between, after, ending)), rank


class _File:
    """Equal contents are stored once, such as the weights that two targets lay out alike."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._checksum = stream, 0
        self._size = stream.seek(_HEADER.size)
        self._offsets: dict[tuple[bytes, int], int] = {}

    def text(self, text: str) -> int:
        escaped = text.replace("\0", r"\x00").encode(errors="backslashreplace")
        return self._store(memoryview(escaped + b"\0"), 1)

    def array(self, array: np.ndarray) -> int:
        return self._store(array.reshape(-1).view(np.uint8).data, _CACHE_LINE)

    def blob(self, contents: bytes) -> Record:
        return self._store(memoryview(contents), 8), len(contents)

    def records(self, records: Iterable[Record]) -> Record:
        listed = list(records)
        return self._store(_words([word for record in listed for word in record]), 8), len(listed)

    def finish(self, *last: int) -> None:
        self._append(_words(last), 8)
        self._stream.seek(0)
        facts = FORMAT_VERSION, fingerprint(), self._size, self._checksum
        self._stream.write(_HEADER.pack(MAGIC.encode(), *facts))

    def _store(self, contents: memoryview, alignment: int) -> int:
        key = hashlib.sha256(contents).digest(), alignment
        if key not in self._offsets:
            self._offsets[key] = self._append(contents, alignment)
        return self._offsets[key]

    def _append(self, contents: memoryview, alignment: int) -> int:
        for piece in bytes(-self._size % alignment), contents:
            self._size += self._stream.write(piece)
            self._checksum = zlib.crc32(piece, self._checksum)
        return self._size - contents.nbytes


def _words(words: Sequence[int]) -> memoryview:
    return memoryview(struct.pack(f"<{len(words)}q", *words))
