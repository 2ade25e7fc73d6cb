"""What every benchmark's command does: its options, its rounds, and the printing of its report."""

import argparse
import compileall
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import ROOT
from benchmarks.machine import description
from benchmarks.options import positive
from benchmarks.tables import Table


class Report(NamedTuple):
    tables: Sequence[Table] = ()
    # What makes the command fail, such as results that differ. A missed target does not.
    failures: Sequence[str] = ()
    # Each workload that could not run, and why.
    skipped: Sequence[str] = ()

    def markdown(self, rounds: int | None) -> str:
        counted = {None: "", 1: ", in 1 round"}.get(rounds, f", in {rounds} rounds")
        parts = [
            *([f"Measured on {description()}{counted}."] if self.tables else []),
            *(str(table) for table in self.tables if table.rows),
            *(f"Skipped {cause}." for cause in self.skipped),
            *(f"**Failed:** {failure}." for failure in self.failures),
        ]
        return "\n\n".join(parts)


class Command(argparse.ArgumentParser):
    def __init__(self, package: str, about: str | None, rounds: int | None) -> None:
        super().__init__(prog=f"python -m {package}", description=about)
        self.add_argument("--output", type=Path, help="a file that gets the report too")
        self.set_defaults(rounds=None)
        if rounds:
            self.add_argument("--rounds", type=positive, default=rounds)

    def with_peers(self, contenders: Collection[str] = ()) -> "Command":
        self.add_argument("--peer-python", default=sys.executable, help="runs all but ragc")
        if contenders:
            everyone = list(contenders)
            self.add_argument("--contenders", nargs="+", choices=everyone, default=everyone)
        return self

    def with_workloads(self, names: Collection[str]) -> "Command":
        """`only` becomes the workloads of the given names or, failing that, beginnings."""

        def matching(start: str) -> list[str]:
            found = [start] if start in names else [n for n in names if n.startswith(start)]
            if not found:
                raise argparse.ArgumentTypeError(
                    f"no workload is named {start}; choose from {', '.join(names)}"
                )
            return found

        class Gather(argparse.Action):
            def __call__(self, _parser, options, groups, _flag=None) -> None:
                options.only = [name for name in names if any(name in each for each in groups)]

        self.add_argument(
            "--only",
            nargs="+",
            type=matching,
            action=Gather,
            default=list(names),
            metavar="NAME",
            help=f"of {', '.join(names)}",
        )
        return self

    def with_shrink(self) -> "Command":
        self.add_argument("--shrink", type=positive, default=1, help="divides the data, to try out")
        return self

    def run(self, measure: Callable[[argparse.Namespace], Report]) -> None:
        options = self.parse_args()
        report = measure(options)
        text = report.markdown(options.rounds)
        print(text)
        if options.output and report.tables:
            options.output.write_text(text, encoding="utf-8")
        sys.exit(1 if report.failures else 0)


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def each_round(count: int) -> Iterator[int]:
    """Counts from 1."""
    for number in range(1, count + 1):
        progress(f"Round {number} of {count}")
        yield number


def python_of(contender: str, options: argparse.Namespace) -> str:
    return sys.executable if contender.startswith("ragc") else options.peer_python


def compile_bytecode() -> None:
    """For timing a start. pip does this for an installed package, and not for a checkout."""
    compileall.compile_dir(ROOT / "ragc", quiet=2)
