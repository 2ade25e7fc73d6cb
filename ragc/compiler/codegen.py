"""From a kernel or a script to TIR, and from TIR to machine code. Importing this loads TVM."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import tvm
from tvm import tirx as T

from ragc.compiler import nvcc
from ragc.compiler.relocation import image_of
from ragc.compiler.schedules import Schedule
from ragc.compiler.targets import Target
from ragc.kernels.kernel import Kernel
from ragc.lowering.cuda.entry import DevicePart
from ragc.lowering.cuda.source import cuda_source, digest_of
from ragc.lowering.entry import Part, entry_function
from ragc.lowering.function import Functions
from ragc.lowering.knobs import Choices, Knobs
from ragc.lowering.pool import pool_function
from ragc.lowering.recommender.lines import search_function
from ragc.lowering.recommender.rows import parse_function
from ragc.lowering.script import Script
from ragc.runtime.image import DeviceCode, Image
from ragc.scheduling.cpu import RULES as CPU_RULES
from ragc.scheduling.cuda.rules import RULES as CUDA_RULES
from ragc.scheduling.plain import PLAIN
from ragc.scheduling.rule import Declined, Rule

# Tried in order.
RULES = (*CPU_RULES, PLAIN)

_SYMBOL = "ragc_function"
# A kernel's settings are mostly asked for soon before or after its code.
_RECENT_KERNELS = 64


def rules_for(kernel: Kernel, target: Target) -> tuple[Rule, ...]:
    return CUDA_RULES if target.is_cuda and not kernel.on_host else RULES


def search_space(kernel: Kernel, target: Target) -> Mapping[str, Choices]:
    """The rules that take the kernel, and the values of their knobs. Each default is first."""
    answers = {
        rule.name: rule.choices(kernel, target.processor) for rule in rules_for(kernel, target)
    }
    return {name: answer for name, answer in answers.items() if not isinstance(answer, Declined)}


def settings(kernel: Kernel, target: Target, schedule: Schedule) -> Schedule:
    """The rule and the value of every knob that `schedule` comes to for this kernel."""
    rule, knobs, *_ = _lowered(kernel, target, schedule)
    return Schedule(rule.name, knobs.settings())


def choices(kernel: Kernel, target: Target, schedule: Schedule) -> Choices:
    """The values of the knobs that matter under `schedule`, as `search_space` gives them."""
    return _lowered(kernel, target, schedule)[1].choices()


def scheduled(kernel: Kernel, target: Target, schedule: Schedule) -> tuple[Rule, Functions]:
    rule, _, functions, _ = _lowered(kernel, target, schedule)
    return rule, functions


def declined(kernel: Kernel, target: Target, schedule: Schedule) -> Mapping[str, str]:
    """The reason of each rule that was asked before the one that took the kernel."""
    return _lowered(kernel, target, schedule)[-1]


@lru_cache(maxsize=_RECENT_KERNELS)
def _lowered(
    kernel: Kernel, target: Target, schedule: Schedule
) -> tuple[Rule, Knobs, Functions, Mapping[str, str]]:
    """A stored schedule may be from another release, so defaults replace what is not valid."""
    name, wanted = Schedule(target.rule) if target.rule else schedule
    reasons: dict[str, str] = {}
    for rule in sorted(rules_for(kernel, target), key=lambda rule: rule.name != name):
        knobs = Knobs(wanted if name in (None, rule.name) else ())
        functions = rule.schedule(kernel, target.processor, knobs)
        if not isinstance(functions, Declined):
            return rule, knobs, functions, reasons
        reasons[rule.name] = functions.reason
    raise AssertionError("the plain rule takes every kernel")


def entry_image(script: Script, target: Target) -> Image:
    # It is run once a call and can be long, so optimising it would cost more than it saves.
    return machine_code(
        entry_function(script, DevicePart if target.is_cuda else Part), target, optimisation=0
    )


def pool_image(target: Target) -> Image:
    return machine_code(pool_function(), target)


def search_image(target: Target) -> Image:
    return machine_code(search_function(), target)


def parser_image(target: Target) -> Image:
    return machine_code(parse_function(), target)


def machine_code(functions: Functions, target: Target, optimisation: int = 3) -> Image:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "function.o")
        generate(functions, target, optimisation).write_to_file(str(file), "o")
        image = image_of(file.read_bytes(), _SYMBOL)
    if not functions.device:
        return image
    source = cuda_source(functions.device)
    fatbin = nvcc.fatbin(source, target.architectures)
    kernels = tuple((function.name, function.shared_bytes) for function in functions.device)
    return image._replace(device=DeviceCode(fatbin, kernels, digest_of(source)))


def generate(functions: Functions, target: Target, optimisation: int = 3) -> tvm.runtime.Module:
    """LLVM's module, with none of TVM's lowering passes.

    Rules emit final loops and vectors. TVM's full pipeline would take most of the time to compile,
    move accumulators to the heap, and simplify float arithmetic as if NaN did not exist.
    """
    options = {"mtriple": target.triple, "mcpu": target.cpu, "opt-level": optimisation}
    llvm = tvm.target.Target({"kind": "llvm", "mattr": list(target.features), **options})
    module = T.transform.BindTarget(llvm.with_host(llvm))(functions.module(_SYMBOL))
    return tvm.get_global_func("target.build.llvm")(module, llvm)
