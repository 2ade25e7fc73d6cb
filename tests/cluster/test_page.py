"""The examples of `docs/ray.md`. They are marked `py`, so that `make test` passes over them."""

import re
from pathlib import Path

import pytest

from ragc.cli.app import app

pytestmark = pytest.mark.ray

PAGE = Path(__file__).parents[2] / "docs/ray.md"


def test_examples_run(cluster, model_folder, tmp_path, monkeypatch):
    import ray

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    app(["compile", "model", "-o", "encoder.ragc"], standalone_mode=False)
    blocks = re.findall(r"(?ms)^```py\n(.*?)^```$", PAGE.read_text(encoding="utf-8"))
    assert blocks
    try:
        exec("\n".join(blocks), {"__name__": "__main__"})
    finally:
        ray.shutdown()
