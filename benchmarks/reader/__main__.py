"""Times the reader of recommender rows beside a Python loop and pyarrow, and under training."""

import gzip
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import Command, Report
from benchmarks.options import positive
from benchmarks.reader import reading, waiting
from benchmarks.reader.rows import text_of

# The default of the gzip command.
_LEVEL = 6


def measure(options: Namespace) -> Report:
    if options.only != "read" and options.rows < max(waiting.BATCH_SIZES):
        sys.exit(f"training needs at least {max(waiting.BATCH_SIZES)} rows")
    text, tables, failures = text_of(options.rows), [], []
    with TemporaryDirectory() as folder:
        files = {"plain": Path(folder, "rows.rmf"), "gzip": Path(folder, "rows.rmf.gz")}
        files["plain"].write_bytes(text)
        files["gzip"].write_bytes(gzip.compress(text, _LEVEL))
        if options.only != "train":
            # This also warms every contender up.
            failures += (
                f"{other} and the loop disagree on the {kind} file"
                for kind, path in files.items()
                for other in reading.disagreeing(path)
            )
            tables.append(reading.race(files, len(text), options.rounds))
        if options.only != "read":
            tables.append(waiting.table(files, options.rounds))
    return Report(tables, failures)


if __name__ == "__main__":
    command = Command("benchmarks.reader", __doc__, rounds=3)
    command.add_argument("--only", choices=["read", "train"])
    command.add_argument("--rows", type=positive, default=100_000)
    command.run(measure)
