"""Trains wide-and-deep from files, and says what share of the time it waits for the reader."""

import gzip
import tempfile
import time
from argparse import Namespace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.command import Command, Report
from benchmarks.options import positive
from benchmarks.tables import MEGABYTE, Table, verdict
from benchmarks.training.tutorials import tutorial
from benchmarks.training.wide_deep import inputs
from ragc import nn

BATCH_SIZES = 256, 1024
TARGET = 0.1


class Run(NamedTuple):
    seconds: float
    # Outside steps, from the call of `read` on: so the wait for the first batch counts.
    waiting: float
    rows: int


def timed_run(trainer: nn.Trainer, *arguments: Any, **options: Any) -> Run:
    start, stepping, rows = time.perf_counter(), 0.0, 0
    for batch in tutorial("wide_and_deep").read(*arguments, drop_last=True, **options):
        before = time.perf_counter()
        trainer.step(batch)
        stepping += time.perf_counter() - before
        rows += len(batch.labels)
    seconds = time.perf_counter() - start
    return Run(seconds, seconds - stepping, rows)


def table_rows(folder: Path, files: dict[str, Path], rounds: int) -> list[list[str]]:
    script, rows = tutorial("wide_and_deep"), []
    model, params = script.untrained(folder)
    for size, (kind, path), seed in product(BATCH_SIZES, files.items(), (None, 0)):
        trainer = nn.Trainer(model.loss, params, script.OPTIMISER)
        timed_run(trainer, folder / "train.rmf", model.schema, size)
        arguments = trainer, path, model.schema, size
        runs = [timed_run(*arguments, shuffle_seed=seed) for _ in range(rounds)]
        share = median(run.waiting / run.seconds for run in runs)
        speed = median(run.rows / run.seconds for run in runs)
        case = [str(size), kind, "in order" if seed is None else "shuffled"]
        target = verdict(f"Under {TARGET:.0%}", share < TARGET)
        rows.append([*case, f"{speed:,.0f}", f"{share:.1%}", target])
    return rows


def measure(options: Namespace) -> Report:
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = inputs.movielens(), "MovieLens"
        if inputs.missing_data():
            folder, data = tutorial("ratings").generate(Path(scratch)), "generated ratings"
        text = (folder / "train.rmf").read_bytes().rstrip(b"\n") + b"\n"
        copies = max(1, round(options.megabytes * MEGABYTE / len(text)))
        files = {"text": Path(scratch, "rows.rmf"), "gzip": Path(scratch, "rows.rmf.gz")}
        files["text"].write_bytes(text * copies)
        files["gzip"].write_bytes(gzip.compress(text) * copies)
        rows = table_rows(folder, files, options.rounds)
    title = f"Training from {len(text) * copies / MEGABYTE:.0f} MB, which repeats {data}:"
    header = ["Batch", "File", "Order", "Rows a second", "Waiting", "Target"]
    return Report([Table(title, header, rows)])


if __name__ == "__main__":
    command = Command("benchmarks.training.wide_deep", __doc__, rounds=3)
    command.add_argument("--megabytes", type=positive, default=200, help="of rows, by repeating")
    command.run(measure)
