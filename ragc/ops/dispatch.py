"""The decorator that makes a function of traced values a public operation."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ragc.data.building import flat_of
from ragc.data.flat import Flat
from ragc.data.storage import RaggedStorage, wrap
from ragc.errors import CallError, RagcError, caller_site, current_site, public_call
from ragc.ops.operators import OPERATIONS
from ragc.ops.tensor import Tensor, as_tensor, is_python_scalar, is_traced, wanted_values

# What an operation gives: a tensor while tracing, and else a NumPy array or a `RaggedNDArray`.
Array = Any
# Marks data that must be integers, which lists with no number in them then are.
IndexTensor = Tensor
Operation = Callable[..., Array]
Runner = Callable[[dict[str, Any]], Any]


class _Eager:
    """The layer that can compile sets `runner`.

    It takes a function from named arguments to a tensor, the names that hold data, and those of
    them that hold a tuple of arrays. It gives that function for concrete arguments.
    """

    runner: Callable[[Runner, frozenset[str], frozenset[str]], Runner]


eager = _Eager()


def registered(function: Operation) -> Operation:
    """Makes public a function that only sorts its arguments out for other operations."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def public(*arguments: Any, **keywords: Any) -> Any:
        return function(**_by_name(function.__name__, signature, arguments, keywords))

    OPERATIONS[function.__name__] = public
    return public


def operation(function: Callable[..., Tensor]) -> Operation:
    """Traces `function` if any argument is traced, and otherwise compiles it once and runs it.

    Parameters whose annotation mentions `Tensor` are data, and arrive as tensors unless they are
    None or left at their default. All others are options, and each value of one compiles anew.
    Errors name the operation by the function's name, less any leading underscore.
    """
    name = function.__name__.lstrip("_")
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    data = frozenset(p.name for p in parameters if "Tensor" in str(p.annotation))
    variadic = frozenset(p.name for p in parameters if p.kind is p.VAR_POSITIONAL)
    integers = {p.name for p in parameters if "IndexTensor" in str(p.annotation)}
    optional = {p.name for p in parameters if p.default is None}

    def traced(arguments: dict[str, Any]) -> Tensor:
        bound = signature.bind_partial()
        with public_call(name):
            for key, value in arguments.items():
                if key in variadic:
                    value = tuple(map(as_tensor, value))
                elif key in data and not (value is None and key in optional):
                    value = as_tensor(value)
                bound.arguments[key] = value
            return function(*bound.args, **bound.kwargs)

    @functools.cache
    def runner() -> Runner:
        return eager.runner(traced, data, variadic)

    @functools.wraps(function)
    def public(*arguments: Any, **keywords: Any) -> Any:
        given = _by_name(name, signature, arguments, keywords)
        for key in given.keys() & integers:
            with public_call(name):
                value = given[key]
                given[key] = (
                    tuple(map(_as_integers, value)) if key in variadic else _as_integers(value)
                )
        if any(map(is_traced, given.values())) or _only_numbers_in_a_trace(given, data):
            return traced(given)
        try:
            return runner()(given)
        except RagcError as error:
            # The cached code remembers the line that first called it, and not this one.
            error.site = current_site.get() or caller_site(name)
            raise

    OPERATIONS[function.__name__] = public
    return public


def _by_name(
    name: str, signature: inspect.Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    try:
        return signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise CallError(str(error), caller_site(name)) from None


def _only_numbers_in_a_trace(given: dict[str, Any], data: frozenset[str]) -> bool:
    """Such a call is traced, so that a static size gives the dtype that a dynamic one does."""
    return wanted_values.get() is not None and all(
        is_python_scalar(given[key]) for key in data & given.keys()
    )


def _as_integers(value: Any) -> Any:
    if is_traced(value) or not isinstance(value, list | tuple | range | RaggedStorage):
        return value
    flat = flat_of(value)
    if not flat.buffer.size:
        flat = Flat(np.empty(0, np.int64), flat.extents)
    return wrap(RaggedStorage, flat)
