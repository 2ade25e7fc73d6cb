"""What runs inside each measured process. The ids are random, since only lengths matter."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.encoder.contenders import CONTENDERS
from benchmarks.encoder.model import MINILM
from benchmarks.machine import added_bytes, peak_bytes, reset_peak, resident_bytes
from benchmarks.passes import Runner

_LONGEST_ROW = 256
_IDS = 1000


def added_by_one_batch(rows: int, length: int) -> int:
    encoder = _warm_encoder()
    return added_bytes(partial(encoder.call, _batch(encoder, [length] * rows)))


def sizes_over_batches(count: int) -> list[tuple[int, int]]:
    """Resident and peak bytes after each batch. The batches hold 1 to `count` tokens, shuffled."""
    encoder, random = _warm_encoder(), np.random.default_rng(0)
    reset_peak()
    sizes = []
    for tokens in random.permutation(count) + 1:
        lengths: list[int] = []
        while left := tokens - sum(lengths):
            lengths.append(min(left, random.integers(1, _LONGEST_ROW + 1)))
        encoder.call(_batch(encoder, lengths))
        sizes.append((resident_bytes(), peak_bytes()))
    return sizes


def _warm_encoder() -> Runner:
    """One that has touched its weights and started its threads."""
    encoder = CONTENDERS["ragc"].runner(MINILM)
    encoder.call(_batch(encoder, [8] * 4))
    return encoder


def _batch(encoder: Runner, lengths: list[int]) -> Any:
    random = np.random.default_rng(0)
    return encoder.prepare([random.integers(_IDS, size=length).tolist() for length in lengths])
