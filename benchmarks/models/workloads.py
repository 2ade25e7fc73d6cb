"""The models, and their sets of token ids."""

import numpy as np

from benchmarks.encoder.model import Model
from benchmarks.encoder.workload import SET_SIZES, read_set
from benchmarks.passes import Samples

# These models do up to eight times MiniLM's work, so they get this fraction of its texts.
_SHRINK = 4

MODELS = {
    "e5-small-v2": Model("intfloat/e5-small-v2", "unit vector"),
    "distilbert-base-uncased": Model(
        "distilbert/distilbert-base-uncased", "mean", has_segments=False
    ),
    "roberta-base": Model("FacebookAI/roberta-base", "mean"),
    "ms-marco-MiniLM-L6-v2": Model("cross-encoder/ms-marco-MiniLM-L6-v2", "scores"),
}


def token_sets(model: Model, shrink: int) -> dict[str, Samples]:
    """A cross-encoder gets each text after a question."""
    from ragc.models import bert

    tokenizer = bert.load_tokenizer(model.name)

    def samples(texts: list[str]) -> Samples:
        if model.result != "scores":
            return tokenizer(texts).tolist()
        inputs = tokenizer.pairs(list(zip(reversed(read_set("questions")), texts, strict=False)))
        rows = zip(inputs["ids"].tolist(), inputs["segments"].tolist(), strict=True)
        return list(map(np.array, rows))

    return {title: samples(read_set(title, _SHRINK * shrink)) for title in SET_SIZES}
