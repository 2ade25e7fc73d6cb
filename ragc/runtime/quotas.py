"""What this process's control groups, as in a container, or Ray allow it. No limit is infinity."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path


@cache
def processor_quota(root: Path = Path("/")) -> float:
    """The seconds of processor time that it may use in a second."""
    quotas = [
        _numbers(group / "cpu.max")
        or _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for group in _groups(root, "cpu")
    ]
    return min((pair[0] / pair[1] for pair in quotas if len(pair) == 2), default=math.inf)


def ray_quota() -> float:
    """The processors of the task or the actor that a worker of Ray's is running, at least one."""
    # A user's own `ray.py` has no such part.
    ray = sys.modules.get("ray") if "ray.runtime_context" in sys.modules else None
    if not ray or not ray.is_initialized():
        return math.inf
    context = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE:
        return math.inf
    return max(1.0, float(context.get_assigned_resources().get("CPU", 0)))


@cache
def memory_quota(root: Path = Path("/")) -> float:
    """In bytes."""
    names = "memory.max", "memory.limit_in_bytes"
    limits = (_numbers(group / name) for group in _groups(root, "memory") for name in names)
    return min((limit[0] for limit in limits if limit), default=math.inf)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Its own and those above. A container may see its own as the top, under another path."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, own = root / "sys/fs/cgroup" / (controllers and controller), Path(path.lstrip("/"))
            yield from (top / group for group in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """Without `max` and -1, which stand for no limit."""
    return [int(word) for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
