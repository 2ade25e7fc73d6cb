"""Checkpoints as they are published, and the models that must be refused."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from ragc.errors import ModelError
from ragc.models import bert
from tiny_bert import WEIGHTS, write_json, write_model, write_sentence_settings

QUERY = "encoder.layer.1.attention.self.query.weight"


def assert_parameters(folder, expected):
    parameters = bert.load(folder).parameters
    assert parameters.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(parameters[name], values.astype(np.float32), strict=True)


def test_a_prefix_old_names_and_a_head(tmp_path):
    def old_name(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    stored = {old_name(name): values for name, values in WEIGHTS.items()}
    extras = {"cls.predictions.bias": np.ones(3), "bert.embeddings.position_ids": np.arange(4)}
    assert_parameters(write_model(tmp_path, stored | extras), WEIGHTS)


def test_bfloat16_loads_in_a_process_that_does_not_know_it_yet(model_folder):
    weights = {name: x.astype(ml_dtypes.bfloat16) for name, x in WEIGHTS.items()}
    write_model(model_folder, weights)
    code = "import sys; from ragc.models import bert; print(len(bert.load(sys.argv[1]).parameters))"
    assert int(subprocess.check_output([sys.executable, "-c", code, model_folder])) == len(weights)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_other_floats_become_float32(tmp_path, dtype):
    stored = {name: values.astype(dtype) for name, values in WEIGHTS.items()}
    assert_parameters(write_model(tmp_path, stored), stored)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (np.zeros((24, 23), np.float32), r"query.weight has shape \(24, 23\).*\(24, 24\)"),
        (np.zeros((24, 24), np.int8), "query.weight is I8"),
        (None, f"no tensor {QUERY}"),
    ],
)
def test_a_wrong_tensor(tmp_path, tensor, message):
    stored = {name: x for name, x in (WEIGHTS | {QUERY: tensor}).items() if x is not None}
    with pytest.raises(ModelError, match=message):
        bert.load(write_model(tmp_path, stored))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model_type", "mpnet"),
        ("model_type", None),
        ("position_embedding_type", "relative_key"),
        ("is_decoder", True),
        ("hidden_act", "swish"),
        ("hidden_act", ["gelu"]),
        ("auto_map", {"AutoModel": "custom.Model"}),
        ("quantization_config", {"bits": 4}),
        ("num_attention_heads", 5),
        ("num_attention_heads", 0),
        ("hidden_size", "24"),
        ("vocab_size", None),
        ("layer_norm_eps", float("nan")),
    ],
)
def test_an_unsupported_config(tmp_path, key, value):
    with pytest.raises(ModelError, match=rf"config\.json: {key} "):
        bert.load(write_model(tmp_path, **{key: value}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"after": ["Dense", "Normalize"]}, "Dense"),
        ({"pooling": {"pooling_mode": "median"}}, "median"),
        ({"pooling": {"pooling_mode": ["cls", "max"]}}, "pooling_mode"),
        ({"pooling": {"pooling_mode_median_tokens": True}}, "pooling_mode_median_tokens"),
        ({"pooling": {"pooling_mode_cls_token": True, "pooling_mode_lasttoken": True}}, "one way"),
        ({"max_seq_length": -1}, "max_seq_length"),
        ({"transformer_task": "fill-mask"}, "fill-mask"),
        ({"config_args": {"is_decoder": True}}, "config_args"),
    ],
)
def test_unsupported_sentence_settings(model_folder, settings, message):
    with pytest.raises(ModelError, match=message):
        bert.load(write_sentence_settings(model_folder, **settings))


@pytest.mark.parametrize(
    ("filename", "contents", "message"),
    [
        ("config_sentence_transformers.json", {"default_prompt_name": "query"}, "prompt"),
        ("config_sentence_transformers.json", {"truncate_dim": 8}, "truncate_dim"),
        ("modules.json", [{"type": "own.Transformer"}, {"type": "own.Pooling"}], "own.Pooling"),
        ("modules.json", {}, "a list of modules"),
        ("config.json", [], "a JSON object"),
    ],
)
def test_unsupported_contents(model_folder, filename, contents, message):
    write_json(write_sentence_settings(model_folder) / filename, contents)
    with pytest.raises(ModelError, match=message):
        bert.load(model_folder)


@pytest.mark.parametrize("filename", ["config.json", "model.safetensors", "1_Pooling/config.json"])
def test_a_missing_file(model_folder, filename):
    (write_sentence_settings(model_folder) / filename).unlink()
    with pytest.raises(ModelError, match=f"has no {filename}"):
        bert.load(model_folder)


@pytest.mark.parametrize("filename", ["config.json", "model.safetensors", "modules.json"])
@pytest.mark.parametrize("share_kept", [0, 0.9])
def test_a_file_cut_short(model_folder, filename, share_kept):
    path = write_sentence_settings(model_folder) / filename
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share_kept)])
    with pytest.raises(ModelError, match=filename):
        bert.load(model_folder)


def test_weights_in_an_older_format(model_folder):
    (model_folder / "model.safetensors").rename(model_folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"pytorch_model\.bin.*save it again"):
        bert.load(model_folder)


def test_a_clone_made_without_git_lfs(model_folder):
    (model_folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ModelError, match=r"model\.safetensors cannot be read.*git lfs pull"):
        bert.load(model_folder)


def test_a_folder_under_the_home_folder(model_folder, monkeypatch):
    monkeypatch.setenv("HOME", str(model_folder.parent))
    assert_parameters(f"~/{model_folder.name}", WEIGHTS)


def test_a_dangling_link_is_not_an_absent_setting(model_folder):
    (model_folder / "modules.json").symlink_to("gone")
    with pytest.raises(ModelError, match=r"cannot read modules\.json"):
        bert.load(model_folder)


@pytest.mark.parametrize("name", ["absent", "config.json"])
def test_a_path_that_is_no_folder(model_folder, name):
    with pytest.raises(ModelError, match="not a model's folder"):
        bert.load(str(model_folder / name))


@pytest.mark.parametrize("name", ["", None, b"model"])
def test_what_is_not_a_name_is_refused(name):
    with pytest.raises(ModelError, match="name or the folder"):
        bert.load(name)
