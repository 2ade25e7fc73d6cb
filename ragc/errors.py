"""The errors a user can cause, and the place in the user's code that they point to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

import numpy as np

_LIBRARY_FOLDERS = tuple(os.path.dirname(file) + os.sep for file in (__file__, np.__file__))
_MODELS, _COMMANDS = (_LIBRARY_FOLDERS[0] + folder + os.sep for folder in ("models", "cli"))


class Site(NamedTuple):
    """A public operation, and the line of the user's code that called it."""

    operation: str
    file: str
    line: int

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"


current_site: ContextVar[Site | None] = ContextVar("current_site", default=None)


def caller_site(operation: str) -> Site:
    """The innermost line on the stack that is neither ragc's nor NumPy's.

    A command that loads one of ragc's own models has no such line, and gets the model's.
    """
    frame: FrameType = sys._getframe(1)
    in_model = None
    while frame.f_back and (file := frame.f_code.co_filename).startswith(_LIBRARY_FOLDERS):
        if in_model and file.startswith(_COMMANDS):
            return in_model
        if not in_model and file.startswith(_MODELS):
            in_model = Site(operation, file, frame.f_lineno)
        frame = frame.f_back
    return Site(operation, frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def at_site(site: Site | None) -> Iterator[None]:
    """Attributes the nodes made and the errors raised inside the block to `site`."""
    token = current_site.set(site)
    try:
        yield
    finally:
        current_site.reset(token)


def public_call(operation: str) -> AbstractContextManager[None]:
    """Attributes the block to the user's line, unless an outer call has claimed it."""
    return at_site(current_site.get() or caller_site(operation))


_first_row: ContextVar[int | None] = ContextVar("first_row", default=0)


@contextmanager
def rows_from(first: int | None) -> Iterator[None]:
    """Messages made in the block count rows from `first`, or with None leave the row out."""
    token = _first_row.set(first)
    try:
        yield
    finally:
        _first_row.reset(token)


def in_row(position: Sequence[int]) -> str:
    """How a message ends that points into an array."""
    if not position or (first := _first_row.get()) is None:
        return ""
    position = (first + position[0], *position[1:])
    return f", in row {position[0]}" + (f" at {tuple(position)}" if len(position) > 1 else "")


class RagcError(Exception):
    """Base of every error that bad input or a wrong program causes."""

    def __init__(self, cause: str, site: Site | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.site = site or current_site.get()

    def __str__(self) -> str:
        if self.site is None:
            return self.cause
        return f"{self.site.operation}: {self.cause} (at {self.site.location})"


class Failure(NamedTuple):
    """The error of a failed guard. The value found and the one expected go between `words`."""

    error: type[RagcError]
    words: tuple[str, str, str]
    advice: str = ""

    def message(self, found: int, expected: int, position: Sequence[int] = ()) -> str:
        before, between, after = self.words
        cause = f"{before}{found}{between}{expected}{after}{in_row(position)}"
        return f"{cause}; {self.advice}" if self.advice else cause


class ArgumentError(RagcError, ValueError):
    """An argument has a value that the function does not take."""


class ZeroStepError(ArgumentError, ZeroDivisionError):
    """A range has a step of zero."""


class ShapeError(RagcError, ValueError):
    """Sizes, lengths or offsets do not fit together."""


class AxisError(RagcError, ValueError, IndexError):
    """An axis does not exist."""


class BoundsError(RagcError, IndexError):
    """An index is out of range."""


class MismatchedKeyError(ShapeError, BoundsError):
    """A mask, or arrays of indices, whose shapes do not fit. NumPy raises an IndexError."""


class DTypeError(RagcError, TypeError):
    """A value is of the wrong kind or dtype."""


class RangeError(RagcError, OverflowError):
    """An integer does not fit its dtype."""


class CallError(RagcError, TypeError):
    """An argument is missing or unknown."""


class TracingError(RagcError, TypeError):
    """Python asked for the contents of a traced value."""


class OutOfMemoryError(RagcError, MemoryError):
    """A result or scratch buffer is larger than memory."""


class DeviceError(RagcError, RuntimeError):
    """There is no GPU that can run the code, or its driver has failed."""


class ToolchainError(RagcError, RuntimeError):
    """The compiler for a GPU is missing, or has failed."""


class ExchangeError(RagcError, BufferError):
    """An array cannot be handed to another library in the way that it asks for."""


class ModelError(RagcError, ValueError):
    """A model cannot be found or read, or is of an unsupported kind."""


class FileError(RagcError, OSError):
    """A file cannot be read or written."""


@contextmanager
def file_errors(verb: str, path: object) -> Iterator[None]:
    """Turns the system's errors in the block into "cannot `verb` `path`", with their reason."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"cannot {verb} {path}: {error.strerror or error}") from error


class MissingExtraError(RagcError, ImportError):
    """An optional dependency is not installed."""


class RetraceWarning(UserWarning):
    """A jitted function is traced again and again."""


class PrecisionWarning(UserWarning):
    """A target has no instructions for the precision that was asked for."""


class RecordsWarning(UserWarning):
    """A file of tuning records cannot be read."""
