"""The benchmark's bookkeeping, on which its figures rest."""

import os

import numpy as np
import pytest

from benchmarks.encoder.batching import AS_THEY_COME, PEER_BATCHINGS, Batching
from benchmarks.encoder.contenders import pad, pool
from benchmarks.encoder.measure import Timing, Turn, time_set
from benchmarks.encoder.report import Results, print_report
from benchmarks.encoder.workload import flops
from benchmarks.isolation import run_isolated

ROWS = [[number + 1] * (1 + number * 7 % 11) for number in range(40)]


class Summer:
    prepare = staticmethod(pad)

    def __call__(self, batch):
        return batch["input_ids"].sum(axis=1)


def turn(short, long, value=0.0):
    vectors = np.array([[0.0, value]])
    timings = {"short": Timing(AS_THEY_COME, short, vectors)}
    return Turn("1", timings | {"long": Timing(AS_THEY_COME, long, vectors)}, peak_bytes=10**8)


def results(**turns):
    return Results({"short": ROWS[:2], "long": ROWS}, turns, peak_flops=1e11)


@pytest.mark.parametrize("batching", PEER_BATCHINGS, ids=str)
def test_results_come_back_in_file_order(batching):
    assert time_set(Summer(), ROWS, batching).vectors.tolist() == list(map(sum, ROWS))


def test_sorting_groups_like_lengths():
    assert Batching(2, by_length=True).split([[0] * 5, [0], [0] * 4]) == [[1, 2], [0]]


def test_the_peers_pooling_ignores_padding():
    tokens = np.array([[[3, 4], [9, 9]], [[1, 0], [-1, 2]]], np.float32)
    vectors = pool(tokens, pad([[5], [6, 7]])["attention_mask"])
    np.testing.assert_allclose(vectors, [[0.6, 0.8], [0, 1]], rtol=1e-6)


def test_the_operation_count():
    assert flops([[0] * 100]) == pytest.approx(100 * 21.2e6 + 9216 * 100**2, rel=0.002)


def test_ratios_are_of_medians_and_to_the_fastest_peer_on_each_set(capsys):
    print_report(
        results(
            ragc=[turn([1, 50], [1]), turn([1], [1])],
            openvino=[turn([2], [9])],
            pytorch=[turn([3], [8])],
        )
    )
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "| the fastest peer | 2.00x | 8.00x | 4.00x |" in lines


@pytest.mark.parametrize(("value", "expected"), [(5e-5, []), (2e-4, ["ragc"]), (np.nan, ["ragc"])])
def test_a_disagreement_in_any_round_is_caught(value, expected):
    measured = results(ragc=[turn([1], [1]), turn([1], [1], value)], pytorch=[turn([1], [1])])
    assert measured.disagreeing() == expected


def test_a_contender_gets_its_own_process_and_its_own_blas_settings(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert run_isolated(os.getpid) != os.getpid()
    assert run_isolated(os.getenv, "OPENBLAS_CORETYPE") is None
