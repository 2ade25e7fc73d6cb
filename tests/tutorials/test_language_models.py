import math
import re
import sys
from itertools import chain

import adaptive_embeddings
import character_model
import numpy as np
import pytest
from language_modelling import Vocabulary, read_sentences

import ragc as rc


def output_of(monkeypatch, capsys, tutorial, *arguments):
    monkeypatch.setattr(sys, "argv", [tutorial.__name__, *map(str, arguments)])
    tutorial.main()
    return capsys.readouterr().out


def share_of_unigram(output):
    own, unigram = re.search(r"perplexity: (.*)\nA unigram model's: (.*)", output).groups()
    return float(own) / float(unigram)


@pytest.mark.long
@pytest.mark.parametrize("tutorial", [character_model, adaptive_embeddings])
def test_it_learns_its_own_language(monkeypatch, capsys, tutorial):
    output = output_of(monkeypatch, capsys, tutorial, "--steps", 60)
    assert share_of_unigram(output) < 0.6
    if tutorial is adaptive_embeddings:
        assert float(re.search(r"parameters, (.*)% of", output)[1]) <= 25


def test_a_ragged_table_has_the_gradients_of_one_table_for_each_band():
    rng, bands = np.random.default_rng(0), adaptive_embeddings.bands_of(40)
    params = adaptive_embeddings.initial_params(rng, bands)
    params = {name: params[name] for name in ("table", "projections")}
    words = [[0, 39, 5, 0], [], [5]]
    g = [rng.standard_normal((len(row), 128), "float32") for row in words]

    @rc.jit
    @rc.grad
    def gradients(params, words, g):
        return rc.sum(adaptive_embeddings.embed(params, bands, words) * g)

    table, matrices = ([*map(np.array, each.tolist())] for each in params.values())
    of_table, of_matrices = ([0 * row for row in rows] for rows in (table, matrices))
    for word, each in zip(chain(*words), np.concatenate(g), strict=True):
        of_table[word] += matrices[bands[word]] @ each
        of_matrices[bands[word]] += np.outer(table[word], each)
    found = gradients(params, rc.array(words), rc.array(g))
    for name, expected in {"table": of_table, "projections": of_matrices}.items():
        for row, wanted in zip(found[name].tolist(), expected, strict=True):
            np.testing.assert_allclose(row, wanted, 1e-4, 1e-4)


def test_wikitext_is_read_as_an_editor_saves_it(tmp_path):
    text = " = Cafés = \n \n A cafe\u0301 is small . Tea = 2 <unk> .\n = = Use = = \n no stop\n"
    (tmp_path / "wiki").write_text(text, encoding="utf-8-sig", newline="\r\n")
    expected = ["A café is small .", "Tea = 2 <unk> .", "no stop"]
    assert read_sentences(tmp_path / "wiki") == [each.split() for each in expected]


def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path):
    (tmp_path / "blank").write_text("\n \n")
    (tmp_path / "wide").write_text("a b", encoding="utf-16")
    for name, cause in {"absent": "No such file", "blank": "no sentence", "wide": "utf-8"}.items():
        with pytest.raises(SystemExit, match=rf"\ACannot read .*{cause}.*\Z"):
            read_sentences(tmp_path / name)


def test_the_unigram_model_counts_ends_and_unknown_words():
    vocabulary = Vocabulary([["a"] * 5 + ["b", "<unk>"], ["c"]], size=3)
    assert list(vocabulary.numbers) == ["a", "<unk>", "<eos>"]
    expected = math.prod([5 / 10, 3 / 10, 2 / 10]) ** (-1 / 3)
    assert vocabulary.unigram_perplexity([["a", "new"]]) == pytest.approx(expected)
