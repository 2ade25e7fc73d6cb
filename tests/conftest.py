import pytest

import tiny_bert


@pytest.fixture
def model_folder(tmp_path):
    """A tiny BERT that the test may alter."""
    return tiny_bert.write_model(tmp_path / "model")
