"""The sets of texts, and the arithmetic that embedding them takes."""

from pathlib import Path

from benchmarks import data_file

Rows = list[list[int]]

SET_SIZES = {"questions": 256, "sentences": 128, "passages": 64}
# A fourth set, of the first questions, on which every contender gets one text a call.
SINGLES, SINGLE_TEXTS = "one question", 32


def text_file(name: str) -> Path:
    return data_file("text", f"squad_{name}.txt")


def missing_data() -> str | None:
    """Why the sets cannot be read, if they cannot."""
    if all(text_file(name).is_file() for name in SET_SIZES):
        return None
    return (
        "RAGC_DATA names no folder with the SQuAD texts; docs/development.md says how to get them"
    )


def read_set(name: str, shrink: int = 1) -> list[str]:
    lines = text_file(name).read_text(encoding="utf-8-sig").splitlines()
    return lines[: max(SET_SIZES[name] // shrink, 1)]


def flops(rows: Rows) -> int:
    """The multiplies and adds of the six layers' matrix products, with no padding."""
    layers, width, inner_width = 6, 384, 1536
    per_token = layers * 2 * (4 * width * width + 2 * width * inner_width)
    per_pair = layers * 2 * 2 * width
    return sum(per_token * len(row) + per_pair * len(row) ** 2 for row in rows)
