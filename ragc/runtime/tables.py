"""Calls a module on a table, as Ray Data does: one of Arrow's, or a dict of NumPy columns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from ragc.data.building import flat_of, from_nested
from ragc.data.flat import Flat
from ragc.data.storage import RaggedStorage, wrap
from ragc.errors import CallError, RagcError, ShapeError
from ragc.runtime.columns import as_column, column_type, from_column, has_rows
from ragc.runtime.signature import ArraySpec, Signature

# Runs a module on inputs in order, and gives its outputs in order.
Run = Callable[[list[Flat]], list[Any]]


def is_table(value: object) -> bool:
    """Nobody holds one of Arrow's unless pyarrow has been imported."""
    arrow = sys.modules.get("pyarrow")
    return isinstance(value, (Mapping, arrow.Table, arrow.RecordBatch) if arrow else Mapping)


def with_outputs(table: Any, signature: Signature, run: Run) -> Any:
    """A table of the same kind with the outputs too. Each replaces any column of its name."""
    for kind, specs in ("input", signature.inputs), ("output", signature.outputs):
        for name, spec in specs.items():
            if not has_rows(signature, spec):
                raise ShapeError(
                    f"{kind} {name!r} does not have one row for each row of the batch, "
                    f"so it cannot be a column; the model is {signature}"
                )
    results = run([_input(table, name, spec) for name, spec in signature.inputs.items()])
    outputs = dict(zip(signature.outputs, results, strict=True))
    if isinstance(table, Mapping):
        return {**table, **{name: _as_numpy(array) for name, array in outputs.items()}}
    table = table.select([n for n, name in enumerate(table.column_names) if name not in outputs])
    for name, spec in signature.outputs.items():
        table = table.append_column(name, as_column(outputs[name], column_type(spec)))
    return table


def _input(table: Any, name: str, spec: ArraySpec) -> Flat:
    names = list(table) if isinstance(table, Mapping) else table.column_names
    if names.count(name) != 1:
        raise CallError(
            f"the table needs one column named {name!r}; "
            f"its columns are {', '.join(map(repr, names)) or 'none'}"
        )
    try:
        return from_column(_flat(table[name], spec.dtype), name, spec)
    except RagcError as error:
        raise type(error)(f"column {name!r}: {error.cause}") from None


def _flat(column: Any, dtype: str) -> Flat:
    # Only Ray knows the shapes of its own tensors.
    if getattr(getattr(column, "type", None), "extension_name", "").startswith("ray.data."):
        chunks = getattr(column, "chunks", [column])
        column = list(chain.from_iterable(each.to_numpy(zero_copy_only=False) for each in chunks))
    if isinstance(column := _as_lists(column), list):
        # Python's floats would otherwise be rounded to float32.
        return from_nested(column, dtype if dtype == "float64" else None)
    return flat_of(column)


def _as_lists(column: Any) -> Any:
    """NumPy holds each level of lists but the last as an array of objects."""
    holds_objects = isinstance(column, np.ndarray) and column.dtype == object and column.ndim
    return list(map(_as_lists, column)) if holds_objects else column


def _as_numpy(array: Any) -> Any:
    """The way back from `_as_lists`."""
    array = wrap(RaggedStorage, flat_of(array))
    if isinstance(array, np.ndarray):
        return array
    return np.fromiter(map(_as_numpy, array), object, len(array))
