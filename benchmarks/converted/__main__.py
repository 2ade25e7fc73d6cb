"""Times converted PyTorch models beside their peers, and says which targets are met."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.batching import SINGLY
from benchmarks.command import Command, Report, each_round, progress
from benchmarks.converted.measure import best_batchings, converted_turn, peer_turn, save_converted
from benchmarks.converted.report import ALONE, CONVERTED, PEER, report
from benchmarks.converted.workloads import WORKLOADS
from benchmarks.isolation import run_isolated
from benchmarks.standings import Standings


def race(name: str, options: Namespace, file: Path) -> Standings:
    python = options.peer_python if WORKLOADS[name].peer == "PyTorch" else sys.executable
    progress(f"Converting {name}, and finding its peer's best batchings")
    sets = run_isolated(save_converted, name, options.shrink, file, python=options.peer_python)
    batchings = {PEER: run_isolated(best_batchings, name, sets, python=python)}
    if not WORKLOADS[name].masks_padding:
        batchings[ALONE] = dict.fromkeys(sets, SINGLY)
    standings = Standings()
    for _ in each_round(options.rounds):
        standings.add(CONVERTED, run_isolated(converted_turn, name, sets, file))
        for peer, chosen in batchings.items():
            standings.add(peer, run_isolated(peer_turn, name, sets, chosen, python=python))
    return standings


def measure(options: Namespace) -> Report:
    results, skipped = {}, []
    for name in options.only:
        if cause := WORKLOADS[name].module.missing_data():
            skipped.append(f"{name}: {cause}")
            continue
        with tempfile.TemporaryDirectory() as folder:
            results[name] = race(name, options, Path(folder, "model.ragc"))
    return report(results)._replace(skipped=skipped)


if __name__ == "__main__":
    command = Command("benchmarks.converted", __doc__, rounds=3)
    command.with_peers().with_workloads(WORKLOADS).with_shrink().run(measure)
