"""From TIR to machine code."""

from __future__ import annotations

import tvm
from tvm import tirx as T


def generate(module: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
    """Runs only the passes that make TIR callable.

    Rules emit final loops and vectors. TVM's full pipeline would take most of the time to compile,
    move accumulators to the heap, and simplify float arithmetic as if NaN did not exist.
    """
    passes = T.transform
    for lower in (
        passes.BindTarget(target.with_host(target)),
        passes.MakePackedAPI(),
        passes.LowerTVMBuiltin(),
    ):
        module = lower(module)
    return tvm.get_global_func("target.build.llvm")(module, target)
