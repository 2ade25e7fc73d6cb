"""The instruction sets that code is built for, and which of them this processor has."""

from __future__ import annotations

from functools import cache

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from ragc.errors import ArgumentError

_AVX2 = ("AVX2", "FMA3", "F16C")

# What each needs, by NumPy's names. The best of a family comes first.
INSTRUCTION_SETS = {
    "x86-64-v4": (*_AVX2, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"),
    "x86-64-v3": _AVX2,
    "x86-64": ("SSE2",),
    "aarch64": ("ASIMD",),
}
# Those with one instruction more, which serves one precision.
EXTENDED_SETS = {
    "x86-64-v4+vnni": (*INSTRUCTION_SETS["x86-64-v4"], "AVX512VNNI"),
    "x86-64-v4+bf16": (*INSTRUCTION_SETS["x86-64-v4"], "AVX512BF16"),
    "aarch64+dotprod": (*INSTRUCTION_SETS["aarch64"], "ASIMDDP"),
}
BEST_FIRST = (*EXTENDED_SETS, *INSTRUCTION_SETS)


@cache
def runnable() -> tuple[str, ...]:
    """The instruction sets that run here, the best first, and then the extended ones."""
    known = INSTRUCTION_SETS | EXTENDED_SETS
    found = [name for name, needs in known.items() if all(map(__cpu_features__.get, needs))]
    if not found:
        raise ArgumentError("ragc runs on x86-64 and aarch64, and this processor is neither")
    return tuple(found)
