"""The counts of FLOPs and bytes against formulas, and the loops that measure the peaks."""

import re

import numpy as np
import pytest

import ragc as rc
from backends import NAMED, sentences
from ragc.compiler import codegen
from ragc.compiler.targets import host, resolve
from ragc.inspection import peaks
from ragc.inspection.profile import Profile
from ragc.inspection.subject import Subject
from ragc.runtime.image import Function, load

LENGTHS = np.array([5, 0, 37, 1, 12])
ROWS, TOKENS, PAIRS = len(LENGTHS), LENGTHS.sum(), (LENGTHS**2).sum()
# Each of the lengths and the offsets.
TABLE = 8 * ROWS


def work_of(output, *trailing, values=None):
    """The FLOPs and the bytes of the kernels that give floats."""
    values = np.ones((TOKENS, *trailing), "float32") if values is None else values
    subject = Subject(rc.compile(rc.Graph({"y": output})))
    profile = Profile(subject, [{"x": rc.RaggedNDArray.from_lengths(values, LENGTHS)}])
    kernels = [k.number for k in subject.kernels if k.runs[0].output_type.startswith("float")]
    return sum(profile.flops[k] for k in kernels), sum(profile.bytes[k] for k in kernels)


def ones(*shape):
    return rc.parameter(f"w{shape}", np.ones(shape, "float32"))


@pytest.mark.filterwarnings("ignore::ragc.PrecisionWarning")
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_narrow_numbers_count_as_the_floats_that_they_stand_for(precision):
    module = rc.compile(rc.Graph({"y": sentences(256) @ ones(256, 256)}), precision=precision)
    x = rc.RaggedNDArray.from_lengths(np.ones((TOKENS, 256), "float32"), LENGTHS)
    flops = Profile(Subject(module, "llvm"), [{"x": x}]).flops.total()
    assert 1 <= flops / (TOKENS * 2 * 256 * 256) < 1.03


def test_a_layer_counts_real_tokens_and_its_weights_once():
    assert work_of(sentences(8) @ ones(8, 64) + ones(64), 8) == (
        TOKENS * 64 * (2 * 8 + 1),
        4 * (TOKENS * 8 + 8 * 64 + 64 + TOKENS * 64),
    )


def test_attention_counts_the_squares_of_the_lengths():
    x = sentences(2, 16)
    flops, moved = work_of(rc.attention(x, x, x), 2, 16)
    # A score is scaled, compared, shifted, raised, summed and divided; a query has a reciprocal.
    assert flops == 2 * (PAIRS * (4 * 16 + 6) + TOKENS)
    assert moved == 2 * 4 * TOKENS * 32 + 2 * TABLE


def test_a_sum_over_two_axes_counts_each_term_once():
    x = sentences(3)
    assert work_of(rc.sum(x * ones(3), axis=(1, 2)), 3)[0] == 2 * 3 * TOKENS


def test_windows_count_an_element_once():
    flops, moved = work_of(rc.conv1d(sentences(4), ones(3, 4, 16)), 4)
    windows = np.maximum(LENGTHS - 2, 0).sum()
    assert flops == 2 * windows * 3 * 4 * 16
    assert 0 <= moved - 4 * (TOKENS * 4 + 3 * 4 * 16 + windows * 16) <= 3 * TABLE


def test_a_lookup_counts_the_rows_that_it_reads():
    bags = rc.sum(rc.take(ones(1000, 8), sentences(dtype="int64"), axis=0, mode="strict"), axis=1)
    assert work_of(bags, values=np.arange(TOKENS) * 18) == (
        TOKENS * 8,
        TOKENS * (8 + 4 * 8) + 4 * ROWS * 8 + 2 * TABLE,
    )


def test_padding_is_written_and_not_read():
    assert work_of(sentences().to_padded(0)) == (0, 4 * (TOKENS + ROWS * 37) + 2 * TABLE)


def test_a_running_sum_counts_its_additions():
    assert work_of(rc.cumsum(sentences(), axis=1)) == (TOKENS, 8 * TOKENS + 2 * TABLE)


def test_a_loop_counts_the_rows_that_are_alive_at_each_step():
    _, states = rc.scan(lambda h, x: (rc.tanh(h * x), h), ones(4), sentences(4))
    assert work_of(states, 4)[0] == 2 * 4 * TOKENS


def test_a_search_does_not_count_the_table_that_it_bisects():
    x = sentences()
    _, moved = work_of(rc.searchsorted(ones(100_000), x).astype("float32"))
    assert moved == 8 * TOKENS


@pytest.mark.parametrize("name", NAMED)
def test_the_fma_loop_has_whole_vectors_that_stay_in_registers(name):
    target = resolve(name)
    assembly = codegen.generate(peaks.fma_loop(target.processor), target).inspect_source("asm")
    register = {"x86-64-v3": "ymm", "x86-64-v4": "zmm", "aarch64": r"v\d+\.4s"}[name]
    sums = re.findall(rf"(?:vfmadd\w+|fmla)\s+%?{register}", assembly)
    assert len(sums) >= peaks.chains(target.processor)
    assert not re.search(r"%rsp|%rbp\)|\[sp.*\bq\d", assembly)


def run(loop, memory, steps):
    code = load(codegen.machine_code(loop(host().processor), host()))
    Function(code.address)(memory.ctypes.data, steps)


def test_the_fma_loop_does_the_work_that_it_is_credited_with():
    processor = host().processor
    sums = np.arange(1, 1 + processor.lanes * peaks.chains(processor), dtype="float32")
    expected = sums + 7
    run(peaks.fma_loop, sums, 7)
    np.testing.assert_array_equal(sums, expected)


def test_the_reading_loop_reads_every_element():
    lanes = host().processor.lanes
    for place in range(3 * peaks.STREAMS):
        memory = np.ones((3 * peaks.STREAMS, lanes), "int32")
        memory[place] = 0
        run(peaks.read_loop, memory, 3)
        assert not memory[0].any()
