"""A compiled graph, called with arrays by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ragc.data.arguments import check_names
from ragc.data.extents import Extent, ragged_extent
from ragc.data.flat import Flat
from ragc.data.storage import RaggedStorage, wrap
from ragc.errors import CallError, RagcError, caller_site
from ragc.runtime.binding import bound_dims, converted
from ragc.runtime.signature import Signature

Entry = Callable[[Sequence[np.ndarray | int]], list[np.ndarray]]


class Module:
    """Native code for one graph, which serves every batch size and all lengths."""

    def __init__(
        self, signature: Signature, executable: Entry, ragged_class: type[RaggedStorage]
    ) -> None:
        self.signature = signature
        self._executable = executable
        self._ragged_class = ragged_class

    def __call__(self, /, *unnamed: object, **inputs: Any) -> dict[str, Any]:
        declared = self.signature.inputs
        try:
            if unnamed:
                raise CallError(f"inputs are passed by name: {', '.join(declared)}")
            if inputs.keys() != declared.keys():
                check_names(inputs, declared, "input")
            flats = [
                converted(name, inputs[name], spec.dtype, len(spec.axes))
                for name, spec in declared.items()
            ]
            return dict(zip(self.signature.outputs, run_flat(self, flats), strict=True))
        except RagcError as error:
            error.site = error.site or caller_site("module")
            raise

    def __repr__(self) -> str:
        return f"Module{self.signature}"


def run_flat(module: Module, inputs: Sequence[Flat]) -> list[Any]:
    """The outputs in order, from inputs in order that have the right dtypes and ranks."""
    outputs = module.signature.outputs.values()
    dims = bound_dims(module.signature, inputs)
    buffers = module._executable([*dims, *[flat.buffer for flat in inputs]])
    named, computed = len(dims), buffers[len(outputs) :]
    results = []
    for spec, buffer in zip(outputs, buffers, strict=False):
        extents = []
        for size, dim, over in spec.axes:
            if dim is None or dim < named:
                extents.append(Extent(size if dim is None else dims[dim], over))
            else:
                lengths = computed[dim - named]
                extents.append(ragged_extent(lengths, over) if over else Extent(lengths.item()))
        results.append(wrap(module._ragged_class, Flat(buffer, tuple(extents))))
    return results
