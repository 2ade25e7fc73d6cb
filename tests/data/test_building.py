import numpy as np
import pytest

import ragc as rc


@pytest.mark.parametrize(
    ("data", "shape", "dtype"),
    [
        ([[1.0, 2.0], [], [3.0]], (3, None), "float32"),
        ([[1, 2], [3, 4]], (2, None), "int64"),
        ([[1, 2.5], [True]], (2, None), "float32"),
        ([[True], []], (2, None), "bool"),
        ([[], []], (2, None), "float32"),
        ([[[1], []], []], (2, None, None), "int64"),
        ([[np.float64(1), 2]], (1, None), "float64"),
        ([1, 2], (2,), "int64"),
        ([], (0,), "float32"),
        (1.5, (), "float32"),
    ],
)
def test_nested_lists(data, shape, dtype):
    x = rc.array(data)
    assert (x.shape, x.dtype, x.tolist()) == (shape, dtype, data)
    assert isinstance(x, rc.RaggedNDArray if None in shape else np.ndarray)


@pytest.mark.parametrize(
    ("shapes", "ragged", "shape"),
    [
        ([(2, 4), (2, 4)], None, (2, None, 4)),
        ([(2, 5, 3), (1, 4, 3)], None, (2, None, None, 3)),
        ([(3, 2, 2), (3, 1, 1)], (2, 3), (2, 3, None, None)),
        ([(2, 4), (1, 4)], (1, -1), (2, None, None)),
        ([(2, 4), (2, 4)], (), (2, 2, 4)),
    ],
)
def test_lists_of_arrays(shapes, ragged, shape):
    blocks = [np.arange(np.prod(each), dtype=np.int16).reshape(each) for each in shapes]
    x = rc.array(blocks, ragged=ragged)
    assert (x.shape, x.dtype) == (shape, np.int16)
    assert x.tolist() == [block.tolist() for block in blocks]


def test_lists_beside_arrays_take_their_dtype_and_width():
    x = rc.array([np.ones((1, 2), np.float32), [], [[3, 4]]])
    assert (x.shape, x.dtype, x.tolist()) == ((3, None, 2), np.float32, [[[1, 1]], [], [[3, 4]]])


def test_ragged_names_the_axes_outright():
    assert rc.array([[[1, 2]], [[3, 4], [5, 6]]], ragged=1).shape == (2, None, 2)
    assert rc.array(np.zeros((2, 3, 4)), ragged=(1,)).lengths.tolist() == [3, 3]
    with pytest.raises(
        ValueError, match=r"axis 2 has length 1, but must have 2.*row 1 at \(1, 1\)"
    ):
        rc.array([[[1, 2]], [[3, 4], [5]]], ragged=1)


def test_ragged_arrays_as_data():
    x = rc.array([[1, 2], []])
    assert rc.array([x, x[:1]]).tolist() == [[[1, 2], []], [[1, 2]]]
    assert rc.array(x, "float16").dtype == np.float16


def test_the_data_is_copied():
    row = np.zeros(2)
    x = rc.array([row])
    row[0] = 1
    assert x.tolist() == [[0, 0]]


def holding_itself():
    rows = []
    rows += [rows] * 1000
    return rows


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ([[1], [2, "a"]], {}, TypeError, r"found str, in row 1 at \(1, 1\)"),
        ([[1], [None]], {}, TypeError, "NoneType"),
        ([[1], 2], {}, ValueError, "same depth as a number, in row 0"),
        ([np.ones(2), np.ones((2, 2))], {}, ValueError, "2 axes.* in row 1"),
        ([[2**70]], {}, OverflowError, "int64"),
        ([[300]], {"dtype": "uint8"}, OverflowError, "uint8"),
        ([np.array([300])], {"dtype": "uint8"}, OverflowError, "uint8"),
        ([[float("nan")]], {"dtype": int}, OverflowError, "int64"),
        ([[1]], {"dtype": "complex64"}, TypeError, "not supported"),
        ([[1]], {"ragged": 0}, ValueError, "axis 0"),
        ([[1]], {"ragged": 2}, ValueError, "axis 2 does not exist"),
        ("endless", {}, ValueError, "at most 16"),
        (np.ma.array([1], mask=[True]), {}, TypeError, "masked"),
    ],
)
def test_bad_data(data, options, error, message):
    with pytest.raises(error, match=message) as caught:
        rc.array(holding_itself() if isinstance(data, str) else data, **options)
    assert isinstance(caught.value, rc.RagcError)


def test_mixed_rows_keep_their_precision():
    assert rc.array([np.zeros(1), [0.1]]).tolist() == [[0], [0.1]]
    assert rc.array([np.zeros(1, "f"), [0.1]], "float64").tolist() == [[0], [0.1]]
    rows = [np.array([2**60 + 1]), np.array([2.5], "f")]
    assert rc.array(rows, "int64").tolist() == [[2**60 + 1], [2]]


def test_numpy_scalars_must_fit_as_pythons_do():
    with pytest.raises(OverflowError, match="uint8"):
        rc.array([[np.int64(300)]], "uint8")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_of_arrays_as_rows():
    rows = [[[1, 2], [3, 4]], [[5, 6]]]
    assert rc.array(list(map(np.matrix, rows))).tolist() == rows
    with pytest.raises(TypeError, match="masked"):
        rc.array([np.ma.masked_array([1, 2], [False, True])])


def test_an_array_of_objects_is_a_list():
    column = np.array([np.ones(2), np.ones(1)], object)
    assert rc.array(column).tolist() == [[1, 1], [1]]


def test_a_bool_is_no_axis():
    with pytest.raises(TypeError, match="not bool"):
        rc.array([[1], []], ragged=True)
