"""How fast each contender reads a file, and whether they agree."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.reader.contenders import CONTENDERS, Flat, flat_of
from benchmarks.tables import MEGABYTE, Table, judged_speed

TARGET = 5
BASELINE = "Python loop"


def digests(parts: Iterable[Any]) -> list[bytes]:
    """Of each array's bytes, wherever the file is cut into parts."""
    hashes = [hashlib.sha256() for _ in Flat._fields]
    for part in parts:
        for running, array in zip(hashes, flat_of(part), strict=True):
            running.update(array.tobytes())
    return [running.digest() for running in hashes]


def disagreeing(path: Path) -> list[str]:
    found = {name: digests(read(path)) for name, read in CONTENDERS.items()}
    return [name for name in found if found[name] != found[BASELINE]]


def race(files: Mapping[str, Path], text_bytes: int, rounds: int) -> Table:
    rows = []
    for kind, path in files.items():
        rates = _rates(path, text_bytes, rounds)
        cells = (f"{wall:.0f} ({cpu:.0f})" for wall, cpu in rates.values())
        speed = judged_speed(rates["ragc"][0] / rates[BASELINE][0], TARGET)
        rows.append([kind, *cells, *speed])
    return Table(
        f"Megabytes read a second, of {text_bytes / MEGABYTE:.1f}. In brackets are those for each "
        "second of processor time.",
        ["File", *CONTENDERS, "Over the loop", "Target"],
        rows,
    )


def _rates(path: Path, text_bytes: int, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in CONTENDERS}
    for _ in range(rounds):
        for name, read in CONTENDERS.items():
            wall, cpu = time.perf_counter(), time.process_time()
            for _ in read(path):
                pass
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    return {
        name: [text_bytes / MEGABYTE / median(clock) for clock in zip(*pairs, strict=True)]
        for name, pairs in times.items()
    }
