"""Hub names, with the client offline and a cache of the test's own."""

import sys

import huggingface_hub.constants
import pytest

import tiny_bert
from ragc.errors import MissingExtraError, ModelError
from ragc.models import bert

COMMIT = "0123456789" * 4


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "hub/models--tests--tiny"
    tiny_bert.write_model(folder / "snapshots" / COMMIT)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(COMMIT)
    return folder


def test_a_cached_model_loads_offline(repository):
    known_absent = repository / ".no_exist" / COMMIT
    known_absent.mkdir(parents=True)
    (known_absent / "modules.json").touch()
    assert bert.load("tests/tiny").parameters.keys() == tiny_bert.WEIGHTS.keys()


def test_settings_that_were_never_fetched_are_not_taken_for_absent():
    with pytest.raises(ModelError, match=r"modules\.json cannot be fetched"):
        bert.load("tests/tiny")


@pytest.mark.parametrize("name", ["tests/other", "not a name", "a/b/c", ""])
def test_an_unknown_name(name):
    with pytest.raises(ModelError, match=f"{name} is (not|neither) a folder"):
        bert.load(name)


def test_a_hub_name_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[hub\]'"):
        bert.load("tests/tiny")


def test_a_folder_needs_the_extra_for_its_tokenizer_alone(monkeypatch, model_folder):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert bert.load(model_folder).parameters
    with pytest.raises(MissingExtraError, match=r"tokenizers.*pip install '\.\[hub\]'"):
        bert.load_tokenizer(model_folder)
