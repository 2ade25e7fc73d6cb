"""The ways in which a contender may group a set's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Batching:
    size: int
    by_length: bool = False

    def __str__(self) -> str:
        if self.size == 1:
            return "singly"
        return f"{self.size} sorted" if self.by_length else f"{self.size} in order"

    def split(self, samples: Sequence[Any]) -> list[list[int]]:
        """The sample numbers of each batch."""
        order = list(range(len(samples)))
        if self.by_length:
            order.sort(key=lambda number: np.shape(samples[number]))
        return [order[start : start + self.size] for start in range(0, len(order), self.size)]


SINGLY, AS_THEY_COME = Batching(1), Batching(32)
# The smallest first. For a peer, 32 as they come are as many calls as 32 sorted, with more padding.
PEER_BATCHINGS = SINGLY, Batching(8, by_length=True), Batching(32, by_length=True)
