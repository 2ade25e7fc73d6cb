"""Published encoders of each family against `transformers`. Run: `make test-slow`."""

from pathlib import Path

import numpy as np
import pytest

import ragc as rc
from ragc.models import CrossEncoder, Embedder, bert

pytestmark = pytest.mark.slow

LONG = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split()[:600])
TEXTS = [
    "A dog runs in the park.",
    "",
    "  two spaces,\ta tab\r\nand a line ",
    "Crème brûlée, naïve CAFÉ owners and 東京 at night 🌃",
    "[CLS] a literal [SEP] [PAD], <s> <pad> </s> and a <mask> too",
    LONG,
]
# Only tokenised: the first has RoBERTa's longest token, which spans the most characters.
HUGE = ["ÃÂ" * 10**5, "-" * 10**6, "word " * 10**5, "東" * 10**5]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "prompt", "is_normalised"),
    [
        ("intfloat/e5-small-v2", "query: ", True),
        ("distilbert/distilbert-base-uncased", "", False),
        ("FacebookAI/roberta-base", "", False),
    ],
)
def test_an_embedder(torch, transformers, name, prompt, is_normalised):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    rows = tokenizer([prompt + text for text in TEXTS + HUGE], truncation=True)["input_ids"]
    assert bert.load_tokenizer(name)(TEXTS + HUGE, prompt=prompt).tolist() == rows

    # In float32, PyTorch's own rounding of RoBERTa's states exceeds the tolerance on a long text.
    rows, model = rows[: len(TEXTS)], transformers.AutoModel.from_pretrained(name).double().eval()
    tokens = [model(torch.tensor([row])).last_hidden_state[0].numpy() for row in rows]
    del model
    assert_close(rc.compile(bert.load(name))(ids=rows)["tokens"].values, np.concatenate(tokens))

    means = np.array([each.mean(axis=0) for each in tokens])
    norms = np.linalg.norm(means, axis=1, keepdims=True) if is_normalised else 1
    assert_close(Embedder(name).encode(TEXTS, prompt=prompt), means / norms)


def test_the_cross_encoder(torch, transformers):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    pairs = [("Where do dogs run?", text) for text in TEXTS]
    pairs += [("", ""), (LONG, "boats"), (LONG, LONG), (LONG + " Then it ends.", LONG)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    expected = tokenizer(*map(list, zip(*pairs, strict=True)), truncation=True)
    ids, segments = expected["input_ids"], expected["token_type_ids"]

    scorer = CrossEncoder(name)
    inputs = scorer.tokenizer.pairs(pairs)
    assert (inputs["ids"].tolist(), inputs["segments"].tolist()) == (ids, segments)

    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    logits = [
        model(torch.tensor([row]), token_type_ids=torch.tensor([kinds])).logits.item()
        for row, kinds in zip(ids, segments, strict=True)
    ]
    assert_close(scorer.score(pairs), logits)


def test_robertas_pairs(transformers):
    name, pairs = "FacebookAI/roberta-base", [(a, b) for a in TEXTS for b in TEXTS]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    expected = tokenizer(*map(list, zip(*pairs, strict=True)), truncation=True)["input_ids"]
    assert bert.load_tokenizer(name).pairs(pairs)["ids"].tolist() == expected


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_random_classifiers(torch, transformers, tmp_path, kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=97,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=40,
        num_labels=3,
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    for parameter in model.parameters():  # Biases start as zeros, which would hide their loss.
        parameter += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)

    ids = [torch.randint(97, (length,)) for length in (1, 38, 17)]
    segments = [row % 2 for row in ids]
    # Only BERT's tokenizer gives the model segments.
    given = [{"token_type_ids": row[None]} if kind == "bert" else {} for row in segments]
    expected = [model(row[None], **more).logits[0] for row, more in zip(ids, given, strict=True)]
    module = rc.compile(bert.load(tmp_path, scores=True))
    scores = module(ids=[row.tolist() for row in ids], segments=[row.tolist() for row in segments])
    assert_close(scores["scores"], torch.stack(expected))
