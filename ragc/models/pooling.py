"""Ways to turn (batch, None, width) into (batch, width). Each gives zeros for an empty row."""

from collections.abc import Callable

import ragc as rc


def unit_length(vectors: rc.Tensor) -> rc.Tensor:
    norms = rc.sqrt(rc.sum(vectors * vectors, axis=-1, keepdims=True))
    return vectors / rc.maximum(norms, 1e-12)


def _lengths(tokens: rc.Tensor) -> rc.Tensor:
    return rc.maximum(rc.lengths(tokens, axis=1), 1).astype(tokens.dtype)[:, None]


def _weighted_mean(tokens: rc.Tensor) -> rc.Tensor:
    """Weighs the n tokens of a row by 1 to n."""
    weights, n = rc.positions(tokens, axis=1)[..., None] + 1, _lengths(tokens)
    return rc.sum(tokens * weights, axis=1) / (n * (n + 1) / 2)


# The names are those of sentence-transformers.
POOLINGS: dict[str, Callable[[rc.Tensor], rc.Tensor]] = {
    "mean": lambda tokens: rc.mean(tokens, axis=1, empty=0),
    "max": lambda tokens: rc.max(tokens, axis=1, empty=0),
    "cls": lambda tokens: rc.first(tokens, axis=1, empty=0),
    "lasttoken": lambda tokens: rc.last(tokens, axis=1, empty=0),
    "mean_sqrt_len_tokens": lambda tokens: rc.sum(tokens, axis=1) / rc.sqrt(_lengths(tokens)),
    "weightedmean": _weighted_mean,
}
