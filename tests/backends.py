"""Targets and views of the compiler's inside, for tests of the back end."""

import re

import ragc as rc
from ragc.compiler import codegen
from ragc.compiler.kernel_cache import compile_kernel
from ragc.compiler.pipeline import plan
from ragc.compiler.schedules import DEFAULT
from ragc.compiler.targets import host, resolve

NAMED = ("x86-64-v3", "x86-64-v4", "aarch64")


def runnable(name):
    """The target itself if this processor runs it, and otherwise its tiles in our instructions."""
    if name == "plain":
        return host()._replace(rule="plain")
    target = resolve(name)
    return target if target.runs_here else host()._replace(processor=target.processor)


def steps_of(output, target=None):
    """The steps of each call that store floats: not those for tables, sizes and guards."""
    steps = plan([output.node], resolve(target)).run.kernel_steps()
    return [step for step in steps if step.output.dtype.startswith("float")]


def kernels_of(output, target=None):
    return [compile_kernel(step.kernel, resolve(target)) for step in steps_of(output, target)]


def assembly_of(output, target=None):
    """That of each kernel which stores floats."""
    target = resolve(target)
    scheduled = [codegen.scheduled(s.kernel, target, DEFAULT) for s in steps_of(output, target)]
    return [codegen.generate(tir, target).inspect_source("asm") for _, tir in scheduled]


def blocks_of(assembly):
    """The runs of instructions between labels and jumps, for x86 or Arm."""
    return re.split(r"\.LBB\w+:|\t(?:j\w+|b\.\w+)\t", assembly)


def rules_of(output):
    return [kernel.rule for kernel in kernels_of(output)]


def sentences(*trailing, dtype="float32", name="x"):
    batch = rc.Dim("batch")
    return rc.input(name, [batch, rc.Dim("tokens", per=batch), *trailing], dtype)


def ragged(name, *trailing, depth=1, dtype="float32"):
    """An input whose batch and lengths are its own, as an argument's are under `jit`."""
    dims = [rc.Dim(f"{name}_batch")]
    for level in range(depth):
        dims.append(rc.Dim(f"{name}_length{level}", per=tuple(dims)))
    return rc.input(name, [*dims, *trailing], dtype)
