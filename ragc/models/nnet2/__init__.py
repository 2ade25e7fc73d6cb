"""Kaldi's nnet2 acoustic models, on ragged batches of utterances."""

from __future__ import annotations

import os

from ragc.data.arguments import path_of
from ragc.errors import DTypeError, ModelError
from ragc.models.nnet2.network import Network
from ragc.models.nnet2.stored import read_model

__all__ = ["Network", "load", "parse"]


def load(path: str | os.PathLike[str], target: str | None = None) -> Network:
    """The network in a raw or `.mdl` file, text or binary. Code is built when first called."""
    file = path_of(path)
    try:
        data = file.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    return parse(data, os.fspath(path), target)


def parse(data: bytes, name: str = "the model", target: str | None = None) -> Network:
    """As `load`, from the bytes of a file. Errors call it `name`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise DTypeError(f"expected the bytes of a model, not a {type(data).__name__}")
    try:
        return Network(read_model(bytes(data)), target)
    except ModelError as error:
        raise ModelError(f"cannot read {name}: {error.cause}") from None
