"""One run of the tuner: profile, search where the time goes, confirm, and keep."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain

from ragc.compiler.records import Key, model_for, records_in_use, user_file
from ragc.compiler.schedules import Schedule
from ragc.compiler.targets import Target, resolve
from ragc.device.driver import architecture_of, default_ordinal, model_of
from ragc.errors import ArgumentError, DeviceError, ModelError
from ragc.extras import import_extra
from ragc.tuning.bench import Bench
from ragc.tuning.budget import Budget, OutOfTime
from ragc.tuning.child import Failed
from ragc.tuning.confirming import confirm, cost_of
from ragc.tuning.keeping import check_writable, keep
from ragc.tuning.report import Report, schedule_text
from ragc.tuning.samples import Subject
from ragc.tuning.search import EXHAUSTIVE, size_of
from ragc.tuning.sites import CardSite, Site
from ragc.tuning.tasks import Load, Task, load_of, profile
from ragc.tuning.trials import Trial

# Of the time that is left when the search starts, confirming gets between these shares.
_LEAST_RESERVE, _MOST_RESERVE = 0.15, 0.7
_PROGRESS_LINES, _PROGRESS_SECONDS = 40, 1.0


class Tuner:
    def __init__(
        self, target: str | None, budget: Budget, quiet: bool, precision: str | None = None
    ) -> None:
        self._target = resolve(target, precision)
        self._budget, self._quiet = budget, quiet
        self._site = _site_for(self._target)
        check_writable(file := user_file(self._target))
        self._report = Report(file)
        self._loads: list[Load] = []
        self._next_line = 0.0

    def run(self, subjects: Sequence[Subject]) -> Report:
        with closing(self._site):
            return self._run(subjects)

    def _run(self, subjects: Sequence[Subject]) -> Report:
        report, budget = self._report, self._budget
        try:
            self._profile(subjects)
        except OutOfTime:
            report.remarks.append("It ended before the whole sample was compiled and measured.")
        tasks = [task for load in self._loads for task in load.tasks]
        earlier = [{s: t.failure for s, t in task.trials.items()} for task in tasks]
        report.resumed = sum(map(len, earlier))
        with suppress(OutOfTime):
            self._search()
        self._confirm()
        report.failures = Counter(
            trial.failure
            for task, known in zip(tasks, earlier, strict=True)
            for schedule, trial in task.trials.items()
            if trial.failure and not known.get(schedule)
        )
        if records_in_use() == "off":
            report.remarks.append("No build uses records while RAGC_RECORDS is off.")
        report.seconds = budget.spent
        return report

    def _profile(self, subjects: Sequence[Subject]) -> None:
        for subject in subjects:
            self._show("compiling with the default schedules")
            bench = Bench(subject, self._target, self._budget, self._site)
            for bucket, _ in subject.counts.most_common():
                job = partial(profile, bench, bucket)
                try:
                    times = self._site.run(job, self._budget.left_to_search)
                except Failed as failure:
                    raise ModelError(f"with its default schedules, the program {failure}") from None
                self._loads.append(load_of(bench, bucket, *times))
        # A kernel has one record in a bucket, so the program that needs it most decides.
        owned = set[Key]()
        for load in sorted(self._loads, key=lambda load: -load.count * load.seconds):
            load.tasks = [task for task in load.tasks if task.key not in owned]
            owned.update(task.key for task in load.tasks)

    def _search(self) -> None:
        budget, whole = self._budget, self._budget.left
        loads = [load for load in self._loads if load.can_be_confirmed_in(_MOST_RESERVE * whole)]
        tasks = [task for load in loads for task in load.tasks]
        if any(size_of(task.space) > EXHAUSTIVE for task in tasks):
            import_extra("xgboost", "tune")
        unfinished = list(tasks)
        while unfinished:
            needed = sum(map(cost_of, loads))
            reserve = min(max(needed, _LEAST_RESERVE * whole), _MOST_RESERVE * whole)
            seconds_left = partial(budget.left_to_search, reserve)
            task = max(unfinished, key=lambda task: task.claim)
            start = budget.spent
            if (schedule := next(_hints(task, tasks), None) or task.search.propose()) is None:
                unfinished.remove(task)
                continue
            trial = task.try_out(schedule, seconds_left)
            task.trials.add(schedule, trial._replace(seconds=budget.spent - start))
            self._report.trials += 1
            self._show_trial(task, schedule, trial)
        if len(loads) == len(self._loads) and not self._report.remarks:
            self._report.remarks.append("The search is complete: it found nothing more to try.")

    def _confirm(self) -> None:
        budget, waiting = self._budget, self._loads
        if budget.stopped_by:
            self._show("stopping: confirming what was found (Ctrl-C skips that)")
        else:
            self._show("checking the winners, and measuring them afresh")
        while waiting:
            own = [load for load in waiting if load.bench is waiting[0].bench]
            seconds = budget.left * sum(map(cost_of, own)) / sum(map(cost_of, waiting))
            waiting = waiting[len(own) :]
            self._report.outcomes += (outcomes := confirm(own, budget, seconds))
            if any(outcome.records for outcome in outcomes):
                keep(self._report.records, self._report.file)

    def _show_trial(self, task: Task, schedule: Schedule, trial: Trial) -> None:
        if trial.failure or self._budget.spent >= self._next_line:
            total = sum(load.count * load.seconds for load in self._loads)
            gain = sum(load.count * each.gain for load in self._loads for each in load.tasks)
            result = trial.failure or f"{1 / (trial.ratio or 1):.2f}x"
            self._show(
                f"trial {self._report.trials}, up to {total / (total - gain):.2f}x in all; "
                f"{task.load.bucket} {task.note}: {schedule_text(schedule)} {result}"
            )

    def _show(self, text: str) -> None:
        """Plain lines suit logs and notebooks too, and need no thread that would disturb timing."""
        budget = self._budget
        self._next_line = budget.spent + max(_PROGRESS_SECONDS, budget.seconds / _PROGRESS_LINES)
        if not self._quiet:
            line = f"[{budget.spent:3.0f}/{budget.seconds:g} s] {text}"
            # A hang-up closes the terminal, and Ctrl-C ends `tee`, before the winners are kept.
            with suppress(OSError):
                print(line, file=sys.stderr, flush=True)


def _site_for(target: Target) -> Site:
    if not target.is_cuda:
        if not target.runs_here:
            cause = f"tuning runs the code, and this processor cannot run {target.name}"
            raise ArgumentError(cause)
        return Site()
    try:
        found = architecture_of(ordinal := default_ordinal())
    except DeviceError as error:
        raise DeviceError(f"tuning for a GPU runs the code, but {error.cause}") from None
    if found not in target.architectures:
        raise ArgumentError(f"the card is an {found}, so tune for that or for cuda")
    if (named := model_for(target)) != (model := model_of(ordinal)):
        raise ArgumentError(f"the card is {model}, but RAGC_GPU names {named or 'another'}")
    return CardSite(ordinal)


def _hints(task: Task, tasks: Sequence[Task]) -> Iterator[Schedule]:
    """The recorded schedule, the kernel's best in other buckets, and its own with a knob less."""
    bests = (best for other in tasks if other.kernel == task.kernel for best in other.promising[:1])
    simpler = (
        Schedule(rule, tuple(knob for knob in knobs if knob != dropped))
        for rule, knobs in task.promising[:1]
        for dropped in knobs
    )
    others = map(task.search.completed, chain(bests, simpler))
    return filter(task.search.is_new, chain([task.incumbent], others))
