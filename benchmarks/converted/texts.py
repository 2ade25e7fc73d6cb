"""What the workloads on texts share: token ids, and a module run by either route."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.encoder.model import pad
from benchmarks.encoder.workload import SET_SIZES, read_set
from benchmarks.passes import Runner

_MAX_TOKENS = 256


def token_sets(model: str, shrink: int) -> dict[str, list[Any]]:
    from transformers import AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained(model)

    def ids(texts: list[str]) -> list[Any]:
        return list(
            map(np.array, tokenize(texts, truncation=True, max_length=_MAX_TOKENS).input_ids)
        )

    return {title: ids(read_set(title, 2 * shrink)) for title in SET_SIZES}


def converted(module: Any) -> Any:
    """`module` takes ids, and a mask only if they are padded."""
    import torch

    import ragc.torch

    return ragc.torch.convert(module, (torch.full((1, 8), 100),), {"ids": (1,)})


def on_padded_batches(module: Any) -> Runner:
    import torch

    def prepare(rows: Sequence[Any]) -> list[Any]:
        padded = pad(rows)
        ids, mask = (torch.from_numpy(padded[name]) for name in ("input_ids", "attention_mask"))
        return [ids] if mask.all() else [ids, mask]

    def call(batch: list[Any]) -> Any:
        with torch.inference_mode():
            return module(*batch).numpy()

    return Runner(prepare, call)
