"""Streams the columns of Parquet and Arrow files in bounded memory."""

from __future__ import annotations

import mmap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ragc.errors import FileError, RagcError
from ragc.extras import import_extra
from ragc.io.source import Chunk, Source

# A chunk has about this many bytes, going by the mean row. The bound on rows guards against skew.
_CHUNK_BYTES = 2**21
_CHUNK_ROWS = 2**10


def pyarrow(part: str = "pyarrow") -> Any:
    return import_extra(part, "arrow")


@contextmanager
def open_table(path: Path, *, is_parquet: bool) -> Iterator[Table]:
    kind = _Parquet if is_parquet else _Arrow
    if path.is_dir():
        advice = "run on each of its files, or read it with Ray Data"
        raise FileError(f"cannot read {path}: Is a directory; {advice}")
    with _reading(path, kind.format):
        stream = path.open("rb")
    with stream:
        with _reading(path, kind.format):
            table = kind(path, stream)
        yield table


class Table(Source):
    """Its chunks hold Arrow arrays of the `types`, which share no memory with other chunks."""

    format: str

    def __init__(self, path: Path, schema: Any) -> None:
        self.path, self.names = path, schema.names
        self.types = {field.name: _self_contained(field.type) for field in schema}
        # Beside lists, which may be the tokens, a string is more likely an id than the text.
        has_lists = any(kind.num_fields for kind in self.types.values())
        self.texts = [name for name, kind in self.types.items() if is_text(kind) and not has_lists]

    @property
    def keepable(self) -> dict[str, Any]:
        return self.types

    def chunks(self, names: Sequence[str], ragged: Collection[str]) -> Iterator[Chunk]:
        with _reading(self.path, self.format):
            for batch in self._batches(names):
                yield {name: self._checked(batch[name], name) for name in names}

    def _checked(self, column: Any, name: str) -> Any:
        column.validate(full=True)
        if column.type == self.types[name]:
            return column
        # Arrow cannot decode a dictionary of views, which is what Polars writes, in one step.
        return column.cast(_self_contained(column.type, decoded=False)).cast(self.types[name])

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        raise NotImplementedError


class _Parquet(Table):
    format = "Parquet"

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        # By default a row group is read whole, however large it is.
        self._file = pyarrow("pyarrow.parquet").ParquetFile(
            stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        )
        super().__init__(path, self._file.schema_arrow)

    def count(self) -> int:
        return int(self._file.metadata.num_rows)

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        paths = self._file.reader.column_paths
        leaves = [number for number, path in enumerate(paths) if path[0] in names]
        fields = self._file.schema_arrow
        coded = {each.name for each in fields if pyarrow().types.is_dictionary(each.type)}
        for number in range(self._file.num_row_groups):
            group = self._file.metadata.row_group(number)
            stored = list(map(group.column, leaves))
            size = sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in stored)
            shared = sum(
                each.data_page_offset - each.dictionary_page_offset
                for each in stored
                if each.has_dictionary_page and each.path_in_schema in coded
            )
            step = _rows_in_chunk(group.num_rows, size, shared)
            yield from self._file.iter_batches(step, [number], names, use_threads=False)


class _Arrow(Table):
    """A file or a stream. It is mapped, since one record batch may be larger than memory."""

    format = "Arrow IPC"

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        pa = pyarrow()
        self._mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        # A reader that is asked for only some columns copies them, so this one takes all.
        if self._mapping[:6] == b"ARROW1":
            reader = pa.ipc.open_file(pa.py_buffer(self._mapping))
            self._stored = map(reader.get_batch, range(reader.num_record_batches))
        else:
            self._stored = reader = pa.ipc.open_stream(pa.py_buffer(self._mapping))
        super().__init__(path, reader.schema)

    def count(self) -> None:
        return None

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        pa = pyarrow()
        for batch in self._stored:
            batch.validate()
            columns = [batch[name] for name in names]
            coded = [each.dictionary for each in columns if pa.types.is_dictionary(each.type)]
            size, shared = (sum(a.get_total_buffer_size() for a in x) for x in (columns, coded))
            step = _rows_in_chunk(len(batch), size - shared, shared)
            for start in range(0, len(batch), step):
                # A copy, unlike a slice, can be checked without reading all the other rows.
                yield {name: pa.concat_arrays([batch[name].slice(start, step)]) for name in names}
                self._mapping.madvise(mmap.MADV_DONTNEED)


def is_text(kind: Any) -> bool:
    return kind in (pyarrow().string(), pyarrow().large_string())


def _rows_in_chunk(rows: int, size: int, dictionaries: int) -> int:
    """Every chunk pays for the dictionaries' bytes, so chunks grow with those."""
    by_bytes = (_CHUNK_BYTES + dictionaries) * rows // max(size, 1)
    return max(1, min(_CHUNK_ROWS + dictionaries // 256, by_bytes))


def _self_contained(kind: Any, *, decoded: bool = True) -> Any:
    """The type without dictionaries and views, with which a few rows hold on to all the others."""
    pa = pyarrow()

    def inner(field: Any) -> Any:
        return field.with_type(_self_contained(field.type, decoded=decoded))

    if pa.types.is_dictionary(kind):
        values = _self_contained(kind.value_type, decoded=decoded)
        return values if decoded else pa.dictionary(kind.index_type, values)
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


@contextmanager
def _reading(path: Path | str, format: str) -> Iterator[None]:
    # A reader that was left halfway is closed at exit, when nothing can be imported.
    failures = pyarrow().ArrowException, OSError, ValueError
    try:
        yield
    except RagcError:
        raise
    except failures as error:
        if reason := getattr(error, "strerror", None):
            raise FileError(f"cannot read {path}: {reason}") from error
        raise FileError(f"{path} is damaged, cut short or not {format}: {error}") from error
