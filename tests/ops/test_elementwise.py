import math

import numpy as np
import pytest

import ragc as rc
from oracles import assert_close

FLOATS = np.array([-7.5, -2.0, -0.25, 0.0, 0.1, 1.0, 3.0, 40.0, np.inf, -np.inf, np.nan], "f")
INTEGERS = np.array([-9, -4, -1, 0, 1, 2, 7, 12], np.int32)
ARITHMETIC = "add subtract multiply divide floor_divide remainder maximum minimum"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
LOGIC = "logical_and logical_or logical_xor"


def assert_as_numpy(names, *arguments):
    names = names.split()
    results = rc.jit(lambda *xs: [getattr(rc, name)(*xs) for name in names])(*arguments)
    for name, result in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*arguments)
        assert result.dtype.kind == expected.dtype.kind, name
        assert_close(result, expected, what=name)


def test_unary_functions():
    names = "negative abs square floor ceil sqrt exp log tanh sin cos isnan isinf isfinite"
    assert_as_numpy(f"{names} logical_not", FLOATS)
    assert_as_numpy("negative abs square floor sqrt invert isnan isfinite", INTEGERS)


def test_binary_functions_of_floats():
    assert_as_numpy(f"{ARITHMETIC} {COMPARISONS} {LOGIC}", FLOATS[:8, None], FLOATS[:8])
    assert_as_numpy(f"add multiply maximum minimum power {COMPARISONS}", FLOATS[:, None], FLOATS)


def test_binary_functions_of_integers():
    names = f"{ARITHMETIC} {COMPARISONS} bitwise_and bitwise_or bitwise_xor"
    assert_as_numpy(names, INTEGERS[:, None], INTEGERS)
    assert_as_numpy("power", INTEGERS[:, None], INTEGERS[3:7])


def test_binary_functions_of_bools():
    bools = np.array([False, True])
    assert_as_numpy(f"add multiply maximum less {LOGIC}", bools[:, None], bools)


def test_activations():
    x = FLOATS[:8].astype(float)
    normal = np.array([(1 + math.erf(each / math.sqrt(2))) / 2 for each in x])
    expected = {
        rc.relu: np.maximum(x, 0),
        rc.leaky_relu: np.where(x < 0, x / 100, x),
        rc.sigmoid: 1 / (1 + np.exp(-x)),
        rc.silu: x / (1 + np.exp(-x)),
        rc.gelu: x * normal,
        lambda x: rc.gelu(x, "tanh"): x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
        lambda x: rc.clip(x, -1, 2): np.clip(x, -1, 2),
        lambda x: rc.rsqrt(x * x + 1): (x * x + 1) ** -0.5,
    }
    assert_close(rc.jit(lambda x: [f(x) for f in expected])(FLOATS[:8]), list(expected.values()))


def test_small_exponents_become_multiplications():
    x = rc.input("x", [3])
    exponents = [-3, -0.5, 0, 0.5, 1, 2, 2.0, 5, 7, 1.5]
    graph = rc.Graph({str(n): x**exponent for n, exponent in enumerate(exponents)})
    assert str(graph).count("power(") == 2
    values = np.array([0.5, 2, 3], np.float32)
    assert_close(list(graph(x=values).values()), [values**exponent for exponent in exponents])


def test_operators_with_the_array_on_either_side():
    x = rc.array([[1, 2], [], [4]])
    column = np.array([[10], [20], [30]])
    assert (column - x).tolist() == [[9, 8], [], [26]]
    assert (8 / x).tolist() == [[8, 4], [], [2]]
    assert (2**x).tolist() == [[2, 4], [], [16]]
    assert (np.int64(2) < x).tolist() == [[False, False], [], [True]]
    assert rc.where(x == 2, -x, 0).tolist() == [[0, -2], [], [0]]
    assert (x == "text") is False


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("float32", 2.5, "float32"),
        ("float16", 2.5, "float16"),
        ("float16", "int64", "float16"),
        ("float32", "float64", "float64"),
        ("int8", 2, "int8"),
        ("int8", "uint8", "int16"),
        ("int64", 2.5, "float32"),
        ("bool", 2, "int64"),
        ("float32", np.float64(2), "float64"),
    ],
)
def test_promotion(left, right, expected):
    other = rc.input("y", [2], right) if isinstance(right, str) else right
    assert (rc.input("x", [2], left) * other).dtype == expected


def test_python_scalars_are_weak_at_run_time_too():
    assert (rc.array([[1.0]], "float64") * 0.1).tolist() == [[0.1]]
    assert (rc.array([[1.0]], "float16") * 0.1).dtype == np.float16
    assert rc.where(np.array([True]), 1.0, 0.0).dtype == np.float32
    assert rc.add(1.5, 2).dtype == np.float32


def test_a_python_integer_must_fit_but_may_be_compared():
    x = rc.array([[1], [2]], "int8")
    assert (x < 300).tolist() == [[True], [True]]
    for overflowing in lambda: x + 300, lambda: rc.jit(lambda x: x + 300)(x), lambda: x + 2**70:
        with pytest.raises(OverflowError, match="does not fit"):
            overflowing()


def test_float16_is_computed_in_float32():
    x = rc.array([np.full(5000, 30, np.float16)])
    assert rc.mean(x, axis=1).tolist() == [30]
    assert rc.mean(x, axis=1).dtype == np.float16


def test_astype():
    x = rc.array([[-1.7, 0.0], [2.9]])
    assert x.astype("int32").tolist() == [[-1, 0], [2]]
    assert x.astype(bool).tolist() == [[True, False], [True]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rc.add(np.ones(2), np.ones(3)), ValueError, "size 2.* has 3"),
        (lambda: rc.invert(np.ones(2)), TypeError, "float64 values are not supported"),
        (lambda: rc.exp("text"), TypeError, "found str"),
        (lambda: rc.exp(None), TypeError, "None is not an array"),
        (lambda: rc.exp(np.ones(2, complex)), TypeError, "complex128 is not supported"),
        (lambda: rc.exp(), TypeError, "missing a required argument"),
        (lambda: rc.power(np.array([2]), -1), ValueError, "to the power -1"),
        (lambda: rc.gelu(np.ones(2), "fast"), ValueError, "'none' or 'tanh'"),
        (lambda: rc.sum(np.ones(2), axis=1), IndexError, "axis 1 does not exist"),
        (lambda: rc.sum(np.ones(2), axis=(0, -1)), ValueError, "twice"),
        (lambda: rc.sum(np.ones(2), axis=0.0), TypeError, "must be an integer"),
        (lambda: rc.sum(np.array([1]), empty=0.5), TypeError, "empty is a float"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, rc.RagcError)


def test_floor_divide_of_large_and_infinite_floats():
    x = np.array([2**23 + 1, -(2**23) - 1, -1, 5, 0, 1], "f")
    y = np.array([1, 1, np.inf, np.inf, -np.inf, 0.1], "f")
    assert rc.floor_divide(x, y).tolist() == (x // y).tolist()


@pytest.mark.parametrize("name", COMPARISONS.split())
def test_comparisons_do_not_round_or_wrap_integers(name):
    unsigned = np.array([2**63, 2**64 - 1, 5, 0], np.uint64)
    signed = np.array([2**63 - 1, -1, 5, 1])
    seconds = np.array([1_700_000_000, 1_700_000_001])
    pairs = [(unsigned, signed), (signed, unsigned), (unsigned, -1), (seconds, 1_700_000_000.5)]
    results = rc.jit(lambda pairs: [getattr(rc, name)(*pair) for pair in pairs])(pairs)
    for pair, result in zip(pairs, results, strict=True):
        np.testing.assert_array_equal(result, getattr(np, name)(*pair), strict=True)


def test_a_number_below_its_dtype_names_the_lower_end():
    with pytest.raises(OverflowError, match="-1 does not fit uint64, which starts at 0"):
        rc.add(np.ones(1, np.uint64), -1)
