"""How far fewer bits move MiniLM's vectors."""

import numpy as np
import pytest

import ragc as rc
from ragc.models import bert

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ragc.PrecisionWarning")]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "",
    "Why?",
    "The ferry leaves at 6:45, unless the fog has not lifted.",
    "def mean(rows): return [sum(row) / len(row) for row in rows]",
    "Où est la bibliothèque la plus proche ?",
    "Bees find their way home by the angle of the sun.",
    "no no no no no no no no no no no no",
]
TEXTS = [*SENTENCES, " ".join(SENTENCES), " ".join(SENTENCES[::-1] * 9)]


@pytest.mark.parametrize(
    ("precision", "mean", "least"), [("bf16", 0.9999, 0.999), ("int8", 0.995, 0.98)]
)
def test_every_vector_stays_close_and_does_not_depend_on_its_batch(precision, mean, least):
    graph, tokenize = bert.load(MODEL), bert.load_tokenizer(MODEL)
    exact = rc.compile(graph)(ids=tokenize(TEXTS))["embedding"]
    module = rc.compile(graph, precision=precision)
    found = module(ids=tokenize(TEXTS))["embedding"]
    cosines = (found * exact).sum(axis=1)
    assert cosines.mean() > mean and cosines.min() > least
    assert abs(found - exact).max() > 1e-5
    np.testing.assert_array_equal(module(ids=tokenize(TEXTS[2:3]))["embedding"], found[2:3])
