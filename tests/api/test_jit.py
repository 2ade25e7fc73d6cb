import collections
import dataclasses
import inspect
import math
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ragc as rc
from oracles import assert_close, random_rows, softmax


def counted(function, **options):
    """The jitted function, and a list that gets the first argument's shape at each trace."""
    traces = []

    def recording(x, *others, **keywords):
        traces.append(tuple(size if isinstance(size, int) else None for size in x.shape))
        return function(x, *others, **keywords)

    return rc.jit(recording, **options), traces


def test_pooling_by_attention():
    @rc.jit
    def pool(w, x):
        return rc.sum(rc.softmax(x @ w, axis=1)[..., None] * x, axis=1)

    rows, (w,) = random_rows([3, 0, 17], 64), random_rows([64], seed=1)
    assert_close(pool(w, rc.array(rows)), [softmax(row.astype(float) @ w) @ row for row in rows])


def test_one_trace_serves_every_batch_and_all_lengths():
    total, traces = counted(lambda x: rc.sum(x, axis=1))
    assert total(rc.array([[5]])).tolist() == [5]
    assert total(rc.array([[1], [2, 3]])).tolist() == [1, 5]
    assert total(rc.array([[1]])[:0]).tolist() == []
    assert traces == [(None, None)]


def test_a_dense_axis_is_static_until_it_changes_and_size_one_stays_static():
    shifted, traces = counted(lambda x, y: x + y)
    for rows in 3, 3, 5, 1, 7, 0, 3, 1:
        assert shifted(np.ones((rows, 2)), np.ones((1, 2))).shape == (rows, 2)
    assert traces == [(3, 2), (None, 2), (1, 2)]
    assert shifted(np.ones((1, 2)), np.ones((4, 2))).shape == (4, 2)


def test_dynamic_says_so_from_the_start():
    scaled, traces = counted(lambda x: x / x.shape[1], dynamic={"x": (1,)})
    for width in 2, 4, 1:
        result = scaled(np.ones((2, width), np.float32))
        np.testing.assert_array_equal(result, np.full((2, width), 1 / width, "f"), strict=True)
    assert traces == [(2, None)]


@pytest.mark.parametrize(
    "root_of_width",
    [
        lambda x: math.sqrt(x.shape[1]),
        lambda x: len(range(x.shape[1] * 2)) ** 0.5 / 2**0.5,
        lambda x: np.sqrt(x.shape[1]),
        lambda x: np.ones(x.shape[1]).sum() ** 0.5,
    ],
)
def test_an_axis_needed_in_python_is_pinned(root_of_width):
    scaled = rc.jit(lambda x: x * root_of_width(x))
    for width in 4, 9:
        assert_close(scaled(np.ones((2, width))), np.full((2, width), width**0.5))


def test_pinning_one_axis_leaves_the_others_dynamic():
    scaled, traces = counted(lambda x: x * math.sqrt(x.shape[1]))
    for shape in (2, 4), (3, 9), (5, 9), (6, 9):
        assert_close(scaled(np.ones(shape)), np.full(shape, shape[1] ** 0.5))
    assert traces == [(2, 4), (None, None), (None, 9)]


def test_python_scalars_are_data_unless_static():
    scaled, traces = counted(lambda x, by, power: x**power * by, static_argnames="power")
    x = np.full(2, 2, np.float32)
    assert [scaled(x, by, power=2)[0] for by in (0.5, 1.5, 2.5)] == [2, 6, 10]
    assert scaled(x, 1.0, power=3).dtype == np.float32
    assert len(traces) == 2


def test_repeated_tracing_warns_and_names_the_cause():
    by_value = rc.jit(lambda x, n: x, static_argnames=("n",))
    by_size = rc.jit(lambda x: x[len(x) - 1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for n in range(2, 6):
            by_value(np.ones(2), n), by_size(np.ones(n))
    with pytest.warns(rc.RetraceWarning, match="static argument 'n'") as caught:
        by_value(np.ones(2), 9)
    assert caught[0].filename == __file__
    with pytest.warns(rc.RetraceWarning, match="axis 0 of x .* needs it as a Python int"):
        by_size(np.ones(9))


def test_trees_of_arguments_and_results():
    Pair = collections.namedtuple("Pair", "left right")

    @rc.jit(donate="state")
    def step(state, pair, nothing=None, *rest, **extra):
        return {"sum": [state["a"][0] + pair.left + extra["more"], nothing], "pair": pair}, rest, 2

    one = np.ones(1)
    named, rest, two = step({"a": [one]}, Pair(one, rc.array([[7]])), None, 3, more=2)
    assert named["sum"][0].tolist() == [4]
    assert named["sum"][1] is None
    assert named["pair"].right.tolist() == [[7]]
    assert not np.shares_memory(named["pair"].left, one)
    assert (rest, two) == ((3,), 2)


def test_a_jitted_function_inside_another_becomes_part_of_it():
    offset = np.array([10, 20])

    @rc.jit
    def outer(x):
        return rc.jit(lambda y: x + y)(offset) * rc.sum(offset)

    assert outer(np.array([1, 2])).tolist() == [330, 660]


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


ODD_LAYOUTS = {
    "unaligned": unaligned,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "read-only": lambda values: np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape),
    "offset": lambda values: np.append(np.float32(0), values)[1:].reshape(values.shape),
}


@pytest.mark.parametrize("layout", ODD_LAYOUTS.values(), ids=ODD_LAYOUTS)
def test_odd_arrays(layout):
    values, w = random_rows([5, 19], 19)
    x = rc.RaggedNDArray.from_lengths(layout(values), [2, 3])
    assert_close(x @ layout(w), [values[:2] @ w, values[2:] @ w], 1e-4)
    assert_close(rc.jit(lambda x: x @ layout(w))(x).values, values @ w, 1e-4)


def test_errors_point_to_the_users_line():
    table = np.arange(3)

    @rc.jit
    def look_up(ids):
        return rc.take(table, ids, axis=0)

    with pytest.raises(IndexError) as caught:
        look_up(rc.array([[0], [3]]))
    assert f"{__file__}:{look_up.__wrapped__.__code__.co_firstlineno + 2})" in str(caught.value)

    rc.take(table, rc.array([[0]]), axis=0)
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(IndexError, match=rf"^take: .*row 1.*:{line}\)$"):
        rc.take(table, rc.array([[0], [3]]), axis=0)


FOREIGN = rc.input("foreign", [2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: rc.jit(lambda x: x if rc.any(x) else -x)(x), TypeError, "rc.where"),
        (lambda x: rc.jit(lambda x: len(x))(x), TypeError, "no value until"),
        (lambda x: rc.jit(lambda x, n: range(n))(x, 2), TypeError, "static_argnames"),
        (lambda x: rc.jit(np.asarray)(x), TypeError, "NumPy"),
        (lambda x: rc.jit(lambda x: x)({"a": "text"}), TypeError, r"x\['a'\] is a str"),
        (lambda x: rc.jit(lambda x: x)(), TypeError, "missing"),
        (lambda x: rc.jit(lambda x: "text")(x), TypeError, "str"),
        (lambda x: rc.jit(lambda x: FOREIGN)(x), TypeError, "'foreign', which none"),
        (lambda x: rc.jit(lambda x: x, "x")({}), ValueError, "hashable"),
        (lambda x: rc.jit(lambda x: x, "y"), TypeError, "unknown argument 'y'"),
        (lambda x: rc.jit(lambda x: x, dynamic={"x": (5,)})(x), IndexError, "axis 5"),
        (lambda x: rc.jit(lambda x: x, precision="int4"), ValueError, "precision"),
        (lambda x: rc.jit(lambda x: -x, target="abacus")(x), ValueError, "abacus"),
        (lambda x: rc.jit(lambda x: x, dynamic=["x"]), TypeError, "dict"),
        (lambda x: rc.jit(3), TypeError, "function"),
        (lambda x: rc.jit(max), TypeError, "Python function"),
        (lambda x: rc.jit(lambda x: x, static_argnames=0), TypeError, "name of an argument"),
        (lambda x: rc.jit(lambda x, n: x * {1: 2}.get(n, 0))(x, 1), TypeError, "static_argnames"),
        (lambda x: rc.jit(lambda x: x / x.shape[1])(x), TypeError, "rc.lengths"),
        (lambda x: rc.jit(lambda x: rc.sum(x))([[], [1.0]]), TypeError, "rc.array before"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(rc.array([[1.0], []]))
    assert isinstance(caught.value, rc.RagcError)


def test_importing_and_tracing_do_not_load_tvm():
    program = "import sys, ragc as rc; rc.exp(rc.input('x', [2])); sys.exit('tvm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@dataclasses.dataclass(frozen=True)
class Scaling:
    factor: object


@pytest.mark.parametrize(
    ("boxed", "unboxed"),
    [
        (collections.namedtuple("Box", "factor"), lambda box: box.factor),
        (Scaling, lambda box: box.factor),
        (lambda factor: frozenset([factor]), min),
    ],
)
def test_equal_static_values_of_other_types_are_traced_apart(boxed, unboxed):
    scale = rc.jit(lambda x, box: x * unboxed(box), static_argnames="box")
    dtypes = [scale(np.ones(2, bool), boxed(factor)).dtype for factor in (1, 1.0, True)]
    assert dtypes == ["int64", "float32", "bool"]


def test_equal_keys_of_other_types_are_traced_apart():
    identity = rc.jit(lambda table: table)
    assert [type(*identity({key: 0})) for key in (1, True)] == [int, bool]


@pytest.mark.parametrize(
    "factor",
    [
        lambda n: {3: 10}.get(n, 1),
        lambda n: (n > 1) + (n > 2),
        lambda n: rc.maximum(n, 1),
        rc.sqrt,
    ],
)
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_a_result_does_not_depend_on_earlier_calls(factor, dtype):
    def scale(x):
        return x * factor(x.shape[0])

    used = rc.jit(scale)
    used(np.ones(2, dtype))
    x = np.ones(3, dtype)
    np.testing.assert_array_equal(used(x), rc.jit(scale)(x), strict=True)


def test_threads_that_call_at_once_share_one_trace():
    total, traces = counted(rc.sum)
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(total, [rc.array([[1] * n]) for n in range(1, 7)])
    assert list(results) == list(range(1, 7))
    assert len(traces) == 1
