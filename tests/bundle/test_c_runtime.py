"""The C API, under AddressSanitizer, which also reports leaks and fails the driver."""

import itertools
import os
import struct
from functools import partial

import numpy as np
import pytest

import bundles
import ragc as rc
from bundles import BAD_BUNDLE, BAD_ENVIRONMENT, BAD_INPUT, OUT_OF_MEMORY, Array, arrays_of
from ragc.api.modules import compile_module
from ragc.bundle import records, write_bundle
from ragc.compiler.schedules import DEFAULT, Schedule
from ragc.runtime.module import executable_of
from ragc.runtime.processors import BEST_FIRST, INSTRUCTION_SETS, runnable

batch = rc.Dim("batch")
words = rc.Dim("words", per=batch)
letters = rc.Dim("letters", per=(batch, words))
ODD_NAME = 'é "%s%n" */ \\'


def bundled(module, factory):
    write_bundle(module, folder := factory.mktemp("bundle"))
    return folder


@pytest.fixture(scope="module")
def module():
    x, index = rc.input("x", [batch, words, letters]), rc.input("index", [batch, words], "int32")
    sums = rc.sum(x, axis=2)
    table = rc.parameter("table", np.arange(10, dtype="float16").reshape(5, 2))
    outputs = {
        "nested": x * 2,
        "sums": sums,
        "again": sums,
        "positive": sums[sums > 0],
        "flat": sums.values,
        ODD_NAME: rc.take(table, index, axis=0),
        "zeros": rc.zeros(rc.input("size", [], "int64"), "uint8"),
    }
    return rc.compile(rc.Graph(outputs)).with_attachments({"other": b"", "note": b"a\0b"})


@pytest.fixture(scope="module")
def bundle(module, tmp_path_factory):
    return bundled(module, tmp_path_factory)


@pytest.fixture(scope="module")
def drive(bundle, tmp_path_factory):
    checks = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    program = tmp_path_factory.mktemp("driver") / "driver"
    return partial(bundles.drive, [bundles.build(bundles.DRIVER, bundle, program, *checks)])


def inputs(rows, seed=0):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 5, rows)
    lengths = random.integers(0, 40, counts.sum())
    values = random.integers(-9, 10, lengths.sum()).astype("float32")
    nest = rc.RaggedNDArray.from_lengths
    index = nest(random.integers(0, 5, counts.sum(), "int32"), counts)
    return {"size": np.int64(3), "index": index, "x": nest(nest(values, lengths), counts)}


@pytest.mark.parametrize(("mode", "rounds"), [("reopen", 2), ("threads", 5), ("fork", 2)])
def test_results_are_those_of_python(module, bundle, drive, mode, rounds):
    dense = {"x": np.ones((2, 3, 4), "float32"), "index": np.ones((2, 3), "int32"), "size": 0}
    calls = [*map(inputs, (3, 0, 6000, 1)), dense | {"size": np.int64(0)}]
    answers = drive(bundle, map(arrays_of, calls), mode).answers
    for answer, expected in zip(answers, [module(**call) for call in calls] * rounds, strict=True):
        bundles.assert_same(answer, expected)


def test_a_module_describes_itself(module, bundle, drive):
    found = drive(bundle)
    assert (found.signature, found.note) == (str(module.signature), b"a\0b")
    axes = [(-1, 0, 0, "batch"), (-1, 1, 0b1, "words"), (-1, 2, 0b11, "letters")]
    assert ("x", "float32", axes) in found.inputs
    assert ("size", "int64", []) in found.inputs
    assert found.outputs[3] == ("positive", "float32", [axes[0], (-1, 3, 0b1, None)])
    assert found.outputs[5] == (ODD_NAME, "float16", [*axes[:2], (2, -1, 0, None)])


X = Array("x", np.ones(6, "float32"), [2, [1, 2], [1, 2, 3]])
INDEX = Array("index", np.ones(3, "int32"), [2, [1, 2]])
SIZE = Array("size", np.array(1), [])
MISTAKES = {
    "input 'x' is missing": [],
    "input 'x' is given twice": [X, X],
    "there is no input 'y' in (": [X._replace(name="y")],
    "input 2 has no name": [X._replace(name=None)],
    "'x' must be float32, not float64": [X._replace(data=np.ones(6))],
    "'x' must have 3 axes, not 2": [X._replace(axes=[2, [1, 2]])],
    "axis 0 (batch) of input 'x' has size -2,": [X._replace(axes=[-2, [1, 2], [1, 2, 3]])],
    "axis 0 (batch) of input 'x' is dense": [X._replace(axes=[[2], [1, 2], [1, 2, 3]])],
    "has size 2, but must have 1 as in 'x'": [X._replace(axes=[1, [3], [1, 2, 3]])],
    "has length 2, but must have 1 as in 'x', in row 1": [X._replace(axes=[2, [1, 1], [3, 3]])],
    "(letters) of input 'x' has 2 lengths, but needs 3": [X._replace(axes=[2, [1, 2], [3, 3]])],
    "a count of 3, but its lengths are NULL": [X._replace(axes=[2, [1, 2], (0, None, 3)])],
    "negative length -1, in row 1": [X._replace(axes=[2, [1, 2], [4, -1, 3]])],
    "add up to 2305843009213693952 or more": [X._replace(axes=[2, [1, 2], [2**63 - 1] * 2 + [8]])],
    "'x' has 5 elements, but its axes hold 6": [X._replace(count=5)],
    "'x' has elements, but its data is NULL": [X._replace(is_null=True)],
}


def test_bad_inputs_are_refused_and_the_module_stays_usable(bundle, drive):
    calls = [[SIZE, INDEX, *mistake] for mistake in MISTAKES.values()]
    *failures, last = drive(bundle, [*calls, [X, INDEX, SIZE]]).answers
    for (status, message), expected in zip(failures, MISTAKES, strict=True):
        assert status == BAD_INPUT and expected in message
    assert last[1].data.tolist() == [1, 2, 3]


def test_a_failed_check_has_the_message_of_python(module, bundle, drive):
    x = rc.array([[[1.0]], [[2.0], [3.0]]])
    good = {"x": x, "index": rc.array([[0], [1, 2]], "int32"), "size": np.int64(1)}
    calls = [good | {"index": rc.array([[0], [1, 7]], "int32")}, good | {"size": np.int64(-4)}]
    answers = drive(bundle, map(arrays_of, calls)).answers
    assert "in row 1 at (1, 1)" in answers[0].message
    for call, answer in zip(calls, answers, strict=True):
        with pytest.raises(rc.RagcError) as raised:
            module(**call)
        assert answer == (BAD_INPUT, str(raised.value))


def test_what_does_not_fit_in_memory_is_refused(bundle, drive):
    nothing = np.empty(0, "float32")
    calls = [
        [X, INDEX, SIZE._replace(data=np.array(2**50))],
        [Array("x", nothing, [2**50, 0, 0]), INDEX, SIZE],
    ]
    assert drive(bundle, calls).answers == [
        (OUT_OF_MEMORY, f"a buffer of {2**50} bytes does not fit in memory"),
        (OUT_OF_MEMORY, f"{2**50} lengths do not fit in memory"),
    ]


def random_array(name, overs, random):
    """Its elements are counted by listing their indices."""

    def indices(positions):
        found = [{}]
        for p in positions:
            keys = [tuple(index[outer] for outer in overs[p]) for index in found]
            found = [
                index | {p: i}
                for index, key in zip(found, keys, strict=True)
                for i in range(sizes[p][key])
            ]
        return [tuple(index.values()) for index in found]

    sizes = []
    for over in overs:
        sizes.append({key: int(random.choice([0, 1, 2, 2, 3, 3])) for key in indices(over)})
    axes = [list(s.values()) if over else s[()] for s, over in zip(sizes, overs, strict=True)]
    return Array(name, np.zeros(len(indices(range(len(overs)))), "int8"), axes)


def test_elements_are_counted_whatever_the_axes_vary_with(drive, tmp_path_factory):
    random, shapes, declared = np.random.default_rng(0), [], []
    for number in range(40):
        overs, dims = [], []
        for position in range(5):
            chosen = [p for p in range(position) if random.random() < 0.4]
            overs.append(sorted({*chosen, *itertools.chain(*(overs[p] for p in chosen))}))
            dims.append(rc.Dim(f"d{number}_{position}", per=[dims[p] for p in overs[-1]]))
        shapes.append(overs)
        declared.append(rc.input(f"x{number}", dims, "int8"))
    fixed = rc.input("fixed", [2], "int8")
    bundle = bundled(rc.compile(rc.Graph({"y": -fixed}, [fixed, *declared])), tmp_path_factory)
    calls = [
        [Array("fixed", np.ones(size, "int8"), [size])]
        + [random_array(f"x{number}", overs, random) for number, overs in enumerate(shapes)]
        for size in [2] * 20 + [3]
    ]
    *answers, last = drive(bundle, calls).answers
    assert [answer for answer in answers if isinstance(answer, bundles.Failed)] == []
    assert last.message == "axis 0 of input 'fixed' has size 3, but must have 2"


def test_each_call_runs_the_code_of_its_bucket(drive, tmp_path_factory):
    def choose(kernel, target, bucket):
        """Only one bucket adds in the plain order, which rounds differently."""
        return Schedule("plain") if str(bucket) == "medium-long" else DEFAULT

    x = rc.input("x", [batch, words])
    module = compile_module({"x": x.node}, {"y": rc.sum(x, axis=1).node}, {}, None, choose)
    row = np.random.default_rng(0).standard_normal(200, "float32") + 100
    counts = (1, 0), (5, 0), (5, 20), (100, 0)
    calls = [{"x": rc.array([row] * full + [row[:0]] * empty)} for full, empty in counts]
    answers = drive(bundled(module, tmp_path_factory), map(arrays_of, calls)).answers
    firsts = [answer[0].data[0] for answer in answers]
    assert firsts == [module(**call)["y"][0] for call in calls]
    assert firsts[0] != firsts[1] and firsts[0] == firsts[2] == firsts[3]


def test_the_best_target_is_picked(drive, tmp_path_factory):
    graph = rc.Graph({"y": -rc.input("x", [2])})
    module = rc.compile(graph, list(reversed(INSTRUCTION_SETS)))
    assert drive(bundled(module, tmp_path_factory)).target == runnable()[0]
    for target in BEST_FIRST:
        found = drive(bundled(rc.compile(graph, target), tmp_path_factory))
        refusal = BAD_ENVIRONMENT, f"this processor cannot run code compiled for {target}"
        assert found.target == target if target in runnable() else found == refusal


def with_word(model, number, change):
    (word,) = struct.unpack_from("q", model, 8 * number)
    return model[: 8 * number] + struct.pack("q", word + change) + model[8 * number + 8 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: b"", "is damaged: it has only 0 bytes"),
        (lambda model: model[:-8], "is damaged: it has"),
        (lambda model: model + b"\n", "is damaged: it has"),
        (lambda model: b"x" + model[1:], "is not the model of a ragc bundle"),
        (lambda model: with_word(model, 1, 1), "has format version 2, but this program reads 1"),
        (lambda model: with_word(model, 2, 1), "comes from another release"),
        (lambda model: with_word(model, 5, 1), "checksum does not match"),
        (lambda model: with_word(model, len(model) // 8 - 1, 2**56), "checksum does not match"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(bundle, drive, tmp_path, damage, message):
    (tmp_path / "model.bin").write_bytes(damage((bundle / "model.bin").read_bytes()))
    failure = drive(tmp_path)
    assert failure.status == BAD_BUNDLE and message in failure.message


def test_a_missing_model_is_named(drive, tmp_path):
    assert drive(tmp_path).message == f"cannot read {tmp_path}/model.bin: No such file or directory"
    os.mkfifo(tmp_path / "model.bin")
    assert drive(tmp_path).message.endswith("it is not a regular file")


def test_a_function_that_the_system_lacks_is_named(module, drive, tmp_path, monkeypatch):
    code, kernels = records.joined(executable_of(module).binary)
    wanting = code._replace(pointers=((0, "no_such_function"),))
    monkeypatch.setattr(records, "joined", lambda binary: (wanting, kernels))
    write_bundle(module, tmp_path)
    message = "the code calls no_such_function, which this system's C library does not have"
    assert drive(tmp_path) == (BAD_ENVIRONMENT, message)


def test_threads_follow_the_setting_or_else_the_affinity(bundle, drive):
    calls = [arrays_of(inputs(6000))]
    assert drive(bundle, calls, RAGC_NUM_THREADS=" 5 ").threads == 5
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert drive(bundle, calls, RAGC_NUM_THREADS="").threads == 1
    finally:
        os.sched_setaffinity(0, allowed)
    for setting in "0", "2x", "1025":
        message = f"RAGC_NUM_THREADS must be a whole number from 1 to 1024, not '{setting}'"
        assert drive(bundle, RAGC_NUM_THREADS=setting) == (BAD_ENVIRONMENT, message)
