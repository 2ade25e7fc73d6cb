"""What Linux says about this processor and this process."""

import os
import platform
import re
from pathlib import Path

MEGABYTE = 1e6


def cores() -> int:
    return len(os.sched_getaffinity(0))


def processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def resident_bytes() -> int:
    return _status("VmRSS")


def peak_bytes() -> int:
    """Unlike `ru_maxrss`, this does not start from the parent's size."""
    return _status("VmHWM")


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def _status(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])
