"""The records of a compiled program, and which of several can run here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ragc.device.driver import default_ordinal
from ragc.errors import DeviceError, Failure, Site
from ragc.runtime.buckets import Bucket
from ragc.runtime.cuda.abi import Placement
from ragc.runtime.cuda.residence import check_runs
from ragc.runtime.image import Image
from ragc.runtime.processors import BEST_FIRST, runnable


class Guard(NamedTuple):
    failure: Failure
    site: Site | None
    # How many axes the position of a failure has.
    rank: int


class Binary(NamedTuple):
    """A program's machine code for one instruction set."""

    target: str
    entry: Image
    # The same for all programs.
    pool: Image
    # Those of a bucket in their order, or for None those that a call starts with.
    kernels: Callable[[Bucket | str | None], Sequence[Image]]
    # Their names, by the numbers that the entry function gives them. Saved code has its own list.
    buckets: tuple[str, ...]

    @property
    def has_buckets(self) -> bool:
        """If not, every call runs the kernels that it starts with."""
        return bool(self.buckets)


@dataclass(frozen=True)
class Tables:
    """Kernels that have all been compiled, by the name of their bucket."""

    images: Mapping[str | None, Sequence[Image]]

    def __call__(self, bucket: Bucket | str | None) -> Sequence[Image]:
        return self.images[str(bucket) if bucket and len(self.images) > 1 else None]


class Interface(NamedTuple):
    """Where a program's values are in its frame."""

    cells: int
    slots: int
    # The cell of each argument, or None if the program does not read it.
    arguments: tuple[int | None, ...]
    # The cell and the dtype of each result.
    results: tuple[tuple[int, np.dtype], ...]
    guards: tuple[Guard, ...]
    # Only for a GPU.
    placement: Placement | None = None

    @property
    def allocated_results(self) -> set[int]:
        """Their cells. Any other result is written over the donated argument whose cell it has."""
        return {cell for cell, _ in self.results}.difference(self.arguments)


class Compiled(Protocol):
    @property
    def binary(self) -> Binary: ...

    @property
    def interface(self) -> Interface: ...


class Routine(NamedTuple):
    """A program for one target, apart from the arrays that it reads."""

    binary: Binary
    interface: Interface
    # The number of the value that each of these cells points to.
    constants: Mapping[int, int]

    def built(self) -> Routine:
        """The same, with nothing left to compile."""
        binary = self.binary
        tables = Tables({bucket: binary.kernels(bucket) for bucket in (None, *binary.buckets)})
        return self._replace(binary=binary._replace(kernels=tables))


def obstacle(code: Compiled) -> str | None:
    """Why it cannot run here, or None if it can. For a GPU's code this asks the driver."""
    if placement := code.interface.placement:
        try:
            check_runs(placement, default_ordinal())
        except DeviceError as error:
            return error.cause
    elif code.binary.target not in runnable():
        return cannot_run(code.binary.target)
    return None


def best_of(routines: Sequence[Routine]) -> Routine:
    """The one for a GPU, or else for the best instruction set, that runs here, or the first."""
    for routine in routines:
        if routine.interface.placement and len(routines) > 1 and not obstacle(routine):
            return routine
    by_target = {routine.binary.target: routine for routine in routines}
    usable = (name for name in BEST_FIRST if name in by_target and name in runnable())
    return next(map(by_target.__getitem__, usable), routines[0])


def cannot_run(target: str) -> str:
    return f"this processor cannot run code compiled for {target}"
