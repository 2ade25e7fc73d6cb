"""Owns what generated code allocates: results for the caller, and scratch for later calls too."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
from array import array

import numpy as np

from ragc.runtime.abi import COUNTER_SPACING, Context, Status
from ragc.runtime.threads import MAX_THREADS

# Linux grants requests that it cannot back and kills the process later, so they are refused first.
PHYSICAL_MEMORY = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
# A thread that holds more scratch than this after a call gives it back.
MAX_IDLE_SCRATCH = 2**30

_free = ctypes.PyDLL(None).free
_free.argtypes, _free.restype = [ctypes.c_void_p], None


class Block:
    """Memory from `malloc`, which is freed with the last array that views it."""

    __slots__ = ("__array_interface__", "_allocation")
    _free = _free

    def __init__(self, allocation: int) -> None:
        self._allocation = allocation

    def array(self, address: int, size: int, dtype: np.dtype) -> np.ndarray:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (size // dtype.itemsize,),
            "typestr": dtype.str,
        }
        return np.asarray(self)

    def __del__(self) -> None:
        self._free(self._allocation)


class Workspace:
    """One thread's context and scratch slots. All the programs that it runs share them."""

    _free = _free

    def __init__(self) -> None:
        self.context = array("q", bytes(8 * (Context.COUNTERS + COUNTER_SPACING * MAX_THREADS)))
        self.context_address = self.context.buffer_info()[0]
        self._slots = array("q")

    @property
    def scratch_bytes(self) -> int:
        return sum(self._slots[1::2])

    def begin(self, slots: int, threads: int) -> None:
        context = self.context
        self._slots.extend([0] * (2 * slots - len(self._slots)))
        context[Context.SLOTS] = self._slots.buffer_info()[0]
        context[Context.THREADS] = threads
        context[Context.MEMORY_LEFT] = PHYSICAL_MEMORY - self.scratch_bytes
        context[Context.STATUS] = Status.OK

    def end(self) -> None:
        if self.scratch_bytes > MAX_IDLE_SCRATCH:
            self.release_scratch()

    def release_scratch(self) -> None:
        allocations = self._slots[::2]
        del self._slots[:]
        for allocation in allocations:
            self._free(allocation)

    __del__ = release_scratch


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.workspace = Workspace()


this_thread = _PerThread()
