"""What a scheduling rule is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ragc.kernels.kernel import Kernel
from ragc.lowering.function import Functions


class Processor(NamedTuple):
    """What tiles follow from. The cache is one core's, in bytes."""

    vector_bytes: int
    vector_registers: int
    l2_cache: int

    @property
    def lanes(self) -> int:
        """The float32 elements in a vector."""
        return self.vector_bytes // 4


class Declined(NamedTuple):
    reason: str


class Rule(NamedTuple):
    """Matches kernels by their structure. Its knobs change the speed, and results by rounding."""

    name: str
    default_knobs: Callable[[Processor], Any]
    schedule: Callable[[Kernel, Processor, Any], Functions | Declined]
