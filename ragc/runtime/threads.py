"""How many threads a call uses, and the settings that TVM's pool needs for that."""

from __future__ import annotations

import os
from functools import cache

from ragc.errors import ArgumentError

MAX_THREADS = 1024

_pool_owner: int | None = None


def thread_count() -> int:
    global _pool_owner
    count = _configured_count()
    process = os.getpid()
    _pool_owner = _pool_owner or process
    # A forked child inherits the pool but not its threads, and would wait for them for ever.
    return count if _pool_owner == process else 1


@cache
def _configured_count() -> int:
    setting = os.environ.get("RAGC_NUM_THREADS", "").strip() or str(_usable_processors())
    if not setting.isdecimal() or not 1 <= int(setting) <= MAX_THREADS:
        raise ArgumentError(
            f"RAGC_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {setting!r}"
        )
    # Left alone, the pool takes half the processors and pins the calling thread to the first.
    os.environ["TVM_NUM_THREADS"] = str(int(setting))
    os.environ["TVM_BIND_THREADS"] = "0"
    return int(setting)


def _usable_processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
