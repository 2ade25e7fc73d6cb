"""The options that both commands take."""

import sys
from argparse import ArgumentParser, Namespace

from benchmarks.encoder.workload import missing_data
from benchmarks.options import positive
from benchmarks.tuning.cases import CASES, Case


def add_options(parser: ArgumentParser, budget: int) -> None:
    parser.add_argument("--budget", type=positive, default=budget, help="seconds of tuning in all")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))


def chosen_cases(options: Namespace) -> list[Case]:
    if "encoder" in options.only and (cause := missing_data()):
        sys.exit(cause)
    return [case for name, case in CASES.items() if name in options.only]
