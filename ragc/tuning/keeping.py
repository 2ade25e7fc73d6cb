"""Adds to a file of records, and loses nothing that is in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock

from ragc.atomic import write_atomically
from ragc.compiler.folders import make_private
from ragc.compiler.records import Records, formatted, read
from ragc.errors import file_errors


def check_writable(file: Path) -> None:
    """Before any of the budget is spent. An earlier run's lock opens even in a read-only folder."""
    with _holding(file), TemporaryFile(dir=file.parent):
        pass


def keep(records: Records, file: Path) -> None:
    with _holding(file) as known, write_atomically(file) as stream:
        stream.write(formatted({**known, **records}).encode())


@contextmanager
def _holding(file: Path) -> Iterator[Records]:
    """What it holds, while no other tuner can change that. One that cannot be read is an error."""
    with file_errors("write", file):
        make_private(file.parent)
        with FileLock(file.with_suffix(".lock")):
            yield read(file) if file.exists() else {}
