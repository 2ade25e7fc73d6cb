"""Between ragged arrays and dense ones with padding."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ragc import dtypes
from ragc.data.arguments import axis_position, integer
from ragc.errors import ArgumentError, ShapeError
from ragc.ir import primitives as prim
from ragc.ir.axes import relative_to, select
from ragc.ir.node import Axes, Axis, Node, axis_of
from ragc.ir.primitives import Failure, Operand
from ragc.limits import MAX_SIZE
from ragc.ops.alignment import Fitting, as_axis, fit
from ragc.ops.dispatch import Array, IndexTensor, operation
from ragc.ops.guards import axis_name, guarded, require_between
from ragc.ops.partitions import vector_of_integers
from ragc.ops.promotion import filler
from ragc.ops.tensor import Tensor

Length = int | Sequence[int | None] | None


@operation
def to_padded(x: Tensor, fill: Tensor | dtypes.Scalar = 0, length: Length = None) -> Array:
    """A dense array, with `fill` after the end of each row.

    Each ragged axis grows to its longest row, or to `length`: one size, or one for each of them.
    """
    ragged = [position for position, axis in enumerate(x.axes) if axis.over]
    if not ragged:
        return x
    wanted = length if isinstance(length, Sequence) else [length] * len(ragged)
    if len(wanted) != len(ragged):
        raise ArgumentError(f"length has {len(wanted)} entries for {len(ragged)} ragged axes")
    axes, guards = list(x.axes), []
    for position, size in zip(ragged, wanted, strict=True):
        axes[position], needed = _padded_axis(x.node, position, size)
        guards += needed
    # Whether an index along each ragged axis is inside its row. A row in the padding is empty.
    inside: dict[int, Operand] = {}
    for position in ragged:
        extent, over = x.axes[position]
        lengths = _read_padded(prim.as_node(extent), over, tuple(axes), inside)
        inside[position] = prim.apply("less", axes, prim.iota(axes, position), lengths)
    source, missing = prim.checked(x.node, *guards), filler(fill, x.node.dtype, "fill")
    return Tensor(_read_padded(source, range(x.ndim), tuple(axes), inside, missing).node)


def _padded_axis(source: Node, position: int, size: int | None) -> tuple[Axis, list[Node]]:
    lengths = prim.lengths(source.axes[position])
    if size is None:
        longest = prim.reduce("maximum", lengths.node, range(lengths.node.rank))
        return axis_of(prim.scalar("maximum", longest, 0)), []
    size = integer(size, "length")
    if not 0 <= size <= MAX_SIZE:
        raise ArgumentError(f"{size} is not a length")
    words = (f"{axis_name(source, position)} has length ", ", more than the padded ", "")
    return Axis(size), require_between(lengths, None, size, source.axes, Failure(ShapeError, words))


def _read_padded(
    source: Node,
    positions: Sequence[int],
    axes: Axes,
    inside: dict[int, Operand],
    fill: Operand | None = None,
) -> Operand:
    """`source`, whose axes lie at `positions` of the padded `axes`."""
    masks = [inside[position] for position in positions if position in inside]
    if not masks:
        return Operand(source, tuple(positions))
    mask = functools.reduce(lambda a, b: prim.apply("and", axes, a, b), masks)
    local = select(axes, positions)
    picks = [prim.iota(local, own) if p in inside else own for own, p in enumerate(positions)]
    local_mask = Operand(mask.node, relative_to(positions, mask.axis_map))
    return Operand(prim.gather(source, local, picks, local_mask, fill), tuple(positions))


@operation
def from_padded(padded: Tensor, lengths: IndexTensor) -> Array:
    """Row `i` is `padded[i, : lengths[i]]`."""
    room = prim.lengths(padded.axes[axis_position(1, padded.ndim)])
    sizes = fit(Fitting(vector_of_integers(lengths, "lengths"), [0], exact=[0]), padded.node)
    failure = Failure(ShapeError, ("length ", " is not between 0 and the padded ", ""))
    sizes = guarded(sizes, require_between(sizes, 0, room, padded.axes, failure))
    axes = (padded.axes[0], as_axis(sizes))
    return Tensor(prim.gather(padded.node, axes, [0, prim.iota(axes, 1)]))
