"""Passes over sets, the choice of a batching, and the medians on which all ratios rest."""

import os
import time

import numpy as np
import pytest

from benchmarks.batching import AS_THEY_COME, PEER_BATCHINGS, SINGLY, Batching
from benchmarks.isolation import run_isolated
from benchmarks.passes import Runner, best_batching, time_set

ROWS = [[number + 1] * (1 + number * 7 % 11) for number in range(64)]


@pytest.mark.parametrize("batching", [AS_THEY_COME, *PEER_BATCHINGS], ids=str)
def test_results_come_back_in_file_order(batching):
    runner = Runner(list, lambda rows: np.array(list(map(sum, rows))))
    timing = time_set(runner, ROWS, batching, passes=2)
    assert timing.results.tolist() == list(map(sum, ROWS)) and len(timing.seconds) == 2


def test_sorting_groups_like_lengths():
    assert Batching(2, by_length=True).split([[0] * 5, [0], [0] * 4]) == [[1, 2], [0]]


@pytest.fixture
def engine(monkeypatch):
    """Its calls cost a fixed time and one for each padded token. It notes its batches' sizes."""
    costs, sizes = [], set()
    monkeypatch.setattr(time, "perf_counter", lambda: sum(costs))

    def runner(overhead):
        def call(rows):
            sizes.add(len(rows))
            costs.append(overhead + len(rows) * max(map(len, rows)))

        return Runner(list, call), sizes

    return runner


@pytest.mark.parametrize(("overhead", "size"), [(0, 1), (5, 8), (1000, 32)])
def test_the_best_batching_weighs_calls_against_padding(engine, overhead, size):
    assert best_batching(engine(overhead)[0], ROWS, PEER_BATCHINGS).batching.size == size


def test_a_trial_estimates_the_whole_set_and_stops_at_a_clear_loser(engine):
    rows = [[0] * (1 + 50 * (number % 16 == 0)) for number in range(36)]
    runner, sizes = engine(0)
    eights = Batching(8, by_length=True)
    assert best_batching(runner, rows, [eights]).seconds == pytest.approx(32 + 4 * 51)
    assert best_batching(runner, rows, PEER_BATCHINGS).batching == SINGLY
    assert sizes == {1, 8}


def test_a_contender_gets_its_own_process_and_its_own_settings(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert run_isolated(os.getpid) != os.getpid()
    assert run_isolated(os.getenv, "OPENBLAS_CORETYPE") is None
    assert run_isolated(os.getenv, "RAGC_CACHE_MAX_MB", cold=True) == "0"
