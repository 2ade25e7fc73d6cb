"""Turns the rounds' measurements into medians, verdicts on the targets, and one on agreement."""

from dataclasses import dataclass
from statistics import median

import numpy as np

from benchmarks.command import Report
from benchmarks.tables import Table, judged_speed, megabytes, milliseconds, verdict
from benchmarks.training.measure import Turn
from benchmarks.training.workloads import WORKLOADS

CONTENDERS = {"ragc": "ragc", "torch": "PyTorch"}
# Relative. Each update carries the rounding of one step into the losses of all later ones.
FIRST_TOLERANCE, LATER_TOLERANCE = 1e-4, 1e-3


@dataclass(frozen=True)
class Results:
    # By workload and then by contender, one for each round.
    turns: dict[str, dict[str, list[Turn]]]

    def summary(self, name: str, contender: str) -> Turn:
        """The medians, but the highest peak, since only the first round compiles."""
        seconds, process_bytes, step_bytes, losses = zip(*self.turns[name][contender], strict=True)
        return Turn(median(seconds), max(process_bytes), median(step_bytes), losses[0])

    def disagreeing(self) -> list[str]:
        """Who, in any round, gave other losses than a workload's last contender."""
        return [
            f"{contender} on {name}"
            for name, contenders in self.turns.items()
            for contender, rounds in contenders.items()
            if not all(_agree(turn, [*contenders.values()][-1][0]) for turn in rounds)
        ]


def _agree(turn: Turn, reference: Turn) -> bool:
    found, expected = turn.losses, reference.losses
    return (
        len(found) == len(expected)
        and np.allclose(found[0], expected[0], FIRST_TOLERANCE, 0)
        and np.allclose(found, expected, LATER_TOLERANCE, 0)
    )


def report(results: Results) -> Report:
    names = [CONTENDERS[contender] for contender in next(iter(results.turns.values()))]
    table = Table(
        "Milliseconds a step, and the process's peak megabytes. In brackets is what steps add.",
        ["Workload", *names, "Speed", "Target", *(f"{name}, MB" for name in names), "Memory"],
        [_row(results, name) for name in results.turns],
    )
    return Report([table], [f"the losses differ: {each}" for each in results.disagreeing()])


def _row(results: Results, name: str) -> list[str]:
    turns = [results.summary(name, contender) for contender in results.turns[name]]
    speed, memory = ["", ""], ""
    if len(turns) > 1:
        ours, theirs = turns
        speed = judged_speed(theirs.seconds / ours.seconds, WORKLOADS[name].speedup)
        is_less = ours.process_bytes < theirs.process_bytes and ours.step_bytes < theirs.step_bytes
        memory = verdict("Both less", is_less)
    sizes = (f"{megabytes(turn.process_bytes)} ({megabytes(turn.step_bytes)})" for turn in turns)
    return [name, *(milliseconds(turn.seconds) for turn in turns), *speed, *sizes, memory]
