"""What is tuned: the encoder and the ragged operations, with data to tune on and to test on."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import cached_property, partial
from typing import Any
from unittest import mock

import ragc as rc
from benchmarks.command import progress
from benchmarks.encoder import MODEL
from benchmarks.encoder.workload import SET_SIZES, read_set, text_file
from benchmarks.ragged import inputs
from benchmarks.ragged.contenders import with_ragc
from benchmarks.ragged.workloads import WORKLOADS
from ragc.models import bert

_BATCH, _BATCHES, _SINGLE_TEXTS = 32, 4, 16
# A bucket spans many sizes, so an operation is tuned on these shares of its rows too.
_SHARES = (1, 1 / 4, 1 / 32)

# The arguments of some calls.
Calls = list[tuple[Any, ...]]


class Encoder:
    name, weight = "encoder", 12

    def __init__(self) -> None:
        self._weights: dict[str | None, Any] = {}

    @cached_property
    def model(self) -> rc.Graph:
        return bert.load(MODEL)

    def compiled(self, target: str | None = None) -> Callable[..., Any]:
        """All builds share one copy of the weights, since where those lie changes the speed."""
        module = rc.compile(self.model, target)
        module = module._with(weights=self._weights.setdefault(target, module._contents.weights))
        return lambda ids: module(ids=ids)

    def samples(self) -> list[dict[str, Any]]:
        """The texts after those that the benchmarks time."""
        texts = {
            name: text_file(name).read_text(encoding="utf-8").splitlines()[size:]
            for name, size in SET_SIZES.items()
        }
        sets = self._batched({name: some[: _BATCH * _BATCHES] for name, some in texts.items()})
        return [{"ids": ids} for calls in sets.values() for (ids,) in calls]

    def unseen(self) -> dict[str, Calls]:
        return self._batched({name: read_set(name)[: 2 * _BATCH] for name in SET_SIZES})

    def _batched(self, sets: dict[str, list[str]]) -> dict[str, Calls]:
        tokenize = bert.load_tokenizer(MODEL)
        batches = {
            name: [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
            for name, texts in sets.items()
        }
        batches["one question"] = [[text] for text in sets["questions"][:_SINGLE_TEXTS]]
        return {f"encoder, {n}": [(tokenize(b),) for b in some] for n, some in batches.items()}


class Operation:
    """A computation of `benchmarks.ragged`, with a maker of arguments for each kind of data."""

    def __init__(
        self, name: str, computation: str, kinds: dict[str, Callable[[], Any]], weight: int = 1
    ) -> None:
        self.weight = weight
        self.name, self._prepare, self._kinds = name, getattr(with_ragc, computation), kinds

    @property
    def model(self) -> Any:
        return self.jitted()

    def jitted(self, target: str | None = None) -> Any:
        """An operation that is called straight on data has the same kernels as under `jit`."""
        call = self._bound(next(iter(self._kinds.values())), seed=0)
        function, options = call.func, call.keywords
        return rc.jit(lambda *arrays: function(*arrays, **options), target=target)

    def compiled(self, target: str | None = None) -> Callable[..., Any]:
        function = self.jitted(target)
        function.precompile(next(iter(self.unseen().values())))
        return function

    def samples(self) -> Calls:
        wholes = [self._arrays(make, seed) for make in self._kinds.values() for seed in (1, 2)]
        return [_first_rows(arrays, share) for share in _SHARES for arrays in wholes]

    def unseen(self) -> dict[str, Calls]:
        return {kind: [self._arrays(make, seed=0)] for kind, make in self._kinds.items()}

    def _arrays(self, make: Callable[[], Any], seed: int) -> tuple[Any, ...]:
        return self._bound(make, seed).args

    def _bound(self, make: Callable[[], Any], seed: int) -> partial[Any]:
        context = copy_context()
        context.run(inputs.seed.set, seed)
        return self._prepare(*context.run(make)).call


Case = Encoder | Operation


def _first_rows(arrays: Sequence[Any], share: float) -> tuple[Any, ...]:
    return tuple(
        x[: max(2, int(share * len(x)))] if isinstance(x, rc.RaggedNDArray) else x for x in arrays
    )


def _operation(name: str) -> Operation:
    workload = WORKLOADS[name]
    return Operation(name, workload.computation, {name: partial(workload.arguments, workload.rows)})


TWO_BUCKETS = Operation(
    "two-buckets",
    "total",
    {
        "sums of short rows": partial(inputs.scalars, 100_000),
        "sums of long rows": partial(inputs.scalars, 4000, inputs.long),
    },
    weight=4,
)
_OPERATIONS = (
    "softmax sum embedding-bag pool maxsim sort topk cumsum conv1d attention own-attention"
)
CASES: dict[str, Case] = {
    case.name: case for case in (*map(_operation, _OPERATIONS.split()), TWO_BUCKETS, Encoder())
}


def records(setting: str) -> Any:
    """A block in which builds use these records."""
    return mock.patch.dict(os.environ, RAGC_RECORDS=setting)


@contextmanager
def from_scratch() -> Iterator[None]:
    """With no record or trial but those made in the block, which go with it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, RAGC_CACHE_DIR=folder),
        records("own"),
    ):
        yield


def tune_all(cases: Sequence[Case], budget: float) -> None:
    """What one case leaves of its share of the budget goes to the others."""
    end = time.monotonic() + budget
    for place, case in enumerate(cases):
        model, samples = case.model, case.samples()
        share = case.weight / sum(later.weight for later in cases[place:])
        seconds = max(1.0, share * (end - time.monotonic()))
        progress(f"\nTuning {case.name} for {seconds:.0f} s\n")
        progress(str(rc.tune(model, samples, seconds, quiet=True)))
