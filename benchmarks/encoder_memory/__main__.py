"""Measures ragc's peak memory against the tokens in a batch, and over batches of all sizes."""

import argparse

from benchmarks.encoder_memory.measure import peak_of_one_batch, sizes_over_batches
from benchmarks.isolation import run_isolated
from benchmarks.machine import MEGABYTE
from benchmarks.options import positive
from benchmarks.tables import print_table

# At the same number of tokens, memory that grew with the square of a row's length would show.
ROW_LENGTHS = (16, 512)


def growth_row(tokens: int, length: int) -> list[str]:
    rows = max(1, tokens // length)
    at_rest, peak = run_isolated(peak_of_one_batch, rows, length)
    per_token = (peak - at_rest) / (rows * length) / 1000
    sizes = map(megabytes, (peak, peak - at_rest))
    return [str(rows * length), f"{rows} x {length}", *sizes, f"{per_token:.1f}"]


def megabytes(size: int) -> str:
    return f"{size / MEGABYTE:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.encoder_memory", description=__doc__)
    parser.add_argument("--tokens", type=positive, nargs="+", default=[1024, 4096, 16384, 65536])
    parser.add_argument("--batches", type=positive, default=1000)
    options = parser.parse_args()

    print_table(
        "One batch, each in a new process",
        ["tokens", "rows x length", "peak MB", "MB above rest", "kB a token"],
        (growth_row(tokens, length) for length in ROW_LENGTHS for tokens in options.tokens),
    )

    sizes = run_isolated(sizes_over_batches, options.batches)
    marks = sorted({max(1, options.batches * tenth // 10) for tenth in range(11)})
    print_table(
        f"{options.batches} batches in one process, no two with the same number of tokens",
        ["batches so far", "resident MB", "peak MB"],
        ([str(mark), *map(megabytes, sizes[mark - 1])] for mark in marks),
    )


if __name__ == "__main__":
    main()
