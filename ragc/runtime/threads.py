"""The process's one thread pool, and how many of its threads a call uses."""

from __future__ import annotations

import ctypes
import math
import os

from ragc.errors import ArgumentError
from ragc.runtime.abi import POOL_BYTES
from ragc.runtime.image import Image, Loaded
from ragc.runtime.quotas import processor_quota, ray_quota

MAX_THREADS = 1024

_state = ctypes.create_string_buffer(POOL_BYTES)
_code: list[Loaded] = []
# Workers use both while the interpreter shuts down, so neither is ever freed.
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_state, _code)))
# A forked child has none of the workers, and starts its own.
os.register_at_fork(after_in_child=lambda: ctypes.memset(_state, 0, POOL_BYTES))


def provide_pool(image: Image) -> None:
    """The first program to be loaded brings the code that serves all."""
    if not _code:
        _code.append(Loaded(image))


def pool_addresses() -> tuple[int, int]:
    """What a context holds at `LAUNCH` and `POOL`."""
    return _code[0].address, ctypes.addressof(_state)


def thread_count() -> int:
    """`RAGC_NUM_THREADS`, or as many as the calling thread's affinity and the quotas allow."""
    setting = os.environ.get("RAGC_NUM_THREADS", "").strip()
    if not setting:
        limits = len(os.sched_getaffinity(0)), processor_quota(), ray_quota(), MAX_THREADS
        return math.ceil(min(limits))
    if not setting.isdecimal() or not 1 <= int(setting) <= MAX_THREADS:
        raise ArgumentError(
            f"RAGC_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {setting!r}"
        )
    return int(setting)
