"""What is timed, and the target of each."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.ragged import inputs
from benchmarks.ragged.inputs import CANDIDATES, Array, Rows

PEERS = {
    "numba": "Numba",
    "torch": "PyTorch",
    "padded": "Padded",
    "nested": "Nested",
    "awkward": "Awkward",
}
# The heavy tail would pad the larger workloads to gigabytes.
_UNPADDED = tuple(peer for peer in PEERS if peer != "padded")


class Workload(NamedTuple):
    # The name of the function that each contender offers for it, if it can.
    computation: str
    arguments: Callable[[int], tuple[Any, ...]]
    rows: int
    # The least that ragc's speed may be, over that of the fastest peer.
    speedup: float | None = None
    # Another workload, and the most that ragc's time may be over its time there.
    within: tuple[str, float] | None = None
    peers: tuple[str, ...] = tuple(PEERS)
    # Given for work that arithmetic limits, and not memory.
    flops: Callable[..., int] | None = None


def _maxsim_flops(queries: Rows, candidates: Rows) -> int:
    vectors = candidates.lengths.reshape(-1, CANDIDATES).sum(axis=1)
    return 2 * queries.values.shape[1] * int(queries.lengths @ vectors)


def _conv1d_flops(x: Rows, w: Array) -> int:
    return 2 * len(x.values) * w.size


def _attention_flops(q: Rows, k: Rows, v: Rows) -> int:
    return 4 * q.values[0].size * int(q.lengths @ k.lengths)


def _skew(
    title: str, computation: str, arguments: Callable[..., Any], rows: int
) -> dict[str, Workload]:
    name = f"{title}-{arguments.__name__}"
    even = Workload(computation, partial(arguments, lengths=inputs.even), rows, peers=("torch",))
    skewed = even._replace(
        arguments=partial(arguments, lengths=inputs.skewed), within=(f"{name}-even", 1.5)
    )
    return {f"{name}-even": even, f"{name}-skewed": skewed}


def _growth(computation: str, arguments: Callable[..., Any], rows: int) -> dict[str, Workload]:
    """The smaller size is already past the caches. "About ten times" is taken as twelve."""
    small = Workload(computation, arguments, rows, peers=("numba",))
    large = small._replace(rows=10 * rows, within=(f"{computation}-1x", 12))
    return {f"{computation}-1x": small, f"{computation}-10x": large}


_tiny = partial(Workload, rows=4, speedup=1, peers=("torch", "padded"))
_attention = partial(Workload, arguments=inputs.heads, rows=32, flops=_attention_flops)

WORKLOADS = {
    "softmax": Workload("softmax", inputs.scalars, 100_000, 2, peers=_UNPADDED),
    "sum": Workload("total", inputs.vectors, 8192, 1, peers=_UNPADDED),
    "embedding-bag": Workload("embedding_bag", inputs.bags, 8192, 1.1),
    "pool": Workload("pool", inputs.weighted_vectors, 8192, 1.5, peers=_UNPADDED),
    "maxsim": Workload("maxsim", inputs.searches, 32, 1.5, flops=_maxsim_flops),
    "sort": Workload("sort", inputs.scalars, 16_384, 1),
    "topk": Workload("topk", inputs.scalars, 16_384, 1),
    "cumsum": Workload("cumsum", inputs.scalars, 16_384, 1),
    "conv1d": Workload("conv1d", inputs.filtered_vectors, 2048, 1, flops=_conv1d_flops),
    "attention": _attention("attention"),
    "own-attention": _attention("biased_attention", within=("attention", 1.2)),
    **_skew("sum", "total", inputs.scalars, 100_000),
    **_skew("sum", "total", inputs.vectors, 8192),
    **_skew("softmax", "softmax", inputs.scalars, 100_000),
    **_skew("softmax", "softmax", inputs.vectors, 2048),
    **_growth("softmax", inputs.scalars, 400_000),
    **_growth("pool", inputs.weighted_vectors, 12_000),
    "tiny-softmax": _tiny("softmax", inputs.scalars),
    "tiny-sum": _tiny("total", inputs.vectors),
    "tiny-pool": _tiny("pool", inputs.weighted_vectors),
}


def with_baselines(names: list[str]) -> list[str]:
    baselines = [within[0] for name in names if (within := WORKLOADS[name].within)]
    return [name for name in WORKLOADS if name in names + baselines]
