"""MiniLM embeds texts, beside the same model written in ragc's own operations."""

from typing import Any

from benchmarks.converted import texts
from benchmarks.encoder.workload import missing_data
from benchmarks.passes import Runner

__all__ = ["graph", "missing_data", "peer", "sets"]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def sets(shrink: int) -> dict[str, list[Any]]:
    return texts.token_sets(MODEL, shrink)


def graph() -> Any:
    from benchmarks.converted.modules import Embedder

    return texts.converted(Embedder(MODEL))


def peer() -> Runner:
    import ragc as rc
    from ragc.models import bert

    module = rc.compile(rc.Graph({"embedding": bert.load(MODEL).outputs["embedding"]}))
    return Runner(rc.array, lambda batch: module(ids=batch)["embedding"])
