"""What runs inside a contender's process."""

import time
from statistics import median
from typing import Any, NamedTuple

from benchmarks.isolation import require_no_pytorch
from benchmarks.machine import added_bytes, cores, peak_bytes
from benchmarks.training.workloads import WORKLOADS

_TIMED_SECONDS = 3


class Turn(NamedTuple):
    # Batches differ in size, so this is the mean step of the median pass over all of them.
    seconds: float
    # The most that the process held, loading and compiling included.
    process_bytes: int
    # What steps add to a process that holds the weights, the optimiser's state and the batches.
    step_bytes: int
    # Of each step of the first pass, which is not timed.
    losses: list[float]


def take_turn(contender: str, name: str, problem: Any, shrink: int = 1) -> Turn:
    step, batches = WORKLOADS[name].module(f"with_{contender}").prepare(problem)

    def one_pass() -> list[float]:
        return [float(step(batch)) for batch in batches]

    losses = one_pass()
    passes: list[float] = []
    while sum(passes) < _TIMED_SECONDS / shrink:
        start = time.perf_counter()
        one_pass()
        passes.append(time.perf_counter() - start)
    return Turn(median(passes) / len(batches), peak_bytes(), added_bytes(one_pass), losses)


def take_fair_turn(contender: str, *arguments: Any) -> Turn:
    """`take_turn`, in a new process that is first set up for the contender."""
    if contender == "torch":
        import torch

        torch.set_num_threads(cores())
    turn = take_turn(contender, *arguments)
    if contender == "ragc":
        require_no_pytorch()
    return turn
