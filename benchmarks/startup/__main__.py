"""Times all-MiniLM-L6-v2 to its first result, when it is compiled and when it is loaded."""

import subprocess
import sys
import time
from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import Command, Report, compile_bytecode, each_round, progress
from benchmarks.encoder import MODEL
from benchmarks.isolation import run_isolated
from benchmarks.startup import contenders
from benchmarks.startup.contenders import Clock, Start
from benchmarks.startup.report import Race, report
from ragc.models.files import open_model

TARGET = 1 / 3


def compiling(folder: str, rounds: int, peer_python: str) -> list[Race]:
    cold = Race("Compiling, with an empty cache", "torch.compile", TARGET, [])
    warm = Race("Compiling in a new process, with that cache", "torch.compile", None, [])
    for _ in each_round(rounds):
        with TemporaryDirectory() as our_cache, TemporaryDirectory() as their_cache:
            for race in cold, warm:
                ours = run_isolated(contenders.compile_with_ragc, folder, our_cache)
                theirs = run_isolated(
                    contenders.compile_with_pytorch, folder, their_cache, python=peer_python
                )
                race.rounds.append((ours, theirs))
    return [cold, warm]


def loading(folder: str, module_file: str, rounds: int, peer_python: str) -> list[Race]:
    def take_turns(number: int) -> tuple[Start, Start]:
        progress(f"Loading, round {number} of {rounds}")
        peer = partial(run_isolated, contenders.load_with_transformers, python=peer_python)
        ours = run_isolated(contenders.load_with_ragc, module_file, Clock(time.monotonic()))
        return ours, peer(folder, Clock(time.monotonic()))

    # Round 0 brings both contenders' files into the page cache.
    _, *timed = map(take_turns, range(rounds + 1))
    return [Race("A new process loads, tokenises and embeds", "transformers", TARGET, timed)]


def measure(options: Namespace) -> Report:
    compile_bytecode()
    races = []
    with TemporaryDirectory() as scratch:
        # This also downloads the model. All contenders then read its folder, with no network.
        module_file = str(Path(scratch, "model.ragc"))
        command = [sys.executable, "-m", "ragc", "compile", f"hf:{MODEL}", "-o", module_file]
        subprocess.run(command, check=True, stdout=sys.stderr)
        folder = str(open_model(MODEL).require("config.json").parent)
        if options.only != "load":
            races += compiling(folder, options.rounds, options.peer_python)
        if options.only != "compile":
            races += loading(folder, module_file, options.rounds, options.peer_python)
    return report(races)


if __name__ == "__main__":
    command = Command("benchmarks.startup", __doc__, rounds=3).with_peers()
    command.add_argument("--only", choices=["compile", "load"])
    command.run(measure)
