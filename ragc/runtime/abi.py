"""What generated code and the runtime agree on.

The entry function takes the addresses of two int64 arrays. The *frame* belongs to one call, and
has a cell for each value of the program: a dimension's size, or a buffer's address. The *context*
belongs to the calling thread. The entry function returns once it is done or `STATUS` is set.
"""

from __future__ import annotations

from enum import IntEnum

from ragc.limits import MAX_AXES


class Context(IntEnum):
    """Positions in the context."""

    THREADS = 0
    # The address of the scratch slots, as pairs of an address and a size in bytes.
    SLOTS = 1
    STATUS = 2
    # After a failed guard: its number, the value found, the one expected, then the position.
    # After a failed allocation: the number of bytes.
    DETAILS = 3
    # Threads count here to claim tasks, so it lies a cache line from what they only read.
    NEXT_TASK = DETAILS + 3 + MAX_AXES
    SIZE = NEXT_TASK + 1


class Status(IntEnum):
    OK = 0
    GUARD_FAILED = 1
    OUT_OF_MEMORY = 2


ENTRY = "ragc_entry"

# The runtime's functions of (number, bytes). They return an address, or 0 for no memory.
ALLOCATE_RESULT = "ragc.allocate_result"
GROW_SLOT = "ragc.grow_slot"
