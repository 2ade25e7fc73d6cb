"""The benchmark's bookkeeping, on which its verdict rests."""

import pytest

from benchmarks.nnet2.contenders import Contender
from benchmarks.nnet2.report import tables
from benchmarks.nnet2.workload import utterances


@pytest.mark.parametrize(
    ("ours", "ratio", "verdict"), [(2, "2.00x", "met"), (2.5, "1.60x", "**missed**")]
)
def test_the_verdict_is_on_whole_runs_of_the_faster_kaldi(ours, ratio, verdict):
    whole = {
        Contender("ragc", ()): [1, ours, 50],
        Contender("slow", (), blas_threads=1): [9],
        Contender("fast", (), blas_threads=2): [4],
    }
    speeds, _ = tables(1000, whole, {each: [1] for each in whole}, 1e11)
    assert [row[:3] for row in speeds.rows] == [["fast", ratio, f"2x: {verdict}"]]


@pytest.mark.parametrize("frames", [1, 200, 20_000])
def test_the_utterances_have_all_frames(frames):
    lengths = [len(matrix) for _, matrix in utterances(frames)]
    assert sum(lengths) == frames and min(lengths) > 0 and max(lengths) <= 800
