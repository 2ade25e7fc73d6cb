"""Times a model's passes over sets of samples, inside a contender's process."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.batching import Batching
from benchmarks.machine import peak_bytes

Samples = Sequence[Any]
Sets = Mapping[str, Samples]

# A batching is tried on every fourth batch: twice, and then until this many seconds have passed.
_TRIAL_STRIDE, _TRIAL_SECONDS = 4, 0.5
# Once a batching takes this many times as long as the best, larger batches are not tried.
_CLEARLY_SLOWER = 1.1


class Runner(NamedTuple):
    # Lays out some samples as a batch, which is not timed.
    prepare: Callable[[Samples], Any]
    # From that to a NumPy array with a row for each sample.
    call: Callable[[Any], Any]


class Timing(NamedTuple):
    batching: Batching
    seconds: list[float]
    # With a row for each sample, in the set's order.
    results: NDArray[Any]


class Turn(NamedTuple):
    """One contender's part of one round."""

    timings: dict[str, Timing]
    peak_bytes: int


class Choice(NamedTuple):
    # Estimated, for a pass over the whole set.
    seconds: float
    batching: Batching


def take_turn(runner: Runner, sets: Sets, batchings: Mapping[str, Batching], passes: int) -> Turn:
    timings = {title: time_set(runner, sets[title], batchings[title], passes) for title in sets}
    return Turn(timings, peak_bytes())


def time_set(runner: Runner, samples: Samples, batching: Batching, passes: int) -> Timing:
    """A pass before the timed ones lets an engine build and cache what it needs for each shape."""
    groups = batching.split(samples)
    batches = _prepared(runner, samples, groups)
    seconds = []
    for _ in range(1 + passes):
        start = time.perf_counter()
        results = [runner.call(batch) for batch in batches]
        seconds.append(time.perf_counter() - start)
    in_order = np.argsort(np.concatenate(groups))
    return Timing(batching, seconds[1:], np.concatenate(results)[in_order])


def best_batching(runner: Runner, samples: Samples, batchings: Sequence[Batching]) -> Choice:
    """Of `batchings`, which grow in size."""
    tried: list[Choice] = []
    for batching in batchings:
        tried.append(Choice(_estimate(runner, samples, batching), batching))
        best = min(tried, key=lambda choice: choice.seconds)
        if tried[-1].seconds > _CLEARLY_SLOWER * best.seconds or batching.size >= len(samples):
            break
    return best


def _estimate(runner: Runner, samples: Samples, batching: Batching) -> float:
    """Times some of the set's own batches, and scales by padded size, so that padding counts."""

    def padded_size(groups: list[list[int]]) -> int:
        shapes = ([np.shape(samples[number]) for number in group] for group in groups)
        return sum(len(each) * np.prod(np.max(each, axis=0)) for each in shapes)

    groups = batching.split(samples)
    some = groups[(min(len(groups), _TRIAL_STRIDE) - 1) // 2 :: _TRIAL_STRIDE]
    batches, marks = _prepared(runner, samples, some), [time.perf_counter()]
    while len(marks) < 3 or marks[-1] - marks[0] < _TRIAL_SECONDS:
        for batch in batches:
            runner.call(batch)
        marks.append(time.perf_counter())
    return float(np.diff(marks).min() * padded_size(groups) / padded_size(some))


def _prepared(runner: Runner, samples: Samples, groups: list[list[int]]) -> list[Any]:
    return [runner.prepare([samples[number] for number in group]) for group in groups]
