"""Times ragged operations in ragc and in its peers, and says which targets are met."""

from argparse import Namespace

from benchmarks.command import Command, Report, each_round, python_of
from benchmarks.isolation import run_isolated
from benchmarks.peaks import fma_peak, memory_peak
from benchmarks.ragged.measure import Timing, take_turn
from benchmarks.ragged.report import Results, report
from benchmarks.ragged.workloads import PEERS, WORKLOADS, with_baselines

_FAR_BEHIND = 3


def _competes(contender: str, name: str, ran: dict[str, list[Timing]], is_first: bool) -> bool:
    """A peer that is far behind another is timed in the first round only."""
    if contender == "ragc" or is_first:
        return contender in ("ragc", *WORKLOADS[name].peers)
    seconds = {peer: rounds[0].seconds for peer, rounds in ran.items() if peer != "ragc"}
    return contender in seconds and seconds[contender] < _FAR_BEHIND * min(seconds.values())


def measure(options: Namespace) -> Report:
    timings: dict[str, dict[str, list[Timing]]] = {n: {} for n in with_baselines(options.only)}
    peak_flops = peak_bandwidth = 0.0
    for number in each_round(options.rounds):
        peak_flops, peak_bandwidth = max(peak_flops, fma_peak()), max(peak_bandwidth, memory_peak())
        for contender in options.contenders:
            names = [n for n, ran in timings.items() if _competes(contender, n, ran, number == 1)]
            if not names:
                continue
            python = python_of(contender, options)
            turn = run_isolated(take_turn, contender, names, options.shrink, python=python)
            for name, timing in turn.items():
                timings[name].setdefault(contender, []).append(timing)
    return report(Results(timings, peak_flops, peak_bandwidth))


if __name__ == "__main__":
    command = Command("benchmarks.ragged", __doc__, rounds=3).with_peers(["ragc", *PEERS])
    command.with_workloads(WORKLOADS).with_shrink().run(measure)
