"""The compiled encoder against a float64 loop."""

import numpy as np
import pytest

import ragc as rc
import tiny_bert
from ragc.models import bert
from tiny_bert import POSITIONS, VOCABULARY, WIDTH, reference_means, reference_tokens

ROWS = [
    np.random.default_rng(length).integers(len(VOCABULARY), size=length).tolist()
    for length in (7, 1, POSITIONS, 2, 13)
]

POOLINGS = {
    "pooling_mode_cls_token": lambda x: x[0],
    "pooling_mode_lasttoken": lambda x: x[-1],
    "pooling_mode_max_tokens": lambda x: x.max(axis=0),
    "pooling_mode_mean_tokens": lambda x: x.mean(axis=0),
    "pooling_mode_mean_sqrt_len_tokens": lambda x: x.sum(axis=0) / len(x) ** 0.5,
    "pooling_mode_weightedmean_tokens": lambda x: np.average(x, 0, np.arange(len(x)) + 1),
}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=0)


def embed(folder, rows):
    return rc.compile(bert.load(folder))(ids=rows)["embedding"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return rc.compile(bert.load(tiny_bert.write_model(tmp_path_factory.mktemp("model"))))


def test_token_states(encoder):
    tokens = encoder(ids=rc.array(ROWS))["tokens"]
    assert tokens.shape == (len(ROWS), None, WIDTH)
    for states, row in zip(tokens.tolist(), ROWS, strict=True):
        assert_close(states, reference_tokens(row))


def test_without_settings_the_embedding_is_a_plain_mean(encoder):
    embedding = encoder(ids=ROWS)["embedding"]
    assert embedding.dtype == np.float32
    assert_close(embedding, reference_means(ROWS))


def test_a_vector_does_not_depend_on_its_batch(encoder):
    alone = np.concatenate([encoder(ids=[row])["embedding"] for row in ROWS])
    order = np.random.default_rng(0).integers(len(ROWS), size=70)
    assert_close(encoder(ids=[ROWS[i] for i in order])["embedding"], alone[order])


def test_a_batch_of_no_rows(encoder):
    ids = rc.RaggedNDArray.from_lengths(np.zeros(0, np.int64), np.zeros(0, np.int64))
    assert encoder(ids=ids)["embedding"].shape == (0, WIDTH)


@pytest.mark.parametrize("flag", POOLINGS)
def test_pooling_and_zeros_for_an_empty_row(model_folder, flag):
    tiny_bert.write_sentence_settings(model_folder, dict.fromkeys(POOLINGS, False) | {flag: True})
    expected = [np.zeros(WIDTH), *(POOLINGS[flag](reference_tokens(row)) for row in ROWS)]
    assert_close(embed(model_folder, [[], *ROWS]), expected)


def test_pooling_given_by_name_then_normalised(model_folder):
    tiny_bert.write_sentence_settings(model_folder, {"pooling_mode": "cls"}, after=["Normalize"])
    firsts = [reference_tokens(row)[0] for row in ROWS]
    expected = [np.zeros(WIDTH), *(first / np.linalg.norm(first) for first in firsts)]
    assert_close(embed(model_folder, [[], *ROWS]), expected)


@pytest.mark.parametrize("activation", ["gelu_new", "relu"])
def test_other_activations(tmp_path, activation):
    tiny_bert.write_model(tmp_path, hidden_act=activation)
    assert_close(embed(tmp_path, ROWS), reference_means(ROWS, activation=activation))


def test_the_graph_can_be_called_under_jit(model_folder):
    graph = bert.load(model_folder)
    doubled = rc.jit(lambda ids: 2 * graph(ids=ids)["embedding"])
    assert_close(doubled(rc.array(ROWS)) / 2, reference_means(ROWS))


@pytest.mark.parametrize("bad_id", [len(VOCABULARY), 2**40, -1, -1000])
def test_an_id_out_of_range(encoder, bad_id):
    with pytest.raises(rc.RagcError, match=str(bad_id)) as caught:
        encoder(ids=[[1, 2], [3, bad_id]])
    assert isinstance(caught.value, IndexError)
    assert_close(encoder(ids=ROWS)["embedding"], reference_means(ROWS))


def test_a_row_longer_than_the_position_table(encoder):
    with pytest.raises(rc.RagcError, match=rf"position.*{POSITIONS}|{POSITIONS}.*position"):
        encoder(ids=[[1], [1] * (POSITIONS + 1)])


def test_ids_that_are_floats(encoder):
    with pytest.raises(rc.RagcError, match="int64"):
        encoder(ids=rc.array([[1.5, 2.0]]))
