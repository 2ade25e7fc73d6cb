"""Turns the rounds' measurements into tables, with verdicts on speed and on agreement."""

from typing import NamedTuple

from benchmarks.command import Report
from benchmarks.encoder.workload import SET_SIZES
from benchmarks.standings import Standings
from benchmarks.tables import Table, judged_speed, megabytes

# Of the largest value among a peer's results on a set.
TOLERANCE = 1e-4


class Race(NamedTuple):
    standings: Standings
    # Of the peers that ran: each one's engine, with its version.
    releases: dict[str, str]

    def fastest_engines(self) -> str:
        names = dict.fromkeys(self.standings.fastest(self.releases, title) for title in SET_SIZES)
        return " or ".join(self.releases[name].rsplit(" ", 1)[0] for name in names)

    def difference(self, peer: str) -> float:
        return self.standings.difference("ragc", peer, relative=True)


def report(races: dict[str, Race]) -> Report:
    speeds = [
        [
            model,
            race.fastest_engines(),
            *judged_speed(race.standings.speedup("ragc", list(race.releases), SET_SIZES), 1),
        ]
        for model, race in races.items()
    ]
    times = [
        [
            model if name == "ragc" else "",
            race.releases.get(name, name),
            *(race.standings.cell(name, title) for title in SET_SIZES),
            megabytes(race.standings.peak_bytes(name)),
            "" if name == "ragc" else f"{race.difference(name):.1e}",
        ]
        for model, race in races.items()
        for name in race.standings
    ]
    header = ["Model", "Engine", *map(str.capitalize, SET_SIZES), "Peak MB", "Difference"]
    tables = [
        Table("ragc's speed in float32:", ["Model", "Fastest peer", "Speed", "Target"], speeds),
        Table("Milliseconds and batches:", header, times),
    ]
    failures = [
        f"ragc differs from {peer} on {model}"
        for model, race in races.items()
        for peer in race.releases
        if not race.difference(peer) <= TOLERANCE
    ]
    return Report(tables, failures)
