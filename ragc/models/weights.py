"""Turns the tensors of a safetensors file into float32 parameters."""

from __future__ import annotations

import numpy as np
from safetensors import SafetensorError, safe_open

import ragc as rc
from ragc.errors import ModelError
from ragc.models.families import Family
from ragc.models.files import ModelFiles

_FILENAME = "model.safetensors"
_FLOATS = ("BF16", "F16", "F32", "F64")


class Weights:
    """Reads only the tensors that are asked for, so a task's head costs nothing."""

    def __init__(self, files: ModelFiles, family: Family) -> None:
        self._family = family
        self._origin = f"{files.name}: {_FILENAME}"
        path = files.require(_FILENAME)
        try:
            # Tensors are copied either way, and a mapping would hold each in memory twice.
            self._file = safe_open(path, framework="numpy", backend="pread")
        except (OSError, SafetensorError) as error:
            advice = "copy or download it again, or in a Git clone run `git lfs pull`"
            raise ModelError(f"{self._origin} cannot be read: {error}; {advice}") from error
        self._keys = {_plain_name(key, family): key for key in self._file.offset_keys()}

    def parameter(self, name: str, *shape: int) -> rc.Tensor:
        """`name` is BERT's. The parameter takes the name that the family has for it."""
        name = self._family.name(name)
        if name not in self._keys:
            raise ModelError(f"{self._origin} has no tensor {name}")
        key = self._keys[name]
        stored = self._file.get_slice(key)
        if (found := tuple(stored.get_shape())) != shape:
            raise ModelError(f"{self._origin}: {key} has shape {found}; config.json needs {shape}")
        if stored.get_dtype() not in _FLOATS:
            raise ModelError(f"{self._origin}: {key} is {stored.get_dtype()}, not a float tensor")
        if stored.get_dtype() == "BF16":
            # It gives NumPy the type that safetensors asks for, and is slow to import.
            import ml_dtypes  # noqa: F401

        values = self._file.get_tensor(key).astype(np.float32)
        values.flags.writeable = False  # so that the parameter need not copy it again
        return rc.parameter(name, values)


def _plain_name(key: str, family: Family) -> str:
    """Drops the prefix of a model saved with a head, and renames TensorFlow's layer norm."""
    name = key.removeprefix(family.prefix)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
