"""What runs inside a contender's process."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.batching import Batching
from benchmarks.converted.workloads import WORKLOADS
from benchmarks.machine import cores
from benchmarks.passes import Runner, Sets, Turn, best_batching, take_turn


def save_converted(name: str, shrink: int, file: Path) -> Sets:
    """Gives the sets too, since making them needs the same imports."""
    import ragc as rc

    rc.compile(WORKLOADS[name].module.graph()).save(file)
    return WORKLOADS[name].module.sets(shrink)


def converted_turn(name: str, sets: Sets, file: Path) -> Turn:
    import ragc as rc

    module = rc.load(file)
    (given,), (wanted,) = module.signature.inputs, module.signature.outputs
    runner = Runner(rc.array, lambda batch: module(**{given: batch})[wanted])
    return take_turn(runner, sets, dict.fromkeys(sets, WORKLOADS[name].batching), passes=1)


def peer_turn(name: str, sets: Sets, batchings: Mapping[str, Batching]) -> Turn:
    return take_turn(_peer(name), sets, batchings, passes=1)


def best_batchings(name: str, sets: Sets) -> dict[str, Batching]:
    """Chosen in a process apart, so that the losing batchings do not count as peak memory."""
    choices = WORKLOADS[name].peer_batchings
    if len(choices) == 1:
        return dict.fromkeys(sets, choices[0])
    runner = _peer(name)
    return {title: best_batching(runner, sets[title], choices).batching for title in sets}


def _peer(name: str) -> Runner:
    if WORKLOADS[name].peer == "PyTorch":
        import torch

        torch.set_num_threads(cores())
    runner: Runner = WORKLOADS[name].module.peer()
    return runner
