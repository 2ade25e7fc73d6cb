"""Prints the outcomes of all parts as tables, with a verdict on each target."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.gpu.parts import FAILED, NOT_RUN, PASSED
from benchmarks.gpu.timing import OURS, TUNED
from benchmarks.tables import Table
from ragc.compiler.records import Records

ENCODER_SPEEDUP, COPY_SHARE = 1.6, 0.7
_PROFILED_SHARE = 0.02

Outcomes = dict[str, list[dict]]


def problems(parts: Outcomes) -> Iterator[str]:
    for part, outcomes in parts.items():
        for outcome in outcomes:
            causes = [outcome["cause"]] if outcome["status"] == FAILED else outcome.get("wrong", [])
            yield from (f"{part}: {outcome['name']}: {cause}" for cause in causes)
        if late := [outcome["name"] for outcome in outcomes if outcome["status"] == NOT_RUN]:
            yield f"{part}: no time was left for {len(late)}, the first of them {late[0]}"


def print_report(parts: Outcomes, records: Records) -> None:
    tables = {
        "Checks": (["part", PASSED, FAILED, NOT_RUN], _counts(parts)),
        "Kernels with their default schedules": (
            ["calls", "kernel", "us", "share"],
            _profiles(parts.get("schedules", [])),
        ),
        "Winners": (["bucket", "kernel", "default us", "tuned us", "schedule"], _winners(records)),
        f"Ragged operations. The target is {COPY_SHARE:.0%} of a copy, and ahead of PyTorch": (
            ["workload", "contender", "ms", "GB/s", "of a copy", "over PyTorch's best", "target"],
            _operations(parts.get("operations", [])),
        ),
        f"The encoder. The target is {ENCODER_SPEEDUP}x padded PyTorch": (
            ["set", "contender", "ms", "tokens/s", "over padded", "target"],
            _encoder(parts.get("encoder", [])),
        ),
    }
    for title, (header, rows) in tables.items():
        if rows := list(rows):
            print(f"\n{Table(title, header, rows)}")


def _counts(parts: Outcomes) -> Iterator[list[str]]:
    for part, outcomes in parts.items():
        counts = Counter(FAILED if each.get("wrong") else each["status"] for each in outcomes)
        yield [part, *(str(counts[status]) for status in (PASSED, FAILED, NOT_RUN))]


def _profiles(outcomes: list[dict]) -> Iterator[list[str]]:
    for outcome in outcomes:
        kernels = outcome.get("profile", [])
        total, calls = sum(each["us"] for each in kernels), outcome["name"].partition(",")[0]
        for each in sorted(kernels, key=lambda each: -each["us"]):
            if each["us"] > _PROFILED_SHARE * total:
                yield [calls, each["kernel"], f"{each['us']:,.1f}", f"{each['us'] / total:.0%}"]


def _winners(records: Records) -> Iterator[list[str]]:
    for key, ((rule, knobs), before, after, note) in records.items():
        schedule = " ".join([rule, *(f"{knob}={value}" for knob, value in knobs)])
        yield [key.bucket, note, f"{before:,.1f}", f"{after:,.1f}", schedule]


def _operations(outcomes: list[dict]) -> Iterator[list[str]]:
    for outcome in outcomes:
        times = outcome.get("seconds", {})
        best = min((s for name, s in times.items() if name not in (OURS, TUNED)), default=None)
        for name, seconds in times.items():
            rate = outcome["bytes"] / seconds
            share = rate / outcome["copy_bytes_per_second"]
            speedup, verdict = _judged(name, seconds, best, 1, share >= COPY_SHARE)
            figures = f"{1e3 * seconds:,.3f}", f"{rate / 1e9:,.1f}", f"{share:.0%}"
            yield [outcome["name"], name, *figures, speedup, verdict]


def _encoder(outcomes: list[dict]) -> Iterator[list[str]]:
    for outcome in outcomes:
        times = outcome.get("seconds", {})
        for name, seconds in times.items():
            figures = f"{1e3 * seconds:,.2f}", f"{outcome['elements'] / seconds:,.0f}"
            judged = _judged(name, seconds, times.get("padded"), ENCODER_SPEEDUP)
            yield [outcome["name"], name, *figures, *judged]


def _judged(
    name: str, seconds: float, peer: float | None, least: float, rest_is_met: bool = True
) -> tuple[str, str]:
    if peer is None:
        return "", "not judged"
    verdict = "met" if rest_is_met and peer / seconds >= least else "missed"
    return f"{peer / seconds:.2f}x", verdict if name in (OURS, TUNED) else ""
