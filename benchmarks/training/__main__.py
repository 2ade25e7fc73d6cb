"""Times training steps in ragc and in PyTorch, and says which targets are met."""

from argparse import Namespace

from benchmarks.command import Command, Report, each_round, progress, python_of
from benchmarks.isolation import run_isolated
from benchmarks.training.measure import Turn, take_fair_turn
from benchmarks.training.report import CONTENDERS, Results, report
from benchmarks.training.workloads import WORKLOADS


def measure(options: Namespace) -> Report:
    problems, skipped = {}, []
    for name in options.only:
        inputs = WORKLOADS[name].module("inputs")
        if cause := inputs.missing_data(*WORKLOADS[name].arguments):
            skipped.append(f"{name}: {cause}")
        else:
            problems[name] = inputs.problem(options.shrink, *WORKLOADS[name].arguments)
    if not problems:
        return Report(skipped=skipped)

    turns: dict[str, dict[str, list[Turn]]] = {name: {} for name in problems}
    for number in each_round(options.rounds):
        for name, problem in problems.items():
            progress(name)
            for contender in sorted(set(options.contenders)):
                if contender == "ragc" and (twin := WORKLOADS[name].same_for_ragc) in turns:
                    turn = turns[twin]["ragc"][-1]
                else:
                    arguments = contender, name, problem, options.shrink
                    python = python_of(contender, options)
                    turn = run_isolated(take_fair_turn, *arguments, python=python, cold=number == 1)
                turns[name].setdefault(contender, []).append(turn)
    return report(Results(turns))._replace(skipped=skipped)


if __name__ == "__main__":
    command = Command("benchmarks.training", __doc__, rounds=3).with_peers(CONTENDERS)
    command.with_workloads(WORKLOADS).with_shrink().run(measure)
