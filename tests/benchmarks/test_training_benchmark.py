import math
import subprocess
import sys

import pytest

from benchmarks.training.measure import Turn
from benchmarks.training.report import Results, report

NAME = "minilm-questions"
PEER = Turn(seconds=0.3, process_bytes=900e6, step_bytes=400e6, losses=[2.0, 1.0])


def results(**ragc):
    return Results({NAME: {"ragc": [PEER._replace(**ragc)], "torch": [PEER]}})


def test_speed_and_both_kinds_of_memory_are_judged():
    (good,) = report(results(seconds=0.15, process_bytes=450e6, step_bytes=100e6)).tables[0].rows
    assert good[1:] == [
        "150",
        "300",
        "2.00x",
        "1.5x: met",
        "450 (100)",
        "900 (400)",
        "Both less: met",
    ]
    (bad,) = report(results(seconds=0.25, process_bytes=450e6, step_bytes=500e6)).tables[0].rows
    assert (bad[4], bad[7]) == ("1.5x: **missed**", "Both less: **missed**")


def test_the_peak_is_that_of_the_round_that_compiles():
    turns = [PEER, *[PEER._replace(process_bytes=1)] * 2]
    assert Results({NAME: {"ragc": turns}}).summary(NAME, "ragc").process_bytes == 900e6


@pytest.mark.parametrize("losses", [[2.001, 1.0], [2.0, 1.01], [2.0, math.nan], [2.0]])
def test_other_losses_disagree(losses):
    assert results(losses=[2.0001, 1.0005]).disagreeing() == []
    assert results(losses=losses).disagreeing() == [f"ragc on {NAME}"]


def test_a_workload_without_its_data_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("RAGC_DATA", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.training", "--only", "minilm"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"Skipped {NAME}: RAGC_DATA names no folder" in printed
