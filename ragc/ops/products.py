"""Sums of products: matmul and einsum."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ragc.errors import ArgumentError, DTypeError, ShapeError
from ragc.ir import primitives as prim
from ragc.ir.axes import closure, relative_to, select
from ragc.ir.node import Axes, Node
from ragc.ir.primitives import Operand
from ragc.ops.alignment import Fitting, align
from ragc.ops.dispatch import Array, operation
from ragc.ops.promotion import common_dtype, converted, strong
from ragc.ops.tensor import Tensor

# A letter of einsum's, or a negative number for an axis under `...`, counted from the last.
Label = str | int

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def contracted(left: Operand, right: Operand, axes: Axes, kept: Sequence[int]) -> Node:
    """`left * right` over the axes at `kept`, in that order, and summed over their others."""
    used = closure(axes, left.axis_map + right.axis_map)
    order = [*kept, *(position for position in used if position not in kept)]
    left, right = (Operand(node, relative_to(order, places)) for node, places in (left, right))
    if len(order) == len(kept):
        return prim.map_("multiply", [left, right], select(axes, kept))
    return prim.contract(left, right, select(axes, kept))


@operation
def matmul(a: Tensor, b: Tensor) -> Array:
    """The matrix product over the last two axes, with NumPy's rules for vectors and batches."""
    if not a.ndim or not b.ndim:
        raise ShapeError("a scalar has no axis to multiply along; use * instead")
    batch = range(2 - max(a.ndim, b.ndim, 2), 0)
    rows: list[Label] = ["i"] * (a.ndim > 1)
    columns: list[Label] = ["j"] * (b.ndim > 1)
    terms = [[*range(2 - a.ndim, 0), *rows, "k"], [*range(2 - b.ndim, 0), "k", *columns]]
    return _summed([a, b], terms, [*batch, *rows, *columns], exact="k")


@operation
def einsum(subscripts: str, *operands: Tensor) -> Array:
    """NumPy's einsum. Three or more operands are multiplied from left to right."""
    if not isinstance(subscripts, str):
        raise DTypeError(f"subscripts must be a string, not {type(subscripts).__name__}")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    texts = given.split(",")
    if len(texts) != len(operands):
        raise ArgumentError(f"{subscripts!r} needs {len(texts)} operands, not {len(operands)}")
    terms = [_labels(text, operand.ndim) for text, operand in zip(texts, operands, strict=True)]
    labels = [label for term in terms for label in term]
    unnamed = len({label for label in labels if isinstance(label, int)})
    if not arrow:
        once = [label for label in labels if isinstance(label, str) and labels.count(label) == 1]
        wanted = "..." + "".join(sorted(once))
    if unnamed and "..." not in wanted:
        raise ArgumentError(f"the result of {subscripts!r} needs a '...' too")
    result = _labels(wanted, len(wanted.replace("...", "")) + unnamed)
    for label in result:
        if result.count(label) > 1 or label not in labels:
            raise ArgumentError(f"{label!r} must be once in the result, and in some operand")
    return _summed(operands, terms, result)


def _labels(text: str, rank: int) -> list[Label]:
    match = _TERM.fullmatch(text)
    if match is None:
        raise ArgumentError(f"{text!r} must be letters, with at most one '...'")
    before, dots, after = match.groups()
    unnamed = rank - len(before) - len(after)
    if unnamed < 0 or (unnamed and not dots):
        raise ShapeError(f"{text!r} does not describe an array of {rank} axes")
    return [*before, *range(-unnamed, 0), *after]


def _summed(
    tensors: Sequence[Tensor],
    terms: Sequence[Sequence[Label]],
    result: Sequence[Label],
    exact: Label | None = None,
) -> Tensor:
    """The axis labelled `exact` does not broadcast."""
    dtype = common_dtype(*(Tensor(strong(t)) if t.ndim else t for t in tensors))
    if dtype == "bool":
        raise DTypeError("bool values cannot be multiplied and summed; use astype() first")
    order = [*result, *_summed_labels(tensors, terms, result)]
    fittings = [
        Fitting(
            converted(tensor, dtype),
            [order.index(label) for label in term],
            exact=[own for own, label in enumerate(term) if label == exact],
        )
        for tensor, term in zip(tensors, terms, strict=True)
    ]
    axes, (product, *others) = align(fittings, len(order))
    if not others:
        summed = range(len(result), len(order))
        return Tensor(prim.reduce("add", prim.broadcast(product, axes), summed))
    while others:
        factor = others.pop(0)
        needed = {*range(len(result)), *(p for other in others for p in other.axis_map)}
        used = {*product.axis_map, *factor.axis_map}
        kept = closure(axes, needed & used if others else needed)
        product = Operand(contracted(product, factor, axes, kept), kept)
    return Tensor(product.node)


def _summed_labels(
    tensors: Sequence[Tensor], terms: Sequence[Sequence[Label]], result: Sequence[Label]
) -> list[Label]:
    """Each comes after the labels that its lengths depend on."""
    ordered: dict[Label, None] = {}
    axes = [
        (label, [term[position] for position in axis.over])
        for tensor, term in zip(tensors, terms, strict=True)
        for label, axis in zip(term, tensor.axes, strict=True)
    ]
    for label, _ in axes:
        needed = [each for other, over in axes if other == label for each in over]
        ordered.update(dict.fromkeys([*needed, label]))
    return [label for label in ordered if label not in result]
