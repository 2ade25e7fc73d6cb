"""The rows rule's ways with short rows, very long rows and gathered rows, and the fast guard."""

import subprocess
import sys

import numpy as np
import pytest

import ragc as rc
from backends import NAMED, assembly_of, runnable, sentences
from oracles import softmax
from ragc.compiler.kernel_cache import compile_kernel
from ragc.compiler.pipeline import plan
from ragc.compiler.targets import host

# Either side of a vector, of a chunk's longest row, and of its limits on rows and on vectors.
MIXED = [
    0,
    1,
    7,
    8,
    9,
    16,
    17,
    0,
    0,
    256,
    257,
    3,
    512,
    513,
    *[250] * 20,
    *[1, 0, 2] * 50,
    600,
    5,
    0,
]


def rows_of(lengths, *trailing, dtype="float32"):
    random = np.random.default_rng(0)
    return [(3 * random.standard_normal((n, *trailing))).astype(dtype) for n in lengths]


def assembly(output, target=None):
    return "".join(assembly_of(output, target))


@pytest.mark.parametrize("target", NAMED)
def test_passes_over_rows_of_every_length(target):
    x = sentences()
    outputs = {"softmax": rc.softmax(x, 1), "total": rc.logsumexp(x, 1), "place": rc.argmax(x, 1)}
    module = rc.compile(rc.Graph(outputs), runnable(target))
    rows = rows_of(MIXED)
    rows[2][6], rows[4][0], rows[5][:] = np.nan, -np.inf, -np.inf
    found = module(x=rc.array(rows))
    with np.errstate(all="ignore"):
        for number, row in enumerate(row.astype("float64") for row in rows):
            weights = np.zeros(16) if number == 5 else softmax(row)
            np.testing.assert_allclose(found["softmax"][number], weights, rtol=1e-5)
            np.testing.assert_allclose(found["total"][number], np.log(np.exp(row).sum()), atol=1e-5)
            assert found["place"][number] == (row.argmax() if len(row) else -1)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_chunks_of_other_dtypes_and_of_positions(dtype):
    @rc.jit
    def marked(x):
        is_peak = x == rc.max(x, axis=1, keepdims=True)
        places = rc.where(rc.any(x > 5, axis=1, keepdims=True), rc.positions(x, 1), -1)
        return is_peak, places, x - rc.min(x, axis=1, keepdims=True)

    rows = rows_of(MIXED, dtype=dtype)
    peaks, places, heights = marked(rc.array(rows))
    assert heights.tolist() == [(row - row.min(initial=99)).tolist() for row in rows]
    assert peaks.tolist() == [(row == row.max(initial=-99)).tolist() for row in rows]
    expected = [np.where((row > 5).any(), np.arange(len(row)), -1).tolist() for row in rows]
    assert places.tolist() == expected


LONG_ROWS = """
import hashlib, os, threading, numpy as np, ragc as rc, tvm

# The main thread's pool starts now, with fewer threads than ragc then asks for.
tvm.get_global_func("runtime.NumThreads")()

random = np.random.default_rng(0)
scalars = [random.random(n, "float32") for n in (3, 0, 300_001, 40, 70_000, 1)]
vectors = [random.random((n, 72), "float32") for n in (3, 5001, 0, 1100, 2)]
weight = random.random(72, "float32") / 8

@rc.jit
def f(x, y, w):
    rows = rc.softmax(x, axis=1).values, rc.argmax(x, axis=1), rc.all(x > 0.0001, axis=1)
    pooled = rc.sum(rc.softmax(y @ w, axis=1)[..., None] * y, axis=1)
    return *rows, pooled, rc.sum(x), rc.max(y.values, axis=0)

def softmax(x):
    return np.exp(x) / np.exp(x).sum()

x, y = ([row.astype("float64") for row in rows] for rows in (scalars, vectors))
expected = (
    np.concatenate([softmax(row) for row in x]),
    [row.argmax() if len(row) else -1 for row in x],
    [(row > 0.0001).all() for row in x],
    [softmax(row @ weight) @ row for row in y],
    np.concatenate(x).sum(),
    np.concatenate(y).max(axis=0),
)

def report():
    found = f(rc.array(scalars), rc.array(vectors), weight)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=2e-5)
    print(hashlib.sha256(b"".join(one.tobytes() for one in found)).hexdigest(), flush=True)

for count in "231":
    os.environ["RAGC_NUM_THREADS"] = count
    thread = threading.Thread(target=report)
    thread.start()
    thread.join()
"""


def test_long_rows_give_the_same_bits_in_teams_of_two_and_of_three_and_alone():
    command = [sys.executable, "-c", LONG_ROWS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    digests = done.stdout.split()
    assert len(digests) == 3, done.stderr
    assert len(set(digests)) == 1


def test_only_a_reduction_that_may_be_long_has_a_team():
    assert "sched_yield" in assembly(rc.sum(sentences(4)))
    assert "sched_yield" not in assembly(rc.layer_norm(sentences(384)))


@pytest.mark.parametrize("width", [16, 50])
@pytest.mark.parametrize("lengths", [[0, 0], [2], [0, 3, 0, 0, 40, 1, 0, 0], [30] * 300, [9000, 1]])
def test_prefetching_follows_gathered_rows_to_the_end_of_the_batch(width, lengths):
    (table,), random = rows_of([20_000], width), np.random.default_rng(1)
    order = random.permutation(len(table))
    bags = [random.integers(len(table), size=length) for length in lengths]
    expected = [table[order[bag]].sum(axis=0, dtype="float64") for bag in bags]
    np.testing.assert_allclose(twice_gathered(table, order, rc.array(bags)), expected, atol=1e-3)


@rc.jit
def twice_gathered(table, order, ids):
    return rc.sum(rc.take(table, rc.take(order, ids, axis=0), axis=0), axis=1)


@pytest.mark.parametrize(
    ("shape", "prefetches"), [((100, 64), False), ((100_000, 64), True), ((100_000, 128), False)]
)
def test_only_short_vectors_of_a_table_that_outgrows_the_cache_are_prefetched(shape, prefetches):
    bags = rc.sum(rc.take(rc.input("t", shape), sentences(dtype="int64"), axis=0), axis=1)
    assert ("prefetch" in assembly(bags, "x86-64-v3")) == prefetches


@pytest.mark.parametrize(
    "places", [[(0, 0)], [(2, 99_998), (3, 0)], [(2, 7), (2, 80_000)], [(3, 4)]]
)
def test_a_large_guard_names_the_first_failure(places):
    ids = [np.zeros(length, "int64") for length in (9, 0, 99_999, 5)]
    for number, (row, position) in enumerate(places):
        ids[row][position] = 70 + number
    with pytest.raises(IndexError, match="70") as failure:
        rc.take(np.ones(10), rc.array(ids), axis=0)
    assert f"row {places[0][0]}" in str(failure.value)


def test_a_guard_over_ragged_indices_takes_the_fast_rule():
    taken = rc.take(rc.input("t", [10]), sentences(dtype="int64"), axis=0)
    guards = [step for step in plan([taken.node], host()).run.steps if step.is_guard]
    assert [compile_kernel(step.kernel, host()).rule for step in guards] == ["checks"]
