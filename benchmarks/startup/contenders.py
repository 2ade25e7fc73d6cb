"""What runs in a new process, up to its first result.

Imports are part of what is timed, so each contender makes its own.
"""

import os
import time
from typing import Any, NamedTuple

from benchmarks.isolation import require_no_pytorch
from benchmarks.machine import cores, peak_bytes

# Several, of different lengths, since torch.compile takes a size of 1 to be fixed.
TEXTS = [
    "A dog runs.",
    "Interest rates rose for the third time this year.",
    "The tide came in, and the boats that had lain on the mud all morning rose with it.",
]


class Start(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    vectors: list[list[float]]


class Clock(NamedTuple):
    """A moment. Linux gives all processes one monotonic clock, so a parent can mark it."""

    wall: float
    cpu: float = 0.0

    @classmethod
    def now(cls) -> "Clock":
        # This process, and the compilers that it has waited for.
        return cls(time.monotonic(), sum(os.times()[:4]))

    def stop(self, vectors: Any) -> Start:
        end = Clock.now()
        return Start(end.wall - self.wall, end.cpu - self.cpu, peak_bytes(), vectors.tolist())


def compile_with_ragc(folder: str, cache: str) -> Start:
    os.environ["RAGC_CACHE_DIR"] = cache
    import ragc as rc
    from ragc.models import bert

    ids = bert.load_tokenizer(folder)(TEXTS)
    # Tracing is part of compiling, and reads the weights.
    clock = Clock.now()
    start = clock.stop(rc.compile(bert.load(folder))(ids=ids)["embedding"])
    require_no_pytorch()
    return start


def compile_with_pytorch(folder: str, cache: str) -> Start:
    # Inductor keeps its precompiled headers in the temporary folder, wherever its cache is.
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TMPDIR=cache)
    import torch

    model, batch = _transformers(folder)
    clock = Clock.now()
    return clock.stop(_embedded(torch.compile(model, dynamic=True), batch))


def load_with_ragc(module_file: str, spawned: Clock) -> Start:
    import ragc as rc
    from ragc.models import tokenizer_of

    module = rc.load(module_file)
    return spawned.stop(module(ids=tokenizer_of(module)(TEXTS))["embedding"])


def load_with_transformers(folder: str, spawned: Clock) -> Start:
    return spawned.stop(_embedded(*_transformers(folder)))


def _transformers(folder: str) -> tuple[Any, Any]:
    """The model and its inputs. Naming the classes spares the imports behind `AutoModel`."""
    import torch
    from transformers import BertModel, BertTokenizer

    torch.set_num_threads(cores())
    model = BertModel.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="sdpa", add_pooling_layer=False
    )
    tokenizer = BertTokenizer.from_pretrained(folder)
    return model.eval(), tokenizer(TEXTS, padding=True, return_tensors="pt")


def _embedded(model: Any, batch: Any) -> Any:
    import torch

    from benchmarks.encoder.model import pool

    with torch.inference_mode():
        tokens = model(**batch).last_hidden_state
    return pool(tokens.numpy(), batch["attention_mask"].numpy())
