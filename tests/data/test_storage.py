import pickle

import numpy as np
import pytest

import ragc as rc
from oracles import LAYOUTS, sample
from ragc.data.extents import ragged_extent, row_offsets

Ragged = rc.RaggedNDArray


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_and_runs_of_rows_are_views(layout):
    case = sample(layout)
    x, rows = case.array, case.nested()
    assert [row.tolist() for row in x] == rows
    assert x[-1].tolist() == rows[-1]
    for key in np.s_[1:3], np.s_[-2:], np.s_[2:1], np.s_[:99]:
        assert x[key].tolist() == rows[key]
    first = x[0]
    while isinstance(first, Ragged):
        first = first.values
    first.flat[0] = 99
    assert x.tolist() != rows


def test_rows_share_the_memory_of_their_values():
    values = np.arange(10.0).reshape(5, 2)
    x = Ragged.from_offsets(values, np.array([1, 1, 4], np.uint8))
    assert (x.shape, x.size, len(x), x.ndim) == ((2, None, 2), 6, 2, 3)
    assert (x.offsets.tolist(), x.lengths.tolist()) == ([0, 0, 3], [0, 3])
    assert np.shares_memory(x.values, values)
    assert x[1, 2, 1] == 7


def test_values_may_be_ragged():
    words = rc.array([[1], [], [2, 3], [4]])
    assert Ragged.from_lengths(words, [3, 0, 1]).tolist() == [[[1], [], [2, 3]], [], [[4]]]
    assert Ragged.from_offsets(words, [1, 3]).tolist() == [[[], [2, 3]]]


def test_lengths_cannot_change_after_they_were_checked():
    lengths = np.array([1, 2])
    x = Ragged.from_lengths(np.arange(3), lengths)
    lengths[0] = 100
    for copy in x, pickle.loads(pickle.dumps(x)):
        assert copy.tolist() == [[0], [1, 2]]
        for exposed in copy.lengths, copy.extent(1):
            with pytest.raises(ValueError, match="WRITEABLE"):
                exposed.flags.writeable = True


def test_offsets_hold_past_32_bits():
    lengths = ragged_extent([50_000, 50_000], (0,))
    offsets = row_offsets((lengths._replace(size=2, over=()), lengths, lengths))
    assert offsets.tolist() == [0, 2_500_000_000, 5_000_000_000]


def test_printing():
    assert (
        repr(rc.array([[0.1], []])) == "RaggedNDArray([[0.1], []], shape=(2, None), dtype=float32)"
    )
    assert "[[0, 1, 2, ..., 997, 998, 999]]" in repr(rc.array([range(1000)]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda v: Ragged.from_lengths(v, [2, -1, 3]), ValueError, "length -1 at position 1"),
        (lambda v: Ragged.from_lengths(v, [2**62] * 4 + [4]), ValueError, "position 0"),
        (lambda v: Ragged.from_lengths(v, [1, 2]), ValueError, "add up to 3, but there are 4"),
        (lambda v: Ragged.from_lengths(v, [2.0, 2.0]), TypeError, "integers"),
        (lambda v: Ragged.from_lengths(v, np.ones((2, 2), int)), ValueError, "one axis"),
        (lambda v: Ragged.from_lengths(1.0, [1]), ValueError, "scalar"),
        (lambda v: Ragged.from_offsets(v, []), ValueError, "empty"),
        (lambda v: Ragged.from_offsets(v, np.array([3, 1], np.uint64)), ValueError, "position 1"),
        (lambda v: Ragged(v, [4]), TypeError, "rc.array"),
        (lambda v: np.asarray(rc.array([v])), TypeError, "to_padded"),
        (lambda v: bool(rc.array([v])), ValueError, "any"),
        (lambda v: rc.array([v]).extent(2), IndexError, "axis 2"),
    ],
)
def test_bad_storage(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(np.arange(4))
    assert isinstance(caught.value, rc.RagcError)


def test_lengths_whose_sum_wraps_round_are_refused():
    with pytest.raises(rc.RagcError, match=f"add up to {5 * 2**62}"):
        Ragged.from_lengths(np.zeros((2**62, 0), np.int8), [2**62] * 5)


@pytest.mark.parametrize(
    "build",
    [
        lambda view: Ragged.from_lengths(view, [len(view)]),
        lambda view: rc.array(np.split(view, 2)),
    ],
)
def test_a_view_too_large_to_copy_is_refused(build):
    with pytest.raises(MemoryError, match=f"{2**60:,} bytes") as caught:
        build(np.broadcast_to(np.int8(1), (2**60,)))
    assert isinstance(caught.value, rc.RagcError)


def test_printing_shortens_long_runs_of_empty_rows():
    assert repr(rc.array([[[]] * 1000])).startswith("RaggedNDArray([[[], [], [], ..., [], [], []]]")


def test_traced_lengths_whose_sum_wraps_round_are_refused():
    values, lengths = np.zeros((2**62, 0), "int8"), np.array([2**62] * 5)
    with pytest.raises(rc.RagcError, match="the lengths add up to"):
        rc.jit(rc.RaggedNDArray.from_lengths)(values, lengths)
