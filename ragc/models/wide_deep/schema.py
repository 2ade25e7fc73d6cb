"""What recommender rows hold: the names of their fields, and how many ids each has."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral

from ragc.data.arguments import path_of
from ragc.errors import ModelError
from ragc.models.settings import Settings, parse_json


@dataclass(frozen=True)
class Schema:
    """Fields are in the order of a row. A field of size n has the ids from 0 to n - 1."""

    labels: Sequence[str]
    dense: Sequence[str] = ()
    categorical: Mapping[str, int] = field(default_factory=dict)
    multi_hot: Mapping[str, int] = field(default_factory=dict)
    sparse_dim: int = 0

    def __post_init__(self) -> None:
        _check_names("labels", self.labels)
        _check_names("dense", self.dense)
        _check_sizes("categorical", self.categorical)
        _check_sizes("multi_hot", self.multi_hot)
        _check_size("sparse_dim", self.sparse_dim, least=0)
        if not self.labels:
            raise ModelError("labels must have at least one name")
        if not (self.dense or self.categorical or self.multi_hot or self.sparse_dim):
            raise ModelError(
                "there is no feature: give dense, categorical, multi_hot or sparse_dim"
            )

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Schema:
        """From a JSON object with the same keys, of which only `labels` is required."""
        try:
            text = path_of(path).read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read the schema: {error}") from None
        values = Settings.of(str(path), parse_json(str(path), "the schema", text)).values
        keys = [each.name for each in fields(cls)]
        if unknown := [key for key in values if key not in keys]:
            raise ModelError(f"{path}: unknown key {unknown[0]!r}; the keys are {', '.join(keys)}")
        try:
            return cls(**{"labels": [], **values})
        except ModelError as error:
            raise ModelError(f"{path}: {error.cause}") from None


def _check_names(key: str, names: object) -> None:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ModelError(f"{key} must be a list of names, not {names!r}")
    if len(set(names)) < len(names):
        raise ModelError(f"{key} has a name twice: {', '.join(names)}")


def _check_sizes(key: str, sizes: object) -> None:
    if not isinstance(sizes, Mapping):
        raise ModelError(f"{key} must map each field's name to its number of ids, not {sizes!r}")
    for name, size in sizes.items():
        _check_size(f"the size of {key} field {name!r}", size, least=1)


def _check_size(what: str, size: object, least: int) -> None:
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < least:
        raise ModelError(f"{what} must be an integer of at least {least}, not {size!r}")
