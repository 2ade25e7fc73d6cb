"""Turns the rounds' measurements into medians, verdicts on the targets, and one on agreement."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np

from benchmarks.command import Report
from benchmarks.ragged.measure import Timing
from benchmarks.ragged.workloads import PEERS, WORKLOADS
from benchmarks.tables import MEGABYTE, Table, judged_speed, megabytes, milliseconds, times, verdict

# Relative to a value's own size plus the mean size. The peers sum long rows in plain float32.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Results:
    # By workload and then by contender, one for each round.
    timings: dict[str, dict[str, list[Timing]]]
    peak_flops: float
    peak_bandwidth: float

    def seconds(self, name: str, contender: str = "ragc") -> float:
        return median(timing.seconds for timing in self.timings[name][contender])

    def peak_bytes(self, name: str, contender: str = "ragc") -> float:
        return median(timing.peak_bytes for timing in self.timings[name][contender])

    def fastest_peer(self, name: str) -> str | None:
        peers = self.timings[name].keys() - {"ragc"}
        return min(peers, key=lambda peer: self.seconds(name, peer), default=None)

    def share_of_peak(self, name: str) -> str:
        rate = self.timings[name]["ragc"][0].work / self.seconds(name)
        if WORKLOADS[name].flops:
            return f"{rate / self.peak_flops:.0%} of FMA"
        return f"{rate / self.peak_bandwidth:.0%} of memory"

    def disagreeing(self) -> list[str]:
        """Who, in any round, gave other values than a workload's first contender."""
        return [
            f"{contender} on {name}"
            for name, contenders in self.timings.items()
            for contender, rounds in contenders.items()
            if not all(_agree(timing, next(iter(contenders.values()))[0]) for timing in rounds)
        ]


def _agree(timing: Timing, reference: Timing) -> bool:
    if timing.sample[0] != reference.sample[0]:
        return False
    found, expected = timing.sample[1:], reference.sample[1:]
    return np.allclose(found, expected, TOLERANCE, TOLERANCE * np.abs(expected).mean())


def report(results: Results) -> Report:
    everyone = {contender for contenders in results.timings.values() for contender in contenders}
    columns = {key: name for key, name in {"ragc": "ragc", **PEERS}.items() if key in everyone}

    def cells(name: str, cell: Callable[[str, str], str]) -> list[str]:
        return [cell(name, column) if column in results.timings[name] else "" for column in columns]

    def time(name: str, contender: str) -> str:
        return milliseconds(results.seconds(name, contender))

    def memory(name: str, contender: str) -> str:
        return megabytes(results.peak_bytes(name, contender))

    bounded = [name for name in results.timings if WORKLOADS[name].within]
    raced = [name for name in results.timings if WORKLOADS[name].speedup]
    others = [name for name in results.timings if name not in raced]
    tables = [
        Table(
            f"Milliseconds a call. The peaks are {results.peak_flops / 1e9:.0f} GFLOP/s "
            f"and {results.peak_bandwidth / 1e9:.0f} GB/s from memory.",
            ["Workload", *columns.values(), "Speed", "Target", "ragc's share of the peak"],
            [[name, *cells(name, time), *_against_peers(results, name)] for name in raced],
        ),
        Table(
            "Milliseconds a call, where the target is ragc's own time on another workload:",
            ["Workload", *columns.values(), "ragc takes", "Target"],
            [
                [
                    name,
                    *cells(name, time),
                    *(_bound(results, name) if name in bounded else ["", ""]),
                ]
                for name in others
            ],
        ),
        Table(
            "Megabytes that a call adds to its arguments:",
            ["Workload", *columns.values()],
            [[name, *cells(name, memory)] for name in raced if not name.startswith("tiny")],
        ),
    ]
    return Report(tables, [f"the results differ: {each}" for each in results.disagreeing()])


def _against_peers(results: Results, name: str) -> list[str]:
    if "ragc" not in results.timings[name]:
        return ["", "", ""]
    cells = ["", ""]
    if peer := results.fastest_peer(name):
        speedup = results.seconds(name, peer) / results.seconds(name)
        cells = judged_speed(speedup, WORKLOADS[name].speedup)
    return [*cells, results.share_of_peak(name)]


def _bound(results: Results, name: str) -> list[str]:
    if "ragc" not in results.timings[name]:
        return ["", ""]
    baseline, most = WORKLOADS[name].within
    ratio = results.seconds(name) / results.seconds(baseline)
    found = f"{times(ratio)} the time of {baseline}"
    if WORKLOADS[name].rows != WORKLOADS[baseline].rows:
        # Less than a megabyte is lost among the stacks of new threads.
        memory = results.peak_bytes(name) / max(results.peak_bytes(baseline), MEGABYTE)
        found, ratio = f"{found}, {memory:.1f}x its memory", max(ratio, memory)
    return [found, verdict(f"At most {most}x", ratio <= most)]
