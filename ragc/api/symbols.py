"""The leaves of a symbolic graph: dimensions, inputs and parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ragc import dtypes
from ragc.data.arguments import integer
from ragc.data.building import flat_of
from ragc.data.flat import frozen
from ragc.errors import ArgumentError, DTypeError, ShapeError, public_call
from ragc.ir import primitives as prim
from ragc.ir.node import Axes, Axis, Symbol
from ragc.limits import MAX_SIZE
from ragc.ops.tensor import Tensor, constant


class Dim(Tensor):
    """A size that each call supplies, or with `per` a length for each index of other dimensions.

    It is also the traced value of that size.
    """

    __hash__ = object.__hash__

    def __init__(self, name: str, per: Dim | Sequence[Dim] | None = None) -> None:
        with public_call("Dim"):
            given = () if per is None else per if isinstance(per, Sequence) else (per,)
            if not all(isinstance(dim, Dim) for dim in given):
                raise DTypeError("per must be a Dim, or a tuple of them")
            self.name = _checked_name(name)
            outer = {id(dim): dim for each in given for dim in (*each.per, each)}
            self.per: tuple[Dim, ...] = tuple(outer.values())
            super().__init__(prim.dim(Symbol(name), _axes(self.per)), weak=not self.per)

    def __repr__(self) -> str:
        per = f", per=({', '.join(dim.name for dim in self.per)})" if self.per else ""
        return f"Dim({self.name!r}{per})"


def input(name: str, shape: Sequence[Dim | int], dtype: Any = "float32") -> Tensor:
    """An array that each call supplies."""
    with public_call("input"):
        if not isinstance(shape, Sequence):
            raise DTypeError("a shape is a list of sizes and of rc.Dim")
        return Tensor(prim.input_(Symbol(_checked_name(name)), dtypes.name_of(dtype), _axes(shape)))


def parameter(name: str, value: Any) -> Tensor:
    """A dense or ragged array that is known when compiling.

    It is copied, unless the array that owns its memory is read-only. That must stay so.
    """
    with public_call("parameter"):
        return Tensor(constant(_checked_name(name), frozen(flat_of(value))))


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"a name must be a string that is not empty, not {name!r}")
    return name


def _axes(shape: Sequence[Dim | int]) -> Axes:
    axes: list[Axis] = []
    for entry in shape:
        if isinstance(entry, Dim):
            over = tuple(_position_of(outer, entry, axes) for outer in entry.per)
            if list(over) != sorted(over):
                raise ShapeError(f"the dimensions of {entry!r} must come in that order")
            axes.append(Axis(entry.node, over))
        elif entry is None or isinstance(entry, Tensor):
            raise DTypeError("an axis that varies is declared with rc.Dim")
        elif 0 <= (size := integer(entry, "a size")) <= MAX_SIZE:
            axes.append(Axis(size))
        else:
            raise ArgumentError(f"{size} is not a size")
    return tuple(axes)


def _position_of(outer: Dim, inner: Dim, axes: Sequence[Axis]) -> int:
    found = [position for position, axis in enumerate(axes) if axis.extent is outer.node]
    if len(found) != 1:
        raise ShapeError(
            f"{inner.name!r} varies with {outer.name!r}, which must come before it, once"
        )
    return found[0]
