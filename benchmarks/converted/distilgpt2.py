"""DistilGPT-2 scores texts, with causal attention and a softmax over its whole vocabulary."""

from typing import Any

from benchmarks.converted import texts
from benchmarks.encoder.workload import missing_data
from benchmarks.passes import Runner

__all__ = ["graph", "missing_data", "peer", "sets"]

MODEL = "distilbert/distilgpt2"


def sets(shrink: int) -> dict[str, list[Any]]:
    return texts.token_sets(MODEL, 2 * shrink)


def graph() -> Any:
    from benchmarks.converted.modules import Scorer

    return texts.converted(Scorer(MODEL))


def peer() -> Runner:
    from benchmarks.converted.modules import Scorer

    return texts.on_padded_batches(Scorer(MODEL))
