"""DistilBERT, RoBERTa and the classifiers, from checkpoints with their own names."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file

import ragc as rc
import tiny_bert
from ragc.errors import ModelError
from ragc.models import bert
from tiny_bert import CONFIG, POSITIONS, WEIGHTS, reference_scores, reference_tokens, write_json

SEGMENTS = "embeddings.token_type_embeddings.weight"
ROWS = [[2, 7, 1, 1, 9, 3], [5], list(range(4, 4 + POSITIONS - 2)), [1, 8]]
HALVES = [[int(2 * place >= len(row)) for place in range(len(row))] for row in ROWS]

DISTILBERT_CONFIG = {
    "model_type": "distilbert",
    "vocab_size": CONFIG["vocab_size"],
    "max_position_embeddings": POSITIONS,
    "dim": tiny_bert.WIDTH,
    "hidden_dim": tiny_bert.INNER_WIDTH,
    "n_heads": tiny_bert.HEADS,
    "n_layers": tiny_bert.LAYERS,
    "activation": "relu",
}
DISTILBERT_LAYER = {
    "attention.self.query": "attention.q_lin",
    "attention.self.key": "attention.k_lin",
    "attention.self.value": "attention.v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=0)


def head(labels, pooler, classifier):
    names = {"pooler.dense": pooler, "classifier": classifier}
    parts = ((*name.rpartition("."), x) for name, x in tiny_bert.random_head(labels).items())
    return {f"{names[layer]}.{kind}": values for layer, _, kind, values in parts}


def write_distilbert(folder):
    def own(name):
        if found := re.fullmatch(r"encoder\.layer\.(\d+)\.(.*)\.(\w+)", name):
            name = f"transformer.layer.{found[1]}.{DISTILBERT_LAYER[found[2]]}.{found[3]}"
        return f"distilbert.{name}"

    weights = {own(name): values for name, values in WEIGHTS.items() if name != SEGMENTS}
    write_json(folder / "config.json", DISTILBERT_CONFIG)
    save_file(weights | head(2, "pre_classifier", "classifier"), folder / "model.safetensors")
    return folder


def write_roberta(folder, **config):
    weights = WEIGHTS | {SEGMENTS: WEIGHTS[SEGMENTS][:1]}
    weights = {f"roberta.{name}": values for name, values in weights.items()}
    weights |= head(2, "classifier.dense", "classifier.out_proj")
    config = {"model_type": "roberta", "type_vocab_size": 1} | config
    return tiny_bert.write_model(folder, weights, **config)


def roberta_tokens(row, padding=1):
    counted = iter(range(padding + 1, POSITIONS))
    positions = [padding if each == padding else next(counted) for each in row]
    return reference_tokens(row, positions=positions)


def assert_model(folder, tokens, pooler_activation):
    outputs = rc.compile(bert.load(folder))(ids=ROWS)
    assert_close(outputs["tokens"].values, np.concatenate(tokens))
    assert_close(outputs["embedding"], [each.mean(axis=0) for each in tokens])
    scores = rc.compile(bert.load(folder, scores=True))(ids=ROWS, segments=HALVES)["scores"]
    assert_close(scores, [reference_scores(each, 2, pooler_activation) for each in tokens])


def test_distilbert(tmp_path, monkeypatch):
    monkeypatch.setitem(CONFIG, "layer_norm_eps", 1e-12)
    weights = WEIGHTS | {SEGMENTS: 0 * WEIGHTS[SEGMENTS]}
    tokens = [reference_tokens(row, weights, "relu") for row in ROWS]
    assert_model(write_distilbert(tmp_path), tokens, tiny_bert.ACTIVATIONS["relu"])


def test_roberta(tmp_path):
    assert_model(write_roberta(tmp_path), list(map(roberta_tokens, ROWS)), np.tanh)


def test_robertas_positions_start_after_any_padding_id_and_end_with_the_table(tmp_path):
    encoder = rc.compile(bert.load(write_roberta(tmp_path, pad_token_id=7)))
    rows = [[2, 7, 1, 3], [4] * (POSITIONS - 8)]
    expected = np.concatenate([roberta_tokens(row, padding=7) for row in rows])
    assert_close(encoder(ids=rows)["tokens"].values, expected)
    assert bert.load_tokenizer(tmp_path).max_length == POSITIONS - 8
    with pytest.raises(rc.RagcError, match=f"{POSITIONS}.*row 1"):
        encoder(ids=[[2], [4] * (POSITIONS - 7)])


@pytest.mark.parametrize("padding", [-1, POSITIONS - 1, "1"])
def test_a_padding_id_that_leaves_no_position(tmp_path, padding):
    with pytest.raises(ModelError, match="pad_token_id"):
        bert.load(write_roberta(tmp_path, pad_token_id=padding))


def test_errors_use_the_familys_own_names(tmp_path):
    write_json(write_distilbert(tmp_path) / "config.json", DISTILBERT_CONFIG | {"n_heads": 5})
    with pytest.raises(ModelError, match=r"n_heads = 5 .* divide dim"):
        bert.load(tmp_path)
    write_json(tmp_path / "config.json", DISTILBERT_CONFIG | {"n_layers": 3})
    with pytest.raises(ModelError, match=r"no tensor transformer\.layer\.2\.attention\.q_lin"):
        bert.load(tmp_path)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tiny_bert.write_classifier(tmp_path_factory.mktemp("model"), labels=3)
    return rc.compile(bert.load(folder, scores=True))


def test_berts_scores_follow_the_segments(classifier):
    assert str(classifier.signature) == (
        "(ids: int64[batch, tokens], segments: int64[batch, tokens]) -> (scores: float32[batch, 3])"
    )
    expected = [
        reference_scores(reference_tokens(row, segments=segments), 3)
        for row, segments in zip(ROWS, HALVES, strict=True)
    ]
    assert_close(classifier(ids=ROWS, segments=HALVES)["scores"], expected)


@pytest.mark.parametrize(
    ("ids", "segments", "message"),
    [
        ([[2, 3]], [[0, 2]], "index 2"),
        ([[2, 3]], [[0, -1]], "index -1"),
        ([[2, 3]], [[0]], "segments"),
        ([[2], []], [[0], []], "empty.*row 1"),
    ],
)
def test_rows_that_have_no_score(classifier, ids, segments, message):
    with pytest.raises(rc.RagcError, match=message):
        classifier(ids=ids, segments=segments)


def test_a_classifier_is_a_plain_encoder_unless_scores_are_asked_for(tmp_path):
    graph = bert.load(tiny_bert.write_classifier(tmp_path))
    assert (list(graph.inputs), list(graph.outputs)) == (["ids"], ["tokens", "embedding"])
    assert graph.parameters.keys() == WEIGHTS.keys()


@pytest.mark.parametrize("kind", ["BertModel", "BertForTokenClassification"])
def test_scores_need_a_classifier_of_sequences(tmp_path, kind):
    tiny_bert.write_model(tmp_path, WEIGHTS | tiny_bert.random_head(2), architectures=[kind])
    with pytest.raises(ModelError, match=f"{kind}.*ForSequenceClassification"):
        bert.load(tmp_path, scores=True)
