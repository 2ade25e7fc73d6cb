"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ragc.errors import FileError, file_errors


@contextmanager
def write_atomically(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an exception.

    With `sync` it is on disk by then, so that a power cut cannot lose the old file and the new.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".ragc-{secrets.token_hex(8)}.tmp"
    try:
        with file_errors("write", path):
            if path.exists() and not path.is_file():
                raise FileError(f"cannot write {path}: it is not a regular file")
            with draft.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                if sync:
                    os.fsync(stream.fileno())
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def refuse_inputs(output: Path, inputs: Iterable[Path]) -> None:
    if os.path.exists(output) and any(map(output.samefile, filter(os.path.exists, inputs))):
        raise FileError(f"cannot write {output}: it is the input file")


def check_writable(path: Path) -> None:
    """Raises what `write_atomically` would on entry, and changes nothing."""

    class Abandoned(Exception):
        pass

    with suppress(Abandoned), write_atomically(path):
        raise Abandoned
