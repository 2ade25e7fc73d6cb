"""Maps, gathers, reductions and transposes on every kind of axes, against loops."""

import itertools

import numpy as np
import pytest

import ragc as rc
from oracles import LAYOUTS, assert_close, sample


def or_else(function, empty):
    return lambda values: function(values) if len(values) else empty


ANY_AXES = {
    "sum": np.sum,
    "prod": np.prod,
    "mean": or_else(np.mean, np.nan),
    "var": or_else(np.var, np.nan),
    "std": or_else(np.std, np.nan),
    "max": or_else(np.max, -np.inf),
    "min": or_else(np.min, np.inf),
    "logsumexp": or_else(lambda values: np.log(np.exp(values).sum()), -np.inf),
}
OF_BOOLS = {"any": np.any, "all": np.all}
ONE_AXIS = {"argmax": or_else(np.argmax, -1), "argmin": or_else(np.argmin, -1)}
ENDS = {
    "first": or_else(lambda values: values[0], 7),
    "last": or_else(lambda values: values[-1], 7),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def case(request):
    return sample(request.param)


def test_the_array_holds_the_sample(case):
    assert case.array.tolist() == case.nested()
    assert case.array.shape == tuple(
        None if over else size for size, over in zip(case.sizes, case.over, strict=True)
    )


def test_map(case):
    result = rc.jit(lambda x: rc.tanh(x) * 2 + x)(case.array)
    assert_close(result, case.nested(leaf=lambda i: np.tanh(case.at(i)) * 2 + case.at(i)))


def test_gather_of_rows(case):
    rows = case.nested()
    assert rc.take(case.array, [2, -1, 0, 2], axis=0).tolist() == [rows[i] for i in (2, -1, 0, 2)]
    nested = rc.take(case.array, [[1, 2], [], [0]], axis=0)
    assert nested.tolist() == [[rows[1], rows[2]], [], [rows[0]]]


def test_gather_along_every_axis(case):
    def sliced(rows, axis):
        return rows[::-2] if axis == 0 else [sliced(row, axis - 1) for row in rows]

    every = range(case.rank)
    results = rc.jit(lambda x: [x[(*[slice(None)] * p, slice(None, None, -2))] for p in every])(
        case.array
    )
    for axis in every:
        assert results[axis].tolist() == sliced(case.nested(), axis), axis


def test_gather_with_a_fill_along_the_last_axis(case):
    def picked(index):
        row = case.nested([case.rank - 1], index=index)
        return [row[place] if 0 <= place < len(row) else -5 for place in (1, -1, 4)]

    result = rc.take(case.array, [1, -1, 4], axis=-1, mode="fill", fill=-5)
    assert result.tolist() == case.nested(range(case.rank - 1), picked)


def test_each_legal_reduction(case):
    for axes in case.axis_subsets():
        if not case.is_legal(case.kept(axes)):
            continue

        def reductions(x, axes=axes):
            results = {name: getattr(rc, name)(x, axes) for name in ANY_AXES}
            results |= {name: getattr(rc, name)(x > 0, axes) for name in OF_BOOLS}
            if len(axes) == 1:
                results |= {name: getattr(rc, name)(x, axes[0]) for name in ONE_AXIS}
                results |= {name: getattr(rc, name)(x, axes[0], empty=7) for name in ENDS}
            return results

        oracles = ANY_AXES | ONE_AXIS | ENDS
        oracles |= {name: lambda values, f=f: f(values > 0) for name, f in OF_BOOLS.items()}
        for name, result in rc.jit(reductions)(case.array).items():
            assert_close(result, case.reduced(oracles[name], axes), 1e-4, f"{name} over {axes}")


def test_each_illegal_reduction(case):
    illegal = [axes for axes in case.axis_subsets() if not case.is_legal(case.kept(axes))]
    assert illegal
    for axes, name in itertools.product(illegal, [*ANY_AXES, *OF_BOOLS, "softmax"]):
        with pytest.raises(ValueError, match=rf"{name}: .*depend on.*to_padded"):
            getattr(rc, name)(case.array, axes)


def test_each_transpose(case):
    for order in itertools.permutations(range(case.rank)):
        if case.is_legal(order):
            assert rc.transpose(case.array, order).tolist() == case.nested(order), order
        else:
            with pytest.raises(ValueError, match="to_padded"):
                rc.transpose(case.array, order)


def test_padding(case):
    padded = case.array.to_padded(-9)
    expected = np.full(padded.shape, -9, np.float32)
    for index, value in case.elements.items():
        expected[index] = value
    np.testing.assert_array_equal(padded, expected)
    for axis in range(case.rank):
        longest = max(case.length(index, axis) for index in case.indices({}, range(axis)))
        assert padded.shape[axis] >= longest


def test_traced_structure_agrees_with_stored_structure(case):
    def structure(x):
        rebuilt = rc.RaggedNDArray.from_lengths(x.values, x.lengths)
        inner = rc.RaggedNDArray.from_offsets(x.values, x.offsets[1:])
        return x.values, x.lengths, x.offsets, x.extent(-1), rebuilt, inner, x[2]

    rows = case.nested()
    merged = [item for row in rows for item in row]
    offsets = [0, *itertools.accumulate(map(len, rows))]
    for values, lengths, bounds, extent, rebuilt, inner, row in (
        structure(case.array),
        rc.jit(structure)(case.array),
    ):
        assert values.tolist() == merged
        assert lengths.tolist() == list(map(len, rows))
        assert bounds.tolist() == offsets
        assert_close(extent, case.sizes[-1])
        assert rebuilt.tolist() == rows
        assert inner.tolist() == rows[1:]
        assert row.tolist() == rows[2]


def test_two_arrays_built_apart_meet(case):
    other = type(case)(case.sizes, case.over, case.construct).array
    assert_close(case.array + other, case.nested(leaf=lambda index: 2 * case.at(index)))


def test_a_transpose_may_reorder_the_axes_that_lengths_vary_with():
    rows = [[[1.0], [2.0, 3.0], []], [[4.0, 5.0, 6.0], [7.0], [8.0]]]
    swapped = rc.swapaxes(rc.array(rows, ragged=(2,)), 0, 1)
    assert swapped.tolist() == [list(column) for column in zip(*rows, strict=True)]
    assert swapped.extent(2).tolist() == [[1, 3], [2, 1], [0, 1]]


def test_widths_from_a_ragged_parameter():
    batch = rc.Dim("batch")
    ids = rc.input("ids", [batch, rc.Dim("tokens", per=batch)], "int64")
    words = rc.take(rc.parameter("table", rc.array([[1.0], [2.0, 3.0, 4.0], []])), ids, axis=0)
    module = rc.compile(rc.Graph({"words": words, "sums": rc.sum(words, axis=2)}))
    result = module(ids=[[1, 2], [], [0]])
    assert result["words"].tolist() == [[[2, 3, 4], []], [], [[1]]]
    assert result["sums"].tolist() == [[9, 0], [], [1]]
