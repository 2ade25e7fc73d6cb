"""Batches of texts sorted by length, so that PyTorch pads little, with random labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.batching import Batching
from benchmarks.encoder import MODEL, workload
from benchmarks.encoder.workload import Rows, read_set

LEARNING_RATE = 2e-5
_BATCHING = Batching(32, by_length=True)
_CLASSES = 4
_WIDTH = 384


class Problem(NamedTuple):
    model: str
    # From the model's unit vectors to logits, laid out as in `torch.nn.Linear`.
    head: dict[str, NDArray[np.float32]]
    batches: list[tuple[Rows, NDArray[np.int64]]]


def missing_data(*_: object) -> str | None:
    return workload.missing_data()


def problem(shrink: int, text_set: str) -> Problem:
    from ragc.models import bert

    rows = bert.load_tokenizer(MODEL)(read_set(text_set, shrink)).tolist()
    return with_head(MODEL, _WIDTH, rows)


def with_head(model: str, width: int, rows: Rows) -> Problem:
    random = np.random.default_rng(0)
    head = {
        "weight": random.standard_normal((_CLASSES, width), np.float32),
        "bias": random.standard_normal(_CLASSES, np.float32),
    }
    batches = [
        ([rows[number] for number in numbers], random.integers(_CLASSES, size=len(numbers)))
        for numbers in _BATCHING.split(rows)
    ]
    return Problem(model, head, batches)
