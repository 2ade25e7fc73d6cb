"""Reads a model's JSON files, with errors that name the file and the setting."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn

from ragc.errors import ModelError
from ragc.models.files import ModelFiles


def read_json(files: ModelFiles, filename: str) -> Any:
    path = files.require(filename)
    try:
        return parse_json(files.name, filename, path.read_bytes())
    except OSError as error:
        raise ModelError(f"{files.name}: cannot read {filename}: {error}") from error


def parse_json(model: str, filename: str, text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{model}: cannot read {filename}: {error}") from error


@dataclass(frozen=True)
class Settings:
    """One JSON object. A setting that is null counts as absent."""

    origin: str
    values: dict[str, Any]

    @classmethod
    def of(cls, origin: str, values: object) -> Settings:
        if not isinstance(values, dict):
            raise ModelError(f"{origin}: expected a JSON object, not {type(values).__name__}")
        return cls(origin, {key: value for key, value in values.items() if value is not None})

    @classmethod
    def read(cls, files: ModelFiles, filename: str, *, optional: bool = False) -> Settings:
        absent = optional and files.find(filename) is None
        return cls.of(f"{files.name}: {filename}", {} if absent else read_json(files, filename))

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def size(self, key: str, default: int | None = None) -> int:
        value = self._get(key, default)
        if type(value) is not int or value <= 0:
            self.refuse(key, "expected a positive integer")
        return value

    def index(self, key: str, size: int, default: int) -> int:
        value = self._get(key, default)
        if type(value) is not int or not 0 <= value < size:
            self.refuse(key, f"expected an integer from 0 to {size - 1}")
        return value

    def number(self, key: str, default: float) -> float:
        value = self._get(key, default)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            self.refuse(key, "expected a number of at least 0")
        return float(value)

    def flag(self, key: str) -> bool:
        return bool(self.choice(key, (False, True), default=False))

    def choice(self, key: str, supported: Collection[Any], default: Any = None) -> Any:
        value = self._get(key, default)
        if value not in list(supported):
            self.refuse(key, f"expected {' or '.join(map(json.dumps, supported))}")
        return value

    def only(self, key: str, supported: object) -> None:
        """Refuses a setting that is present with any but the one supported value."""
        self.choice(key, [supported], default=supported)

    def forbid(self, key: str, reason: str) -> None:
        """Refuses a setting that is switched on."""
        if self.values.get(key):
            self.refuse(key, reason)

    def refuse(self, key: str, reason: str) -> NoReturn:
        value = json.dumps(self.values.get(key), ensure_ascii=False)
        raise ModelError(f"{self.origin}: {key} = {value} is not supported: {reason}")

    def _get(self, key: str, default: Any) -> Any:
        value = self.values.get(key, default)
        if value is None:
            raise ModelError(f"{self.origin}: {key} is missing")
        return value
