"""Operations called straight on data: each is compiled once, kept, and run."""

from __future__ import annotations

from typing import Any

import numpy as np

from ragc.api.array import RaggedNDArray
from ragc.api.specializing import Specializer
from ragc.data.building import flat_of
from ragc.data.storage import wrap
from ragc.ops.dispatch import Runner


class EagerOperation:
    def __init__(self, traced: Runner, data: frozenset[str], variadic: frozenset[str]) -> None:
        self._data = data
        self._variadic = variadic
        self._specializer = Specializer(traced)

    def __call__(self, arguments: dict[str, Any]) -> Any:
        data, options = {}, {}
        for name, value in arguments.items():
            if name in self._variadic:
                data[name] = tuple(map(_as_array, value))
            elif name in self._data:
                data[name] = _as_array(value)
            else:
                options[name] = value.tolist() if isinstance(value, np.ndarray) else value
        return self._specializer(data, options)


def _as_array(value: Any) -> Any:
    """To an operation a list is one array, and not a container of several."""
    if value is None or isinstance(value, RaggedNDArray | np.ndarray | np.generic | int | float):
        return value
    return wrap(RaggedNDArray, flat_of(value))
