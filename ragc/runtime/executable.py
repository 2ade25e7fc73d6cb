"""A compiled program, called on flat buffers."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ragc.errors import OutOfMemoryError, RagcError
from ragc.limits import MAX_SIZE
from ragc.runtime.abi import RESULT_SLACK, Context, Status
from ragc.runtime.memory import Block, this_thread
from ragc.runtime.threads import thread_count

# Loads that are masked off still read element 0, so an empty buffer needs a real address too.
_NOTHING = np.zeros(8, np.int64)


class Guard(NamedTuple):
    """Makes the error from the value found, the value expected and a position of `rank` axes."""

    error: Callable[[int, int, Sequence[int]], RagcError]
    rank: int


class Interface(NamedTuple):
    """Where a program's values are in its frame."""

    cells: int
    slots: int
    # The cell of each argument, or None if the program does not read it.
    arguments: tuple[int | None, ...]
    # The cell and the dtype of each result.
    results: tuple[tuple[int, np.dtype], ...]
    guards: tuple[Guard, ...]


class Executable:
    """Runs a program in one native call. Several threads may call it at once.

    Arguments are sizes, and contiguous, aligned arrays that hold as much as the sizes imply.
    """

    def __init__(
        self,
        entry: Callable[[int, int], object],
        interface: Interface,
        constants: Mapping[int, np.ndarray],
    ) -> None:
        self._entry = entry
        self._interface = interface
        self._constants = constants
        self._result_cells = {cell for cell, _ in interface.results}
        self._frame = array("q", bytes(8 * interface.cells))
        for cell, constant in constants.items():
            self._frame[cell] = _cell_value(constant)

    def __call__(self, arguments: Sequence[np.ndarray | int]) -> list[np.ndarray]:
        interface = self._interface
        frame = self._frame[:]
        for cell, argument in zip(interface.arguments, arguments, strict=True):
            if cell is not None:
                frame[cell] = _cell_value(argument)
        workspace = this_thread.workspace
        workspace.begin(interface.slots, thread_count())
        try:
            self._entry(frame.buffer_info()[0], workspace.context_address)
        finally:
            blocks = {cell: Block(frame[cell + 1]) for cell in self._result_cells}
            workspace.end()
        if workspace.context[Context.STATUS] != Status.OK:
            raise self._error(workspace.context)
        return [
            blocks[cell].array(frame[cell], frame[cell + 2] - RESULT_SLACK, dtype)
            for cell, dtype in interface.results
        ]

    def _error(self, context: Sequence[int]) -> RagcError:
        first, found, expected, *position = context[Context.DETAILS : Context.COUNTERS]
        if context[Context.STATUS] == Status.OUT_OF_MEMORY:
            size = f"{'at least ' * (first >= MAX_SIZE)}{first:,} bytes ({first / 2**30:,.1f} GiB)"
            return OutOfMemoryError(f"a buffer of {size} does not fit in memory")
        guard = self._interface.guards[first]
        return guard.error(found, expected, position[: guard.rank])


def _cell_value(value: np.ndarray | int) -> int:
    if isinstance(value, np.ndarray):
        return (value if value.size else _NOTHING).ctypes.data
    return value
