"""What is timed, and the target of each."""

import importlib
from types import ModuleType
from typing import Any, NamedTuple


class Workload(NamedTuple):
    package: str
    # The least that ragc's speed may be, over that of PyTorch.
    speedup: float
    arguments: tuple[Any, ...] = ()
    # An earlier workload that differs only in what PyTorch does, so that ragc need not run twice.
    same_for_ragc: str | None = None

    def module(self, name: str) -> ModuleType:
        return importlib.import_module(f"benchmarks.training.{self.package}.{name}")


def _wide_deep(size: int) -> dict[str, Workload]:
    name = f"wide-deep-{size}"
    return {
        f"{name}-sparse": Workload("wide_deep", 2, ("movielens", size, True)),
        f"{name}-dense": Workload("wide_deep", 2, ("movielens", size, False), f"{name}-sparse"),
    }


WORKLOADS = {
    "characters-packed": Workload("characters", 2, (True,)),
    "characters-padded": Workload("characters", 2, (False,), "characters-packed"),
    "graph-dropout": Workload("graph", 2, (True,)),
    "graph-plain": Workload("graph", 2, (False,)),
    "minilm-questions": Workload("minilm", 1.5, ("questions",)),
    "minilm-sentences": Workload("minilm", 1.5, ("sentences",)),
    "minilm-passages": Workload("minilm", 1.5, ("passages",)),
    **_wide_deep(256),
    **_wide_deep(1024),
    "wide-deep-large": Workload("wide_deep", 2, ("generated", 1024, True)),
}
