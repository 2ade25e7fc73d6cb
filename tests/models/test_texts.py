"""`Embedder` and `CrossEncoder` on tiny models."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import ragc as rc
import tiny_bert
from ragc.errors import ArgumentError, DTypeError, FileError, ModelError
from ragc.models import CrossEncoder, Embedder
from tiny_bert import POSITIONS, WIDTH, ids_of, reference_means, reference_pair, write_json

TEXTS = ["the cat sat .", "", "dog", "a b c d e f g"]
PAIRS = [("the cat", "sat ."), ("", "dog"), ("dog", ""), ("", "")]


def assert_close(actual, expected, tolerance=2e-5):
    expected = np.asarray(expected, np.float32)
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0, strict=True)


def vectors(texts):
    return reference_means(map(ids_of, texts)).reshape(-1, WIDTH)


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return Embedder(tiny_bert.write_model(tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    return CrossEncoder(tiny_bert.write_classifier(tmp_path_factory.mktemp("model")))


@pytest.mark.parametrize("kind", [list, iter, np.array])
@pytest.mark.parametrize("repeats", [0, 1, 8, 19])
def test_a_vector_for_each_text(embedder, kind, repeats):
    assert_close(embedder.encode(kind(TEXTS * repeats)), np.tile(vectors(TEXTS), (repeats, 1)))


def test_one_string_gives_one_vector(embedder):
    assert_close(embedder.encode("cat", prompt="the "), vectors(["the cat"])[0])


def test_a_long_text_is_truncated(embedder):
    assert_close(embedder.encode(["cat " * 10**6]), vectors(["cat " * (POSITIONS - 2)]))


def test_texts_are_taken_a_batch_at_a_time_and_an_error_counts_them_all(embedder):
    texts = iter([*["cat"] * 70, None, *["cat"] * 1000])
    with pytest.raises(DTypeError, match="text 70 is of type NoneType"):
        embedder.encode(texts)
    assert len(list(texts)) > 500


def test_what_is_not_text(embedder):
    with pytest.raises(DTypeError, match="list of texts, not one ndarray"):
        embedder.encode(np.array("a"))
    with pytest.raises(DTypeError, match="list of texts, not one int"):
        embedder.encode(3)
    with pytest.raises(DTypeError, match="the prompt is of type list"):
        embedder.encode(TEXTS, prompt=["the "])


def test_a_prompt_that_the_model_would_not_pool_is_refused(model_folder):
    tiny_bert.write_sentence_settings(model_folder, {"include_prompt": False})
    embedder = Embedder(model_folder)
    assert_close(embedder.encode(TEXTS), vectors(TEXTS))
    with pytest.raises(ModelError, match="include_prompt"):
        embedder.encode(TEXTS, prompt="the ")


def test_precision_and_target_reach_the_compiler(model_folder):
    embedder = Embedder(model_folder, precision="fp16")
    assert 2e-5 < abs(embedder.encode(TEXTS) - vectors(TEXTS)).max() < 2e-2
    with pytest.raises(rc.RagcError, match="z80"):
        Embedder(model_folder, target="z80")


def test_a_module_and_its_file(embedder, tmp_path, monkeypatch):
    embedder.module.save(tmp_path / "m.bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    for model in tmp_path / "m.bin", "~/m.bin", embedder.module:
        assert_close(Embedder(model).encode(TEXTS), vectors(TEXTS))
    with pytest.raises(ArgumentError, match="compiled already"):
        Embedder(tmp_path / "m.bin", precision="fp16")
    with pytest.raises((FileError, ModelError), match=r"absent\.ragc"):
        Embedder("absent.ragc")


def test_a_module_of_the_other_kind(embedder, scorer):
    with pytest.raises(ModelError, match=r"Embedder needs \(ids\) -> \(embedding\)"):
        Embedder(scorer.module)
    with pytest.raises(ModelError, match=r"CrossEncoder needs \(ids, segments\) -> \(scores\)"):
        CrossEncoder(embedder.module)


def test_pickles_work_in_a_process_that_imports_only_ragc(embedder, scorer):
    scores = scorer.score(PAIRS)
    code = (
        "import pickle, sys, ragc; kind = ragc.models.Embedder\n"
        "embedder, scorer, texts, pairs = pickle.load(sys.stdin.buffer)\n"
        "assert type(embedder) is kind\n"
        "pickle.dump((embedder.encode(texts), scorer.score(pairs)), sys.stdout.buffer)"
    )
    given = pickle.dumps((embedder, scorer, TEXTS, PAIRS))
    results = pickle.loads(subprocess.check_output([sys.executable, "-c", code], input=given))
    assert_close(results[0], vectors(TEXTS))
    assert_close(results[1], scores)


@pytest.mark.parametrize("kind", [list, iter, np.array])
@pytest.mark.parametrize("repeats", [0, 9])
def test_a_score_for_each_pair(scorer, kind, repeats):
    expected = [reference_pair(*pair)[0] for pair in PAIRS]
    assert_close(scorer.score(kind(PAIRS * repeats)), expected * repeats)


def test_a_bad_pair_is_counted_among_all(scorer):
    with pytest.raises(ArgumentError, match="pair 40 must hold 2 texts"):
        scorer.score([*PAIRS * 10, ("cat",)])


def test_several_labels_from_a_folder_that_sentence_transformers_saved(tmp_path):
    tiny_bert.write_classifier(tmp_path, labels=3)
    module = {"path": "", "type": "sentence_transformers.base.modules.transformer.Transformer"}
    write_json(tmp_path / "modules.json", [module])
    write_json(tmp_path / "config_sentence_transformers.json", {"model_type": "CrossEncoder"})
    task = {"transformer_task": "sequence-classification"}
    write_json(tmp_path / "sentence_bert_config.json", task)
    assert_close(CrossEncoder(tmp_path).score(PAIRS), [reference_pair(*pair, 3) for pair in PAIRS])
