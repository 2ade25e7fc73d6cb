"""`x[key]`, with integers, slices, None, `...` and one array of indices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ragc.data.arguments import integer
from ragc.errors import ArgumentError, BoundsError, DTypeError, public_call
from ragc.ir import primitives as prim
from ragc.ir.node import Node
from ragc.ir.primitives import Operand
from ragc.limits import MAX_SIZE
from ragc.ops.alignment import as_axis
from ragc.ops.dispatch import Array, IndexTensor, operation, registered
from ragc.ops.gathering import from_start, take
from ragc.ops.promotion import as_index
from ragc.ops.shapes import expand_dims
from ragc.ops.tensor import Tensor

# A key's form: None, `...`, _PICK, or for a slice whether it has a start and a stop, and its step.
Entry = Any
_PICK = "pick"


@registered
def index(x: Any, key: Any) -> Any:
    """Passes the key's numbers as data, so that `x[:, i]` compiles once for every `i`."""
    form: list[Entry] = []
    numbers: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if entry is None or entry is Ellipsis:
            form.append(entry)
        elif isinstance(entry, slice):
            with public_call("index"):
                step = 1 if entry.step is None else _clamped(integer(entry.step, "a step"))
            form.append((entry.start is not None, entry.stop is not None, step))
            numbers += [_clamped(bound) for bound in (entry.start, entry.stop) if bound is not None]
        else:
            form.append(_PICK)
            numbers.append(entry)
    return _index(x, tuple(form), *numbers)


def _clamped(bound: Any) -> Any:
    return max(-MAX_SIZE, min(bound, MAX_SIZE)) if isinstance(bound, int) else bound


@operation
def _index(x: Tensor, form: tuple[Entry, ...], *numbers: IndexTensor) -> Array:
    consumed = sum(entry is not None and entry is not Ellipsis for entry in form)
    if consumed > x.ndim:
        raise BoundsError(f"{consumed} indices are too many for an array of {x.ndim} axes")
    if form.count(Ellipsis) > 1:
        raise BoundsError("an index can have only one '...'")
    _check_arrays(form, numbers)
    skipped, position, remaining = x.ndim - consumed, 0, iter(numbers)
    for entry in form:
        if entry is Ellipsis:
            position += skipped
        elif entry == _PICK:
            indices = next(remaining)
            x, position = take(x, indices, position), position + indices.ndim
        elif entry is None:
            x, position = expand_dims(x, position), position + 1
        else:
            has_start, has_stop, step = entry
            start, stop = _bound(has_start, remaining), _bound(has_stop, remaining)
            x, position = Tensor(_sliced(x.node, position, start, stop, step)), position + 1
    return x


def _check_arrays(form: tuple[Entry, ...], numbers: tuple[Tensor, ...]) -> None:
    """Refuses the keys for which NumPy would pair indices up or move axes to the front."""
    arrays = sum(number.ndim > 0 for number in numbers)
    picks = [place for place, entry in enumerate(form) if entry == _PICK]
    if arrays > 1 or (arrays and picks and picks[-1] - picks[0] >= len(picks)):
        raise ArgumentError(
            "an index can hold one array, with any integers next to it; "
            "index in steps, or use rc.take_along_axis"
        )


def _bound(present: bool, numbers: Iterator[Tensor]) -> Operand | None:
    if not present:
        return None
    number = next(numbers)
    if number.ndim:
        raise DTypeError("the bounds of a slice must be scalars")
    return Operand(as_index(number, "the bounds of a slice"))


def _sliced(
    source: Node, position: int, start: Operand | None, stop: Operand | None, step: int
) -> Node:
    """Python's slice of each row along one axis."""
    if step == 0:
        raise ArgumentError("the step of a slice cannot be 0")
    if start is None and stop is None and step == 1:
        return source
    outer, length = source.axes[:position], prim.lengths(source.axes[position])

    def apply(function: str, *operands: Operand | int) -> Operand:
        return prim.apply(function, outer, *operands)

    low = Operand(prim.const(0 if step > 0 else -1))
    high = apply("add", length, low)

    def clamped(bound: Operand | None, default: Operand) -> Operand:
        if bound is None:
            return default
        return apply("minimum", apply("maximum", from_start(bound, length, outer), low), high)

    if step > 0:
        first = clamped(start, low)
        span = apply("subtract", clamped(stop, high), first)
    else:
        first = clamped(start, high)
        span = apply("subtract", first, clamped(stop, low))
    count = apply("floor_divide", apply("add", apply("maximum", span, 0), abs(step) - 1), abs(step))
    axes = (*outer, as_axis(count))
    travelled = prim.apply("multiply", axes, prim.iota(axes, position), step)
    return prim.gather(source, axes, [*range(position), prim.apply("add", axes, first, travelled)])
