"""Which column feeds each input of a module, and how it becomes that input."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from ragc.data.building import flat_of
from ragc.data.flat import Flat
from ragc.data.foreign.levels import Levels
from ragc.data.storage import RaggedStorage
from ragc.errors import DTypeError
from ragc.io.source import Source, find_column, missing_column
from ragc.io.tables import is_text
from ragc.runtime.columns import from_column
from ragc.runtime.signature import ArraySpec, Signature


class Tokenizer(Protocol):
    max_characters: int

    def __call__(self, texts: Iterable[str]) -> RaggedStorage: ...


def choose_columns(
    source: Source,
    signature: Signature,
    tokenizer: Tokenizer | None,
    renamed: Mapping[str, str],
    kept: Collection[str] = (),
) -> dict[str, str]:
    """The column of each input. A tokenizer may take `text`, or the only texts not `kept`."""
    wanted = {name: renamed.get(name, name) for name in signature.inputs}
    chosen = {}
    for name, column in wanted.items():
        found, advice = find_column(source, column, wanted.values()), ""
        if found is None and tokenizer and len(wanted) == 1 and not renamed:
            texts = [each for each in source.texts if each not in kept]
            found, advice = find_column(source, "text"), " or 'text'"
            if found is None and len(texts) == 1:
                found = find_column(source, texts[0])
        if found is None and len(wanted) == 1 and not renamed:
            found = source.unnamed
        if found is None:
            raise missing_column(source, column, advice)
        chosen[name] = found
    return chosen


def as_input(column: Any, name: str, spec: ArraySpec, tokenizer: Tokenizer | None) -> Flat:
    """As `from_column`, from an array of any library or from texts."""
    if (texts := _texts(column)) is not None:
        if tokenizer is None:
            raise DTypeError("it holds text, and the model has no tokenizer")
        column = tokenizer(texts)
    return from_column(flat_of(column), name, spec)


def _texts(column: Any) -> list[str] | None:
    if isinstance(column, np.ndarray):
        return column.tolist() if column.dtype.kind == "U" and column.ndim == 1 else None
    if hasattr(column, "to_pylist") and is_text(column.type):
        Levels(len(column)).refuse_nulls(np.asarray(column.is_null()), "fill_null('')")
        column = column.to_pylist()
    return column if isinstance(column, list) else None
