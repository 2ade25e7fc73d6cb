"""Texts in, NumPy arrays out: a tokenizer and a compiled encoder in one object."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import ragc as rc
from ragc.errors import ArgumentError, ModelError
from ragc.limits import GPU_FACTOR, TEXTS_IN_BATCH
from ragc.models import bert
from ragc.models.files import open_model
from ragc.models.sentence_settings import SentenceSettings
from ragc.models.tokenizer import iterated, tokenizer_of


class _TextModel:
    _INPUTS: ClassVar[set[str]]
    _OUTPUT: ClassVar[str]

    def __init__(
        self,
        model: str | os.PathLike[str] | rc.Module,
        *,
        precision: str | None = None,
        target: str | Sequence[str] | None = None,
    ) -> None:
        self._pools_prompt = True
        if isinstance(model, rc.Module) or _is_module_file(model):
            if precision or target:
                raise ArgumentError("a module is compiled already: give no precision or target")
            module = model if isinstance(model, rc.Module) else rc.load(os.path.expanduser(model))
            self.module, self.tokenizer = self._checked(module), tokenizer_of(module)
            return
        files = open_model(model)
        self.tokenizer = bert.read_tokenizer(files)
        self._pools_prompt = SentenceSettings.read(files).pools_prompt
        graph = bert.read_graph(files, scores=self._OUTPUT == "scores")
        graph = rc.Graph({self._OUTPUT: graph.outputs[self._OUTPUT]}, list(graph.inputs.values()))
        module = rc.compile(graph, target=target, precision=precision)
        self.module = module.with_attachments(self.tokenizer.attachments)

    def _checked(self, module: rc.Module) -> rc.Module:
        signature = module.signature
        if signature.inputs.keys() != self._INPUTS or self._OUTPUT not in signature.outputs:
            wanted = f"({', '.join(sorted(self._INPUTS))}) -> ({self._OUTPUT})"
            raise ModelError(f"the module is {signature}, but {type(self).__name__} needs {wanted}")
        return module

    def _run(
        self, rows: Iterator[Any], inputs_of: Callable[[list[Any], int], dict[str, Any]]
    ) -> NDArray[np.float32]:
        """No rows make one empty batch, which tells the width."""
        size = TEXTS_IN_BATCH * (GPU_FACTOR if self.module.target == "cuda" else 1)
        results = []
        for first in count(0, size):
            batch = list(islice(rows, size))
            results.append(np.asarray(self.module(**inputs_of(batch, first))[self._OUTPUT]))
            if len(batch) < size:
                break
        return np.concatenate(results)


class Embedder(_TextModel):
    """A sentence encoder from a hub name, a folder, a module file or a module.

    `precision` and `target` are those of `rc.compile`.
    """

    _INPUTS: ClassVar = {"ids"}
    _OUTPUT = "embedding"

    def encode(self, texts: str | Iterable[str], *, prompt: str = "") -> NDArray[np.float32]:
        """A row for each text, or one vector for one string. `prompt` goes before every text."""
        if isinstance(texts, str):
            return self.encode([texts], prompt=prompt)[0]
        if prompt and not self._pools_prompt:
            raise ModelError("the model sets include_prompt to false, but ragc pools every token")
        return self._run(
            iterated(texts, "texts"),
            lambda batch, first: {"ids": self.tokenizer(batch, prompt=prompt, first=first)},
        )


class CrossEncoder(_TextModel):
    """A model that scores pairs of texts, such as a query and a passage. Made as `Embedder` is."""

    _INPUTS: ClassVar = {"ids", "segments"}
    _OUTPUT = "scores"

    def score(self, pairs: Iterable[Sequence[str]]) -> NDArray[np.float32]:
        """The logit of each pair, or a row of them if the model has several labels."""
        scores = self._run(
            iterated(pairs, "pairs"), lambda batch, first: self.tokenizer.pairs(batch, first=first)
        )
        return scores[:, 0] if scores.shape[1:] == (1,) else scores


def _is_module_file(model: object) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    path = os.path.expanduser(model)
    return os.path.isfile(path) or (path.endswith(".ragc") and not os.path.isdir(path))
