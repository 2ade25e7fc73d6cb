"""The memory of a call: results for the caller to keep, and scratch for the next call too."""

from __future__ import annotations

import mmap
import os
import threading
from array import array

import numpy as np
import tvm_ffi

from ragc.runtime import abi
from ragc.runtime.abi import Context

# Linux grants requests that it cannot back and kills the process later, so refuse them here.
PHYSICAL_MEMORY = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
# A thread that holds more scratch than this after a call gives it back.
MAX_IDLE_SCRATCH = 2**30

_CACHE_LINE = 64


def address_of(buffer: np.ndarray) -> int:
    return buffer.ctypes.data


def aligned_bytes(size: int, alignment: int = _CACHE_LINE, offset: int = 0) -> np.ndarray:
    """`size` bytes that start `offset` past a multiple of `alignment`."""
    block = np.empty(size + alignment, np.uint8)
    start = (offset - address_of(block)) % alignment
    return block[start : start + size]


class Workspace(threading.local):
    """One thread's context and scratch slots. All the programs that it runs share them."""

    def __init__(self) -> None:
        self.context = array("q", bytes(8 * Context.SIZE))
        self.context_address = self.context.buffer_info()[0]
        self.results: dict[int, np.ndarray] = {}
        self.release_scratch()

    def release_scratch(self) -> None:
        self.slots: dict[int, np.ndarray] = {}
        self.slot_table = array("q")
        self.scratch_bytes = 0

    def begin(self, slots: int, threads: int) -> None:
        if len(self.slot_table) < 2 * slots:
            # No size fits in -1, so even an empty buffer gets an address.
            self.slot_table.extend([0, -1] * (slots - len(self.slot_table) // 2))
            self.context[Context.SLOTS] = self.slot_table.buffer_info()[0]
        self.context[Context.THREADS] = threads
        self.context[Context.STATUS] = abi.Status.OK

    def end(self) -> dict[int, np.ndarray]:
        results, self.results = self.results, {}
        if self.scratch_bytes > MAX_IDLE_SCRATCH:
            self.release_scratch()
        return results

    def allocate_result(self, number: int, size: int) -> int:
        if size < mmap.PAGESIZE:
            self.results[number] = np.empty(size, np.uint8)
        elif (block := self._allocate(size, _CACHE_LINE)) is not None:
            self.results[number] = block
        else:
            return 0
        return address_of(self.results[number])

    def grow_slot(self, number: int, size: int) -> int:
        self.slot_table[2 * number + 1] = -1
        self.scratch_bytes -= len(self.slots.pop(number, b""))
        # Headroom spares slowly rising sizes a new buffer each. Slots start at different places
        # in a page, or equal indices in them would compete for the same cache sets.
        headroom = min(size // 8, MAX_IDLE_SCRATCH // 8) + _CACHE_LINE
        block = self._allocate(size + headroom, mmap.PAGESIZE, 5 * _CACHE_LINE * number)
        if block is None:
            return 0
        self.slots[number] = block
        self.scratch_bytes += len(block)
        self.slot_table[2 * number : 2 * number + 2] = array("q", [address_of(block), len(block)])
        return address_of(block)

    def _allocate(self, size: int, alignment: int, offset: int = 0) -> np.ndarray | None:
        if size + self.scratch_bytes + sum(map(len, self.results.values())) > PHYSICAL_MEMORY:
            return None
        try:
            return aligned_bytes(size, alignment, offset)
        except MemoryError:
            return None


workspace = Workspace()

tvm_ffi.register_global_func(abi.ALLOCATE_RESULT, workspace.allocate_result, override=True)
tvm_ffi.register_global_func(abi.GROW_SLOT, workspace.grow_slot, override=True)
