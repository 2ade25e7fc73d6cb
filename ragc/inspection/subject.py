"""A module's code for one target, as its description gives it. This needs no compiler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from ragc.compiler.schedules import Schedule
from ragc.compiler.targets import resolve
from ragc.errors import ArgumentError, ModelError
from ragc.kernels.kernel import Form, Kernel
from ragc.kernels.outline import Run, decoded
from ragc.runtime.module import Module, executable_of
from ragc.runtime.processors import EXTENDED_SETS, runnable


class Choice(NamedTuple):
    """A kernel's rule with all its knobs, and the buckets that run it so."""

    schedule: Schedule
    is_tuned: bool
    buckets: tuple[str, ...]
    # Whether it serves every bucket that is not tuned. A GPU's defaults can differ by bucket.
    is_only_default: bool


class Entry(NamedTuple):
    """A kernel, with all its uses."""

    number: int
    record: Kernel
    runs: list[Run]
    choices: list[Choice]
    # The reason of each rule that was asked before one that took it.
    declined: Mapping[str, str]

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(str(choice.schedule.rule) for choice in self.choices))

    @property
    def place(self) -> str:
        """Where it runs, in a program for a GPU."""
        if self.record.form is Form.FETCH:
            return "wait"
        return "host" if self.record.on_host else "device"


def _named(module: Module, target: str) -> str:
    """For this processor, a module with fewer bits may have an extended instruction set."""
    extended = (name for name in EXTENDED_SETS if name in module.targets and name in runnable())
    name = resolve(target).name
    return next(extended, name) if target == "llvm" else name


class Subject:
    def __init__(self, module: Module, target: str | None = None) -> None:
        self.module = module
        self.target = _named(module, target) if target else module.target
        self.executable = executable_of(module, self.target)
        self.on_gpu = self.executable.interface.placement is not None
        description = module.description
        try:
            self.graph: str = description["graph"]
            program = description["targets"][self.target]
            self.outline = decoded(program["outline"])
            kernels = zip(self.outline.kernels, program["kernels"], strict=True)
            self.kernels = [
                Entry(number, record, [], _choices(each["schedules"]), _declined(each["schedules"]))
                for number, (record, each) in enumerate(kernels)
            ]
        except KeyError as missing:
            raise ModelError(
                f"the module's description has no {missing}; inspect the graph that it came from"
            ) from None
        for run in self.outline.runs:
            self.kernels[run.kernel].runs.append(run)

    def kernel(self, number: int) -> Entry:
        if number not in range(len(self.kernels)):
            raise ArgumentError(
                f"there is no kernel {number}; they are numbered 0 to {len(self.kernels) - 1}"
            )
        return self.kernels[number]


def _declined(schedules: Mapping[str, Any]) -> dict[str, str]:
    return {rule: why for each in schedules.values() for rule, why in each["declined"].items()}


def _choices(schedules: Mapping[str, Any]) -> list[Choice]:
    """The untuned ones come first."""
    buckets = defaultdict(list)
    for bucket, each in schedules.items():
        schedule = Schedule(each["rule"], tuple(each["knobs"].items()))
        buckets[schedule, each["tuned"]].append(bucket)
    defaults = [key for key in buckets if not key[1]]
    choices = (Choice(*key, tuple(names), defaults == [key]) for key, names in buckets.items())
    return sorted(choices, key=lambda choice: choice.is_tuned)
