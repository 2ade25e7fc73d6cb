"""Times a p-norm network from an archive of features to an archive of posteriors."""

import shutil
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.command import Command, Report, compile_bytecode, each_round
from benchmarks.nnet2 import workload
from benchmarks.nnet2.contenders import MODEL, MODULE, RAGC, contenders, run
from benchmarks.nnet2.report import tables
from benchmarks.options import positive
from benchmarks.peaks import fma_peak

TOLERANCE = 1e-4


def measure(options: Namespace) -> Report:
    if not shutil.which("nnet-compute"):
        sys.exit("Kaldi's nnet-compute is not on PATH; `make bench-nnet2` installs it")
    compile_bytecode()
    whole, starts, samples = defaultdict(list), defaultdict(list), []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workload.write_model(folder / MODEL)
        # This also fills the cache, so that no contender compiles.
        compiling = [*RAGC, "compile", f"kaldi:{MODEL}", "-o", MODULE]
        subprocess.run(compiling, cwd=folder, check=True, stdout=sys.stderr)
        for _ in each_round(options.rounds):
            for contender in contenders():
                starts[contender].append(run(contender, 1, folder).seconds)
                timed = run(contender, options.frames, folder)
                whole[contender].append(timed.seconds)
                samples.append(timed.samples)

    difference = np.ptp(samples, axis=0).max()
    failures = [] if difference <= TOLERANCE else [f"the outputs' logs differ by {difference:.1e}"]
    return Report(tables(options.frames, whole, starts, fma_peak()), failures)


if __name__ == "__main__":
    command = Command("benchmarks.nnet2", __doc__, rounds=5)
    command.add_argument("--frames", type=positive, default=20_000)
    command.run(measure)
