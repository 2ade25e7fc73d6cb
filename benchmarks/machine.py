"""What Linux says about this processor and this process."""

import ctypes
import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_M_MMAP_THRESHOLD = -3
# The fields of /proc/cpuinfo on x86, and then on Arm.
_NUMBERS = (
    ("cpu family", "family"),
    ("model", "model"),
    ("CPU implementer", "implementer"),
    ("CPU part", "part"),
)
_EXTENSIONS = {
    "AVX2": {"avx2"},
    "AVX-512": {"avx512f"},
    "NEON": {"asimd"},
    "VNNI": {"avx512_vnni", "avx_vnni"},
    "dot products": {"asimddp"},
    "bf16": {"avx512_bf16", "bf16"},
    "AMX": {"amx_tile"},
}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def description() -> str:
    """A virtual machine may give many generations one name, which the numbers tell apart."""
    fields = _cpu_fields()
    numbers = ", ".join(f"{label} {fields[key]}" for key, label in _NUMBERS if key in fields)
    instructions = ", ".join(extensions()) or platform.machine()
    name = fields.get("model name", platform.machine())
    return f"{cores()} core{'s' * (cores() > 1)} of {name} ({numbers}; {instructions})"


def extensions() -> list[str]:
    """The processor's instructions that matter here."""
    fields = _cpu_fields()
    flags = set(fields.get("flags", fields.get("Features", "")).split())
    return [name for name, some in _EXTENSIONS.items() if flags & some]


def _cpu_fields() -> dict[str, str]:
    return dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))


def resident_bytes() -> int:
    return _status("VmRSS")


def peak_bytes() -> int:
    """Unlike `ru_maxrss`, this does not start from the parent's size."""
    return _status("VmHWM")


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def added_bytes(call: Callable[[], object]) -> int:
    """Calls from a new thread, with no scratch or freed memory of earlier calls to reuse.

    The process allocates more slowly from then on.
    """
    allocator = ctypes.CDLL(None)
    allocator.mallopt(_M_MMAP_THRESHOLD, 2**16)
    allocator.malloc_trim(0)
    reset_peak()
    at_rest = resident_bytes()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(call).result()
    return peak_bytes() - at_rest


def _status(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])
