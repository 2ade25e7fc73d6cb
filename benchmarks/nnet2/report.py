"""The tables of runs, and whether the target is met."""

from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.nnet2.contenders import Contender
from benchmarks.nnet2.workload import FLOPS_PER_FRAME
from benchmarks.tables import Table, judged_speed, times

TARGET = 2

Seconds = Mapping[Contender, Sequence[float]]


def tables(frames: int, whole: Seconds, starts: Seconds, fma_peak: float) -> list[Table]:
    """`starts` are runs on one frame."""
    seconds = {contender: median(each) for contender, each in whole.items()}
    working = {each: seconds[each] - median(starts[each]) for each in whole}
    ours = min((each for each in whole if not each.is_kaldi), key=seconds.__getitem__)
    peer = min((e for e in whole if e.is_kaldi and e.jobs == 1), key=seconds.__getitem__)

    def speeds(other: Contender) -> list[str]:
        speed, target = judged_speed(seconds[other] / seconds[ours], TARGET)
        after_start = times(working[other] / working[ours])
        return [other.name, speed, target if other == peer else "", after_start]

    runs = [
        [
            each.name,
            f"{frames / seconds[each]:,.0f}",
            f"{seconds[each] - working[each]:.2f}",
            f"{frames / working[each]:,.0f}",
            f"{frames * FLOPS_PER_FRAME / working[each] / fma_peak:.0%}",
        ]
        for each in whole
    ]
    return [
        Table(
            f"The speed of {ours.name}:",
            ["Over", "Speed", "Target", "After the start"],
            list(map(speeds, [peer, *(each for each in whole if each.jobs > 1)])),
        ),
        Table(
            f"Whole processes on {frames:,} frames, files included:",
            ["", "Frames a second", "Start, s", "Frames a second after it", "Of the FMA peak"],
            runs,
        ),
    ]
