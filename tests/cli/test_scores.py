"""A cross-encoder from the command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tiny_bert
from ragc.models import bert
from tiny_bert import ids_of, reference_means, reference_pair

FIRSTS, SECONDS = ["the cat", "", "dog"], ["sat .", "a b c", ""]
SCORES = [reference_pair(*pair) for pair in zip(FIRSTS, SECONDS, strict=True)]


def ragc(*arguments, status=0):
    command = [sys.executable, "-m", "ragc", *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == status, result.stderr
    return result.stderr


def run(model, columns, *options):
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=2)
    ragc("run", model, "in.parquet", "-o", "out.parquet", *options)
    table = pq.read_table("out.parquet").to_pydict()
    np.testing.assert_allclose(table["scores"], SCORES, atol=2e-5, rtol=0)
    return table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_bert.write_classifier(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def module(folder):
    pq.write_table(pa.table({"text": FIRSTS, "text_pair": SECONDS}), folder / "sample.parquet")
    sample = "--sample", folder / "sample.parquet"
    ragc("compile", f"hf,scores:{folder}", "-o", folder / "m.ragc", *sample)
    return folder / "m.ragc"


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pairs_of_texts_with_one_kept(folder):
    table = run(f"hf,scores:{folder}", {"Passage": SECONDS, "query": FIRSTS}, "--keep", "query")
    assert list(table) == ["query", "scores"]
    assert table["query"] == FIRSTS


def test_a_module_file_takes_texts_or_ids(folder, module):
    run(module, {"text": FIRSTS, "text_pair": SECONDS})
    inputs = bert.load_tokenizer(folder).pairs(zip(FIRSTS, SECONDS, strict=True))
    run(module, {name: rows.tolist() for name, rows in inputs.items()})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": FIRSTS, "b": SECONDS}, [], "with the columns 'text' and 'text_pair', or"),
        ({"ids": FIRSTS, "b": SECONDS}, ["--column", "segments=b"], "takes pairs of texts"),
        ({"query": FIRSTS, "passage": ["a", "b", None]}, [], "pair 2 is of type NoneType"),
    ],
)
def test_a_table_with_no_pairs(module, columns, options, message):
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=2)
    assert message in ragc("run", module, "in.parquet", "-o", "out.parquet", *options, status=1)
    assert not Path("out.parquet").exists()


def test_without_the_flag_a_classifier_embeds(folder):
    Path("texts.txt").write_text("\n".join(FIRSTS))
    ragc("embed", folder, "texts.txt", "-o", "vectors.npy")
    expected = reference_means(map(ids_of, FIRSTS))
    np.testing.assert_allclose(np.load("vectors.npy"), expected, atol=2e-5, rtol=0)
