"""Stores a product's matrix in panels, as the target's tiles read it, where that is done once.

That is so for a constant, and for a matrix that every step of a loop multiplies by. A wide matrix
whose columns are streamed is packed in each call, since every block of queries reads it all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ragc.ir import primitives as prim
from ragc.ir.axes import is_ragged, static_shape
from ragc.ir.functions import DOTS
from ragc.ir.node import UNKNOWNS, Node, Op, make
from ragc.ir.primitives import Operand
from ragc.ir.traversal import ordered, rewrite
from ragc.ir.variables import FreeVariables
from ragc.transforms.contractions import roles
from ragc.transforms.fusion.scores import folds_of, is_reduced_away
from ragc.transforms.operands import operands_of

# Keys this many elements apart lie on different pages, and in the same sets of a cache.
_FAR = 1024


def pack_weights(roots: Sequence[Node], panel_width: Callable[[str, int], int]) -> list[Node]:
    """`panel_width` takes a dtype and the number of columns."""
    return rewrite(roots, _Packing(ordered(roots), panel_width).rule)


class _Packing:
    def __init__(self, order: Sequence[Node], panel_width: Callable[[str, int], int]) -> None:
        self.panel_width = panel_width
        self.varying: set[Node] = set()
        self.loops = FreeVariables([Op.INDEX])
        folds = folds_of(order)
        # The operands whose columns are reduced as soon as they are computed.
        self.keys = {
            operand
            for node in order
            if node.op is Op.CONTRACT
            and node.attrs.function not in DOTS
            and {fold.positions for fold in folds[node]} == {(node.rank - 1,)}
            and is_reduced_away(roles(node), folds[node])
            for operand in operands_of(node)
        }

    def rule(self, node: Node) -> Node:
        if node.op in UNKNOWNS or not self.varying.isdisjoint(node.dependencies()):
            if node.op is Op.CONTRACT:
                left, right = (self._operand(node, operand) for operand in operands_of(node))
                node = prim.contract(left, right, node.axes, node.dtype, node.attrs.function)
            self.varying.add(node)
        return node

    def _operand(self, product: Node, operand: Operand) -> Operand:
        parts, columns, (weights, axis_map) = roles(product), product.rank - 1, operand
        is_own = parts.is_matrix_product and any(columns in own for own in parts.own)
        if not is_own or not isinstance(extent := product.axes[columns].extent, int):
            return operand
        # A panel holds the summed axes in their order, and then the columns.
        rank_of: dict[int | None, float] = {p: p for p in parts.summed}
        rank_of[columns] = math.inf
        ranks = [rank_of.get(position, 0) for position in axis_map]
        width = self.panel_width(product.dtype, extent)
        # Keys are read one at a time, which is fastest where each is a panel of its own.
        is_streamed = operand in self.keys
        packed = self._packed(product, weights, ranks, 1 if is_streamed else width)
        is_far_apart = extent >= _FAR and axis_map[-1:] == (columns,) and weights.rank == 2
        if packed is weights and is_streamed and is_far_apart and static_shape(weights.axes):
            packed = _unpacked(weights, [0, 1], width)
        return Operand(packed, axis_map)

    def _packed(self, product: Node, weights: Node, ranks: Sequence[float], width: int) -> Node:
        """`weights`, read from panels if they are reused, or are checked or looked up in such."""
        if ranks.count(math.inf) != 1 or sum(map(bool, ranks)) < 2:
            return weights
        is_outside = self.loops[weights] < self.loops[product] and static_shape(weights.axes)
        if is_outside or (weights not in self.varying and not is_ragged(weights.axes)):
            return _unpacked(weights, sorted(range(weights.rank), key=ranks.__getitem__), width)
        if weights.op not in (Op.CHECK, Op.GATHER):
            return weights
        source, *others = weights.operands
        along = weights.attrs if weights.op is Op.CHECK else weights.attrs.along
        packed = self._packed(product, source, [0 if p is None else ranks[p] for p in along], width)
        return make(weights.op, (packed, *others), weights.attrs, weights.type)


def _unpacked(weights: Node, order: list[int], width: int) -> Node:
    """The same values as `weights`, read from a packed copy."""
    axes = weights.axes
    column = prim.iota(axes, order[-1])
    panel, lane = (prim.apply(f, axes, column, width) for f in ("floor_divide", "remainder"))
    return prim.gather(prim.pack(weights, order, width), axes, [panel, *order[:-1], lane])
