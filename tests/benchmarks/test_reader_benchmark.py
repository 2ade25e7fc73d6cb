import re
import subprocess
import sys
import time

from benchmarks.reader import contenders, reading, waiting
from benchmarks.reader.rows import text_of


def test_the_contenders_agree_and_are_timed():
    options = ["--only", "read", "--rows", "1500", "--rounds", "1"]
    command = [sys.executable, "-m", "benchmarks.reader", *options]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"^\| (\w+) +(?:\| \d+ \(\d+\) +){3}", printed, re.M) == ["plain", "gzip"]


def test_a_contender_with_another_weight_is_named(tmp_path, monkeypatch):
    def wrong(path):
        for part in contenders.with_python(path):
            part.multi_hot_weights[-1] += 1
            yield part

    monkeypatch.setitem(contenders.CONTENDERS, "wrong", wrong)
    (path := tmp_path / "rows.rmf").write_bytes(text_of(20))
    assert reading.disagreeing(path) == ["wrong"]


def test_time_outside_the_steps_counts_as_waiting(monkeypatch):
    ticks = []

    def batches():
        for _ in range(2):
            ticks.append(1)
            yield 3

    monkeypatch.setattr(time, "perf_counter", lambda: sum(ticks))
    assert waiting.timed_pass(ticks.append, batches) == (1, 3.5, 1 - 6 / 7)
