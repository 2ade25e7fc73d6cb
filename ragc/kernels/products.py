"""Recognises a sum of products in a kernel's expressions."""

from __future__ import annotations

from typing import NamedTuple

from ragc.kernels.expr import ORDERED_SUM, Expr, Kind, unnested


class Product(NamedTuple):
    """`whole` sums `left * right` over the indices `summed`."""

    whole: Expr
    summed: tuple[Expr, ...]
    left: Expr
    right: Expr

    def swapped(self) -> Product:
        return self._replace(left=self.right, right=self.left)

    @property
    def rows(self) -> frozenset[Expr]:
        """The indices of the result that only `left` depends on."""
        return (self.whole.free & self.left.free) - self.right.free

    @property
    def columns(self) -> frozenset[Expr]:
        return self.swapped().rows


def as_product(expr: Expr) -> Product | None:
    summed, body = unnested(expr)
    is_sum = summed and expr.attr in ("add", ORDERED_SUM)
    if is_sum and body.kind is Kind.APPLY and body.attr == "multiply":
        return Product(expr, summed, *body.args)
    return None
