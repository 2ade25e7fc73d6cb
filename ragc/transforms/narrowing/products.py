"""Chooses the products to narrow: those of a layer, whose weights serve many rows.

The others gain little or would lose much: scores, which are never stored, short sums, and sums of
unknown length, such as a weight's gradient.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ragc.errors import at_site
from ragc.ir import primitives as prim
from ragc.ir.axes import relative_to, static_shape
from ragc.ir.node import Node, Op, make
from ragc.ir.primitives import Operand
from ragc.ir.traversal import ordered, retyped
from ragc.transforms.contractions import roles
from ragc.transforms.fusion.traits import Traits
from ragc.transforms.narrowing.bfloats import bfloat_product
from ragc.transforms.narrowing.factors import Factor
from ragc.transforms.narrowing.integers import MAX_DEPTH, integer_product
from ragc.transforms.operands import operands_of
from ragc.transforms.precision import is_float32_product

_PRODUCTS = {"bf16": bfloat_product, "int8": integer_product}
_MIN_DEPTH = 16
# The windows of a convolution are stored once they are narrow, each element for every tap.
_MAX_TAPS = 9


def narrow_products(roots: Sequence[Node], precision: str | None, dot: str | None) -> list[Node]:
    """`dot` is the target's function of words. Without one, rounded numbers stay float32."""
    if precision not in _PRODUCTS:
        return list(roots)
    order = ordered(roots)
    traits = Traits(order)
    new: dict[Node, Node] = {}
    for node in order:
        with at_site(node.site):
            operands = tuple(new[operand] for operand in node.operands)
            types = (retyped(old, new) for old in node.types)
            new[node] = make(node.op, operands, node.attrs, *types, body=node.body)
            if (weights := _side_of_weights(node, traits)) is not None:
                factors = _factors(new[node])
                new[node] = _PRODUCTS[precision](factors[1 - weights], factors[weights], dot)
    return [new[root] for root in roots]


def _side_of_weights(node: Node, traits: Traits) -> int | None:
    """Which operand they are, if the product is to be narrowed."""
    if node not in traits.products or node in traits.constant or not is_float32_product(node):
        return None
    parts, operands = roles(node), operands_of(node)
    depths = static_shape(parts.axes[node.rank :])
    if not depths or max(depths) < _MIN_DEPTH or math.prod(depths) > MAX_DEPTH:
        return None
    if any(each.axis_map.count(p) != 1 for each in operands for p in parts.summed):
        return None
    has_windows = any(each.node.op is Op.GATHER for each in operands)
    if has_windows and math.prod(depths) > max(depths) * _MAX_TAPS:
        return None
    for side, each in enumerate(operands):
        if each.node in traits.constant:
            return side
    if parts.shared:
        return None
    # Of two arguments, the one of fixed size, or else the one with the result's columns.
    return max((0, 1), key=lambda s: (bool(static_shape(operands[s].node.axes)), parts.own[s][-1]))


def _factors(product: Node) -> list[Factor]:
    """With the longest of the summed axes last."""
    axes, rank = prim.contraction_axes(product), product.rank
    sizes = static_shape(axes[rank:]) or ()
    order = [*range(rank), *sorted(range(rank, len(axes)), key=lambda p: sizes[p - rank])]
    return [
        Factor(Operand(node, relative_to(order, axis_map)), product.axes)
        for node, axis_map in operands_of(product)
    ]
