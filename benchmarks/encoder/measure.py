"""What runs inside a contender's process."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.encoder.batching import PEER_BATCHINGS, Batching
from benchmarks.encoder.contenders import CONTENDERS, Contender
from benchmarks.encoder.workload import Rows
from benchmarks.machine import peak_bytes

_TIMED_PASSES = 2


@dataclass(frozen=True)
class Timing:
    batching: Batching
    seconds: list[float]
    vectors: NDArray[Any]


@dataclass(frozen=True)
class Turn:
    """One contender's part of one round."""

    version: str
    timings: dict[str, Timing]
    peak_bytes: int


def best_batchings(name: str, sets: dict[str, Rows]) -> dict[str, Batching]:
    """Chosen in a process apart, so that the losing batchings do not count as peak memory."""
    contender = CONTENDERS[name]()

    def best(rows: Rows) -> Batching:
        timings = [time_set(contender, rows, batching) for batching in PEER_BATCHINGS]
        return min(timings, key=lambda timing: min(timing.seconds)).batching

    return {title: best(rows) for title, rows in sets.items()}


def take_turn(name: str, sets: dict[str, Rows], batchings: dict[str, Batching]) -> Turn:
    contender = CONTENDERS[name]()
    timings = {title: time_set(contender, rows, batchings[title]) for title, rows in sets.items()}
    return Turn(contender.version, timings, peak_bytes())


def time_set(contender: Contender, rows: Rows, batching: Batching) -> Timing:
    groups = batching.split(rows)
    batches = [contender.prepare([rows[number] for number in group]) for group in groups]
    seconds = []
    # The first pass lets an engine build and cache what it needs for each shape.
    for _ in range(1 + _TIMED_PASSES):
        start = time.perf_counter()
        results = [contender(batch) for batch in batches]
        seconds.append(time.perf_counter() - start)
    in_file_order = np.argsort(np.concatenate(groups))
    return Timing(batching, seconds[1:], np.concatenate(results)[in_file_order])
