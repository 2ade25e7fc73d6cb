"""The benchmark's bookkeeping, on which its verdicts rest."""

import math

import pytest

from benchmarks.startup.contenders import Start
from benchmarks.startup.report import Race, report


def race(ours, theirs, values=(0, 0, 0)):
    rounds = [
        (Start(a, a, 10**8, [[0, value]]), Start(b, b, 10**9, [[0, 0]]))
        for a, b, value in zip(ours, theirs, values, strict=True)
    ]
    return Race("Title", "peer", 1 / 3, rounds)


@pytest.mark.parametrize(("middle", "share", "verdict"), [(3, 0.3, "met"), (4, 0.4, "**missed**")])
def test_the_verdict_is_on_the_ratio_of_medians(middle, share, verdict):
    (row,) = report([race([1, 50, middle], [10, 9, 100])]).tables[0].rows
    assert row[-2:] == [f"{share:.3f}", f"At most 0.33: {verdict}"]


@pytest.mark.parametrize(("value", "agrees"), [(5e-5, True), (-2e-4, False), (math.nan, False)])
def test_every_round_must_agree(value, agrees):
    assert race([1] * 3, [1] * 3, values=[0, value, 0]).agrees is agrees
