"""Rounds the operands of float32 matrix products to a narrower dtype. The sums stay float32.

The rounding goes under reshapes, transposes and slices, next to the work that makes the value.
Fusion then joins it to that work, and a product's kernel has only narrow loads.

Scores are left as they are. They are never stored, and a rule that streams them can round them
before they are normalised.
"""

from __future__ import annotations

from collections.abc import Sequence

from ragc.errors import at_site
from ragc.ir import primitives as prim
from ragc.ir.axes import closure
from ragc.ir.node import Node, Op, make
from ragc.ir.traversal import ordered, retyped
from ragc.transforms.contractions import roles
from ragc.transforms.fusion.traits import Traits
from ragc.transforms.operands import is_map, is_view

_OPERAND_DTYPES = {"fp16": "float16"}


def round_products(roots: Sequence[Node], precision: str | None) -> list[Node]:
    if precision not in _OPERAND_DTYPES:
        return list(roots)
    dtype, order = _OPERAND_DTYPES[precision], ordered(roots)
    rounding = _Rounding(order, roots)
    full: dict[Node, Node] = {}
    narrow: dict[Node, Node] = {}
    for node in order:
        with at_site(node.site):
            factors = rounding.factors.get(node, ())
            operands = tuple((narrow if each in factors else full)[each] for each in node.operands)
            types = (retyped(old, full) for old in node.types)
            new = full[node] = make(node.op, operands, node.attrs, *types, body=node.body)
            if node in rounding.views:
                narrow[node] = _viewing(narrow[node.operands[0]], new)
            elif node in rounding.rounded:
                narrow[node] = _rounded(new, dtype)
    return [full[root] for root in roots]


class _Rounding:
    """Finds where to round."""

    def __init__(self, order: Sequence[Node], roots: Sequence[Node]) -> None:
        self._traits = traits = Traits(order)
        self.factors = {
            node: set(node.operands) - traits.pairwise - traits.score_sized
            for node in order
            if is_float32_product(node)
        }
        # What is in memory as float32 whatever the products read.
        self._unrounded = set(roots)
        for node in reversed(order):
            read = set(node.operands) - self.factors.get(node, set())
            if not is_view(node) or node in self._unrounded:
                self._unrounded.update(read)

        # The values that a product needs narrow, and those of them that view another such.
        self.rounded = set[Node]().union(*self.factors.values())
        self.views: set[Node] = set()
        for node in reversed(order):
            if node in self.rounded and is_view(node) and not self._is_rounded_once_picked(node):
                self.views.add(node)
                self.rounded.add(node.operands[0])

    def _is_rounded_once_picked(self, view: Node) -> bool:
        """Whether it may take a few vectors from a large array, which would be copied whole.

        Other gathers, such as windows and lookups of matrices, can be far larger than their source.
        """
        if view.op is not Op.GATHER:
            return False
        source, *indices = view.operands
        is_lookup = not self._traits.by_position.intersection(indices)
        takes_vectors = source.rank - view.attrs.along.count(None) <= 1
        if not (view.rank < source.rank or (is_lookup and takes_vectors)):
            return False
        while is_view(source) and source not in self._unrounded:
            source = source.operands[0]
        is_computed = source.op in (Op.MAP, Op.REDUCE, Op.CONTRACT)
        is_free = source in self._traits.constant or (is_computed and source not in self._unrounded)
        return not is_free


def is_float32_product(node: Node) -> bool:
    """A sum over another function of two arrays, such as a squared distance, has no factors."""
    if node.op is not Op.CONTRACT or node.dtype != "float32":
        return False
    parts = roles(node)
    own = {*parts.own[0], *parts.own[1]}
    return parts.is_matrix_product and not any(
        own <= set(closure(parts.axes, axis_map)) for axis_map in node.attrs.axis_maps
    )


def _viewing(source: Node, view: Node) -> Node:
    """`view`, of a source that has another dtype."""
    _, *others = view.operands
    if view.op is Op.GATHER and view.attrs.masked:
        others[-1] = prim.cast(others[-1], source.dtype)
    return make(view.op, (source, *others), view.attrs, view.type._replace(dtype=source.dtype))


def _rounded(node: Node, dtype: str) -> Node:
    if is_map(node, "cast") and (source := node.operands[0]).dtype == dtype:
        return prim.broadcast(prim.Operand(source, node.attrs.axis_maps[0]), node.axes)
    return prim.cast(node, dtype)
