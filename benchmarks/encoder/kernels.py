"""Where ragc's time goes, by the profile of `ragc inspect`."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.batching import AS_THEY_COME
from benchmarks.encoder.contenders import compiled
from benchmarks.encoder.model import MINILM
from benchmarks.passes import Sets
from benchmarks.tables import Table, milliseconds

# Kernels with a smaller share of the time are added up in one row.
_LEAST_SHARE = 0.005
_HEADER = "Operations", "Rule", "Calls", "GFLOP", "ms", "Time", "FMA peak", "Memory peak"


class Kernel(NamedTuple):
    operations: str
    rule: str
    calls: int
    seconds: float
    flops: int
    bytes: int


def profile(precision: str, sets: Sets) -> list[Kernel]:
    import ragc as rc
    from ragc.inspection.profile import Profile
    from ragc.inspection.subject import Subject
    from ragc.inspection.text import operations

    batches = [
        {"ids": rc.array([rows[number] for number in group])}
        for rows in sets.values()
        for group in AS_THEY_COME.split(rows)
    ]
    subject = Subject(compiled(MINILM, precision))
    found = Profile(subject, batches)
    totals = found.calls, found.seconds, found.flops, found.bytes
    return [
        Kernel(operations(each), ", ".join(each.rules), *(total[each.number] for total in totals))
        for each in subject.kernels
    ]


def kernel_table(
    precision: str, kernels: Sequence[Kernel], peak_flops: float, peak_bandwidth: float
) -> Table:
    whole = sum(kernel.seconds for kernel in kernels)

    def row(name: str, rule: str, some: Sequence[Kernel]) -> list[str]:
        calls, seconds, flops, moved = map(sum, zip(*(kernel[2:] for kernel in some), strict=True))
        shares = seconds / whole, flops / peak_flops / seconds, moved / peak_bandwidth / seconds
        work = str(calls), f"{flops / 1e9:.1f}", milliseconds(seconds)
        return [name, rule, *work, *(f"{share:.0%}" for share in shares)]

    ranked = sorted(kernels, key=lambda kernel: -kernel.seconds)
    rows = [row(k.operations, k.rule, [k]) for k in ranked if k.seconds >= _LEAST_SHARE * whole]
    if rest := [kernel for kernel in ranked[len(rows) :] if kernel.seconds]:
        rows.append(row(f"{len(rest)} more", "", rest))
    return Table(
        f"ragc's kernels in {precision}, with their shares of the time and of each peak:",
        _HEADER,
        [*rows, row("All", "", kernels)],
    )
