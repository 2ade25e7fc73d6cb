"""Tunes, and then times the default schedules against the tuned on data that was held back."""

import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import ragc as rc
from benchmarks.command import Command, Report, progress
from benchmarks.tables import Table
from benchmarks.tuning.cases import TWO_BUCKETS, Calls, Case, from_scratch, records, tune_all
from benchmarks.tuning.options import add_options, chosen_cases
from ragc.api.modules import surveyor
from ragc.compiler import pipeline
from ragc.compiler.records import recorded
from ragc.compiler.schedules import DEFAULT, Chooser, Schedule
from ragc.data.building import flat_of
from ragc.runtime.buckets import BUCKETS
from ragc.tuning.racing import Ratio
from ragc.tuning.report import schedule_text

_TURN_SECONDS = 0.01
# Two builds of the same code differ by as much, with where it lies in memory.
_TOLERANCE = 1.02


def alternate(functions: Sequence[Callable[..., Any]], calls: Calls, rounds: int) -> np.ndarray:
    """The seconds of a call, by round and function. Each round has a random order."""

    def turn(function: Callable[..., Any], repeats: int) -> float:
        start = time.perf_counter()
        for arguments in calls * repeats:
            function(*arguments)
        return (time.perf_counter() - start) / (len(calls) * repeats)

    for function in functions:
        turn(function, 1)
    seconds_of_pass = turn(functions[0], 1) * len(calls)
    repeats = 1 + int(_TURN_SECONDS / seconds_of_pass)
    # Short turns are noisier, and more of them cost little.
    seconds = np.zeros((rounds * (4 if seconds_of_pass < 0.05 else 1), len(functions)))
    chance = np.random.default_rng()
    for times in seconds:
        for place in chance.permutation(len(functions)):
            times[place] = turn(functions[place], repeats)
    return seconds


def compare(cases: Sequence[Case], rounds: int) -> Report:
    """It fails on the inputs where tuned is surely slower."""
    rows, slower = [], []
    for case in cases:
        progress(case.name)
        with records("off"):
            default = case.compiled()
        tuned = case.compiled()
        for name, calls in case.unseen().items():
            seconds = alternate([default, tuned], calls, rounds)
            low, median, high = Ratio.of(seconds[:, 1], seconds[:, 0])
            times = [f"{each * 1e3:.3f}" for each in np.median(seconds, axis=0)]
            interval = f"{1 / high:.2f} to {1 / low:.2f}" if low else "too few rounds"
            rows.append([name, *times, f"{1 / median:.2f}x", interval])
            slower += [name] * (low > _TOLERANCE)
    header = ["Input", "Default, ms", "Tuned, ms", "Speed-up", "Interval, 98%"]
    table = Table("On data that the tuner did not see:", header, rows)
    return Report([table], [f"tuned is slower on {name}" for name in slower])


def _sums_with(choose: Chooser) -> Callable[..., Any]:
    with mock.patch.object(pipeline, "recorded", choose):
        return TWO_BUCKETS.compiled()


def cross_buckets(rounds: int) -> Table:
    """Times each bucket's schedules on the inputs of both."""
    batch = rc.Dim("batch")
    bucket_of = surveyor({"x": rc.input("x", [batch, rc.Dim("n", per=batch)]).node})
    unseen = TWO_BUCKETS.unseen()
    buckets = [bucket_of([flat_of(calls[0][0])]) for calls in unseen.values()]
    chosen: dict[Any, set[Schedule]] = {bucket: set() for bucket in buckets}

    def always(bucket: Any, kernel: Any, target: Any, _: Any) -> Schedule:
        chosen[bucket].add(schedule := recorded(kernel, target, bucket))
        return schedule

    functions, rows = [_sums_with(partial(always, bucket)) for bucket in buckets], []
    for bucket, (name, calls) in zip(buckets, unseen.items(), strict=True):
        seconds = np.median(alternate(functions, calls, rounds), axis=0)
        schedules = "; ".join(sorted(map(schedule_text, chosen[bucket] - {DEFAULT}))) or "default"
        rows.append([name, str(bucket), schedules, *(f"{each * 1e3:.3f}" for each in seconds)])
    header = ["Input", "Bucket", "Its schedule", *(f"With {each}'s, ms" for each in buckets)]
    return Table("Each bucket's schedule on the inputs of both:", header, rows)


def survey_cost(rounds: int) -> Table:
    """The same kernels, with and without the survey that finds the bucket."""
    plain = _sums_with(lambda *_: DEFAULT)
    surveyed = _sums_with(lambda k, t, at: Schedule("plain") if at == BUCKETS[-1] else DEFAULT)
    ((x,),), rows = next(iter(TWO_BUCKETS.unseen().values())), []
    for count in 4, 1000, len(x):
        seconds = 1e6 * alternate([plain, surveyed], [(x[:count],)], rounds)
        without, added = np.median(seconds[:, 0]), np.median(seconds[:, 1] - seconds[:, 0])
        rows.append([f"{count:,}", f"{without:.2f}", f"{added:.2f}", f"{added / without:.1%}"])
    header = ["Rows", "Call, us", "Survey, us", "Share"]
    return Table("What finding the bucket adds to sums of short rows:", header, rows)


def measure(options: Namespace) -> Report:
    cases = chosen_cases(options)
    with nullcontext() if options.shipped else from_scratch():
        if not options.shipped:
            tune_all(cases, options.budget)
        report = compare(cases, options.rounds)
        if TWO_BUCKETS not in cases:
            return report
        buckets = cross_buckets(options.rounds), survey_cost(options.rounds)
        return report._replace(tables=[*report.tables, *buckets])


if __name__ == "__main__":
    command = Command("benchmarks.tuning", __doc__, rounds=10)
    command.add_argument("--shipped", action="store_true", help="times the records in use, untuned")
    add_options(command, budget=180)
    command.run(measure)
