"""MPNet embeds texts. All its layers share a bias by relative position."""

from typing import Any

from benchmarks.converted import texts
from benchmarks.encoder.workload import missing_data
from benchmarks.passes import Runner

__all__ = ["graph", "missing_data", "peer", "sets"]

MODEL = "sentence-transformers/all-mpnet-base-v2"


def sets(shrink: int) -> dict[str, list[Any]]:
    return texts.token_sets(MODEL, 2 * shrink)


def graph() -> Any:
    from benchmarks.converted.modules import Embedder

    return texts.converted(Embedder(MODEL))


def peer() -> Runner:
    from benchmarks.converted.modules import Embedder

    return texts.on_padded_batches(Embedder(MODEL))
