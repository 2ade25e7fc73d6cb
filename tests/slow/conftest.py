"""The peers, imported only by the tests that run."""

import pytest


@pytest.fixture(scope="module")
def torch():
    import torch

    with torch.no_grad():
        yield torch


@pytest.fixture(scope="module")
def transformers():
    import transformers

    return transformers
