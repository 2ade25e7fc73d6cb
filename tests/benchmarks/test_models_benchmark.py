import numpy as np
import pytest

from benchmarks.batching import SINGLY
from benchmarks.encoder.measure import Trial
from benchmarks.encoder.workload import SET_SIZES
from benchmarks.models.__main__ import close_peers
from benchmarks.models.report import Race, report
from benchmarks.passes import Choice, Timing, Turn
from benchmarks.standings import Standings


def turns(*seconds, value=1.0):
    timings = (Timing(SINGLY, [time], np.array([[-10.0, value]])) for time in seconds)
    return [Turn(dict(zip(SET_SIZES, timings, strict=True)), 10**8)]


@pytest.mark.parametrize(("value", "fails"), [(1.0005, False), (1.002, True), (np.nan, True)])
def test_a_model_is_judged_against_the_fastest_peer_of_each_set(value, fails):
    standings = Standings(ragc=turns(2, 2, 2), a=turns(1, 1, 9), b=turns(9, 9, 1, value=value))
    found = report({"model": Race(standings, {"a": "Engine A 1.0", "b": "B 2"})})
    assert found.tables[0].rows == [["model", "Engine A or B", "0.50x", "1x: **missed**"]]
    assert found.failures == ["ragc differs from b on model"] * fails


def test_a_peer_stays_if_it_is_close_on_any_set():
    seconds = {"best": (1, 1), "close": (9, 1.1), "far": (1.5, 1.5)}
    trials = {
        name: Trial("", {title: Choice(time, SINGLY) for title, time in enumerate(times)})
        for name, times in seconds.items()
    }
    assert close_peers(trials) == ["best", "close"]
