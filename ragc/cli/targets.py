"""The options that say what code is for, and which of their targets runs here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ragc.device import driver
from ragc.errors import ArgumentError, DeviceError

if TYPE_CHECKING:
    from ragc.compiler.targets import Target

# The target that stands for this processor.
HOST = "llvm"

_TARGET = (
    "A processor: x86-64, x86-64-v3, x86-64-v4 or aarch64; for fewer bits, x86-64-v4+vnni, "
    "x86-64-v4+bf16 or aarch64+dotprod. Or a GPU: cuda, or an architecture such as sm_90. "
    "The default is this processor."
)
_PRECISION = (
    "float32, which is the default, or fp16, bf16 or int8 for the operands of matrix products."
)

TargetOption = Annotated[str | None, typer.Option("--target", metavar="T", help=_TARGET)]
TargetsOption = Annotated[
    list[str] | None, typer.Option("--target", metavar="T", help=f"{_TARGET} May be repeated.")
]
PrecisionOption = Annotated[str | None, typer.Option("--precision", metavar="P", help=_PRECISION)]


def best_here(names: Sequence[str] | None, precision: str | None = None) -> Target:
    """A GPU if one can run, or else the best processor. "cuda" is this card's architecture."""
    from ragc.compiler.targets import resolve, resolve_all

    targets = resolve_all([resolve(name, precision) for name in names or [HOST]])
    for target in targets:
        if target.runs_here:
            return target
    listed = ", ".join(names or ())
    if not targets[0].is_cuda:
        raise ArgumentError(f"this processor cannot run code compiled for {listed}")
    # This says what is missing if there is no card.
    found = driver.architecture_of(driver.default_ordinal())
    raise DeviceError(f"the card is an {found}, which cannot run code compiled for {listed}")
