"""Compiled kernels, found by their content: equal work is compiled once, wherever it stands."""

from __future__ import annotations

import itertools
from functools import lru_cache
from typing import NamedTuple

import tvm

from ragc.compiler.codegen import generate
from ragc.compiler.targets import Target
from ragc.kernels.kernel import Kernel
from ragc.scheduling.rule import Declined

# Programs keep the kernels that they use, so this bounds only those that none does.
_MAX_KERNELS = 2048

_serials = itertools.count()


class CompiledKernel(NamedTuple):
    symbol: str
    rule: str
    library: tvm.runtime.Module


@lru_cache(maxsize=_MAX_KERNELS)
def compile_kernel(kernel: Kernel, target: Target) -> CompiledKernel:
    """Schedules the kernel by the first of the target's rules that takes it."""
    reasons = []
    for rule in target.rules:
        functions = rule.schedule(kernel, target.processor, rule.default_knobs(target.processor))
        if not isinstance(functions, Declined):
            symbol = f"ragc_{rule.name}_{next(_serials)}"
            library = generate(functions.module(symbol), target.llvm())
            return CompiledKernel(symbol, rule.name, library)
        reasons.append(f"{rule.name}: {functions.reason}")
    raise AssertionError(f"no rule takes the kernel ({'; '.join(reasons)})")
