"""The processors that ragc compiles for."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import tvm
from tvm.target import codegen

from ragc.errors import ArgumentError
from ragc.scheduling.rule import Processor

_KIB = 1024
_AVX512 = Processor(64, 32, l2_cache=1024 * _KIB)
_AVX2 = Processor(32, 16, l2_cache=512 * _KIB)
_NEON = Processor(16, 32, l2_cache=1024 * _KIB)
_SSE = Processor(16, 16, l2_cache=256 * _KIB)


class Target(NamedTuple):
    name: str
    triple: str
    cpu: str
    processor: Processor

    def llvm(self, optimisation: int = 3) -> tvm.target.Target:
        options = {"mtriple": self.triple, "mcpu": self.cpu, "opt-level": optimisation}
        return tvm.target.Target({"kind": "llvm", **options})

    @property
    def runs_here(self) -> bool:
        same_family = self.triple.split("-")[0] == host().triple.split("-")[0]
        return same_family and self.processor.vector_bytes <= host().processor.vector_bytes


_NAMED = (
    Target("x86-64-v3", "x86_64-linux-gnu", "x86-64-v3", _AVX2),
    Target("x86-64-v4", "x86_64-linux-gnu", "x86-64-v4", _AVX512),
    Target("aarch64", "aarch64-linux-gnu", "generic", _NEON),
)


def resolve(target: str | Target | None) -> Target:
    if isinstance(target, Target):
        return target
    if target is None or target == "llvm":
        return host()
    for named in _NAMED:
        if named.name == target:
            return named
    names = ", ".join(named.name for named in _NAMED)
    raise ArgumentError(
        f"unknown target {target!r}; use llvm for this processor, or one of {names}"
    )


@cache
def host() -> Target:
    plain = Target("llvm", codegen.llvm_get_system_triple(), codegen.llvm_get_system_cpu(), _SSE)
    for processor, feature in ((_AVX512, "avx512vl"), (_AVX2, "avx2"), (_NEON, "neon")):
        if feature in codegen.llvm_get_cpu_features(plain.llvm()):
            return plain._replace(processor=processor)
    return plain
