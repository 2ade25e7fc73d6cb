"""Retakes the tables of docs/performance.md, and draws the README's chart from them."""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ROOT, page
from benchmarks.chart import chart
from benchmarks.command import progress
from benchmarks.options import positive
from benchmarks.sections import SECTIONS, Section
from ragc.atomic import write_atomically

PAGE, CHART = "performance.md", "speed.svg"


def command_of(section: Section, options: argparse.Namespace) -> list[str]:
    """An option that is given twice takes its last value."""
    words = [sys.executable, "-m", f"benchmarks.{section.package}", *section.arguments.split()]
    if section.has_peers:
        words += "--peer-python", options.peer_python
    if options.trial:
        words += section.trial.split()
    if section.has_rounds and (options.rounds or options.trial):
        words += "--rounds", str(options.rounds or 1)
    return words


def retake(name: str, command: list[str], folder: Path) -> bool:
    """Whether all went well. A benchmark that gives no report leaves its section as it was."""
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "report.md")
        status = subprocess.run([*command, "--output", report]).returncode
        if not report.exists():
            return False
        text = page.with_region(_read(folder / PAGE), name, _read(report))
    _write(folder / PAGE, text)
    _write(folder / CHART, chart(text))
    return status == 0


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _write(path: Path, text: str) -> None:
    with write_atomically(path) as stream:
        stream.write(text.encode())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only", nargs="*", choices=SECTIONS, default=list(SECTIONS), help="none only draws"
    )
    parser.add_argument("--rounds", type=positive, help="in place of each section's own number")
    parser.add_argument("--trial", action="store_true", help="at toy sizes, into build/trial")
    parser.add_argument("--peer-python", default=sys.executable, help="runs all but ragc")
    options = parser.parse_args()

    folder = ROOT / "docs"
    if unmarked := set(options.only) - page.regions(_read(folder / PAGE)).keys():
        sys.exit(f"{folder / PAGE} has no marked region for {', '.join(sorted(unmarked))}")
    if options.trial:
        folder = ROOT / "build" / "trial"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "docs" / PAGE, folder)
    _write(folder / CHART, chart(_read(folder / PAGE)))

    failed = []
    for name in dict.fromkeys(options.only):
        progress(f"\n# {name}\n")
        start = time.monotonic()
        if not retake(name, command_of(SECTIONS[name], options), folder):
            failed.append(name)
        progress(f"\n{name} took {time.monotonic() - start:.0f} s")
    progress(f"See {folder / PAGE} and {folder / CHART}")
    if failed:
        sys.exit(f"These failed or were skipped: {' '.join(failed)}")


if __name__ == "__main__":
    main()
