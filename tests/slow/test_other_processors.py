"""Runs bundles on emulated processors, against NumPy: aarch64, and the oldest x86-64."""

import ctypes
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import bundles
import ragc as rc
import tiny_bert
from backends import sentences
from ragc import dtypes
from ragc.api.modules import compile_module
from ragc.bundle import write_bundle
from ragc.bundle.joining import joined
from ragc.compiler.schedules import DEFAULT, Schedule
from ragc.ir import primitives as prim
from ragc.ir.functions import CONVERSIONS, FUNCTIONS
from ragc.models import bert
from ragc.runtime.module import executable_of
from ragc.runtime.processors import BEST_FIRST, INSTRUCTION_SETS

pytestmark = pytest.mark.slow

ARM_COMPILER = "aarch64-linux-gnu-gcc"
# The target that each should pick, its emulator, and the emulator's options.
MACHINES = {
    "cortex-a53": ("aarch64", "qemu-aarch64", "-cpu", "cortex-a53"),
    "64k-pages": ("aarch64", "qemu-aarch64", "-cpu", "neoverse-n1", "-p", "65536"),
    "nehalem": ("x86-64", "qemu-x86_64", "-cpu", "Nehalem"),
    "haswell": ("x86-64-v3", "qemu-x86_64", "-cpu", "Haswell"),
}

WEIGHTS = np.random.default_rng(0).standard_normal((32, 70), "float32")
LIBRARY = ("arcsinh", "cbrt", "cos", "exp", "expm1", "floor", "rint", "sin", "tanh", "trunc")


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis=-1, keepdims=True)


def attention(x):
    heads = x.astype("float64").transpose(1, 0, 2)
    return (softmax(heads @ heads.transpose(0, 2, 1) / 4) @ heads).transpose(1, 0, 2)


def elementwise(xp, v):
    """The same lines serve NumPy and ragc."""
    wide, half = v.astype("float64"), v.astype("float16")
    return {
        "half": half * half,
        "narrowed": (wide / 3).astype("float16"),
        "widened": half.astype("float64"),
        "quotient": (v * 1000).astype("int64") // 7,
        **{
            f"{name} {x.dtype}": result
            for x in (v, wide)
            for name, result in {
                **{name: getattr(xp, name)(x) for name in LIBRARY},
                "log": xp.log(abs(x) + 1),
                "power": (abs(x) + 1) ** x,
                "arctan2": xp.arctan2(x, x - 1),
                "remainder": x % 0.75,
            }.items()
        },
    }


@pytest.fixture(scope="module")
def operations(tmp_path_factory):
    batch = rc.Dim("batch")
    x = rc.input("x", [batch, rc.Dim("tokens", per=batch), 2, 16])
    v = rc.input("v", [batch, rc.Dim("values", per=batch)])
    outputs = {
        "matmul": rc.reshape(x, (*x.shape[:2], 32)) @ rc.parameter("w", WEIGHTS),
        "attention": rc.attention(x, x, x),
        "short sums": rc.sum(rc.reshape(x, (*x.shape[:2], 4, 8)) * WEIGHTS[:4, :8], -1),
        "heads": rc.sum(x[..., :1] * x[..., :7], 1),
        "softmax": rc.softmax(v, axis=1),
        "sort": rc.sort(v, axis=1),
        "cumsum": rc.cumsum(abs(v).astype("float64"), axis=1),
        "positive": v[v > 0],
        **elementwise(rc, v),
    }

    def choose(kernel, target, bucket):
        return Schedule("plain") if bucket.total == "small" else DEFAULT

    nodes = {name: output.node for name, output in outputs.items()}
    graph = rc.Graph(outputs)
    module = compile_module(graph._inputs, nodes, graph._parameters, list(INSTRUCTION_SETS), choose)
    write_bundle(module, folder := tmp_path_factory.mktemp("operations"))
    return folder


@pytest.fixture(scope="module", params=MACHINES)
def machine(request, operations, tmp_path_factory):
    target, emulator, *options = MACHINES[request.param]
    compiler = ARM_COMPILER if target == "aarch64" else "x86_64-linux-gnu-gcc"
    bundles.need(emulator, compiler)
    driver = tmp_path_factory.mktemp("driver") / "driver"
    bundles.build(bundles.DRIVER, operations, driver, "-O2", compiler=compiler)
    if not compiler.startswith(platform.machine()):
        library = subprocess.check_output([compiler, "-print-file-name=libc.so.6"], text=True)
        options += "-L", Path(library.strip()).resolve().parent.parent
    return target, [emulator, *options, driver]


def expected(xs, vs):
    rows = [
        {
            "matmul": x.reshape(-1, 32) @ WEIGHTS,
            "attention": attention(x).astype("float32"),
            "short sums": (x.reshape(-1, 4, 8) * WEIGHTS[:4, :8]).sum(-1),
            "heads": (x[..., :1] * x[..., :7]).sum(0),
            "softmax": softmax(v),
            "sort": np.sort(v),
            "cumsum": np.cumsum(abs(v), dtype="float64"),
            "positive": v[v > 0],
            **elementwise(np, v),
        }
        for x, v in zip(xs, vs, strict=True)
    ]
    return {name: rc.array([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize(("tokens", "values"), [((3, 0), (9, 1)), ((70, 0, 17), (5, 70_000, 0))])
def test_operations_agree_with_numpy(machine, operations, tokens, values):
    target, command = machine
    random = np.random.default_rng(1)
    xs = [random.standard_normal((n, 2, 16), "float32") for n in tokens]
    vs = [random.standard_normal(n, "float32") for n in values]
    call = bundles.arrays_of({"x": rc.array(xs), "v": rc.array(vs)})
    found = bundles.drive(command, operations, [call])
    assert found.target == target
    wanted = expected(xs, vs)
    bundles.assert_same(found.answers[0], wanted, rtol=1e-4, atol=1e-5)
    for array in found.answers[0]:
        if array.name in ("half", "narrowed", "widened", "sort"):
            np.testing.assert_array_equal(array.data, wanted[array.name].values)


def test_the_encoder_agrees_on_many_threads(machine, model_folder, tmp_path):
    target, command = machine
    write_bundle(rc.compile(bert.load(model_folder), target), tmp_path / "encoder")
    random = np.random.default_rng(2)
    rows = [random.integers(0, len(tiny_bert.VOCABULARY), n) for n in random.integers(1, 21, 100)]
    calls = [bundles.arrays_of({"ids": rc.array(ids)}) for ids in (rows, [[1], [2, 999]])]
    answers = bundles.drive(command, tmp_path / "encoder", calls, "threads").answers
    assert len(answers) == 10
    means = tiny_bert.reference_means(rows)
    for (_, embedding), failure in zip(answers[::2], answers[1::2], strict=True):
        np.testing.assert_allclose(embedding.data, means.ravel(), atol=1e-4)
        assert "index 999 is out of range" in failure.message and "in row 1" in failure.message


@pytest.mark.filterwarnings("ignore::ragc.PrecisionWarning")
def test_int8_takes_the_best_instruction_and_gives_the_bits_that_it_gives_here(machine, tmp_path):
    target, command = machine
    graph = rc.Graph({"y": sentences(32) @ WEIGHTS})
    write_bundle(rc.compile(graph, BEST_FIRST, "int8"), tmp_path / "layer")
    random = np.random.default_rng(3)
    x = rc.array([random.standard_normal((n, 32), "float32") for n in (9, 0, 20)])
    found = bundles.drive(command, tmp_path / "layer", [bundles.arrays_of({"x": x})])
    assert found.target == ("aarch64+dotprod" if "neoverse-n1" in command else target)
    here = rc.compile(graph, precision="int8")(x=x)["y"].values
    np.testing.assert_array_equal(found.answers[0][0].data, here.ravel())
    np.testing.assert_allclose(here, x.values @ WEIGHTS, atol=0.4)


def every_function(dtype):
    """One output that applies each scalar function, and converts to and from each dtype."""
    x, y = (rc.input(f"{name} {dtype}", [1000], dtype) for name in "xy")
    operands = prim.whole(x.node), prim.whole(y.node)
    results = [
        prim.map_(name, operands[: function.arity], x.node.axes)
        for name, function in FUNCTIONS.items()
        if dtype in function.accepts and function.arity < 3 and name not in CONVERSIONS
    ]
    results += [prim.cast(prim.cast(x.node, other), dtype) for other in dtypes.ALL]
    return sum(rc.Tensor(prim.cast(result, "float64")) for result in results)


@pytest.mark.parametrize("target", INSTRUCTION_SETS)
def test_code_calls_only_what_every_c_library_has(target):
    """A compiler's own helpers, such as `__truncsfhf2`, are missing or differ between systems."""
    names = (*dtypes.FLOATS, "int8", "int64", "uint64")
    module = rc.compile(rc.Graph({name: every_function(name) for name in names}), target)
    binary = executable_of(module).binary
    pointers = (*joined(binary)[0].pointers, *binary.pool.pointers)
    called = {to for _, to in pointers if isinstance(to, str)}
    assert {"malloc", "pow", "pthread_create"} <= called
    # A search of this library goes on to the C library.
    maths = ctypes.CDLL("libm.so.6")
    assert [name for name in called if name.startswith("_") or not hasattr(maths, name)] == []
