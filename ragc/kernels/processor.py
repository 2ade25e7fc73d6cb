"""What tiles follow from, and the one tile size that weights are laid out for."""

from __future__ import annotations

from typing import NamedTuple

from ragc import dtypes

# Which of `ir.functions.DOTS` each instruction computes.
DOT_INSTRUCTIONS = {
    "vpmaddubsw": "dot_mixed_bytes",
    "vpdpbusd": "dot_mixed_bytes",
    "sdot": "dot_signed_bytes",
    "vdpbf16ps": "dot_bfloats",
}


class Processor(NamedTuple):
    """The cache is one core's, in bytes."""

    vector_bytes: int
    vector_registers: int
    l2_cache: int
    # Its instruction for dot products of narrow numbers: one of `DOT_INSTRUCTIONS`.
    dot: str | None = None

    @property
    def lanes(self) -> int:
        """The float32 elements in a vector."""
        return self.vector_bytes // 4


def tile_vectors(processor: Processor) -> int:
    return processor.vector_registers // 8


def lanes_for(processor: Processor, dtype: str) -> int:
    return processor.vector_bytes // max(4, dtypes.size_of(dtype))


def panel_width(processor: Processor, dtype: str, columns: int | None) -> int:
    """The columns in a tile. It is no knob, so that every schedule reads one copy of a weight."""
    lanes, most = lanes_for(processor, dtype), tile_vectors(processor)
    return lanes * (most if columns is None else min(most, max(1, -(-columns // lanes))))
