"""How much of its time the training of wide-and-deep waits for the reader.

The reader also takes a core and the GIL from the steps, which only a run from memory shows.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.reader.rows import SCHEMA
from benchmarks.tables import Table, verdict
from ragc import nn
from ragc.io import recommender
from ragc.models import wide_deep

TARGET = 0.1
BATCH_SIZES = 256, 1024
EPOCHS = 3


class Pass(NamedTuple):
    # A shuffle has to read its first window.
    seconds_to_start: float
    # These two count from the first batch on.
    seconds_a_step: float
    share_outside_steps: float


def timed_pass(step: Callable[[Any], object], batches: Callable[[], Iterable[Any]]) -> Pass:
    called, stepping, starts = time.perf_counter(), 0.0, []
    for batch in batches():
        starts.append(time.perf_counter())
        step(batch)
        stepping += time.perf_counter() - starts[-1]
    seconds = time.perf_counter() - starts[0]
    return Pass(starts[0] - called, seconds / len(starts), 1 - stepping / seconds)


def table(files: Mapping[str, Path], rounds: int) -> Table:
    model = wide_deep.Model(wide_deep.Schema(**SCHEMA), ["liked"])
    rows = []
    for size in BATCH_SIZES:
        trainer = nn.Trainer(
            model.loss, model.initial_params(np.random.default_rng(0)), nn.Adagrad(0.05)
        )
        read = partial(recommender.read, batch_size=size, shuffle_seed=0, drop_last=True)
        kept = list(read(files["plain"]))
        trainer.step(kept[0])
        sources = {name: partial(read, path, epochs=EPOCHS) for name, path in files.items()}
        sources["memory"] = partial(iter, kept * EPOCHS)
        passes = [[timed_pass(trainer.step, s) for s in sources.values()] for _ in range(rounds)]
        for name, each in zip(sources, zip(*passes, strict=True), strict=True):
            start, seconds, waiting = map(median, zip(*each, strict=True))
            target = "" if name == "memory" else verdict(f"Under {TARGET:.0%}", waiting < TARGET)
            figures = f"{1e3 * start:.0f}", f"{1e3 * seconds:.3f}", f"{waiting:.1%}"
            rows.append([str(size), name, *figures, target])
    columns = "ms to the first batch", "Then ms a step, with waits", "Waiting"
    title = f"Training a tiny wide-and-deep for {EPOCHS} shuffled epochs:"
    return Table(title, ["Batch", "From", *columns, "Target"], rows)
