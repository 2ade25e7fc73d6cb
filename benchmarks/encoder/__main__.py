"""Times all-MiniLM-L6-v2 in ragc and in its peers, each peer with its best batching."""

from argparse import Namespace

from benchmarks.batching import AS_THEY_COME, SINGLY, Batching
from benchmarks.command import Command, Report, each_round, progress, python_of
from benchmarks.encoder import MODEL, kernels
from benchmarks.encoder.contenders import CONTENDERS
from benchmarks.encoder.measure import results_of, take_turn, try_batchings
from benchmarks.encoder.model import MINILM
from benchmarks.encoder.report import Results, report
from benchmarks.encoder.similarity import pairs_file, read_pairs
from benchmarks.encoder.workload import SET_SIZES, SINGLE_TEXTS, SINGLES, missing_data, read_set
from benchmarks.isolation import run_isolated
from benchmarks.machine import extensions
from benchmarks.options import positive
from benchmarks.peaks import fma_peak, memory_peak
from benchmarks.standings import Standings
from ragc.compiler.targets import resolve
from ragc.models import bert


def is_emulated(name: str) -> bool:
    return CONTENDERS[name].precision == "bf16" and not resolve(None, "bf16").is_native


def correlations(batchings: dict[str, Batching], options: Namespace) -> dict[str, float]:
    """The peers in float32 are left out, since they agree with ragc."""
    progress("Embedding the pairs of sentences")
    pairs = read_pairs(options.texts)
    rows = bert.load_tokenizer(MODEL)(pairs.sentences).tolist()
    return {
        name: pairs.correlation(
            run_isolated(results_of, name, MINILM, rows, batching, python=python_of(name, options))
        )
        for name, batching in batchings.items()
        if name == "ragc" or CONTENDERS[name].precision != "float32"
    }


def measure(options: Namespace) -> Report:
    if cause := missing_data():
        return Report(skipped=[f"the encoder: {cause}"])
    tokenize = bert.load_tokenizer(MODEL)
    batched = {title: tokenize(read_set(title)[: options.texts]).tolist() for title in SET_SIZES}
    sets = batched | {SINGLES: batched["questions"][:SINGLE_TEXTS]}
    # ragc's emulation is run for its accuracy. The peers' would show nothing.
    asked = [name for name in CONTENDERS if name in options.contenders]
    names = [name for name in asked if not (CONTENDERS[name].is_peer and is_emulated(name))]

    batchings, releases, profiles = {}, {}, {}
    for name in names:
        batchings[name] = dict.fromkeys(batched, AS_THEY_COME) | {SINGLES: SINGLY}
        if CONTENDERS[name].is_peer:
            progress(f"Finding the best batchings for {name}")
            trial = run_isolated(try_batchings, name, MINILM, batched, python=options.peer_python)
            batchings[name] |= trial.batchings
            releases[name] = trial.release
        elif not is_emulated(name):
            progress(f"Profiling {name}")
            precision = CONTENDERS[name].precision
            profiles[precision] = run_isolated(kernels.profile, precision, batched)

    standings, peak = Standings(), 0.0
    for number in each_round(options.rounds):
        peak = max(peak, fma_peak())
        for name in names:
            if number == 1 or not is_emulated(name):
                arguments, python = (name, MINILM, sets, batchings[name]), python_of(name, options)
                turn = run_isolated(take_turn, *arguments, python=python, cold=number == 1)
                standings.add(name, turn)

    has_pairs = pairs_file().is_file()
    for_short_texts = {name: each["questions"] for name, each in batchings.items()}
    results = Results(
        sets,
        standings,
        releases,
        correlations(for_short_texts, options) if has_pairs else {},
        profiles,
        peak,
        memory_peak(),
        has_bf16=not any(map(is_emulated, asked)),
        has_byte_dots=not {"VNNI", "dot products"}.isdisjoint(extensions()),
    )
    absent = "the correlations: RAGC_DATA names no folder with text/sts_pairs.tsv"
    return report(results)._replace(skipped=[] if has_pairs else [absent])


if __name__ == "__main__":
    command = Command("benchmarks.encoder", __doc__, rounds=3).with_peers(CONTENDERS)
    command.add_argument("--texts", type=positive, help="at most this many of each set, to try out")
    command.run(measure)
