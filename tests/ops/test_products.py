import numpy as np
import pytest

import ragc as rc
from oracles import assert_close, random_rows, softmax


def dense(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def wide(rows):
    return [row.astype(float) for row in rows]


@pytest.mark.parametrize(
    ("left", "right"),
    [((5,), (5,)), ((3, 5), (5,)), ((5,), (2, 5, 4)), ((2, 1, 3, 5), (4, 5, 2)), ((3, 0), (0, 2))],
)
def test_dense_matmul(left, right):
    a, b = dense(*left), dense(*right, seed=1)
    assert_close(rc.matmul(a, b), a.astype(float) @ b)


def test_ragged_rows_times_a_matrix():
    rows, w = random_rows([3, 0, 20], 7), dense(7, 18)
    assert_close(rc.array(rows) @ w, [row @ w for row in wide(rows)])


def test_a_matrix_for_each_row():
    rows, w = random_rows([3, 0, 5], 4), dense(3, 4, 2)
    assert_close(rc.array(rows) @ w, [row @ each for row, each in zip(wide(rows), w, strict=True)])


def test_ragged_times_ragged():
    a, b = random_rows([3, 0, 2], 4), random_rows([1, 2, 0], 4, seed=1)
    assert_close(rc.array(a) @ rc.array(b).mT, [x @ y.T for x, y in zip(wide(a), b, strict=True)])
    assert_close(rc.array(a).mT @ rc.array(a), [x.T @ x for x in wide(a)])


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("ii->i", [(3, 3)]),
        ("ii", [(3, 3)]),
        ("i,j->ji", [(2,), (3,)]),
        ("...i,...i->...", [(2, 1, 3), (4, 3)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("ij,k->k", [(2, 3), (4,)]),
        ("ij,j->i", [(2, 3), (1,)]),
    ],
)
def test_dense_einsum(subscripts, shapes):
    operands = [dense(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert_close(rc.einsum(subscripts, *operands), np.einsum(subscripts, *wide(operands)))


def test_einsum_over_the_batch_and_its_rows():
    a, b = random_rows([3, 0, 2], 4), random_rows([3, 0, 2], 5, seed=1)
    expected = sum(x.T @ y for x, y in zip(wide(a), b, strict=True))
    assert_close(rc.einsum("btd,bte->de", rc.array(a), rc.array(b)), expected)


def test_integer_products_are_exact():
    x = np.array([[2**40, 1]])
    assert rc.matmul(x, np.array([3, 1])).tolist() == [3 * 2**40 + 1]


def attended(q, k, v, causal, scale):
    scores = np.einsum("ihd,jhd->hij", q, k) * scale
    if causal:
        scores = np.where(np.tri(len(q), len(k), dtype=bool), scores, -np.inf)
    return np.einsum("hij,jhd->ihd", softmax(scores), v)


@pytest.mark.parametrize(("causal", "scale"), [(False, None), (True, None), (False, 0.7)])
def test_attention(causal, scale):
    q = random_rows([5, 0, 3, 40, 2], 2, 8)
    k, v = (random_rows([7, 2, 0, 33, 1], 2, width, seed=width) for width in (8, 5))
    result = rc.attention(rc.array(q), rc.array(k), rc.array(v), causal=causal, scale=scale)
    rows = zip(wide(q), wide(k), wide(v), strict=True)
    assert_close(result, [attended(*row, causal, scale or 8**-0.5) for row in rows])


def test_dense_attention():
    q, k, v = (dense(2, length, 3, 4, seed=seed) for seed, length in enumerate((1, 6, 6)))
    expected = [attended(*row, False, 0.5) for row in zip(wide(q), k, v, strict=True)]
    assert_close(rc.attention(q, k, v), expected)


def test_layer_norm():
    rows, weight, bias = random_rows([2, 0, 5], 24), dense(24), dense(24, seed=1)
    normal = [
        (row - row.mean(1, keepdims=True)) / np.sqrt(row.var(1, keepdims=True) + 1e-3)
        for row in wide(rows)
    ]
    assert_close(rc.layer_norm(rc.array(rows), eps=1e-3), normal)
    result = rc.layer_norm(rc.array(rows), weight, bias, 1e-3)
    assert_close(result, [row * weight + bias for row in normal])


ROWS = rc.array(random_rows([2, 1], 3))
HEADS = rc.array(random_rows([2, 1], 1, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ROWS @ dense(4, 2), "matmul: .*size 3.* has 4"),
        (lambda: ROWS @ dense(1, 2), "matmul: .*size 3.* has 1"),
        (lambda: ROWS @ 2.0, "scalar"),
        (lambda: rc.einsum("btd->td", ROWS), "to_padded"),
        (lambda: rc.einsum("btd->tbd", ROWS), "to_padded"),
        (lambda: rc.einsum("bt", ROWS), "3 axes"),
        (lambda: rc.einsum("btd,d", ROWS), "2 operands"),
        (lambda: rc.einsum("btd->bx", ROWS), "'x'"),
        (lambda: rc.einsum("b2d", ROWS), "letters"),
        (lambda: rc.attention(ROWS, ROWS, ROWS), "heads"),
        (lambda: rc.attention(HEADS, HEADS, HEADS[::-1]), "attention: .*row 0"),
    ],
)
def test_operands_that_do_not_fit(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    assert isinstance(caught.value, rc.RagcError)


def test_layer_norm_refuses_a_shape_in_the_place_of_its_weight():
    with pytest.raises(TypeError, match="no normalized_shape"):
        rc.layer_norm(ROWS, (3,), dense(3), dense(3))
