"""Hub names, with a cache of the test's own and no network."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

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


@pytest.fixture
def mirror(monkeypatch):
    """A local server that answers every request with its `status`, and with no other hint."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(server.status)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


def test_a_mirrors_not_found_means_absent_and_its_refusal_does_not(mirror):
    mirror.status = 403
    with pytest.raises(ModelError, match=r"modules\.json cannot be fetched: 403"):
        bert.load("tests/tiny")
    mirror.status = 404
    assert bert.load("tests/tiny").parameters.keys() == tiny_bert.WEIGHTS.keys()


def test_a_cached_model_loads_offline(repository):
    known_absent = repository / ".no_exist" / COMMIT
    known_absent.mkdir(parents=True)
    (known_absent / "modules.json").touch()
    assert bert.load("tests/tiny").parameters.keys() == tiny_bert.WEIGHTS.keys()


def test_settings_that_were_never_fetched_are_not_taken_for_absent():
    with pytest.raises(ModelError, match=r"modules\.json cannot be fetched"):
        bert.load("tests/tiny")


@pytest.mark.parametrize("name", ["tests/other", "not a name", "a/b/c"])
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
