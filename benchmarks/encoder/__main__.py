"""Times all-MiniLM-L6-v2 in ragc and in its peers, each peer with its best batching."""

import argparse
import sys

from benchmarks.encoder import MODEL
from benchmarks.encoder.batching import AS_THEY_COME, Batching
from benchmarks.encoder.contenders import CONTENDERS
from benchmarks.encoder.measure import Turn, best_batchings, take_turn
from benchmarks.encoder.report import TOLERANCE, Results, print_report
from benchmarks.encoder.workload import SET_SIZES, Rows, missing_data, read_set
from benchmarks.fma_peak import FmaLoop
from benchmarks.isolation import run_isolated
from benchmarks.machine import cores, processor
from benchmarks.options import positive
from ragc.models import bert


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.encoder", description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--texts", type=positive, help="at most this many of each set, to try out")
    parser.add_argument("--peer-python", default=sys.executable, help="runs all but ragc")
    return parser.parse_args()


def choose_batchings(name: str, sets: dict[str, Rows], python: str) -> dict[str, Batching]:
    if name == "ragc":
        return dict.fromkeys(sets, AS_THEY_COME)
    print(f"Finding the best batchings for {name}", file=sys.stderr)
    return run_isolated(best_batchings, name, sets, python=python)


def main() -> None:
    options = parse_options()
    if reason := missing_data():
        print(f"Skipped: {reason}")
        return
    tokenize, fma = bert.load_tokenizer(MODEL), FmaLoop()
    sets = {title: tokenize(read_set(title)[: options.texts]).tolist() for title in SET_SIZES}
    print(f"{MODEL} in float32 on {cores()} cores of {processor()}, {fma.vector_bits}-bit vectors")
    for title, rows in sets.items():
        print(f"{len(rows)} {title}, {sum(map(len, rows))} tokens")

    pythons = {
        name: sys.executable if name == "ragc" else options.peer_python
        for name in options.contenders
    }
    batchings = {name: choose_batchings(name, sets, python) for name, python in pythons.items()}
    turns: dict[str, list[Turn]] = {name: [] for name in pythons}
    peak = 0.0
    for number in range(1, options.rounds + 1):
        print(f"Round {number} of {options.rounds}", file=sys.stderr)
        peak = max(peak, fma.peak())
        for name, python in pythons.items():
            turns[name].append(run_isolated(take_turn, name, sets, batchings[name], python=python))

    results = Results(sets, turns, peak)
    print_report(results)
    if names := results.disagreeing():
        sys.exit(f"Further than {TOLERANCE} from {results.reference}: {', '.join(names)}")


if __name__ == "__main__":
    main()
