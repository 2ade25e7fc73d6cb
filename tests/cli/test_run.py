"""`ragc run`. Most tests call the command in this process, which saves starting one for each."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import typer

import ragc as rc
from ragc.cli.app import app
from ragc.io import results, running
from ragc.io.formats import input_format
from tiny_bert import ids_of, reference_means

SCRIPT = """
import numpy as np
import ragc as rc

batch, width = rc.Dim("batch"), rc.Dim("width")
ids = rc.input("ids", [batch, rc.Dim("tokens", per=batch)], "int64")
scale = rc.input("scale", [batch], "float32")
table = rc.parameter("table", np.arange(20, dtype=np.float32).reshape(10, 2))
# The guard of this lookup runs over all tokens, so its own positions are not rows.
vectors = rc.RaggedNDArray.from_lengths(table[ids.values], ids.lengths)
graph = rc.Graph(
    {"vectors": vectors, "sum": rc.sum(vectors, axis=1) * scale[:, None], "count": ids.lengths}
)

x = rc.input("x", [batch, width], "float32")
shapes = rc.Graph({"same": x, "none": x[:, :0], "half": rc.astype(x, "float16"), "big": x > 2})
mixed = rc.Graph({"same": x, "total": rc.sum(x), "columns": x.T, "pairs": x @ x.T, "rest": x[1:]})
exported = rc.export(lambda _, a, b: a + b, {}, {"a": np.ones(3), "b": np.ones(3)}, "c")
shared = rc.Graph({"y": x * rc.input("gain", [], "float32")})
constant = rc.Graph({"table": table})
pairwise = rc.Graph({"y": scale + table[rc.sum(rc.ones_like(scale, "int64")), 0]})
"""
RANDOM = np.random.default_rng(0)
IDS = [RANDOM.integers(10, size=n).tolist() for n in RANDOM.geometric(0.3, 2500) - 1]
SCALE = RANDOM.integers(5, size=len(IDS)).astype(float).tolist()
INPUTS = {"ids": pa.array(IDS, pa.list_(pa.int32())), "scale": SCALE}
PAIR = pa.list_(pa.float32(), 2)
SCHEMA = pa.schema({"vectors": pa.large_list(PAIR), "sum": PAIR, "count": pa.int64()})
RUN = ["m.ragc", "in.parquet", "-o", "out.parquet"]


def expected(ids, scale):
    vectors = [[2 * i, 2 * i + 1] for i in ids]
    sums = [scale * sum(vector[k] for vector in vectors) for k in (0, 1)]
    return {"vectors": vectors, "sum": sums, "count": len(ids)}


EXPECTED = list(map(expected, IDS, SCALE))


@pytest.fixture(scope="module")
def saved_module(tmp_path_factory):
    path, namespace = tmp_path_factory.mktemp("run") / "m.ragc", {}
    exec(SCRIPT, namespace)
    rc.compile(namespace["graph"]).save(path)
    return path.read_bytes()


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch, saved_module):
    monkeypatch.chdir(tmp_path)
    Path("m.ragc").write_bytes(saved_module)
    Path("m.py").write_text(SCRIPT)
    Path("out.parquet").write_bytes(b"an earlier result")
    save(**INPUTS)


def save(**columns):
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=700)


def run(*arguments):
    app(["run", *arguments], standalone_mode=False)


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_refused(arguments, message):
    before = files()
    with pytest.raises((rc.RagcError, typer.TyperException), match=message):
        run(*arguments)
    assert files() == before


READERS = {
    "out.parquet": pq.read_table,
    "OUT.Arrow": lambda path: pa.ipc.open_file(path).read_all(),
    "out.arrows": lambda path: pa.ipc.open_stream(path).read_all(),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("rows", [0, len(IDS)])
def test_row_i_comes_from_row_i(name, rows):
    pq.write_table(pa.table(INPUTS)[:rows], "in.parquet")
    run(*RUN[:3], name, "--max-elements", "9")
    table = READERS[name](name)
    assert table.schema == SCHEMA
    assert table.to_pylist() == EXPECTED[:rows]


@pytest.mark.parametrize("name", ["out.parquet", "OUT.Arrow"])
def test_kept_columns_stay_with_their_rows(name, monkeypatch):
    monkeypatch.setattr(results, "_GROUP_BYTES", 100_000)
    numbers = range(len(IDS))
    words = [f"w{n // 100}" if n % 7 else None for n in numbers]
    kept = {
        "Key": pa.array(numbers, pa.uint64()),
        "when": pa.array(numbers, pa.timestamp("ms", "UTC")),
        "a.word": pa.array(words).dictionary_encode(),
        "view": pa.array(words, pa.string_view()),
        "tags": pa.array([[word] for word in words], pa.list_(pa.dictionary(pa.int8(), pa.utf8()))),
        "a": pa.array([{"word": n} for n in numbers]),
        "scale": pa.array(SCALE),
    }
    table = pa.table(INPUTS | kept)
    pq.write_table(table, "in.parquet", row_group_size=700)
    feather.write_feather(table, "in.arrow", chunksize=1500)
    options = [word for column in [*kept, "Key"] for word in ("--keep", column.lower())]
    wanted = pa.table(kept | {"count": list(map(len, IDS))})
    for data in "in.parquet", "in.arrow":
        run("m.ragc", data, "-o", name, *options, "--select", "count", "--max-rows", "333")
        found = READERS[name](name)
        assert found.column_names == wanted.column_names
        assert found["when"].type == wanted["when"].type
        assert found.to_pylist() == wanted.to_pylist()


def test_large_kept_columns_end_a_batch_early(monkeypatch):
    sizes, call = [], rc.Module.__call__
    monkeypatch.setattr(running, "_MAX_KEPT_BYTES", 100_000)
    monkeypatch.setattr(
        rc.Module, "__call__", lambda m, **x: sizes.append(len(x["ids"])) or call(m, **x)
    )
    images = [f"{n:100}" for n in range(len(IDS))]
    save(**INPUTS, image=images)
    run(*RUN, "--keep", "image")
    assert sizes == [1400, 1100]
    wanted = [{"image": image} | row for image, row in zip(images, EXPECTED, strict=True)]
    assert pq.read_table("out.parquet").to_pylist() == wanted


def test_a_kept_column_that_parquet_cannot_hold():
    span = pa.array([(1, 2, 3)], pa.month_day_nano_interval())
    feather.write_feather(pa.table({"ids": [[1]], "scale": [1], "span": span}), "in.arrow")
    assert_refused(["m.ragc", "in.arrow", *RUN[2:], "--keep", "span"], "written as parquet: ")


def test_small_batches_make_large_row_groups(monkeypatch):
    monkeypatch.setattr(results, "_GROUP_BYTES", 500_000)
    run(*RUN, "--max-rows", "5")
    assert 2 <= pq.read_metadata("out.parquet").num_row_groups <= 5
    assert pq.read_table("out.parquet").to_pylist() == EXPECTED


def test_columns_of_other_names_and_npz():
    np.savez("in.npz", **{"words.values": [3, 4], "words.lengths": [0, 2], "scale": [1, 2]})
    run("m.ragc", "in.npz", *RUN[2:], "--column", "ids=words")
    assert pq.read_table("out.parquet").to_pylist() == [expected([], 1), expected([3, 4], 2)]
    assert_refused(["m.ragc", "in.npz", *RUN[2:], "--keep", "scale"], "needs a Parquet or Arrow")


def test_a_graph_whose_width_each_batch_decides():
    save(x=[[1, 2], [3, 4]])
    run("m.py:shapes", *RUN[1:])
    table = pq.read_table("out.parquet")
    assert table["half"].type == pa.large_list(pa.float16())
    assert table.to_pydict() == {
        "same": [[1, 2], [3, 4]],
        "none": [[], []],
        "half": [[1, 2], [3, 4]],
        "big": [[False, False], [True, True]],
    }


def test_an_exported_function_of_two_inputs():
    save(a=[1, 2, 3], b=[4, 5, 6])
    run("m.py:exported", *RUN[1:], "--max-rows", "2")
    assert pq.read_table("out.parquet").to_pydict() == {"c": [5, 7, 9]}
    np.savez("in.npz", a=[1, 2, 3], b=[4])
    assert_refused(["m.py:exported", "in.npz", *RUN[2:]], "rows differ: {'a': 3, 'b': 1}")


def test_texts_feed_a_model_with_a_tokenizer(model_folder):
    texts = ["the cat sat .", "", "é dog"] * 15
    save(key=list(map(str, range(45))), sentence=texts)
    run("hf:model", *RUN[1:], "--keep", "key", "--select", "embedding")
    vectors = pq.read_table("out.parquet")["embedding"].to_pylist()
    np.testing.assert_allclose(vectors, reference_means(map(ids_of, texts)), atol=2e-5, rtol=0)


@pytest.mark.parametrize("limit", ["1", "100", "100000"])
def test_a_guard_names_the_first_wrong_row_of_the_file(limit):
    save(ids=[*IDS[:1234], [1, 2, 77], *IDS[1235:-1], [88]], scale=SCALE)
    assert_refused([*RUN, "--max-elements", limit], r"^in.parquet, row 1234: index 77 (?!.*row)")


def test_a_guard_that_only_several_rows_fail():
    arguments = ["m.py:pairwise", *RUN[1:], "--max-rows", "12"]
    assert_refused(arguments, "^in.parquet, rows 0 to 11: index 12 ")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        *(
            ("m.py:mixed", ["--select", name], f"output '{name}' does not have one row for each")
            for name in ("total", "columns", "pairs", "rest")
        ),
        ("m.py:shared", [], "input 'gain' does not have one row for each"),
        ("m.py:constant", [], "the model has no inputs"),
        ("m.py:shapes", [], "in.parquet has no column 'x'; its columns are 'ids', 'scale', 'sum'"),
        ("m.py:graph", ["--select", "x"], "unknown output 'x'; the outputs are 'vectors'"),
        ("m.py:graph", ["--keep", "key"], "has no column 'key' to keep"),
        ("m.py:graph", ["--keep", "sum"], "cannot keep the column 'sum': an output has that name"),
        ("m.py:graph", ["--column", "x=ids"], "unknown input 'x'"),
        ("m.py:graph", ["--column", "ids"], "'ids' is not INPUT=COLUMN"),
        ("m.py:graph", ["--column", "ids=a", "--column", "ids=b"], "'ids' is given two columns"),
        ("m.py:graph", ["--max-elements", "0"], "greater than or equal to 1"),
        ("m.py:graph", ["-o", "out.csv"], "out.csv: its name must end in .parquet or .arrow"),
        ("m.py:graph", ["-o", "absent/out.arrow"], "cannot write absent/out.arrow: No such"),
    ],
)
def test_refused_before_compiling(model, options, message, monkeypatch):
    save(**INPUTS, sum=SCALE)
    monkeypatch.delattr("ragc.cli.models.Model.module")
    assert_refused([model, *RUN[1:], *options], message)


def test_parquet_as_pandas_names_it_and_as_spark_saves_it():
    assert input_format("in.v2.Parquet.gzip") == "parquet"
    assert [input_format(name) for name in ("in.gzip", "in", ".")] == ["text"] * 3
    Path("parts.parquet").mkdir()
    assert_refused(["m.py:graph", "parts.parquet", *RUN[2:]], "run on each of its files")


def test_a_kaldi_model_without_its_prefix():
    save(**INPUTS)
    Path("final.mdl").write_text("<Nnet> <NumComponents> 0 <Components> </Components> </Nnet>")
    assert_refused(["final.mdl", *RUN[1:]], "write kaldi:final.mdl")


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("name", ["in.parquet", "m.ragc"])
def test_no_input_is_replaced(link, name):
    link(name, "other.parquet")
    assert_refused([*RUN[:3], "other.parquet"], "cannot write other.parquet: it is ")


def test_a_late_error_leaves_the_earlier_output(monkeypatch):
    monkeypatch.setattr(results, "_GROUP_BYTES", 1)
    save(ids=[*IDS, None], scale=[*SCALE, 1])
    assert_refused([*RUN, "--max-rows", "500"], "column 'ids': found a null, in row 2500;")


def test_ray_is_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert_refused([*RUN, "--ray", "auto"], r"ray is needed .*pip install '\.\[ray\]'")
    assert_refused([*RUN, "--ray", "local"], "'local' is not the address of a Ray cluster")


def test_a_terminal_shows_progress_and_no_compiler_is_needed(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    # `python -m` looks in the working folder first.
    Path("tvm.py").write_text("raise SystemExit('tvm was imported')")
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "ragc", "run", *RUN], stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as stream:
            while piece := stream.read(4096):
                shown += piece
    assert process.returncode == 0, shown
    assert b"2500/2500" in shown and b"Wrote 2,500 rows to out.parquet" in shown
