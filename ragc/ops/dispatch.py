"""The decorator that makes a function of traced values a public operation."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ragc.errors import CallError, RagcError, caller_site, current_site, public_call
from ragc.ops.operators import OPERATIONS
from ragc.ops.tensor import Tensor, as_tensor

# What an operation gives: a tensor while tracing, and else a NumPy array or a `RaggedNDArray`.
Array = Any
Operation = Callable[..., Array]
Runner = Callable[[dict[str, Any]], Any]
Function = TypeVar("Function", bound=Operation)


class _Eager:
    """The layer that can compile sets `runner`.

    It takes a function from named arguments to a tensor, the names that hold data, and those of
    them that hold a tuple of arrays. It gives that function for concrete arguments.
    """

    runner: Callable[[Runner, frozenset[str], frozenset[str]], Runner]


eager = _Eager()


def registered(function: Function) -> Function:
    """Lets operators and methods find `function` by its name."""
    OPERATIONS[function.__name__] = function
    return function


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
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise CallError(str(error), caller_site(name)) from None
        if any(map(_is_traced, bound.arguments.values())):
            return traced(bound.arguments)
        try:
            return runner()(bound.arguments)
        except RagcError as error:
            # The cached code remembers the line that first called it, and not this one.
            error.site = current_site.get() or caller_site(name)
            raise

    return registered(public)


def _is_traced(value: object) -> bool:
    if isinstance(value, tuple | list):
        return any(isinstance(item, Tensor) for item in value)
    return isinstance(value, Tensor)
