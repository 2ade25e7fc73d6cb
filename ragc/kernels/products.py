"""Recognises a sum of products in a kernel's expressions."""

from __future__ import annotations

from typing import NamedTuple

from ragc.kernels.expr import Expr, Kind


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
    summed, body = [], expr
    while body.kind is Kind.REDUCE and body.attr == "add":
        summed.append(body.args[0])
        body = body.args[1]
    if summed and body.kind is Kind.APPLY and body.attr == "multiply":
        return Product(expr, tuple(summed), *body.args)
    return None
