"""Small random models and the real MiniLM against `transformers`. Run: `make test-slow`."""

import subprocess
import sys

import numpy as np
import pytest

import ragc as rc
from benchmarks.encoder import MODEL
from benchmarks.encoder.workload import SET_SIZES, missing_data, read_set
from ragc.models import bert

pytestmark = pytest.mark.slow

TEXTS = [
    "A dog runs in the park.",
    "",
    "   ",
    "Crème brûlée, naïve CAFÉ owners and 東京 at night 🌃",
    "[CLS] a literal [SEP] and a\ttab",
    "x" * 300,
    "The tide came in and the boats rose with it. " * 60,
]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def reference(torch, transformers):
    """MiniLM as its model card runs it, one text at a time."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModel.from_pretrained(MODEL).eval()

    def embed(text):
        inputs = tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
        return torch.nn.functional.normalize(model(**inputs).last_hidden_state.mean(dim=1))[0]

    return lambda texts: torch.stack([embed(text) for text in texts]).numpy()


@pytest.fixture(scope="module")
def encoder():
    return rc.compile(bert.load(MODEL))


@pytest.mark.parametrize(
    ("kind", "width", "heads", "inner_width", "activation", "dtype"),
    [
        ("BertModel", 64, 4, 128, "gelu", "float32"),
        ("BertForMaskedLM", 30, 5, 47, "gelu_new", "float16"),
        ("BertForSequenceClassification", 80, 1, 16, "relu", "bfloat16"),
    ],
)
def test_random_models(
    torch, transformers, tmp_path, kind, width, heads, inner_width, activation, dtype
):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=97,
        hidden_size=width,
        num_hidden_layers=2,
        num_attention_heads=heads,
        intermediate_size=inner_width,
        hidden_act=activation,
        max_position_embeddings=150,
    )
    model = getattr(transformers, kind)(config).eval()
    for parameter in model.parameters():  # Biases start as zeros, which would hide their loss.
        parameter += 0.15 * torch.randn_like(parameter)
    model.to(getattr(torch, dtype)).save_pretrained(tmp_path)
    model.float()

    rows = [torch.randint(97, (length,)) for length in (1, 150, 17, 64, 3)]
    outputs = rc.compile(bert.load(tmp_path))(ids=[row.tolist() for row in rows])
    for row, tokens, vector in zip(
        rows, outputs["tokens"].tolist(), outputs["embedding"], strict=True
    ):
        expected = model.base_model(row[None]).last_hidden_state[0].numpy()
        assert_close(tokens, expected)
        assert_close(vector, expected.mean(axis=0))


def test_minilm_from_the_command_line(reference, tmp_path):
    texts, vectors = tmp_path / "texts.txt", tmp_path / "vectors.npy"
    texts.write_text("\n".join(TEXTS), encoding="utf-8")
    subprocess.run([sys.executable, "-m", "ragc", "embed", MODEL, texts, "-o", vectors], check=True)
    assert_close(np.load(vectors), reference(TEXTS))


def test_minilm_from_a_module_file_with_no_hub_and_no_compiler(reference, tmp_path, monkeypatch):
    def ragc(*arguments):
        subprocess.run([sys.executable, "-m", "ragc", *arguments], check=True)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    ragc("compile", f"hf:{MODEL}", "-o", "m.ragc")
    ragc("embed", MODEL, "texts.txt", "-o", "direct.npy")
    # `python -m` looks in the working folder first.
    for package in "huggingface_hub", "tvm", "tvm_ffi":
        (tmp_path / f"{package}.py").write_text(f"raise SystemExit('{package} was imported')")
    monkeypatch.setenv("RAGC_CACHE_DIR", str(tmp_path / "empty"))
    ragc("embed", "m.ragc", "texts.txt", "-o", "vectors.npy")
    np.testing.assert_array_equal(np.load("vectors.npy"), np.load("direct.npy"))
    assert_close(np.load("vectors.npy"), reference(TEXTS))


@pytest.mark.parametrize("name", SET_SIZES)
def test_minilm_on_squad(reference, encoder, name):
    if reason := missing_data():
        pytest.skip(reason)
    texts = read_set(name)
    assert_close(encoder(ids=bert.load_tokenizer(MODEL)(texts))["embedding"], reference(texts))
