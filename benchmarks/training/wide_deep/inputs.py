"""Batches as flat lists, and the first weights."""

import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import data_file
from benchmarks.training.tutorials import tutorial

STEPS = 16
# Of the generated ratings, whose tables are far larger than the caches.
USERS, FILMS = 500_000, 200_000


class Bags(NamedTuple):
    ids: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray


class Rows(NamedTuple):
    labels: np.ndarray
    dense: np.ndarray
    categorical: np.ndarray
    multi_hot: Bags
    sparse: Bags


class Problem(NamedTuple):
    schema: dict[str, Any]
    binary: list[str]
    params: dict[str, Any]
    # The arguments of Adagrad.
    optimiser: dict[str, Any]
    batches: list[Rows]
    # Of PyTorch's tables.
    sparse_gradients: bool


def movielens() -> Path:
    return data_file("movielens")


def missing_data(data: str = "movielens", *_: object) -> str | None:
    if data == "generated" or (movielens() / "train.rmf").is_file():
        return None
    return "RAGC_DATA names no folder with movielens/train.rmf; docs/development.md describes it"


def problem(shrink: int, data: str, batch_size: int, sparse_gradients: bool) -> Problem:
    with tempfile.TemporaryDirectory() as scratch:
        folder = movielens()
        if data == "generated":
            sizes = USERS // shrink, FILMS // shrink, STEPS * batch_size, 0
            folder = tutorial("ratings").generate(Path(scratch), *sizes)
        script = tutorial("wide_and_deep")
        model, params = script.untrained(folder)
        batches = script.read(folder / "train.rmf", model.schema, batch_size, drop_last=True)
        return problem_of(model, params, islice(batches, STEPS), sparse_gradients)


def problem_of(model: Any, params: Any, batches: Iterable[Any], sparse_gradients: bool) -> Problem:
    optimiser = asdict(tutorial("wide_and_deep").OPTIMISER)
    rows = list(map(rows_of, batches))
    return Problem(asdict(model.schema), model.binary, params, optimiser, rows, sparse_gradients)


def rows_of(batch: Any) -> Rows:
    import ragc as rc

    def bags(ids: Any, weights: Any) -> Bags:
        return Bags(rc.flatten(ids), rc.flatten(weights), np.asarray(ids.extent(ids.ndim - 1)))

    multi_hot = bags(batch.multi_hot, batch.multi_hot_weights)
    sparse = bags(batch.sparse, batch.sparse_values)
    return Rows(batch.labels, batch.dense, batch.categorical, multi_hot, sparse)
