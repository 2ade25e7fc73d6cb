"""Names a module's file so that another process can open it, and know that it is the same one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ragc.errors import ModelError, RagcError
from ragc.runtime.container import mapped

VERSION = 1

_CHECKSUM_BYTES = 4


class Reference(NamedTuple):
    # Absolute and without links, so that neither `chdir` nor a link that moves on changes it.
    path: str
    size: int
    checksum: bytes

    @staticmethod
    def to(path: Path, data: memoryview) -> Reference:
        return Reference(os.path.realpath(path), *_fingerprint(data))

    @staticmethod
    def unpickled(version: int, *fields: object) -> Reference:
        if version != VERSION:
            raise ModelError(
                f"the module was pickled in format {version}, but this ragc reads format "
                f"{VERSION}; upgrade ragc"
            )
        return Reference._make(fields)

    def pickled(self) -> tuple[object, ...]:
        return VERSION, *self

    def mapped(self) -> memoryview:
        """The file, of which this reads only the end."""
        try:
            data = mapped(Path(self.path))
            if _fingerprint(data) != (self.size, self.checksum):
                raise ModelError(f"{self.path} is no longer the module that was pickled")
        except RagcError as error:
            raise type(error)(
                f"{error.cause}; a loaded module is pickled as the path of its file, so keep the "
                "file there, or pickle module.with_weights({}), which holds all of it"
            ) from None
        return data

    def holds(self) -> bool:
        try:
            self.mapped()
        except RagcError:
            return False
        return True


def _fingerprint(data: memoryview) -> tuple[int, bytes]:
    return len(data), bytes(data[-_CHECKSUM_BYTES:])
