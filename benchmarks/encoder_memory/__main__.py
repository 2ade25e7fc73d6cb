"""Measures ragc's peak memory against the tokens in a batch, and over batches of all sizes."""

from argparse import Namespace

from benchmarks.command import Command, Report, progress
from benchmarks.encoder_memory.measure import added_by_one_batch, sizes_over_batches
from benchmarks.isolation import run_isolated
from benchmarks.options import positive
from benchmarks.tables import MEGABYTE, Table, megabytes

# At the same number of tokens, memory that grew with the square of a row's length would show.
ROW_LENGTHS = (16, 512)


def added(tokens: int, length: int) -> str:
    rows = max(1, tokens // length)
    progress(f"{rows} rows of {length}")
    size = run_isolated(added_by_one_batch, rows, length)
    return f"{megabytes(size)} ({size / (rows * length) / 1000:.1f})"


def measure(options: Namespace) -> Report:
    progress(f"{options.batches} batches")
    sizes = run_isolated(sizes_over_batches, options.batches)
    marks = sorted({max(1, options.batches * tenths // 10) for tenths in (1, 5, 10)})
    growth = Table(
        "Megabytes that a call adds to a process at rest, and in brackets the kilobytes a token:",
        ["Tokens in the batch", *(f"Rows of {length}" for length in ROW_LENGTHS)],
        [[f"{n:,}", *(added(n, length) for length in ROW_LENGTHS)] for n in options.tokens],
    )
    lasting = Table(
        "One process, over batches of which no two have the same number of tokens:",
        ["Batches so far", "Resident MB", "Peak MB"],
        [[f"{mark:,}", *(f"{size / MEGABYTE:.1f}" for size in sizes[mark - 1])] for mark in marks],
    )
    return Report([growth, lasting])


if __name__ == "__main__":
    command = Command("benchmarks.encoder_memory", __doc__, rounds=None)
    command.add_argument("--tokens", type=positive, nargs="+", default=[1024, 4096, 16384, 65536])
    command.add_argument("--batches", type=positive, default=1000)
    command.run(measure)
