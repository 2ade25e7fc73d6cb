"""A prefetch may have any address, but what is loaded to find that address must exist."""

import numpy as np
import pytest

import ragc as rc
from backends import assembly_of, blocks_of, sentences
from ragc import nn


def test_a_long_sum_reads_no_index_past_the_last():
    @rc.jit(dynamic={"x": (0,), "order": (0,)})
    def product(x, table, ids, order):
        return x.T @ nn.embedding(table, nn.embedding(ids, order))

    random = np.random.default_rng(0)
    x, table = (random.integers(-4, 5, shape).astype("float32") for shape in ((3, 32), (5, 256)))
    ids, order = np.array([4, 0, 2]), np.full(1024, 2**45)
    order[:3] = 2, 0, 2
    np.testing.assert_array_equal(product(x, table, ids, order[:3]), x.T @ table[ids[order[:3]]])


def poisoned(indices):
    """Whatever is loaded through an index past the last is far outside memory."""
    return np.concatenate([indices, np.full(1024, 2**45)])[: len(indices)]


@rc.jit(dynamic={"order": (0,)})
def looked_up(table, ids, order):
    wanted = rc.take(ids, order, 0, mode="fill", fill=-1)
    return rc.take(table, wanted, 0, mode="fill") + 1


@pytest.mark.parametrize("count", [0, 1, 100])
def test_a_lookup_reads_no_index_past_the_last_nor_under_a_mask(count):
    random = np.random.default_rng(0)
    table = random.standard_normal((50_000, 16), "float32")
    ids, order = random.integers(len(table), size=7), random.integers(7, size=count)
    expected = np.where(np.arange(count)[:, None] % 3 == 2, 0, table[ids[order]]) + 1
    order[2::3] = 2**45
    np.testing.assert_array_equal(looked_up(table, ids, poisoned(order)), expected)


@rc.jit
def narrow_bags(table, ids, order):
    return nn.embedding_bag(table, nn.embedding(ids, order), "sum", order % 3)


@pytest.mark.parametrize("lengths", [[0, 0], [0, 3, 0, 0, 40, 1, 0], [90_000, 1]])
def test_narrow_bags_read_no_index_past_the_last(lengths):
    random = np.random.default_rng(0)
    table = random.integers(-4, 5, (400_000, 2)).astype("float32")
    ids, order = random.integers(len(table), size=99), random.integers(99, size=sum(lengths))
    bags = rc.RaggedNDArray.from_lengths(poisoned(order), lengths)
    expected = [bag % 3 @ table[ids[bag]] for bag in bags]
    np.testing.assert_array_equal(narrow_bags(table, ids, bags), expected)


@pytest.mark.parametrize(("rows", "prefetches"), [(100, False), (1_000_000, True)])
def test_short_vectors_of_a_large_table_are_prefetched(rows, prefetches):
    ids = sentences(dtype="int64")
    (assembly,) = assembly_of(nn.embedding(rc.input("table", [rows, 16]), ids), "x86-64-v3")
    assert ("prefetch" in assembly) == prefetches


def test_a_step_of_a_long_sum_has_one_prefetch_and_chooses_no_address():
    tokens = rc.Dim("tokens")
    product = rc.input("x", [tokens, 384]).T @ rc.input("dy", [tokens, 1536])
    steps = blocks_of(assembly_of(product, "x86-64-v3")[-1])
    # A whole tile loads two vectors for its twelve multiply-adds.
    steps = [step for step in steps if (step.count("vfmadd"), step.count("vmovups")) == (12, 2)]
    assert {(step.count("prefetch"), step.count("cmov")) for step in steps} == {(1, 0)}
