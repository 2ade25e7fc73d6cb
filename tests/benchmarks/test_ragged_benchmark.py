"""The bookkeeping of the benchmark of ragged operations, on which its verdicts rest."""

import numpy as np
import pytest

from benchmarks.ragged import inputs
from benchmarks.ragged.measure import Timing, take_turn
from benchmarks.ragged.report import Results, report
from benchmarks.ragged.workloads import WORKLOADS, with_baselines


def rounds(*seconds, megabytes=10, sample=(2, 1.0, 3.0)):
    return [Timing(time, megabytes * 10**6, 10**9, np.array(sample)) for time in seconds]


def printed(timings):
    found = report(Results(timings, peak_flops=1e11, peak_bandwidth=1e10))
    return " ".join(found.markdown(1).split())


def test_a_turn_samples_the_result_and_counts_the_rows_that_are_read():
    table, ids = WORKLOADS["embedding-bag"].arguments(8)
    expected = np.stack([table[bag].sum(0) for bag in np.split(ids.values, ids.offsets[1:-1])])
    (timing,) = take_turn("ragc", ["embedding-bag"], shrink=1024).values()
    np.testing.assert_allclose(timing.sample, [expected.size, *expected.flat], atol=1e-5)
    assert timing.work == len(ids.values) * (8 + 256) + expected.nbytes


def test_skewed_rows_hold_as_much_as_even_ones_with_half_in_one_row():
    even, skewed = inputs.even(1000), inputs.skewed(1000)
    assert skewed.sum() == even.sum()
    assert skewed.max() == pytest.approx(even.sum() / 2, rel=0.01)


def test_choosing_workloads_brings_their_baselines():
    assert with_baselines(["own-attention", "sum"]) == ["sum", "attention", "own-attention"]


@pytest.mark.parametrize(("peer", "verdict"), [(2.5, "met"), (1.9, "**missed**")])
def test_a_target_is_of_medians_and_against_the_fastest_peer(peer, verdict):
    timings = {"softmax": {"ragc": rounds(1, 9, 1), "numba": rounds(7), "torch": rounds(peer)}}
    row = f"| {peer:.2f}x | 2x: {verdict} | 10% of memory |"
    assert row in printed(timings)


@pytest.mark.parametrize(("megabytes", "verdict"), [(100, "met"), (200, "**missed**")])
def test_growth_counts_memory_as_well_as_time(megabytes, verdict):
    small, large = rounds(1), rounds(10, megabytes=megabytes)
    timings = {"softmax-1x": {"ragc": small}, "softmax-10x": {"ragc": large}}
    assert f"| At most 12x: {verdict} |" in printed(timings)


@pytest.mark.parametrize("sample", [(2, 1.0, 3.1), (2, np.nan, 3.0), (3, 1.0, 3.0, 0.0)])
def test_a_disagreement_in_any_round_is_caught(sample):
    timings = {"ragc": rounds(1), "numba": rounds(1), "torch": rounds(1) + rounds(1, sample=sample)}
    assert Results({"sum": timings}, 1, 1).disagreeing() == ["torch on sum"]
