"""A module called on a table. `tests/cluster` has Ray Data make the calls."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import ragc as rc
from ragc.runtime.abi import Context
from ragc.runtime.memory import this_thread
from tiny_module import CLASSES, VERSION_1, expected, weights

IDS = [[1, 2, 3], [], [4]]
NESTED = [[[0.1, 2], [], [3]], [], [[], [4, 5]]]


@pytest.fixture(scope="module")
def module():
    return rc.load(VERSION_1)


@pytest.fixture(scope="module")
def doubler():
    graph = rc.export(lambda _, x: x * 2, {}, {"x": rc.array(NESTED, "float64")}, "x")
    return rc.compile(graph)


def as_numpy(table):
    return {name: table[name].to_numpy(zero_copy_only=False) for name in table.column_names}


@pytest.mark.parametrize("kind", [pa.table, pa.record_batch])
@pytest.mark.parametrize("start", [0, 1, 3])
def test_arrow_gains_the_outputs(module, kind, start):
    table = kind({"key": ["a", None, "c"], "ids": pa.array(IDS, pa.list_(pa.int32()))})[start:]
    result = module(table)
    assert type(result) is type(table)
    assert result.drop_columns(["scores"]) == table
    assert result["scores"].type == pa.list_(pa.float32(), CLASSES)
    scores = np.reshape(result["scores"].to_pylist(), (-1, CLASSES))
    np.testing.assert_allclose(scores, expected(weights(), IDS)[start:], atol=1e-5)


@pytest.mark.parametrize("start", [0, 1, 3])
def test_numpy_columns_gain_the_outputs(module, start):
    columns = as_numpy(pa.table({"key": ["a", None, "c"], "ids": IDS})[start:])
    result = module(columns)
    assert list(result) == ["key", "ids", "scores"] and list(columns) == ["key", "ids"]
    assert result["key"] is columns["key"]
    np.testing.assert_allclose(result["scores"], expected(weights(), IDS)[start:], atol=1e-5)


def test_a_nested_output_replaces_the_column_of_its_name(doubler):
    doubled = [[[2 * value for value in inner] for inner in row] for row in NESTED]
    table = pa.concat_tables([pa.table({"x": NESTED})] * 2)
    assert doubler(table).to_pydict() == {"x": doubled * 2}
    for columns in as_numpy(table), table.to_pydict():
        (rows,) = doubler(columns).values()
        assert rows.dtype == object
        assert [[inner.tolist() for inner in row] for row in rows] == doubled * 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"tokens": IDS}), "needs one column named 'ids'; its columns are 'tokens'"),
        (pa.table([IDS, IDS], ["ids", "ids"]), "its columns are 'ids', 'ids'"),
        ({}, "its columns are none"),
        (pa.table({"ids": [[1], None]}), "column 'ids': found a null, in row 1"),
        (as_numpy(pa.table({"ids": [[1], None]})), "column 'ids': .*NoneType"),
        (as_numpy(pa.table({"ids": [[1], [2, None]]})), "nan does not fit int64, in row 1"),
        (pa.table({"ids": [[1], [2.5]]}), "column 'ids': 2.5 does not fit int64, in row 1"),
        (pa.table({"ids": ["the cat"]}), "column 'ids': expected Arrow numbers .* found string"),
        (pa.table({"ids": [1, 2]}), "must have 2 axes, not 1"),
        (pa.table({"ids": [[1], [99]]}), "index 99 .*in row 1"),
        (IDS, "passed by name, or as the columns of one Arrow table or dict: ids"),
    ],
)
def test_a_wrong_table_is_refused(module, table, message):
    with pytest.raises(rc.RagcError, match=message):
        module(table)


def test_each_call_counts_its_threads_again(module, monkeypatch):
    def threads(setting):
        monkeypatch.setenv("RAGC_NUM_THREADS", setting)
        module({"ids": IDS})
        return this_thread.workspace.context[Context.THREADS]

    with ThreadPoolExecutor(1) as one:
        assert list(one.map(threads, "131")) == [1, 3, 1]


def test_a_table_comes_alone(module):
    table = pa.table({"ids": IDS})
    for call in lambda: module(table, table), lambda: module(table, ids=IDS):
        with pytest.raises(TypeError, match="passed by name"):
            call()


def test_an_output_without_rows_is_no_column():
    x = rc.input("x", [rc.Dim("batch")])
    with pytest.raises(rc.RagcError, match="output 'total' does not have one row for each"):
        rc.compile(rc.Graph({"total": rc.sum(x)}))({"x": np.ones(1)})
