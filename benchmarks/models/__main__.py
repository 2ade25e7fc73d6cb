"""Times other encoders in ragc, each beside its fastest peer with its best batching."""

from argparse import Namespace

from benchmarks.batching import AS_THEY_COME
from benchmarks.command import Command, Report, each_round, progress, python_of
from benchmarks.encoder.contenders import CONTENDERS, peers_among
from benchmarks.encoder.measure import Trial, take_turn, try_batchings
from benchmarks.encoder.model import Model
from benchmarks.encoder.workload import missing_data
from benchmarks.isolation import run_isolated
from benchmarks.models.export import export
from benchmarks.models.report import Race, report
from benchmarks.models.workloads import MODELS, token_sets
from benchmarks.standings import Standings

# A peer whose trial takes this many times as long as the best, on every set, runs in no round.
_FAR_BEHIND = 1.15


def close_peers(trials: dict[str, Trial]) -> list[str]:
    return [
        name
        for name, trial in trials.items()
        if any(
            choice.seconds < _FAR_BEHIND * min(t.choices[title].seconds for t in trials.values())
            for title, choice in trial.choices.items()
        )
    ]


def race(model: Model, options: Namespace) -> Race:
    sets, python = token_sets(model, options.shrink), options.peer_python
    if not model.onnx_file().exists():
        progress(f"Exporting {model.name} to {model.onnx_file()}")
        run_isolated(export, model, python=python)
    progress(f"Finding the fastest peers on {model.name}")
    trials = {
        name: run_isolated(try_batchings, name, model, sets, python=python)
        for name in peers_among(CONTENDERS, "float32")
    }
    peers, standings = close_peers(trials), Standings()
    batchings = {"ragc": dict.fromkeys(sets, AS_THEY_COME)}
    batchings |= {name: trials[name].batchings for name in peers}
    for number in each_round(options.rounds):
        for name, chosen in batchings.items():
            arguments, python = (name, model, sets, chosen), python_of(name, options)
            standings.add(
                name, run_isolated(take_turn, *arguments, python=python, cold=number == 1)
            )
    return Race(standings, {name: trials[name].release for name in peers})


def measure(options: Namespace) -> Report:
    if cause := missing_data():
        return Report(skipped=[f"the models: {cause}"])
    return report({name: race(MODELS[name], options) for name in options.only})


if __name__ == "__main__":
    command = Command("benchmarks.models", __doc__, rounds=2)
    command.with_peers().with_workloads(MODELS).with_shrink().run(measure)
