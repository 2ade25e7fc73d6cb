"""The stated limits, each tried in a process whose memory and processor time are capped.

`python tests/test_limits.py TRIAL ARGUMENT...` runs one trial.
"""

import cProfile
import os
import resource
import struct
import subprocess
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import ragc as rc
from ragc.compiler.pipeline import plan
from ragc.compiler.targets import host
from ragc.io.kaldi import read_matrices

MEMORY, SECONDS = 5 * 2**30, 300


def capped(trial, *arguments):
    # Each thread reserves address space, which the cap counts.
    threads = {"RAGC_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, __file__, trial.__name__, *arguments]
    subprocess.run(command, check=True, env=os.environ | threads)


def refused(error, message, function, *arguments):
    with pytest.raises(error, match=message) as caught:
        function(*arguments)
    assert isinstance(caught.value, rc.RagcError)


def nested(depth, leaf=1.0):
    return reduce(lambda inner, _: [inner], range(depth), leaf)


def nesting():
    assert (rc.array(nested(16)) + 1).tolist() == nested(16, 2.0)
    assert rc.jit(lambda tree: tree)(nested(64)) == nested(64)
    endless = []
    endless += [endless] * 8
    for too_deep in nested(17), nested(100_000), endless:
        refused(ValueError, "at most 16 axes", rc.array, too_deep)
    for too_deep in nested(65), nested(100_000), endless:
        refused(ValueError, "at most 64 deep", rc.jit(lambda tree: tree), too_deep)
    refused(ValueError, "at most 64 deep", rc.jit(lambda x: nested(100_000, x)), 1.0)


def allocations():
    """Each would fit in most machines, so it is the allocation itself that fails."""
    squares = rc.vmap(lambda row: row[:, None] * row)
    medians = rc.jit(lambda x: rc.sort(squares(x), -1)[:, :, 1])
    long, short = rc.array([np.ones(40_000, "float32")]), rc.array([[1.0, 2.0]])
    size = "6,400,000,000 bytes"
    for function, wanted in (squares, [[[1, 2], [2, 4]]]), (medians, [[2, 4]]):
        refused(MemoryError, size, function, long)
        assert function(short).tolist() == wanted
    refused(MemoryError, size, rc.array, [long.values] * 40_000)
    # A sort's threads allocate for themselves, after the result.
    refused(MemoryError, "[0-9,]{13} bytes", rc.argsort, np.zeros(3 * 10**8, "float32"))
    assert rc.argsort(np.array([2, 0, 1], "float32")).tolist() == [1, 2, 0]


def long_utterance(path):
    with open(path, "wb") as archive:
        archive.write(b"long \0BFM " + struct.pack("<bibi", 4, 2**24, 4, 4))
        archive.truncate(archive.tell() + 2**28)
    # Room for all but the matrix. Under the usual cap, it would take gigabytes to fill.
    import_module("kaldi_native_io")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, MEMORY))
    refused(MemoryError, "key 'long': .* 268,435,4.. bytes", list, read_matrices(f"ark:{path}"))


def far_indices():
    values, far = np.zeros(2**31 + 40, "int8"), 2**31 + 1
    values[far] = 3
    x = rc.RaggedNDArray.from_lengths(values, [2**31 + 20, 10, 10])
    assert rc.argmax(x, 1).tolist() == [far, 0, 0]
    assert rc.jit(lambda x: rc.sum(x == 0, 1))(x).tolist() == [2**31 + 19, 10, 10]
    round_it = slice(far - 1, far + 2)
    assert (x + 1).values[round_it].tolist() == [1, 4, 1]
    assert rc.cummax(x, 1).values[round_it].tolist() == [0, 3, 3]
    assert rc.scatter(values, [far], np.int8(2))[round_it].tolist() == [0, 5, 0]
    refused(IndexError, str(len(values)), rc.take, values, [len(values)], 0)


def repeated(step):
    return lambda x, count: reduce(lambda y, _: step(y, x), range(count), x)


def scanned(x, count):
    def step(carry, element):
        return chain(carry + element, count), carry

    return rc.scan(step, np.zeros(2, "float32"), x)[0]


chain = repeated(lambda y, x: y + x)
# A function of an array and a count, the count for 10,000 nodes, and the result on `[[[1, 2]]]`.
GRAPHS = {
    "chain": (chain, 10_000, [10_001, 20_002]),
    "vmap": (lambda x, n: rc.vmap(lambda row: chain(row, n))(x), 10_000, [10_001, 20_002]),
    "grad": (lambda x, n: rc.grad(lambda x: rc.sum(chain(x, n)))(x), 10_000, [10_001, 10_001]),
    "scan": (scanned, 10_000, [10_001, 20_002]),
    "layers": (repeated(lambda y, x: y + rc.softmax(y @ np.eye(2, dtype="f"), 1)), 700, [701, 702]),
}


def graph_of(name, count):
    batch = rc.Dim("batch")
    x = rc.input("x", [batch, rc.Dim("tokens", per=batch), 2])
    return rc.Graph({"y": GRAPHS[name][0](x, count)}, inputs=[x])


def large_graph(name):
    _, count, wanted = GRAPHS[name]
    graph = graph_of(name, count)
    assert str(graph).count("\n") >= 10_000
    assert np.ravel(rc.compile(graph)(x=[[[1, 2]]])["y"].tolist()).tolist() == wanted


@pytest.mark.parametrize(
    "trial", [nesting, allocations, pytest.param(far_indices, marks=pytest.mark.long)]
)
def test_under_a_cap(trial):
    capped(trial)


def test_an_utterance_larger_than_memory_is_named(tmp_path):
    capped(long_utterance, tmp_path / "feats.ark")


@pytest.mark.long
@pytest.mark.parametrize("name", GRAPHS)
def test_ten_thousand_nodes_compile_and_run(name):
    capped(large_graph, name)


@pytest.mark.long
@pytest.mark.parametrize("name", GRAPHS)
def test_the_passes_do_work_in_proportion_to_the_graph(name):
    """Calls are counted, since they do not vary with the machine as seconds do."""

    def calls(count):
        with cProfile.Profile() as profile:
            plan([graph_of(name, count).outputs["y"].node], host())
        return sum(entry.callcount for entry in profile.getstats())

    count = GRAPHS[name][1] // 16
    assert calls(4 * count) < 4.5 * calls(count)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    globals()[sys.argv[1]](*sys.argv[2:])
