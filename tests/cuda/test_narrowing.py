"""A GPU has no rule for words of bfloat16 or int8, and gives the processor's numbers in float32."""

import numpy as np
import pytest

import ragc as rc
from backends import sentences


@pytest.mark.cuda_slow
@pytest.mark.filterwarnings("ignore:.*instructions for (x86|aarch)")
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_it_says_so_and_rounds_as_the_processor_does(gpu, precision):
    random = np.random.default_rng(0)
    w = random.standard_normal((40, 24), "float32")
    x = rc.array([random.standard_normal((n, 40), "float32") for n in (9, 0, 20)])
    graph = rc.Graph({"y": sentences(40) @ w})
    with pytest.warns(rc.PrecisionWarning, match=f"no {precision} instructions for cuda"):
        found = np.asarray(rc.compile(graph, "cuda", precision)(x=x)["y"].values)
    expected = rc.compile(graph, precision=precision)(x=x)["y"].values
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert abs(found - x.values @ w).max() > 1e-3
