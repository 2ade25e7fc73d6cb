"""Writes a module's outputs as the columns of a Parquet or Arrow file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from ragc.errors import FileError
from ragc.io.formats import Format
from ragc.io.tables import pyarrow

# Batches are gathered into row groups of this size, since readers are slow on small ones.
_GROUP_BYTES = 2**25
# About what Arrow spends on holding a column of a batch, however few its values are.
_COLUMN_BYTES = 2**10


def write_table(stream: BinaryIO, format: Format, schema: Any, parts: Iterable[Any]) -> int:
    """Joins tables of that schema in one file, and gives the number of its rows."""
    pa = pyarrow()
    held: list[Any] = []
    size = rows = 0

    def flush() -> None:
        group = pa.concat_tables(held).combine_chunks()
        held.clear()
        writer.write_table(group, len(group))

    if format == "parquet":
        opened = pyarrow("pyarrow.parquet").ParquetWriter
    else:
        opened = pa.ipc.new_file if format == "arrow" else pa.ipc.new_stream
    with _writing(format), opened(stream, schema) as writer:
        for part in parts:
            held.append(part)
            rows += len(part)
            size += part.nbytes + _COLUMN_BYTES * len(schema)
            if size >= _GROUP_BYTES:
                flush()
                size = 0
        if held:
            flush()
    return rows


@contextmanager
def _writing(format: Format) -> Iterator[None]:
    try:
        yield
    except pyarrow().ArrowException as error:
        raise FileError(f"the columns cannot be written as {format}: {error}") from error
