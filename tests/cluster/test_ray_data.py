"""A loaded module as the callable of Ray Data's `map_batches`."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

import ragc as rc
from ragc.runtime.abi import Context
from ragc.runtime.threads import thread_count
from ray_cluster import CPUS
from tiny_module import VERSION_1, WORDS, expected, weights

pytestmark = pytest.mark.ray

RANDOM = np.random.default_rng(0)
IDS = [RANDOM.integers(WORDS, size=n).tolist() for n in RANDOM.geometric(0.2, 1200) - 1]
TABLE = pa.table({"key": range(len(IDS)), "ids": pa.array(IDS, pa.list_(pa.int32()))})


@pytest.fixture(scope="module")
def ray(cluster):
    import ray

    ray.init(cluster.address)
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield ray
    ray.shutdown()


def in_blocks(ray, table, rows):
    return ray.data.from_arrow([table.slice(start, rows) for start in range(0, len(table), rows)])


def by_key(dataset):
    return sorted(dataset.take_all(), key=lambda row: row["key"])


def assert_each_row_once(rows):
    assert [row["key"] for row in rows] == list(range(len(IDS)))
    assert [list(row["ids"]) for row in rows] == IDS
    scores = [row["scores"] for row in rows]
    np.testing.assert_allclose(scores, expected(weights(), IDS), atol=1e-4)


@pytest.mark.parametrize("format", ["pyarrow", "default"])
def test_a_loaded_module_maps_batches(ray, format, monkeypatch):
    monkeypatch.chdir(VERSION_1.parent)
    dataset = in_blocks(ray, TABLE, 300)
    module = rc.load(VERSION_1.name)
    assert_each_row_once(by_key(dataset.map_batches(module, batch_format=format, batch_size=70)))


@pytest.fixture(scope="module")
def doubler():
    example = rc.array([[[1.0], []], []])
    return rc.compile(rc.export(lambda _, x: x * 2, {}, {"x": example}, "y"))


def as_lists(value):
    return [as_lists(each) for each in value] if hasattr(value, "__len__") else float(value)


@pytest.mark.parametrize("format", ["pyarrow", "default"])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([[[1, 2], [], [3]], [], [[4]], [[5]], [], []], id="nested lists"),
        pytest.param([np.full((2, 3), n) for n in range(6)], id="tensors"),
        pytest.param([np.full((n % 4, 3), n) for n in range(6)], id="tensors of any shape"),
    ],
)
def test_each_kind_of_column_and_a_module_with_no_file(ray, doubler, format, rows):
    items = [{"key": key, "x": x} for key, x in enumerate(rows)]
    dataset = ray.data.from_items(items, override_num_blocks=1)
    results = by_key(dataset.map_batches(doubler, batch_format=format, batch_size=2))
    doubled = [[[2 * value for value in inner] for inner in row] for row in rows]
    assert [as_lists(row["y"]) for row in results] == doubled


def test_a_file_that_the_workers_cannot_find(ray, tmp_path):
    path = shutil.copy(VERSION_1, tmp_path / "gone.ragc")
    module = ray.put(rc.load(path))
    path.unlink()
    with pytest.raises(ray.exceptions.RayError, match=r"gone\.ragc: No such file.*with_weights"):
        ray.get(ray.remote(lambda module: None).remote(module))


def test_threads_match_the_processors_of_each_task(ray):
    module, available = rc.load(VERSION_1), thread_count()

    def threads(batch, setting):
        from ragc.runtime.memory import this_thread

        os.environ["RAGC_NUM_THREADS"] = setting
        module(batch)
        del os.environ["RAGC_NUM_THREADS"]
        return {"threads": [this_thread.workspace.context[Context.THREADS]]}

    most = min(CPUS, available)
    for cpus, setting, count in (1, "", 1), (CPUS, "", most), (0.5, "", 1), (1, "3", 3):
        dataset = in_blocks(ray, TABLE, 300).map_batches(threads, num_cpus=cpus, fn_args=[setting])
        assert dataset.take_all() == [{"threads": count}] * 4


def test_a_worker_killed_midway_loses_and_doubles_no_row(ray, cluster, tmp_path):
    module = rc.load(VERSION_1)
    with cluster.killing_a_worker(tmp_path / "trap", after=15) as trap:
        dataset = in_blocks(ray, TABLE, 40).map_batches(
            lambda batch: trap.run(batch["key"][0].as_py(), module, batch),
            batch_format="pyarrow",
            batch_size=20,
        )
        rows = by_key(dataset)
    trap.assert_killed_midway(total=len(IDS) // 20)
    assert_each_row_once(rows)
