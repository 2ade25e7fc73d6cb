"""Saving and loading, of today's compiler's modules and of one that an earlier release wrote."""

import errno
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import zlib
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

import ragc as rc
import tiny_module
from ragc.api.modules import read_module
from ragc.runtime.module import executable_of
from ragc.runtime.processors import runnable
from tiny_module import ATTACHMENTS, TARGETS, VERSION_1, WORDS, expected, weights

FOREIGN = next(target for target in ("aarch64", "x86-64") if target not in runnable())


def batches():
    """They fall in buckets of each total and each mean length, skewed or not."""
    random = np.random.default_rng(0)
    for lengths in [3, 0, 1], [0], [100, 90], [20] * 30, [300] + [1] * 50, [2] * 9000, [900] * 20:
        yield [random.integers(WORDS, size=length).tolist() for length in lengths]


def assert_serves(module, params):
    for ids in batches():
        np.testing.assert_allclose(module(ids=ids)["scores"], expected(params, ids), atol=2e-4)


def on_target(module, target):
    return rc.Module(module.signature, executable_of(module, target), rc.RaggedNDArray)


def manifest_of(path):
    data = path.read_bytes()
    return json.loads(data[struct.unpack_from("<Q", data, 24)[0] : -4])


def with_manifest(path, manifest):
    """Writes the file as the docs say, with a checksum that matches."""
    data, text = path.read_bytes(), json.dumps(manifest).encode()
    (start,) = struct.unpack_from("<Q", data, 24)
    body = data[:16] + struct.pack("<Q", start + len(text) + 4) + data[24:start] + text
    path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "fresh.ragc"
    tiny_module.compiled([FOREIGN, "llvm"]).save(path)
    return path


@pytest.fixture(params=["fresh", "version 1"])
def file(request):
    return VERSION_1 if request.param == "version 1" else request.getfixturevalue("fresh")


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copyfile(VERSION_1, tmp_path / "copy.ragc"))


def test_each_target_serves_every_bucket_with_old_and_new_weights(file):
    module = rc.load(file)
    assert module.target == runnable()[0]
    assert module.attachments == ATTACHMENTS
    retrained = module.with_weights(weights(1))
    for target in set(module.targets) & set(runnable()):
        assert_serves(on_target(module, target), weights())
        assert_serves(on_target(retrained, target), weights(1))


def test_a_guard_keeps_its_error_its_message_and_its_line(file):
    module = rc.load(file)
    with pytest.raises(IndexError, match=r"take: .*11.*in row 1.*\(at tiny_module.py:\d+\)"):
        module(ids=[[1], [2, WORDS]])
    assert_serves(module, weights())


def test_the_description_gives_the_schedule_of_each_bucket(file):
    description = rc.load(file).description
    assert "matrix: float32[i<4, j<40]" in description["graph"]
    for target in description["targets"].values():
        schedules = target["kernels"][-1]["schedules"]
        assert schedules["small-long"]["rule"] == "plain"
        assert schedules["small-short"]["rule"] == "matmul"


def test_a_loaded_module_saves_the_same_again(fresh, tmp_path):
    rc.load(fresh).save(tmp_path / "again.ragc")
    assert (tmp_path / "again.ragc").read_bytes() == fresh.read_bytes()


@pytest.mark.parametrize("by_value", [False, True])
def test_a_pickle_gives_the_whole_module(file, by_value):
    pickled = pickle.dumps(rc.load(file).with_weights({}) if by_value else rc.load(file))
    assert len(pickled) > file.stat().st_size / 2 if by_value else len(pickled) < 400
    module = pickle.loads(pickled)
    assert_serves(module, weights(0))
    assert_serves(deepcopy(module).with_weights(weights(1)), weights(1))
    assert (module.targets, module.attachments) == (rc.load(file).targets, ATTACHMENTS)
    for constant in executable_of(module).constants.values():
        assert constant.ctypes.data % 64 == 0 and not constant.flags.writeable


def test_a_pickle_finds_its_file_from_another_process_and_folder(copy, monkeypatch):
    monkeypatch.chdir(copy.parent)
    Path("link.ragc").symlink_to(copy.name)
    module = rc.load("link.ragc")
    Path("link.ragc").unlink()
    monkeypatch.chdir("/")
    pickled = pickle.dumps(module)
    assert len(pickled) < 400
    script = """if True:
        import pickle, sys
        first, second = map(pickle.loads, [sys.stdin.buffer.read()] * 2)
        assert first is second and "tvm" not in sys.modules
        sys.stdout.buffer.write(pickle.dumps((first(ids=[[1, 2]])["scores"], first)))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickled)
    scores, again = pickle.loads(printed)
    np.testing.assert_allclose(scores, expected(weights(), [[1, 2]]), atol=2e-4)
    assert pickle.dumps(again) == pickled


def retrain(path):
    """The file keeps its size."""
    size = path.stat().st_size
    rc.load(path).with_weights(weights(1)).save(path)
    assert path.stat().st_size == size


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [(Path.unlink, "No such file"), (retrain, "is no longer the module that was pickled")],
)
def test_a_file_that_is_gone_or_replaced(copy, change, message, opened):
    rc.load(copy).save(copy)
    pickled = pickle.dumps(module := rc.load(copy))
    if opened:
        pickle.loads(pickled)
    change(copy)
    with pytest.raises(rc.RagcError, match=f"copy.ragc.*{message}.*with_weights"):
        pickle.loads(pickled)
    assert_serves(pickle.loads(pickle.dumps(module)), weights())
    assert deepcopy(module) is module


def test_unpickling_checks_the_whole_file(copy):
    pickled, data = pickle.dumps(rc.load(copy)), bytearray(copy.read_bytes())
    data[len(data) // 2] ^= 1
    copy.write_bytes(data)
    with pytest.raises(rc.RagcError, match="altered or damaged"):
        pickle.loads(pickled)


def test_a_changed_module_is_pickled_with_its_changes(copy):
    module = rc.load(copy)
    changed = module.with_weights(weights(1)), module.with_attachments({"labels.txt": b"new"})
    pickled = pickle.dumps(changed)
    copy.unlink()
    retrained, labelled = pickle.loads(pickled)
    assert_serves(retrained, weights(1))
    assert labelled.attachments == {"labels.txt": b"new"}


def unpickled(function, *arguments):
    """From a pickle that calls a function of that name."""
    call = pickle.dumps(arguments, protocol=3).removesuffix(pickle.STOP) + pickle.REDUCE
    return pickle.loads(f"cragc.runtime.module\n{function}\n".encode() + call + pickle.STOP)


def test_pickles_of_each_format_keep_loading():
    data = VERSION_1.read_bytes()
    assert_serves(unpickled("_unpickled", data, rc.RaggedNDArray), weights())
    fields = str(VERSION_1), len(data), data[-4:]
    assert_serves(unpickled("_reopened", rc.RaggedNDArray, 1, *fields), weights())
    with pytest.raises(rc.RagcError, match=r"pickled in format 2, .* upgrade ragc"):
        unpickled("_reopened", rc.RaggedNDArray, 2, *fields, "more")


def test_code_and_weights_are_stored_once(file):
    module, data, manifest = rc.load(file), file.read_bytes(), manifest_of(file)
    images = [
        (data[at : at + size], i["pointers"])
        for i in manifest["images"]
        for at, size in [i["code"]]
    ]
    assert len(set(map(repr, images))) == len(images)
    assert data.count(weights()["table"].tobytes()) == 1
    assert data.count(weights()["matrix"].tobytes()) == 0
    # The table, and the matrix in each layout. AVX2 and NEON have the same.
    layouts = {"aarch64" if target == "x86-64-v3" else target for target in module.targets}
    assert len(manifest["values"]) == 1 + len(layouts)


def test_weights_are_mapped_and_aligned(copy):
    constants = executable_of(module := rc.load(copy)).constants.values()
    maps = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(copy) in line]
    start, end = (int(address, 16) for address in maps[0].split()[0].split("-"))
    assert [start <= a.ctypes.data < end and a.ctypes.data % 64 == 0 for a in constants] == [
        True
    ] * 2
    assert module.targets == TARGETS


def test_a_module_can_be_saved_over_the_file_that_it_has_mapped(copy):
    module = rc.load(copy)
    module.with_weights(weights(2)).with_attachments({"more": b""}).save(copy)
    assert_serves(module, weights())
    assert_serves(again := rc.load(copy), weights(2))
    assert again.attachments == {**ATTACHMENTS, "more": b""}
    assert (again.targets, again.description) == (TARGETS, module.description)


def test_a_save_that_fails_leaves_the_old_file(copy, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(rc.RagcError, match=r"cannot write .*copy.ragc: No space left"):
        rc.load(copy).with_weights(weights(1)).save(copy)
    assert list(copy.parent.iterdir()) == [copy]
    assert copy.read_bytes() == VERSION_1.read_bytes()


def test_serving_and_reweighting_need_no_compiler(fresh, tmp_path):
    script = """if True:
        import sys, numpy as np, ragc as rc
        module = rc.load(sys.argv[1]).with_weights({"matrix": np.ones((4, 40), "float32")})
        module.save(sys.argv[2])
        for length in 1, 100:
            print(rc.load(sys.argv[2])(ids=[[0] * length])["scores"][0, 0] / length)
        assert not [name for name in sys.modules if name.startswith(("tvm", "ragc.compiler"))]
        libraries = [line.split("/")[-1].lower() for line in open("/proc/self/maps")]
        assert not [name for name in libraries if "llvm" in name or "tvm" in name]
    """
    command = [sys.executable, "-c", script, fresh, tmp_path / "new.ragc"]
    done = subprocess.run(command, env={**os.environ, "PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed = list(map(float, done.stdout.split()))
    assert printed == pytest.approx([weights()["table"][0].sum()] * 2, rel=1e-5)


def test_a_compiled_module_builds_nothing_later(monkeypatch):
    module = tiny_module.compiled(None)
    monkeypatch.delattr("ragc.compiler.linking.compile_kernel")
    assert_serves(module.with_weights(weights(1)), weights(1))


def test_code_for_another_processor_is_refused_but_can_be_read(tmp_path):
    path = tmp_path / "foreign.ragc"
    tiny_module.compiled(FOREIGN).with_weights(weights(1)).save(path)
    with pytest.raises(rc.RagcError, match=f"code for {FOREIGN}, which this processor cannot run"):
        rc.load(path)
    module = read_module(path)
    assert list(module.description["targets"]) == [module.target] == [FOREIGN]
    with pytest.raises(rc.RagcError, match="cannot run"):
        module(ids=[[1]])


def test_a_file_has_its_own_buckets(copy):
    manifest = manifest_of(copy)
    for routine in manifest["routines"]:
        routine["buckets"] = [[f"old {n}", each[1]] for n, each in enumerate(routine["buckets"])]
    with_manifest(copy, manifest | {"a later key": 1})
    assert_serves(rc.load(copy), weights())


def test_any_truncation_or_changed_byte_is_found(copy):
    data = copy.read_bytes()
    places = [*range(40), *np.random.default_rng(0).integers(40, len(data), 40), len(data) - 1]
    for place in places:
        copy.write_bytes(data[:place])
        with pytest.raises(rc.RagcError, match="is truncated" if place else "it is empty"):
            rc.load(copy)
        copy.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(rc.RagcError, match="altered" if place >= 24 else None):
            rc.load(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data + b"\n", "altered or damaged"),
        (lambda data: data[:8] + b"\2" + data[9:], "format version 2, .* upgrade ragc"),
        (lambda data: data.replace(b"\r\n", b"\n"), "not a ragc module"),
        (lambda data: b"PK\3\4" + bytes(100), "not a ragc module"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(copy, change, message):
    copy.write_bytes(change(copy.read_bytes()))
    with pytest.raises(rc.RagcError, match=f"load: .*copy.ragc .*{message}"):
        rc.load(copy)


def test_a_manifest_that_cannot_be_followed_is_refused(copy):
    manifest = manifest_of(copy)
    manifest["routines"][-1]["convention"] = "cuda-2"
    with_manifest(copy, manifest)
    with pytest.raises(rc.RagcError, match=r"calling convention 'cuda-2'.* upgrade ragc"):
        rc.load(copy)
    with_manifest(copy, {})
    with pytest.raises(rc.RagcError, match="a manifest that ragc did not write"):
        rc.load(copy)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    module = rc.load(VERSION_1)
    for path, message in [
        (tmp_path, "not a regular file"),
        (tmp_path / "pipe", "not a regular file"),
        (tmp_path / "no/such.ragc", "No such file"),
        ("a\0b", "null character"),
        (None, "expected the path of a file"),
    ]:
        for use in rc.load, module.save:
            with pytest.raises(rc.RagcError, match=message):
                use(path)


def test_attachments_are_bytes_and_cannot_be_changed_in_place():
    module = rc.load(VERSION_1)
    assert module.with_attachments({"labels.txt": b"new"}).attachments == {"labels.txt": b"new"}
    assert module.attachments == ATTACHMENTS
    with pytest.raises(TypeError):
        module.attachments["a"] = b""
    with pytest.raises(rc.RagcError, match="from names to bytes"):
        module.with_attachments({"a": "text"})


def test_targets_are_kept_once_and_best_first():
    graph = rc.export(lambda _, x: x, None, {"x": 1}, "y")
    module = rc.compile(graph, ["aarch64", "x86-64", "x86-64", "x86-64-v3"])
    assert module.targets == ("x86-64-v3", "x86-64", "aarch64")
    for targets, message in ([], "is empty"), (["llvm", "z80"], "unknown target 'z80'"):
        with pytest.raises(rc.RagcError, match=message):
            rc.compile(graph, targets)
