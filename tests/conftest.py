import os

import pytest

import tiny_bert


@pytest.fixture(scope="session", autouse=True)
def _private_kernel_cache(tmp_path_factory):
    """Tests compile afresh and leave the user's cache alone, unless RAGC_CACHE_DIR is set."""
    root = tmp_path_factory.getbasetemp()
    shared_by_workers = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with pytest.MonkeyPatch.context() as patch:
        if "RAGC_CACHE_DIR" not in os.environ:
            patch.setenv("RAGC_CACHE_DIR", str(shared_by_workers / "kernel-cache"))
        yield


@pytest.fixture
def model_folder(tmp_path):
    """A tiny BERT that the test may alter."""
    return tiny_bert.write_model(tmp_path / "model")
