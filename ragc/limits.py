"""Limits that ragc states in its docs and refuses at once."""

from ragc.errors import ShapeError

MAX_AXES = 16

# Each order of `diff` is compiled as a step of its own.
MAX_DIFFERENCES = 64

# Sizes saturate here instead of wrapping, so an absurd size is refused and never allocated short.
MAX_SIZE = 2**61

# Texts in each call of an encoder.
TEXTS_IN_BATCH = 32

# A card needs larger batches to fill it, and to repay its launches and copies.
GPU_FACTOR = 8


def check_rank(rank: int) -> None:
    if rank > MAX_AXES:
        raise ShapeError(f"an array can have at most {MAX_AXES} axes or levels of nesting")
