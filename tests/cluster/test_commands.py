"""`ragc run` and `ragc embed` with `--ray`."""

import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ragc as rc
import tiny_module
from ragc.cli.app import app
from ragc.io import cluster as on_ray
from ragc.io import running
from ragc.io.samples import open_source
from ragc.runtime.module import only_for
from ragc.runtime.processors import runnable
from ray_cluster import CPUS, PATIENCE, wait_until
from tiny_bert import ids_of, reference_means
from tiny_module import VERSION_1, WORDS, expected, weights

pytestmark = pytest.mark.ray

RANDOM = np.random.default_rng(0)
IDS = [RANDOM.integers(WORDS, size=n).tolist() for n in RANDOM.geometric(0.2, 3000) - 1]
RUN = ["run", str(VERSION_1), "in.parquet", "--keep", "key", "--max-rows", "50"]
RAGC = [sys.executable, "-m", "ragc"]


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(IDS)
    Path("out.parquet").write_bytes(b"an earlier result")


def save(ids):
    pq.write_table(pa.table({"key": range(len(ids)), "ids": ids}), "in.parquet", row_group_size=100)


def ragc(*arguments):
    app(list(arguments), standalone_mode=False)


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_as_in_one_process():
    ragc(*RUN, "-o", "local.parquet")
    assert Path("out.parquet").read_bytes() == Path("local.parquet").read_bytes()
    table = pq.read_table("out.parquet").to_pydict()
    assert table["key"] == list(range(len(IDS)))
    np.testing.assert_allclose(table["scores"], expected(weights(), IDS), atol=1e-4)


def test_run_writes_the_same_file(cluster):
    command = [*RAGC, *RUN, "-o", "out.parquet", "--ray", cluster.address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert done.stderr.endswith("Wrote 3,000 rows to out.parquet\n")
    assert_as_in_one_process()


def test_a_worker_killed_midway_loses_and_doubles_no_row(cluster, tmp_path, monkeypatch):
    plain = on_ray._Cluster.map

    def trapped(workers, module, calls, must_drain):
        calls = (partial(trap.run, number, call) for number, call in enumerate(calls))
        return plain(workers, module, calls, must_drain)

    monkeypatch.setattr(on_ray._Cluster, "map", trapped)
    with cluster.killing_a_worker(tmp_path / "trap", after=20) as trap:
        ragc(*RUN, "-o", "out.parquet", "--ray", cluster.address)
    trap.assert_killed_midway(total=len(IDS) // 50)
    assert_as_in_one_process()


@pytest.mark.parametrize("count", [0, 200])
def test_embed_compiles_here_and_writes_the_same_file(cluster, model_folder, count):
    texts = [" ".join(RANDOM.choice(["the", "cat", "é"], n % 9)) for n in range(count)]
    Path("texts.txt").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    ragc("embed", "hf:model", "texts.txt", "-o", "ray.npy", "--ray", cluster.address)
    ragc("embed", "hf:model", "texts.txt", "-o", "local.npy")
    assert Path("ray.npy").read_bytes() == Path("local.npy").read_bytes()
    vectors = np.load("ray.npy")
    wanted = reference_means(map(ids_of, texts)).reshape(count, vectors.shape[1])
    np.testing.assert_allclose(vectors, wanted, atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        # The null is read while the batch with the index is still on its way.
        ({1234: [1, 77], 1290: [88], 1410: None}, "^in.parquet, row 1234: index 77 "),
        ({1410: None, 1600: [77]}, "^in.parquet, column 'ids': found a null, in row 1410;"),
    ],
)
def test_the_first_wrong_row_is_named(cluster, wrong, message):
    save([wrong.get(number, row) for number, row in enumerate(IDS)])
    before, errors = files(), []
    for options in [], ["--ray", cluster.address]:
        with pytest.raises(rc.RagcError, match=message) as caught:
            ragc(*RUN, "-o", "out.parquet", *options)
        errors.append((caught.type, caught.value.cause))
    assert errors[0] == errors[1]
    assert files() == before


@pytest.fixture
def workers(cluster):
    with on_ray.open_workers(cluster.address) as workers:
        yield workers


def test_reading_stays_a_few_batches_ahead(workers, monkeypatch):
    def leads():
        """For each batch that comes back, how many rows have been read and not written."""
        with open_source("in.parquet", None) as source:
            chunks, read = source.chunks, []
            source.chunks = lambda *a: (read.append(len(c["ids"])) or c for c in chunks(*a))
            job = running.Job(source, module.signature, None, {}, ["key"], [])
            batches = enumerate(job.results(module, 2**16, 100, workers), 1)
            return [sum(read) - 100 * written for written, _ in batches]

    module = rc.load(VERSION_1)
    assert max(leads()) == 100 * on_ray._TASKS_AHEAD * 2 * CPUS
    monkeypatch.setattr(running, "_MAX_SENT_KEPT_BYTES", 2000)
    assert max(leads()) == 300


def test_a_worker_with_another_processor(workers):
    foreign = next(target for target in tiny_module.TARGETS if target not in runnable())
    module = only_for(rc.load(VERSION_1), [foreign])
    with pytest.raises(rc.RagcError, match=f"a worker on .* compiled for {foreign}; compile"):
        list(workers.map(module, [lambda module: module(ids=[[1]])]))


def test_a_batch_that_kills_every_worker_ends_the_job(cluster):
    with (
        pytest.raises(rc.RagcError, match=r"the Ray cluster at .* failed: .*died"),
        on_ray.open_workers(cluster.address) as workers,
    ):
        list(workers.map(rc.load(VERSION_1), [lambda _: signal.raise_signal(signal.SIGKILL)]))


def test_a_cluster_without_the_hardware_is_not_waited_for_for_ever(workers, monkeypatch):
    module = rc.load(VERSION_1)
    monkeypatch.setattr(on_ray, "CUDA", module.target)
    monkeypatch.setattr(on_ray, "_SECONDS_WITHOUT_WORKERS", 1)
    with (
        pytest.warns(RuntimeWarning, match="has no GPU; waiting"),
        pytest.raises(rc.RagcError, match="has no GPU, after 1 seconds"),
    ):
        list(workers.map(module, [lambda module: module(ids=[[1]])]))


def test_a_signal_midway_leaves_the_earlier_output(cluster, model_folder):
    before = files()
    with subprocess.Popen(
        [*RAGC, "embed", "model", "/dev/stdin", "-o", "out.parquet", "--ray", cluster.address],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        process.stdin.write("the cat\n" * 5000)
        process.stdin.flush()
        wait_until(
            lambda: (
                process.poll() is not None
                or any(draft.stat().st_size for draft in Path().glob(".ragc-*"))
            )
        )
        process.terminate()
        assert process.communicate()[1].endswith("ragc: stopped by SIGTERM\n")
    assert files() == before


@pytest.mark.usefixtures("cluster")
def test_an_address_where_nothing_answers():
    before = files()
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    command = [*RAGC, *RUN, "-o", "out.parquet", "--ray", address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"ragc: cannot join a Ray cluster at {address}")
    assert files() == before
