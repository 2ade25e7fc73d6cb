"""What runs inside a contender's process."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from benchmarks import passes
from benchmarks.batching import PEER_BATCHINGS, Batching
from benchmarks.encoder.contenders import CONTENDERS
from benchmarks.encoder.model import Model
from benchmarks.passes import Choice, Samples, Sets, Turn

_TIMED_PASSES = 2


class Trial(NamedTuple):
    # The engine, with its version.
    release: str
    choices: dict[str, Choice]

    @property
    def batchings(self) -> dict[str, Batching]:
        return {title: choice.batching for title, choice in self.choices.items()}


def try_batchings(name: str, model: Model, sets: Sets) -> Trial:
    """In a process apart, so that the losing batchings do not count as peak memory."""
    runner = CONTENDERS[name].runner(model)
    choices = {title: passes.best_batching(runner, sets[title], PEER_BATCHINGS) for title in sets}
    return Trial(CONTENDERS[name].release(), choices)


def take_turn(name: str, model: Model, sets: Sets, batchings: Mapping[str, Batching]) -> Turn:
    return passes.take_turn(CONTENDERS[name].runner(model), sets, batchings, _TIMED_PASSES)


def results_of(name: str, model: Model, samples: Samples, batching: Batching) -> NDArray[Any]:
    return passes.time_set(CONTENDERS[name].runner(model), samples, batching, passes=0).results
