"""What fusion needs to know of each node, found in one pass from the leaves up."""

from __future__ import annotations

from collections.abc import Sequence

from ragc import dtypes
from ragc.ir.axes import is_ragged
from ragc.ir.functions import DOTS
from ragc.ir.node import UNKNOWNS, Node, Op
from ragc.ir.variables import FreeVariables
from ragc.transforms.contractions import roles
from ragc.transforms.fusion.recomputing import recomputed
from ragc.transforms.fusion.scores import Fold, are_scores, folds_of, joint_folds, made_for_scores


class Traits:
    def __init__(self, order: Sequence[Node]) -> None:
        # Known when compiling.
        self.constant: set[Node] = set()
        # The indices of the loops that a node is computed in.
        self.loops = FreeVariables([Op.INDEX])
        # Arithmetic on indices and lengths, which loads no data.
        self.positional: set[Node] = set()
        # Elementwise work on an index, with or without data.
        self.by_position: set[Node] = set()
        # Much larger than what they are made from, as attention's scores are.
        self.pairwise: set[Node] = set()
        # Matrix products that are worth storing.
        self.products: set[Node] = set()
        # Those, and the elementwise work that can be done as their tiles are stored.
        self.epilogues: set[Node] = set()

        read_as_a_whole = {
            operand
            for node in order
            for operand in node.operands
            if node.op is not Op.MAP or node.rank > operand.rank
        }
        folds = folds_of(order)
        for node in order:
            if node.op not in UNKNOWNS and self.constant.issuperset(node.dependencies()):
                self.constant.add(node)
            follows = node.op in (Op.MAP, Op.CHECK) and self.by_position & set(node.operands)
            if node.op is Op.IOTA or follows:
                self.by_position.add(node)
            if node.op in (Op.IOTA, Op.CONST, Op.DIM):
                self.positional.add(node)
            elif node.op is Op.CONTRACT:
                self._add_contraction(node, folds[node])
            elif node.op in (Op.MAP, Op.CHECK):
                same_rank = {operand for operand in node.operands if operand.rank == node.rank}
                if node.dtype not in dtypes.FLOATS and self.positional.issuperset(node.operands):
                    self.positional.add(node)
                if not self.pairwise.isdisjoint(same_rank):
                    self.pairwise.add(node)
                elif not self.epilogues.isdisjoint(same_rank - read_as_a_whole):
                    self.epilogues.add(node)
        # As large as pairwise values, and elementwise, as a bias by position is.
        self.score_sized = made_for_scores(order, self.pairwise)
        # Several reductions of pairwise values taken together, which can share their scores.
        self.joint_folds = joint_folds(order, self.pairwise)
        # How many kernels may each compute a value that they share.
        self.recomputed = recomputed(order)
        self.epilogues -= self.recomputed.keys()

    def _add_contraction(self, node: Node, folds: set[Fold]) -> None:
        parts = roles(node)
        if not parts.is_matrix_product or not self.pairwise.isdisjoint(node.operands):
            return
        has_constant = any(o.axes and o in self.constant for o in node.operands)
        has_weights = not all(is_ragged(operand.axes) for operand in node.operands)
        is_bias = not has_weights and any(map(self._is_looked_up_by_pair, node.operands))
        # Only a stored product's rule has the instructions for words.
        may_stream = node.attrs.function not in DOTS
        if may_stream and (is_bias or are_scores(parts, folds, has_constant)):
            self.pairwise.add(node)
        else:
            self.products.add(node)
            self.epilogues.add(node)

    def _is_looked_up_by_pair(self, node: Node) -> bool:
        """Whether two positions pick it from a table, as they do a vector for their distance."""
        if node.op is Op.CHECK:
            return self._is_looked_up_by_pair(node.operands[0])
        if node.op is not Op.GATHER or is_ragged(node.operands[0].axes):
            return False
        indices = self.by_position.intersection(node.operands[1:])
        return any(sum(bool(axis.over) for axis in index.axes) > 1 for index in indices)

    def is_free(self, node: Node) -> bool:
        """Whether computing the node costs no more than loading it."""
        if node.op is Op.MAP:
            return node.attrs.function in ("copy", "reinterpret") or node in self.positional
        return node.op in (Op.CONST, Op.IOTA, Op.CHECK, Op.GATHER)
