"""What is timed, and the target of each."""

import importlib
from types import ModuleType
from typing import NamedTuple

from benchmarks.batching import AS_THEY_COME, PEER_BATCHINGS, Batching


class Workload(NamedTuple):
    title: str
    module_name: str
    # The least that the converted model's speed may be, over that of the peer.
    speedup: float
    peer: str = "PyTorch"
    # The peer gets the fastest of these on each set.
    peer_batchings: tuple[Batching, ...] = PEER_BATCHINGS
    batching: Batching = AS_THEY_COME
    # With no mask, padding changes the peer's results. It then also runs on each sample alone.
    masks_padding: bool = True

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"benchmarks.converted.{self.module_name}")


WORKLOADS = {
    "minilm": Workload(
        "MiniLM, over ragc's own", "minilm", 1 / 1.1, "ragc.models.bert", (AS_THEY_COME,)
    ),
    "mpnet": Workload("MPNet", "mpnet", 1.3),
    "distilgpt2": Workload("DistilGPT-2", "distilgpt2", 1.3),
    "resnet": Workload(
        "ResNet-50",
        "resnet",
        1,
        peer_batchings=tuple(Batching(size, by_length=True) for size in (2, 4, 8)),
        batching=Batching(4),
        masks_padding=False,
    ),
}
