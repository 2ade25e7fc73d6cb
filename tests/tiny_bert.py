"""A small seeded BERT, saved as a model's folder, and a float64 NumPy loop that runs it."""

import json
import math
import string

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS, INNER_WIDTH, LAYERS, POSITIONS = 24, 3, 40, 2, 20
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
LETTERS = list(string.ascii_lowercase + "é")
VOCABULARY = [*SPECIAL, "the", "cat", "sat", "dog", ".", *LETTERS, *(f"##{c}" for c in LETTERS)]

CONFIG = {
    "model_type": "bert",
    "vocab_size": len(VOCABULARY),
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "intermediate_size": INNER_WIDTH,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": POSITIONS,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-3,  # large enough to show if it were ignored
    "hidden_act": "gelu",
}

# It pads and truncates as published tokenizers do, and ragc must override both.
TOKENIZER = {
    "version": "1.0",
    "truncation": {"max_length": 5, "strategy": "LongestFirst", "stride": 0},
    "padding": {
        "strategy": {"Fixed": 16},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "[PAD]",
    },
    "added_tokens": [],
    "normalizer": {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": False,
        "lowercase": False,
    },
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    "decoder": None,
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {token: number for number, token in enumerate(VOCABULARY)},
    },
}

ACTIVATIONS = {
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_new": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "relu": lambda x: np.maximum(x, 0),
}


def random_weights(width=WIDTH, inner_width=INNER_WIDTH, deviation=0.25):
    shapes = {
        "embeddings.word_embeddings": (len(VOCABULARY), width),
        "embeddings.position_embeddings": (POSITIONS, width),
        "embeddings.token_type_embeddings": (2, width),
        "embeddings.LayerNorm": (width,),
    }
    layer = {
        "attention.self.query": (width, width),
        "attention.self.key": (width, width),
        "attention.self.value": (width, width),
        "attention.output.dense": (width, width),
        "attention.output.LayerNorm": (width,),
        "intermediate.dense": (inner_width, width),
        "output.dense": (width, inner_width),
        "output.LayerNorm": (width,),
    }
    for index in range(LAYERS):
        shapes |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal("LayerNorm" in name, deviation, shape)
        if not name.endswith("_embeddings"):
            weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    return {name: values.astype(np.float32) for name, values in weights.items()}


WEIGHTS = random_weights()


def random_head(labels):
    shapes = {"pooler.dense": (WIDTH, WIDTH), "classifier": (labels, WIDTH)}
    random, head = np.random.default_rng(1), {}
    for name, shape in shapes.items():
        head[f"{name}.weight"] = random.normal(0, 0.25, shape).astype(np.float32)
        head[f"{name}.bias"] = random.normal(0, 0.1, shape[0]).astype(np.float32)
    return head


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_model(folder, weights=WEIGHTS, **config):
    write_json(folder / "config.json", CONFIG | config)
    write_json(folder / "tokenizer.json", TOKENIZER)
    save_file(weights, folder / "model.safetensors")
    return folder


def write_classifier(folder, labels=1):
    weights = {
        name if name.startswith("classifier") else f"bert.{name}": values
        for name, values in (WEIGHTS | random_head(labels)).items()
    }
    names = {str(label): f"LABEL_{label}" for label in range(labels)}
    kinds = ["BertForSequenceClassification"]
    return write_model(folder, weights, architectures=kinds, id2label=names)


def write_sentence_settings(folder, pooling=None, after=(), **text):
    """`after` names the modules that follow the pooling."""
    modules = [
        {
            "path": f"{index}_{kind}" if index else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, kind in enumerate(["Transformer", "Pooling", *after])
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", pooling or {"pooling_mode_mean_tokens": True})
    write_json(folder / "sentence_bert_config.json", text)
    return folder


def ids_of(tokens):
    """The ids of tokens that are set apart by spaces, between [CLS] and [SEP]."""
    return [VOCABULARY.index(token) for token in ["[CLS]", *tokens.split(), "[SEP]"]]


def reference_tokens(
    ids, weights=WEIGHTS, activation="gelu", heads=HEADS, segments=0, positions=None
):
    """The last layer's states for one text."""
    w = {name: values.astype(np.float64) for name, values in weights.items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        deviation = np.sqrt(x.var(axis=1, keepdims=True) + CONFIG["layer_norm_eps"])
        scaled = (x - x.mean(axis=1, keepdims=True)) / deviation
        return scaled * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    x = w["embeddings.word_embeddings.weight"][ids]
    x += w["embeddings.position_embeddings.weight"][positions or np.arange(len(ids))]
    x = norm(x + w["embeddings.token_type_embeddings.weight"][segments], "embeddings")
    for index in range(LAYERS):
        name = f"encoder.layer.{index}"
        q, k, v = (linear(x, f"{name}.attention.self.{role}") for role in ("query", "key", "value"))
        context = np.empty_like(x)
        for head in np.split(np.arange(x.shape[1]), heads):
            scores = np.exp(q[:, head] @ k[:, head].T / math.sqrt(len(head)))
            context[:, head] = scores / scores.sum(axis=1, keepdims=True) @ v[:, head]
        x = norm(x + linear(context, f"{name}.attention.output.dense"), f"{name}.attention.output")
        hidden = ACTIVATIONS[activation](linear(x, f"{name}.intermediate.dense"))
        x = norm(x + linear(hidden, f"{name}.output.dense"), f"{name}.output")
    return x


def reference_scores(tokens, labels=1, activation=np.tanh):
    head = random_head(labels)
    pooled = activation(head["pooler.dense.weight"] @ tokens[0] + head["pooler.dense.bias"])
    return head["classifier.weight"] @ pooled + head["classifier.bias"]


def reference_pair(first, second, labels=1):
    """The scores of two texts whose tokens are set apart by spaces."""
    a, b = ids_of(first), ids_of(second)[1:]
    return reference_scores(reference_tokens(a + b, segments=[0] * len(a) + [1] * len(b)), labels)


def reference_means(rows, **options):
    return np.array([reference_tokens(row, **options).mean(axis=0) for row in rows])
