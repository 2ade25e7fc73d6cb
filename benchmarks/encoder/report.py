"""Turns the rounds' measurements into medians, ratios and a verdict on agreement."""

from dataclasses import dataclass
from statistics import geometric_mean, median

import numpy as np

from benchmarks.encoder.measure import Turn
from benchmarks.encoder.workload import Rows, flops
from benchmarks.machine import MEGABYTE
from benchmarks.tables import print_table

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Results:
    sets: dict[str, Rows]
    turns: dict[str, list[Turn]]
    peak_flops: float

    @property
    def peers(self) -> list[str]:
        return [name for name in self.turns if name != "ragc"]

    @property
    def reference(self) -> str:
        return "pytorch" if "pytorch" in self.turns else list(self.turns)[-1]

    def samples(self, name: str, title: str) -> list[float]:
        return [seconds for turn in self.turns[name] for seconds in turn.timings[title].seconds]

    def seconds(self, name: str, title: str) -> float:
        return median(self.samples(name, title))

    def speedups(self, peers: list[str]) -> list[float]:
        """On each set, ragc's speed over that of the fastest of `peers` on that set."""
        return [
            min(self.seconds(peer, title) for peer in peers) / self.seconds("ragc", title)
            for title in self.sets
        ]

    def shares_of_peak(self, name: str) -> list[float]:
        return [
            flops(rows) / self.seconds(name, title) / self.peak_flops
            for title, rows in self.sets.items()
        ]

    def error(self, name: str) -> float:
        """The largest difference of any value in any round from the reference's."""
        expected = self.turns[self.reference][0].timings
        differences = [
            np.abs(timing.vectors - expected[title].vectors).max()
            for turn in self.turns[name]
            for title, timing in turn.timings.items()
        ]
        return float(np.max(differences))

    def disagreeing(self) -> list[str]:
        return [name for name in self.turns if not self.error(name) <= TOLERANCE]


def print_report(results: Results) -> None:
    names, header = list(results.turns), ["", *results.sets]
    with_mean = [*header, "geometric mean"]
    print_table(
        "Milliseconds: median (least to most), batching",
        header,
        ([name, *(_time(results, name, title) for title in results.sets)] for name in names),
    )
    if "ragc" in names and results.peers:
        rivals = {peer: [peer] for peer in results.peers} | {"the fastest peer": results.peers}
        print_table(
            "ragc's speed over that of",
            with_mean,
            (_row(label, results.speedups(peers), "{:.2f}x") for label, peers in rivals.items()),
        )
    print_table(
        f"Share of the measured FMA peak, {results.peak_flops / 1e9:.0f} GFLOP/s",
        with_mean,
        (_row(name, results.shares_of_peak(name), "{:.0%}") for name in names),
    )
    print_table(
        "Memory of the whole process, loading and compiling included, and agreement",
        ["", "version", "peak MB", f"largest difference from {results.reference}"],
        (
            [
                name,
                turns[0].version,
                f"{max(turn.peak_bytes for turn in turns) / MEGABYTE:.0f}",
                "-" if name == results.reference else f"{results.error(name):.1e}",
            ]
            for name, turns in results.turns.items()
        ),
    )


def _time(results: Results, name: str, title: str) -> str:
    samples = [1000 * seconds for seconds in results.samples(name, title)]
    batching = results.turns[name][0].timings[title].batching
    return f"{median(samples):.0f} ({min(samples):.0f} to {max(samples):.0f}), {batching}"


def _row(label: str, values: list[float], form: str) -> list[str]:
    return [label, *map(form.format, [*values, geometric_mean(values)])]
