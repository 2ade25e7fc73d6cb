"""Turns the rounds' measurements into tables, with verdicts on speed and on agreement."""

from benchmarks.command import Report
from benchmarks.converted.workloads import WORKLOADS
from benchmarks.standings import Standings
from benchmarks.tables import Table, judged_speed, megabytes

# Of the largest value among the peer's results on a set.
TOLERANCE = 1e-4
# The peer also runs on one sample at a time, if padding changes its results.
CONVERTED, PEER, ALONE = "converted", "peer", "alone"


def difference(standings: Standings) -> float:
    return standings.difference(CONVERTED, ALONE if ALONE in standings else PEER, relative=True)


def report(results: dict[str, Standings]) -> Report:
    speeds, times = [], []
    for name, standings in results.items():
        workload, titles = WORKLOADS[name], list(standings[CONVERTED][0].timings)
        peers = [contender for contender in standings if contender != CONVERTED]
        speeds.append(
            [
                workload.title,
                workload.peer,
                *judged_speed(standings.speedup(CONVERTED, peers, titles), workload.speedup),
                *(megabytes(standings.peak_bytes(each)) for each in (CONVERTED, PEER)),
                f"{difference(standings):.1e}",
            ]
        )
        times += (
            [
                workload.title,
                f"{len(standings[CONVERTED][0].timings[title].results)} {title}",
                standings.cell(CONVERTED, title),
                "; ".join(standings.cell(peer, title) for peer in peers),
            ]
            for title in titles
        )
    header = ["Model", "Peer", "Speed", "Target", "Peak MB", "The peer's", "Difference"]
    tables = [
        Table("The converted models' speed:", header, speeds),
        Table("Milliseconds and batches:", ["Model", "Set", "Converted", "Peer"], times),
    ]
    differing = [name for name, each in results.items() if not difference(each) <= TOLERANCE]
    return Report(
        tables if results else [], [f"{name} differs from its peer" for name in differing]
    )
