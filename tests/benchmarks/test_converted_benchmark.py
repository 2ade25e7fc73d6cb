import subprocess
import sys

import numpy as np
import pytest

from benchmarks.batching import AS_THEY_COME
from benchmarks.converted.report import report
from benchmarks.passes import Timing, Turn
from benchmarks.standings import Standings

RESULTS = [-200.0, 3.0]


def turn(*seconds, results=RESULTS):
    timings = {str(n): Timing(AS_THEY_COME, [s], np.array(results)) for n, s in enumerate(seconds)}
    return Turn(timings, 100e6)


def judged(**turns):
    return report({"mpnet": Standings(turns)}).tables[0].rows[0][2:4]


def agree(**turns):
    return not report({"mpnet": Standings(turns)}).failures


def test_the_geometric_mean_of_the_medians_is_judged():
    peer, ours = [turn(2, 8)] * 3, [turn(1, 1), turn(1, 1), turn(9, 9)]
    assert judged(converted=ours, peer=peer) == ["4.00x", "1.3x: met"]
    assert judged(converted=[turn(2, 5)], peer=peer) == ["1.26x", "1.3x: **missed**"]


def test_the_peer_on_each_sample_alone_counts_if_it_is_faster():
    assert judged(converted=[turn(1)], peer=[turn(3)], alone=[turn(2)])[0] == "2.00x"


@pytest.mark.parametrize("results", [[-200.0, 3.03], [-200.0, np.nan]])
def test_a_difference_in_any_round_is_measured_against_the_largest_result(results):
    close = turn(1, results=[-200.0, 3.01])
    assert agree(converted=[close], peer=[turn(1)])
    assert not agree(converted=[close, turn(1, results=results)], peer=[turn(1)])


def test_a_peer_that_padding_changes_is_compared_on_each_sample_alone():
    padded = turn(1, results=[-190.0, 3.0])
    assert agree(converted=[turn(1)], peer=[padded], alone=[turn(1)])
    assert not agree(converted=[turn(1)], peer=[turn(1)], alone=[padded])


def test_a_workload_without_its_data_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("RAGC_DATA", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.converted", "--only", "mpnet"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Skipped mpnet: RAGC_DATA names no folder" in printed
