"""How well the cosines of sentence pairs follow people's scores of their similarity.

The pairs are a part of the STS benchmark (Cer et al. 2017), so no result is a score on it.
"""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks import data_file


class Pairs(NamedTuple):
    # The first of every pair, and then the second of every pair.
    sentences: list[str]
    scores: list[float]

    def correlation(self, vectors: NDArray[Any]) -> float:
        return spearman(cosines(*np.split(vectors, 2)), self.scores)


def pairs_file() -> Path:
    return data_file("text", "sts_pairs.tsv")


def read_pairs(most: int | None) -> Pairs:
    with pairs_file().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[:most]
    sentences = [row[column] for column in ("sentence1", "sentence2") for row in rows]
    return Pairs(sentences, [float(row["score"]) for row in rows])


def cosines(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def spearman(a: ArrayLike, b: ArrayLike) -> float:
    if np.isnan(a).any():
        return np.nan
    return float(np.corrcoef(_ranks(a), _ranks(b))[0, 1])


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[groups]
