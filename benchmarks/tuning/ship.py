"""Makes this processor's file in schedules/, for this target and number of threads."""

import argparse
from pathlib import Path

from benchmarks.tuning.cases import from_scratch, tune_all
from benchmarks.tuning.options import add_options, chosen_cases
from ragc.atomic import write_atomically
from ragc.compiler import records
from ragc.compiler.targets import host
from ragc.runtime.threads import thread_count


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning.ship", description=__doc__)
    parser.add_argument("--folder", type=Path, default=records.SHIPPED.resolve())
    add_options(parser, budget=600)
    options = parser.parse_args()
    file = options.folder / records.user_file().name
    old = records.read(file) if file.exists() else {}
    with from_scratch():
        tune_all(chosen_cases(options), options.budget)
        new = records.read(records.user_file()) if records.user_file().exists() else {}

    here = host().name, thread_count()
    others = {key: record for key, record in old.items() if (key.target, key.threads) != here}
    with write_atomically(file) as stream:
        stream.write(records.formatted(others | new).encode())
    print(f"\nWrote {len(new)} records for {here[0]} and {here[1]} threads to {file}")


if __name__ == "__main__":
    main()
