"""`precision="bf16"` and `"int8"`, with each processor's instructions and with none."""

import itertools
import os
import re
import warnings

import ml_dtypes
import numpy as np
import pytest

import ragc as rc
import tiny_bert
from backends import blocks_of, sentences
from ragc.compiler import codegen, targets
from ragc.compiler.pipeline import plan
from ragc.compiler.schedules import DEFAULT
from ragc.compiler.targets import host, resolve
from ragc.lowering import dots
from ragc.models import bert
from ragc.runtime import routine
from ragc.transforms.narrowing import products
from random_programs import RandomProgram

pytestmark = pytest.mark.filterwarnings("ignore::ragc.PrecisionWarning")

NATIVE = {
    "int8": ("x86-64-v3", "x86-64-v4", "x86-64-v4+vnni", "aarch64+dotprod"),
    "bf16": ("x86-64-v4+bf16",),
}
SEEDS = range(*map(int, os.environ.get("RAGC_TEST_SEEDS", "0 6").split()))
BOTH = pytest.mark.parametrize("precision", NATIVE)


@pytest.fixture
def compiled(monkeypatch):
    """For a target that does not run here: its words and tiles, without its instruction."""

    def compile_for(outputs, precision, name):
        target = resolve(name) if name not in ("floats", "plain") else resolve(None, precision)
        if name == "floats" or not target.runs_here:
            processor = (
                target.processor._replace(dot=None) if name == "floats" else target.processor
            )
            target = host()._replace(processor=processor)
        with monkeypatch.context() as patch:
            if target.name != name:
                patch.setattr(dots, "_INTRINSICS", {})
            target = target._replace(rule="plain") if name == "plain" else target
            graph = outputs if isinstance(outputs, rc.Graph) else rc.Graph(outputs)
            return rc.compile(graph, target, precision)

    return compile_for


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "float32")


def bfloats(x):
    return x.astype(ml_dtypes.bfloat16).astype("float64")


def error_bound(x, w, precision):
    """Of `x @ w`, where each number is out by at most half of a step."""
    x, w = x.astype("float64"), w.astype("float64")
    if precision == "bf16":
        return abs(x) @ abs(w) * 2.0**-7
    span = x.max(-1, keepdims=True, initial=0) - x.min(-1, keepdims=True, initial=0)
    of_x, of_w = span / 254 / 2, abs(w).max(0) * 2 / 127 / 2
    return of_x * abs(w).sum(0) + (abs(x) + of_x).sum(-1, keepdims=True) * of_w


def assert_rounded(found, expected, precision):
    """Close to the exact result, and further than float32 would be."""
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    assert 1e-4 < error < {"bf16": 0.006, "int8": 0.025}[precision]


def dots_in(output, precision):
    target = resolve(NATIVE[precision][0], precision)
    steps = plan([output.node], target).run.kernel_steps()
    return sum(target.dot in repr(step.kernel.values) for step in steps)


@pytest.mark.parametrize(("depth", "columns"), [(16, 3), (70, 37), (400, 80)])
def test_int8_has_the_same_bits_on_every_target_and_is_within_half_a_step(compiled, depth, columns):
    w, bias = normal(depth, columns) * np.geomspace(1e-3, 1e3, columns, dtype="f"), normal(columns)
    rows = [normal(n, depth) * np.geomspace(1e-4, 1e4, n, dtype="f")[:, None] for n in (13, 0, 30)]
    x = rc.array([rows[0], rows[1], np.maximum(rows[2], 0)])
    outputs = {"y": sentences(depth) @ w + bias}
    names = ("floats", "plain", *NATIVE["int8"])
    first, *others = (compiled(outputs, "int8", name)(x=x)["y"].values for name in names)
    for found in others:
        np.testing.assert_array_equal(found, first)
    error = abs(first - (x.values.astype("float64") @ w + bias))
    assert (error <= error_bound(x.values, w, "int8") + 1e-6).all()


@pytest.mark.parametrize("name", ["floats", "plain", *NATIVE["bf16"]])
@pytest.mark.parametrize(("depth", "columns"), [(17, 3), (400, 80)])
def test_bf16_rounds_operands_as_ml_dtypes_does(compiled, name, depth, columns):
    x, w = normal(19, depth), normal(depth, columns)
    x[0, :4] = 1 + 2.0**-8 * np.array([1, 3, 1.001, 0.999])
    module = compiled({"y": rc.input("x", x.shape) @ w}, "bf16", name)
    np.testing.assert_allclose(module(x=x)["y"], bfloats(x) @ bfloats(w), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", NATIVE["int8"])
def test_the_highest_levels_overflow_nothing_in_the_longest_sum(compiled, name):
    depth = 2**16
    w = np.zeros((depth, 4), "float32")
    w[:, 0], w[:, 1], w[: depth // 4, 2], w[::2, 3] = 1, -1, 1, -1
    x = np.stack([np.ones(depth, "float32"), -np.ones(depth, "float32")])
    module = compiled({"y": rc.input("x", x.shape) @ w}, "int8", name)
    np.testing.assert_allclose(module(x=x)["y"], x @ w, rtol=0.01)


@BOTH
@pytest.mark.parametrize("way", ["floats", "words"])
def test_a_row_or_a_channel_that_is_not_finite_spoils_only_itself(compiled, precision, way):
    x, w = normal(8, 32), normal(32, 6)
    x[0], x[1], x[2], x[3, 3], x[4, 5], x[5, 0] = 0, 1e-30, 1e36, np.nan, -np.nan, np.inf
    x.view("uint32")[6, 1] = 0x7F800001
    w[:, 0], w[4, 1] = 0, np.nan
    name = NATIVE[precision][0] if way == "words" else way
    found = compiled({"y": rc.input("x", x.shape) @ w}, precision, name)(x=x)["y"]
    assert np.isnan(found[[3, 4, 6]]).all() and np.isnan(found[:, 1]).all()
    assert not np.isfinite(found[5]).any()
    x, w, found = x[[0, 1, 2, 7]], np.delete(w, 1, 1), np.delete(found[[0, 1, 2, 7]], 1, 1)
    assert (abs(found - x.astype("float64") @ w) <= error_bound(x, w, precision)).all()


W, HEADS, TAPS = normal(40, 24), normal(3, 20, 8), normal(3, 20, 6)


def recurrent(xp, x, w):
    state = x[0]
    if xp is rc:
        return rc.scan(lambda s, each: (rc.tanh(s @ w / 8) + each, None), state, x, axis=0)[0]
    for each in x:
        state = np.tanh(state @ w / 8) + each
    return state


def convolved(xp, x):
    if xp is rc:
        return rc.conv1d(x, TAPS, padding=1)
    padded = np.pad(x, [(0, 0), (1, 1), (0, 0)])
    return sum(padded[:, tap : tap + x.shape[1]] @ TAPS[tap] for tap in range(3))


# The shapes of the arguments, and the function.
FORMS = {
    "two arguments": ([(9, 40), (40, 24)], lambda xp, x, w: x @ w),
    "both transposed": ([(40, 9), (24, 40)], lambda xp, x, w: x.T @ w.T),
    "weights first": ([(40, 9)], lambda xp, x: W.T @ x),
    "weights for each head": ([(7, 3, 20)], lambda xp, x: xp.einsum("thd,hde->the", x, HEADS)),
    "two summed axes": ([(7, 20, 3)], lambda xp, x: xp.einsum("tdh,hde->te", x, HEADS)),
    "a slice": ([(9, 2, 50)], lambda xp, x: x[:, 1, 3:43] @ W),
    "two layers": ([(9, 40)], lambda xp, x: xp.tanh(x @ W / 8) @ W.T),
    "a convolution": ([(2, 30, 20)], convolved),
    "a loop": ([(4, 5, 24), (24, 24)], recurrent),
}


@BOTH
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_layer_is_narrowed(compiled, precision, form):
    shapes, function = FORMS[form]
    arrays = {f"x{number}": normal(*shape) for number, shape in enumerate(shapes)}
    output = function(rc, *(rc.input(name, x.shape) for name, x in arrays.items()))
    assert dots_in(output, precision)
    expected = function(np, *(x.astype("float64") for x in arrays.values()))
    for name in "floats", NATIVE[precision][0]:
        assert_rounded(compiled({"y": output}, precision, name)(**arrays)["y"], expected, precision)


@BOTH
def test_other_products_stay_float32(precision):
    x, wide = sentences(2, 32), sentences(40)
    for output in (
        rc.attention(x, x, x),
        wide.values.T @ wide.values,
        sentences(8) @ normal(8, 24),
        wide @ W[:, 0],
        wide.astype("float64") @ W,
        rc.input("a", [3, 9, 400]) @ rc.input("b", [3, 400, 9]),
        rc.conv1d(sentences(20), normal(10, 20, 6)),
        rc.input("long", [2, 2**16 + 1]) @ rc.input("w", [2**16 + 1, 2]),
    ):
        assert not dots_in(output, precision)


@BOTH
def test_a_gradient_goes_through(precision):
    x, slopes = normal(30, 40), normal(30, 24)
    gradient = rc.jit(rc.grad(lambda x: rc.sum(x @ W * slopes * x[:, :1])), precision=precision)
    expected = slopes * x[:, :1] @ W.T
    expected[:, 0] += (x @ W * slopes).sum(1)
    assert_rounded(gradient(x), expected, precision)


@BOTH
def test_a_module_holds_narrow_weights_and_takes_float32_ones(compiled, precision, tmp_path):
    x, other = normal(7, 256), normal(256, 64, seed=1)
    y = rc.input("x", x.shape) @ rc.parameter("w", normal(256, 64))
    compiled({"y": y}, precision, NATIVE[precision][0]).save(tmp_path / "module.ragc")
    module = rc.load(tmp_path / "module.ragc")
    held = sum(each.nbytes for each in module._contents.weights.values.values())
    assert held <= {"bf16": 2, "int8": 1.04}[precision] * other.size
    assert_rounded(module.with_weights({"w": other})(x=x)["y"], x @ other, precision)


@BOTH
def test_the_encoder_stays_close(precision, tmp_path):
    graph = bert.load(tiny_bert.write_model(tmp_path))
    random = np.random.default_rng(0)
    rows = [random.integers(len(tiny_bert.VOCABULARY), size=length) for length in (1, 7, 20)]
    found = rc.compile(graph, precision=precision)(ids=rc.array(rows))["embedding"]
    expected = tiny_bert.reference_means(rows)
    norms = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    assert ((found * expected).sum(1) / norms).min() > {"bf16": 0.9999, "int8": 0.995}[precision]
    assert abs(found - expected).max() > 1e-4


@pytest.mark.parametrize(("precision", "name"), [(p, n) for p in NATIVE for n in NATIVE[p]])
def test_the_inner_loop_has_the_instruction_and_keeps_its_tile_in_registers(precision, name):
    target = resolve(name, precision)
    *_, rounding, product = plan([(sentences(384) @ normal(384, 128)).node], target).run.steps
    assert rounding.output.rank == 3
    functions = codegen.scheduled(product.kernel, target, DEFAULT)[1]
    assembly = codegen.generate(functions, target).inspect_source("asm")
    loops = [block for block in blocks_of(assembly) if f"\t{target.processor.dot}\t" in block]
    assert loops
    assert not [loop for loop in loops if re.search(r"mm\d+, \d*\(%rsp\)|str\tq\d+, \[sp", loop)]


def test_an_extension_for_another_precision_is_dropped():
    y = sentences(40) @ rc.parameter("w", W)
    module = rc.compile(rc.Graph({"y": y}), ["x86-64-v4+vnni", "x86-64-v4+bf16"], "bf16")
    assert module.targets == ("x86-64-v4+bf16", "x86-64-v4")
    (stage,) = module._contents.weights.stages
    assert stage.routines[0].binary.target == "x86-64-v4"


def test_a_target_with_no_instruction_says_so():
    graph = rc.Graph({"y": sentences(40) @ W})
    with pytest.warns(rc.PrecisionWarning, match="no bf16 instructions for x86-64-v3") as caught:
        rc.compile(graph, "x86-64-v3", "bf16")
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        rc.compile(graph, "x86-64-v3", "int8")


def test_an_extended_instruction_set_is_used_only_where_it_serves_the_precision(monkeypatch):
    here = ("x86-64-v4", "x86-64-v3", "x86-64", "x86-64-v4+vnni", "x86-64-v4+bf16")
    graph = rc.Graph({"y": sentences(40) @ W})
    routines = rc.compile(graph, ["x86-64-v3", "x86-64-v4+vnni"], "int8")._contents.routines
    for module in targets, routine:
        monkeypatch.setattr(module, "runnable", lambda: here)
    names = [resolve(None, precision).name for precision in (None, "fp16", "int8", "bf16")]
    assert names == ["x86-64-v4", "x86-64-v4", "x86-64-v4+vnni", "x86-64-v4+bf16"]
    assert resolve("x86-64-v4", "int8").name == "x86-64-v4"
    assert routine.best_of(routines).binary.target == "x86-64-v4+vnni"
    here = here[:3]
    assert [resolve(None, precision).is_native for precision in ("int8", "bf16")] == [True, False]
    assert routine.best_of(routines).binary.target == "x86-64-v3"


@pytest.mark.long
@BOTH
@pytest.mark.parametrize("seed", SEEDS)
def test_words_and_floats_agree_in_random_programs(compiled, monkeypatch, precision, seed):
    monkeypatch.setattr(products, "_MIN_DEPTH", 1)
    programs = map(RandomProgram, itertools.count(1000 * seed))
    program = next(
        p for p in programs if any(dots_in(o, precision) for o in p.graph.outputs.values())
    )
    inputs = program.batch(program.samples(9))
    floats, words = (
        compiled(program.graph, precision, name)(**inputs)
        for name in ("floats", NATIVE[precision][0])
    )
    for name in floats:
        for found, expected in zip(words[name].tolist(), floats[name].tolist(), strict=True):
            # A last bit of one layer can move an operand of the next to another level.
            tolerance = 0.01 * max(1, np.abs(expected).max(initial=0))
            np.testing.assert_allclose(found, expected, atol=tolerance)
