"""Scaled dot-product attention: two contractions and a softmax, which the compiler streams."""

from __future__ import annotations

from typing import Any

from ragc.dtypes import working_dtype
from ragc.errors import ShapeError
from ragc.ir import primitives as prim
from ragc.ir.node import Axis
from ragc.ops.alignment import Fitting, align
from ragc.ops.dispatch import Array, operation
from ragc.ops.elementwise import maximum, where
from ragc.ops.normalization import softmax
from ragc.ops.products import contracted
from ragc.ops.promotion import converted, filler, float_dtype
from ragc.ops.tensor import Tensor

_BATCH, _HEAD, _QUERY, _KEY, _WIDTH, _VALUE_WIDTH = range(6)


@operation
def attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool = False, scale: Tensor | None = None
) -> Array:
    """`softmax(q k * scale) v` for each row and head. Each is `(batch, length, heads, width)`.

    `scale` defaults to `width ** -0.5`. With `causal`, query `i` sees keys 0 to `i`.
    A query with no key gives zeros.
    """
    for name, tensor in zip("qkv", (q, k, v), strict=True):
        if tensor.ndim != 4:
            raise ShapeError(
                f"{name} must be (batch, length, heads, width), not {tensor.ndim} axes"
            )
    dtype = float_dtype(q, k, v)
    wide = working_dtype(dtype)
    # All three are compared first, so that no check stands between the steps below.
    axes, (queries, keys, values) = align(
        [
            Fitting(converted(q, wide), (_BATCH, _QUERY, _HEAD, _WIDTH), exact=(1, 3)),
            Fitting(converted(k, wide), (_BATCH, _KEY, _HEAD, _WIDTH), exact=(1, 3)),
            Fitting(converted(v, wide), (_BATCH, _KEY, _HEAD, _VALUE_WIDTH), exact=(1, 3)),
        ],
        6,
    )
    factor = filler(_default_scale(axes[_WIDTH]) if scale is None else scale, wide, "scale")
    scores = Tensor(contracted(queries, keys, axes, (_BATCH, _HEAD, _QUERY, _KEY)))
    scores = scores * Tensor(factor.node)
    if causal:
        places = [prim.iota(axes, _KEY), prim.iota(axes, _QUERY)]
        scores = where(Tensor(prim.map_("less_equal", places, scores.axes)), scores, float("-inf"))
    weights = prim.whole(softmax(scores, _KEY).node)
    result = contracted(weights, values, axes, (_BATCH, _QUERY, _HEAD, _VALUE_WIDTH))
    return Tensor(prim.cast(result, dtype))


def _default_scale(width: Axis) -> Any:
    if width.over:
        raise ShapeError("the width is ragged, so scale= must be given")
    if isinstance(width.extent, int):
        return max(width.extent, 1) ** -0.5
    return maximum(Tensor(width.extent, weak=True), 1) ** -0.5
