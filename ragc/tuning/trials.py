"""What each candidate came to, kept as it is learnt, so that a later run tries none again."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ragc.compiler.folders import make_private
from ragc.compiler.schedules import Schedule
from ragc.errors import file_errors

# It is part of each file's name, so releases that differ in it do not meet.
VERSION = 1

# A knob that does nothing on the sample may do harm on other data, so it must earn its change.
_KNOB_COST = 0.015


class Trial(NamedTuple):
    # The kernel's time over the default's, or None after a failure.
    ratio: float | None
    failure: str | None = None
    # What the trial took out of the budget.
    seconds: float = 0.0


class Trials(dict[Schedule, Trial]):
    """Of one kernel on one sample. Each is a line of JSON, and a schedule's last line holds."""

    def __init__(self, records: Path, *identity: object) -> None:
        name = hashlib.sha256(repr((records.name, identity)).encode()).hexdigest()[:32]
        self._file = records.parent / "trials" / f"{name}.v{VERSION}.jsonl"
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                # A line that a kill tore is only a trial to make again.
                with suppress(ValueError):
                    self._take(json.loads(line))

    def _take(self, entry: object) -> None:
        match entry:
            case [
                str(rule),
                dict(knobs),
                float() | None as ratio,
                str() | None as how,
                float(spent),
            ]:
                self[Schedule(rule, tuple(knobs.items()))] = Trial(ratio, how, spent)

    def add(self, schedule: Schedule, trial: Trial) -> None:
        self[schedule] = trial
        with file_errors("write", self._file):
            make_private(self._file.parent)
            with self._file.open("a") as lines:
                lines.write("\n" + json.dumps([schedule.rule, dict(schedule.knobs), *trial]))

    def below(self, bound: float, default: Schedule) -> list[Schedule]:
        """The best first."""
        ratios = {s: ratio for s, (ratio, _, _) in self.items() if ratio and ratio < bound}
        changes = {each: len({*each.knobs} - {*default.knobs}) for each in ratios}
        return sorted(ratios, key=lambda each: ratios[each] + _KNOB_COST * changes[each])
