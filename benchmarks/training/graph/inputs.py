"""The graph as flat lists, the first weights, and what dropout drops in the first steps."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import data_file
from benchmarks.training.graph import tutorial

SEED = 0
STEPS = 8


class Lists(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray


class Problem(NamedTuple):
    words: Lists
    neighbours: Lists
    nodes: np.ndarray
    labels: np.ndarray
    params: list[dict[str, np.ndarray]]
    # The arguments of AdamW.
    optimiser: dict[str, Any]
    # The rate, and ragc's masks for the first pass. PyTorch takes those, so that the losses can
    # be compared, and then draws its own for the passes that are timed.
    dropout: float
    dropped: list[np.ndarray]


def _path() -> Path:
    return data_file("cora", "cora.npz")


def missing_data(*_: object) -> str | None:
    if _path().is_file():
        return None
    return "RAGC_DATA names no folder with cora/cora.npz; tutorials/citations.py says how to get it"


def problem(shrink: int, with_dropout: bool) -> Problem:
    """The graph is small already, and is not shrunk."""
    return problem_of(tutorial("citations").load(_path()), with_dropout)


def problem_of(data: dict[str, np.ndarray], with_dropout: bool) -> Problem:
    model = tutorial()
    graph, labels, nodes = model.ragged_graph(data), data["labels"], data["train_idx"]
    rng = np.random.default_rng(SEED)
    return Problem(
        *(Lists(graph[name].values, graph[name].lengths) for name in ("words", "neighbours")),
        nodes,
        labels[nodes],
        model.initial_params(rng, data["features"].shape[1], labels.max() + 1),
        asdict(model.OPTIMISER),
        model.DROPOUT if with_dropout else 0,
        [mask for step in range(STEPS * with_dropout) for mask in _dropped(graph, step)],
    )


def _dropped(graph: dict[str, Any], step: int) -> list[np.ndarray]:
    """In the order that the network applies them."""
    import ragc as rc

    model, neighbours = tutorial(), graph["neighbours"]
    shapes = (
        graph["words"],
        neighbours[..., None] + np.zeros(model.HEADS, "int64"),
        (len(neighbours), model.HEADS * model.WIDTH),
        neighbours[..., None],
    )
    seed = rc.random.fold_in(SEED, step)
    masks = (
        rc.random.bernoulli(rc.random.fold_in(seed, number), shape, model.DROPOUT)
        for number, shape in enumerate(shapes)
    )
    return [getattr(mask, "values", mask) for mask in masks]
