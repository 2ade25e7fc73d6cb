"""The benchmark's bookkeeping, on which its figures rest."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks.batching import AS_THEY_COME
from benchmarks.encoder.kernels import Kernel, kernel_table
from benchmarks.encoder.model import pad, pool
from benchmarks.encoder.report import Results, report
from benchmarks.encoder.similarity import read_pairs, spearman
from benchmarks.encoder.workload import SINGLES, flops
from benchmarks.passes import Timing, Turn
from benchmarks.standings import Standings

SETS = {"short": [[1] * 5], "long": [[1] * 5], SINGLES: [[1]]}


def turn(short, long, single=1, value=0.0):
    vectors = np.array([[1.0, 0.0], [1.0, value]])
    seconds = zip(SETS, np.atleast_1d(short, long, single), strict=True)
    return Turn({title: Timing(AS_THEY_COME, list(s), vectors) for title, s in seconds}, 10**8)


def reported(turns, peak_flops=1e11, has_bf16=True, has_byte_dots=False):
    standings = Standings(turns)
    peers = {name: name for name in turns if not name.startswith("ragc")}
    return report(Results(SETS, standings, peers, {}, {}, peak_flops, 1, has_bf16, has_byte_dots))


def targets(*arguments, **options):
    rows = reported(*arguments, **options).tables[0].rows
    return {label: (speed, target.split(": ")[-1]) for label, speed, target in rows}


def test_the_peers_pooling_ignores_padding():
    tokens = np.array([[[3, 4], [9, 9]], [[1, 0], [-1, 2]]], np.float32)
    mask = pad([[5], [6, 7]])["attention_mask"]
    np.testing.assert_allclose(pool(tokens, mask), [[0.6, 0.8], [0, 1]], rtol=1e-6)
    np.testing.assert_allclose(pool(tokens, mask, unit=False), [[3, 4], [0, 1]])


def test_pairs_are_padded_with_their_segments():
    padded = pad([np.array([[5, 6, 7], [0, 1, 1]]), np.array([[8, 9], [0, 1]])])
    assert padded["input_ids"].tolist() == [[5, 6, 7], [8, 9, 0]]
    assert padded["token_type_ids"].tolist() == [[0, 1, 1], [0, 1, 0]]


def test_the_operation_count():
    assert flops([[0] * 100]) == pytest.approx(100 * 21.2e6 + 9216 * 100**2, rel=0.002)


def test_ratios_are_of_medians_and_to_the_fastest_peer_on_each_set():
    ours = [turn([1, 50], 1), turn(1, 1)]
    found = targets({"ragc": ours, "openvino": [turn(2, 9, 0.5)], "pytorch": [turn(3, 8)]})
    assert found["float32, over the fastest peer"] == ("4.00x", "met")
    assert found["One question a call, float32"] == ("0.50x", "**missed**")


@pytest.mark.parametrize(
    ("peer", "share", "verdict"),
    [
        ((1.3, 1.3), 0.87, "**missed**"),
        ((1.3, 1.3), 0.89, "met"),
        ((1.5, 1.5), 0.5, "met"),
        ((0.9, 9), 0.95, "**missed**"),
    ],
)
def test_float32_needs_the_ratio_or_the_share_and_no_loss(peer, share, verdict):
    turns = {"ragc": [turn(1, 1)], "pytorch": [turn(*peer)]}
    found = targets(turns, peak_flops=flops(SETS["short"]) / share)
    assert found["float32, over the fastest peer"][1] == verdict


@pytest.mark.parametrize(("has_byte_dots", "verdict"), [(False, "met"), (True, "**missed**")])
def test_each_precision_has_its_own_peers_and_target(has_byte_dots, verdict):
    seconds = {"openvino": 4, "ragc-bf16": 1, "openvino-bf16": 1.8, "pytorch-bf16": 3}
    seconds |= {"ragc-int8": 2, "onnxruntime-int8": 1}
    turns = {name: [turn(time, time)] for name, time in seconds.items()}
    assert targets(turns, has_byte_dots=has_byte_dots) == {
        "bf16, over the fastest in bf16": ("1.80x", "met"),
        "int8, over the fastest float32": ("2.00x", verdict),
        "int8, over ONNX Runtime's int8": ("0.50x", "**missed**"),
    }


def test_emulated_bf16_gets_no_speed():
    found = targets({"ragc-bf16": [turn(1, 1)], "pytorch": [turn(1, 1)]}, has_bf16=False)
    assert found == {"bf16, over the fastest in bf16": ("", "this processor has no bf16")}


def test_bf16_is_judged_by_its_least_cosine_and_int8_by_its_mean():
    rounded = [turn(1, 1, value=np.tan(np.arccos(0.9986)))]
    found = reported({"pytorch": [turn(1, 1)], "ragc-bf16": rounded, "ragc-int8": rounded})
    bf16, int8 = found.tables[2].rows
    assert bf16[2:] == ["0.99860", "0.99930", "", "Least 0.999: **missed**"]
    assert int8[-1] == "Mean 0.99: met" and not found.failures


@pytest.mark.parametrize(
    ("name", "value", "fails"),
    [
        ("ragc", 5e-5, False),
        ("ragc", 2e-4, True),
        ("ragc", np.nan, True),
        ("ragc-int8", np.nan, True),
    ],
)
def test_a_disagreement_in_any_round_is_caught(name, value, fails):
    found = reported({name: [turn(1, 1), turn(1, 1, value=value)], "pytorch": [turn(1, 1)]})
    assert found.failures == [f"{name} differs from pytorch"] * fails


def test_the_rank_correlation_shares_ranks_among_ties():
    a, b = np.random.default_rng(0).integers(6, size=(2, 200))
    assert spearman(a, a + b) == pytest.approx(spearmanr(a, a + b).statistic)


def test_pairs_are_read_as_users_save_them(tmp_path, monkeypatch):
    monkeypatch.setenv("RAGC_DATA", str(tmp_path))
    (tmp_path / "text").mkdir()
    text = 'score\tsentence1\tsentence2\r\n4.5\t"a\tb\r\n\r\n1\tc\td\r\n0\te\tf\r\n'
    (tmp_path / "text/sts_pairs.tsv").write_bytes(text.encode("utf-8-sig"))
    pairs = read_pairs(None)
    assert pairs == (['"a', "c", "e", "b", "d", "f"], [4.5, 1, 0])
    vectors = np.array([[1, 0], [9, 0], [1, 0], [1, 0.1], [9, 9], [0, 1]])
    assert pairs.correlation(vectors) == pytest.approx(1)


def test_kernels_get_their_shares_and_the_small_ones_a_row_together():
    kernels = [Kernel("add", "rows", 1, 0.249, 0, 1245), Kernel("dot", "matmul", 6, 0.75, 6e9, 0)]
    kernels += [Kernel("guard", "plain", 2, 0.0005, 0, 0)] * 2
    assert kernel_table("float32", kernels, 1e10, 1e4).rows == [
        ["dot", "matmul", "6", "6.0", "750", "75%", "80%", "0%"],
        ["add", "rows", "1", "0.0", "249", "25%", "0%", "50%"],
        ["2 more", "", "4", "0.0", "1.00", "0%", "0%", "0%"],
        ["All", "", "11", "6.0", "1000", "100%", "60%", "12%"],
    ]
