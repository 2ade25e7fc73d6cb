"""The table of starts, and whether each target is met."""

from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.command import Report
from benchmarks.startup.contenders import Start
from benchmarks.tables import Table, megabytes, verdict

TOLERANCE = 1e-4


class Race(NamedTuple):
    title: str
    peer: str
    # The most that ragc may take, as a share of the peer's time.
    target: float | None
    # Ragc's and the peer's start, in each round.
    rounds: list[tuple[Start, Start]]

    @property
    def difference(self) -> float:
        vectors = np.array([[start.vectors for start in pair] for pair in self.rounds])
        return float(np.abs(vectors[:, 0] - vectors[:, 1]).max())

    @property
    def agrees(self) -> bool:
        return self.difference <= TOLERANCE


def report(races: list[Race]) -> Report:
    table = Table(
        "Seconds to the first result, seconds of processor time, and peak megabytes:",
        ["", "ragc", "Peer", "Its figures", "Share of its time", "Target"],
        list(map(_row, races)),
    )
    differing = sorted({race.peer for race in races if not race.agrees})
    return Report([table], [f"ragc is further than {TOLERANCE} from {peer}" for peer in differing])


def _row(race: Race) -> list[str]:
    seconds, cells = [], []
    for starts in zip(*race.rounds, strict=True):
        seconds.append(median(start.seconds for start in starts))
        busy, peak = median(s.cpu_seconds for s in starts), max(s.peak_bytes for s in starts)
        cells.append(f"{seconds[-1]:.2f} s, {busy:.2f} s, {megabytes(peak)} MB")
    share = seconds[0] / seconds[1]
    target = verdict(f"At most {race.target:.2f}", share <= race.target) if race.target else ""
    return [race.title, cells[0], f"`{race.peer}`", cells[1], f"{share:.3f}", target]
