"""The measured sections of docs/performance.md, and the benchmark that gives each."""

from typing import NamedTuple


class Section(NamedTuple):
    package: str
    # What `--trial` adds to the arguments.
    trial: str
    arguments: str = ""
    has_peers: bool = False
    has_rounds: bool = True
    # The heading of its bars in the README's chart, if it has any.
    chart: str | None = None


SECTIONS = {
    "encoder": Section("encoder", "--texts 8", has_peers=True, chart="all-MiniLM-L6-v2"),
    "models": Section("models", "--shrink 16", has_peers=True, chart="Other encoders"),
    "converted": Section(
        "converted", "--shrink 16", "--rounds 2", has_peers=True, chart="Converted from PyTorch"
    ),
    "speech": Section("nnet2", "--frames 500", "--rounds 3", chart="Speech"),
    "ragged": Section("ragged", "--shrink 16", has_peers=True, chart="Ragged operations"),
    "training": Section(
        "training", "--shrink 16", "--rounds 1", has_peers=True, chart="A training step"
    ),
    "reader": Section("reader", "--rows 2000", "--only read"),
    "feeding": Section("training.wide_deep", "--megabytes 2", "--rounds 1"),
    "startup": Section("startup", "", "--rounds 1", has_peers=True),
    "tuning": Section("tuning", "--only two-buckets sum", "--shipped"),
    "memory": Section("encoder_memory", "--tokens 512 --batches 10", has_rounds=False),
}
