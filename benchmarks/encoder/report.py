"""Turns the rounds' measurements into tables, with verdicts on speed and on accuracy."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

from benchmarks.command import Report
from benchmarks.encoder.contenders import CONTENDERS, peers_among
from benchmarks.encoder.kernels import Kernel, kernel_table
from benchmarks.encoder.similarity import cosines
from benchmarks.encoder.workload import SINGLES, Rows, flops
from benchmarks.standings import Standings
from benchmarks.tables import Table, judged_speed, megabytes, milliseconds, times, verdict

TOLERANCE = 1e-4
FLOAT32_SPEEDUP, FLOAT32_SHARE, BF16_SPEEDUP = 1.4, 0.88, 1.7
# By whether the processor has dot products of bytes.
INT8_SPEEDUP = {True: 2.5, False: 1.6}
LEAST_BF16_COSINE, MEAN_INT8_COSINE = 0.999, 0.99


@dataclass(frozen=True)
class Results:
    sets: dict[str, Rows]
    standings: Standings
    # Each peer's engine, with its version.
    releases: dict[str, str]
    correlations: dict[str, float]
    # By precision.
    kernels: dict[str, list[Kernel]]
    peak_flops: float
    peak_bandwidth: float
    has_bf16: bool
    has_byte_dots: bool

    @property
    def titles(self) -> list[str]:
        return [title for title in self.sets if title != SINGLES]

    @property
    def reference(self) -> str | None:
        exact = [name for name in self.standings if CONTENDERS[name].precision == "float32"]
        return exact[-1] if exact else None

    def label(self, name: str) -> str:
        return f"{self.releases.get(name, 'ragc')}, {CONTENDERS[name].precision}"

    def share_of_peak(self, name: str) -> float:
        rates = (flops(self.sets[t]) / self.standings.seconds(name, t) for t in self.titles)
        return geometric_mean(rates) / self.peak_flops

    def disagreeing(self) -> list[str]:
        """Fewer bits have targets for their accuracy, and need only give numbers."""
        return [
            name
            for name in self.standings
            if self.reference
            and not self.standings.difference(name, self.reference)
            <= (TOLERANCE if CONTENDERS[name].precision == "float32" else np.inf)
        ]


def report(results: Results) -> Report:
    peaks = results.peak_flops, results.peak_bandwidth
    tables = [
        Table("ragc's speed:", ["Measure", "Speed", "Target"], list(_target_rows(results))),
        _times(results),
        _accuracy(results),
        *(kernel_table(precision, each, *peaks) for precision, each in results.kernels.items()),
    ]
    failures = [f"{name} differs from {results.reference}" for name in results.disagreeing()]
    return Report(tables, failures)


def _target_rows(results: Results) -> Iterator[list[str]]:
    standings, titles = results.standings, results.titles
    exact = peers_among(standings, "float32")
    if "ragc" in standings and exact:
        speedup, share = standings.speedup("ragc", exact, titles), results.share_of_peak("ragc")
        least = min(standings.speedup("ragc", exact, [title]) for title in titles)
        target = (
            f"{FLOAT32_SPEEDUP}x or {FLOAT32_SHARE:.0%} of the peak (it has {share:.1%}), "
            f"and no set under 1x (the least is {times(least)})"
        )
        is_met = least >= 1 and (speedup >= FLOAT32_SPEEDUP or share >= FLOAT32_SHARE)
        yield ["float32, over the fastest peer", times(speedup), verdict(target, is_met)]
        single = standings.speedup("ragc", exact, [SINGLES])
        yield ["One question a call, float32", *judged_speed(single, 1)]
    if "ragc-bf16" in standings and not results.has_bf16:
        yield ["bf16, over the fastest in bf16", "", "Not shown: this processor has no bf16"]
    for label, name, peers, target in (
        ("bf16, over the fastest in bf16", "ragc-bf16", "bf16", BF16_SPEEDUP),
        ("int8, over the fastest float32", "ragc-int8", "float32", _int8_target(results)),
        ("int8, over ONNX Runtime's int8", "ragc-int8", "int8", 1),
    ):
        if name in standings and (rivals := peers_among(standings, peers)):
            yield [label, *judged_speed(standings.speedup(name, rivals, titles), target)]


def _int8_target(results: Results) -> float:
    return INT8_SPEEDUP[results.has_byte_dots]


def _times(results: Results) -> Table:
    standings, titles = results.standings, results.titles

    def row(name: str) -> list[str]:
        precision = CONTENDERS[name].precision
        ours = "ragc" if precision == "float32" else f"ragc-{precision}"
        compared = name != ours and ours in standings
        spread = max(
            np.ptp(standings.passes(name, title)) / standings.seconds(name, title)
            for title in titles
        )
        return [
            results.label(name),
            *(standings.cell(name, title) for title in titles),
            milliseconds(standings.seconds(name, SINGLES) / len(results.sets[SINGLES])),
            f"{spread:.0%}",
            times(standings.speedup(ours, [name], titles)) if compared else "",
            f"{results.share_of_peak(name):.0%}",
            megabytes(standings.peak_bytes(name)),
        ]

    sizes = ", ".join(
        f"{len(results.sets[title])} {title} ({sum(map(len, results.sets[title])):,} tokens)"
        for title in titles
    )
    return Table(
        f"Milliseconds and batches for {sizes}. The peaks are {results.peak_flops / 1e9:.0f} "
        f"GFLOP/s in float32 and {results.peak_bandwidth / 1e9:.0f} GB/s from memory.",
        [
            "",
            *map(str.capitalize, [*titles, SINGLES]),
            *("Spread", "ragc's speed over it", "Of the FMA peak", "Peak MB"),
        ],
        list(map(row, standings)),
    )


def _accuracy(results: Results) -> Table:
    standings, reference = results.standings, results.reference

    def row(name: str, reference: str) -> list[str]:
        difference = standings.difference(name, reference)
        each = np.concatenate([cosines(*pair) for pair in standings.pairs(name, reference)])
        targets = {
            "ragc": verdict(f"Within {TOLERANCE}", difference <= TOLERANCE),
            "ragc-bf16": verdict(f"Least {LEAST_BF16_COSINE}", each.min() >= LEAST_BF16_COSINE),
            "ragc-int8": verdict(f"Mean {MEAN_INT8_COSINE}", each.mean() >= MEAN_INT8_COSINE),
        }
        return [
            results.label(name),
            *(f"{difference:.1e}", f"{each.min():.5f}", f"{each.mean():.5f}"),
            f"{results.correlations[name]:.4f}" if name in results.correlations else "",
            targets.get(name, "") if name != reference else "",
        ]

    return Table(
        f"Accuracy, against {results.label(reference)}:" if reference else "",
        ["", "Largest difference", "Least cosine", "Mean cosine", "Spearman", "Target"],
        [row(n, reference) for n in standings if reference and (n != reference or n == "ragc")],
    )
