"""Medians, ratios and differences of the turns that contenders took on the same sets."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean, median

import numpy as np

from benchmarks.passes import Turn
from benchmarks.tables import milliseconds


class Standings(dict[str, list[Turn]]):
    """Each contender's turns."""

    def add(self, name: str, turn: Turn) -> None:
        self.setdefault(name, []).append(turn)

    def passes(self, name: str, title: str) -> list[float]:
        return [seconds for turn in self[name] for seconds in turn.timings[title].seconds]

    def seconds(self, name: str, title: str) -> float:
        return median(self.passes(name, title))

    def fastest(self, names: Iterable[str], title: str) -> str:
        return min(names, key=lambda name: self.seconds(name, title))

    def speedup(self, name: str, peers: Sequence[str], titles: Iterable[str]) -> float:
        """The geometric mean over the sets, each against the fastest of `peers` on it."""
        return geometric_mean(
            self.seconds(self.fastest(peers, title), title) / self.seconds(name, title)
            for title in titles
        )

    def peak_bytes(self, name: str) -> int:
        return max(turn.peak_bytes for turn in self[name])

    def pairs(self, name: str, reference: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """The results of each round on each set, with the reference's."""
        expected = self[reference][0].timings
        timings = (each for turn in self[name] for each in turn.timings.items())
        return [(timing.results, expected[title].results) for title, timing in timings]

    def difference(self, name: str, reference: str, relative: bool = False) -> float:
        """The largest in any round, or NaN. A relative one is over the set's largest value."""
        differences = [
            np.abs(found - expected).max() / (np.abs(expected).max() if relative else 1)
            for found, expected in self.pairs(name, reference)
        ]
        return float(np.max(differences))

    def cell(self, name: str, title: str) -> str:
        """The median time, and the batching."""
        batching = self[name][0].timings[title].batching
        return f"{milliseconds(self.seconds(name, title))}, {batching}"
