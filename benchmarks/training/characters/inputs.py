"""Batches of shuffled sentences, spelled out, and the first weights."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import data_file
from benchmarks.training.tutorials import tutorial

LEARNING_RATE = 1.0
MAX_NORM = 5.0
_BATCHES = 8


class Batch(NamedTuple):
    # Sentence, word, character.
    spellings: list[list[list[int]]]
    next_words: list[list[int]]


class Problem(NamedTuple):
    # As `nn.init` lays them out.
    params: dict[str, Any]
    batches: list[Batch]
    # Whether PyTorch's LSTM gets a packed sequence, or a padded one.
    packs: bool = False


def _path() -> Path:
    return data_file("lm", "train.txt")


def missing_data(*_: object) -> str | None:
    return None if _path().is_file() else "RAGC_DATA names no folder with lm/train.txt"


def problem(shrink: int, packs: bool) -> Problem:
    sentences = tutorial("language_modelling").read_sentences(_path())
    return problem_of(sentences, max(_BATCHES // shrink, 1))._replace(packs=packs)


def problem_of(sentences: list[list[str]], batches: int, **sizes: Any) -> Problem:
    shared, model = tutorial("language_modelling"), tutorial("character_model")
    vocabulary = shared.Vocabulary(sentences)

    def batch(chosen: list[list[str]]) -> Batch:
        spellings = [[model.spell(word) for word in (shared.EDGE, *each)] for each in chosen]
        return Batch(spellings, vocabulary.next_words(chosen))

    params = model.initial_params(np.random.default_rng(0), len(vocabulary), **sizes)
    return Problem(params, list(map(batch, islice(shared.shuffled_batches(sentences), batches))))
