"""The processors that ragc compiles for."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import tvm
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from tvm.target import codegen

from ragc.errors import ArgumentError
from ragc.scheduling.cpu import RULES as CPU_RULES
from ragc.scheduling.plain import PLAIN
from ragc.scheduling.rule import Processor, Rule

_KIB = 1024
_X86 = "x86_64-linux-gnu"


class Target(NamedTuple):
    name: str
    triple: str
    cpu: str
    processor: Processor
    # The instruction set that the code needs, by NumPy's name for it.
    needs: str | None = None
    # Tried in order.
    rules: tuple[Rule, ...] = (*CPU_RULES, PLAIN)

    def llvm(self, optimisation: int = 3) -> tvm.target.Target:
        options = {"mtriple": self.triple, "mcpu": self.cpu, "opt-level": optimisation}
        return tvm.target.Target({"kind": "llvm", **options})

    @property
    def runs_here(self) -> bool:
        return self.needs is None or bool(__cpu_features__.get(self.needs))


# The best of each family comes first.
_NAMED = (
    Target("x86-64-v4", _X86, "x86-64-v4", Processor(64, 32, 1024 * _KIB), "AVX512VL"),
    Target("x86-64-v3", _X86, "x86-64-v3", Processor(32, 16, 512 * _KIB), "AVX2"),
    Target("aarch64", "aarch64-linux-gnu", "generic", Processor(16, 32, 1024 * _KIB), "ASIMD"),
)
_BASELINE = Target("llvm", _X86, "generic", Processor(16, 16, 256 * _KIB))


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
    level = next((named for named in _NAMED if named.runs_here), _BASELINE)
    portable = level._replace(name="llvm", triple=codegen.llvm_get_system_triple())
    exact = portable._replace(cpu=codegen.llvm_get_system_cpu())
    # A virtual machine can hide instructions that its processor's name implies, or the reverse.
    return exact if _vector_sets(exact) == _vector_sets(portable) else portable


def _vector_sets(target: Target) -> set[str]:
    return {"avx", "avx2", "avx512vl", "sve"} & set(codegen.llvm_get_cpu_features(target.llvm()))
