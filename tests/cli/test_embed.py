"""`ragc embed`, run as a process."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tiny_bert
from tiny_bert import POSITIONS, WIDTH, ids_of, reference_means

RAGC = [sys.executable, "-m", "ragc"]
EMBED = ["embed", "model", "texts.txt", "-o", "vectors.npy"]
FROM_PIPE = ["embed", "model", "/dev/stdin", "-o", "vectors.npy"]
TEXTS = ["the cat sat .", "", "é dog", " ", "dog"]
EARLIER = b"an earlier result"


@pytest.fixture(autouse=True)
def _workplace(tmp_path, model_folder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("texts.txt").write_text("\n".join(TEXTS) + "\n", encoding="utf-8")
    Path("vectors.npy").write_bytes(EARLIER)


def ragc(*arguments, **options):
    return subprocess.run([*RAGC, *arguments], capture_output=True, encoding="utf-8", **options)


def assert_embedded(result, texts):
    assert result.returncode == 0, result.stderr
    vectors = np.load("vectors.npy")
    assert (vectors.dtype, vectors.shape) == (np.float32, (len(texts), WIDTH))
    expected = reference_means(map(ids_of, texts)).reshape(-1, WIDTH)
    np.testing.assert_allclose(vectors, expected, atol=2e-5, rtol=0)


def test_a_table_is_embedded_by_lines_with_a_warning():
    Path("texts.txt").rename("texts.CSV")
    result = ragc("embed", "model", "texts.CSV", "-o", "vectors.npy")
    assert_embedded(result, TEXTS)
    assert "warning: texts.CSV is read as plain text" in result.stderr


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_refused(arguments, message, status=1):
    before = files()
    result = ragc(*arguments)
    assert result.returncode == status
    (line,) = result.stderr.splitlines()
    assert line.startswith("ragc: ") and message in line
    assert files() == before


@pytest.mark.parametrize("count", [0, 64, 71])
def test_row_i_is_line_i(count):
    texts = [TEXTS[i] for i in np.random.default_rng(0).integers(len(TEXTS), size=count)]
    Path("texts.txt").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    assert_embedded(ragc(*EMBED), texts)


def test_a_file_as_windows_saves_it():
    Path("texts.txt").write_bytes("\r\n".join(TEXTS).encode("utf-8-sig"))
    assert_embedded(ragc(*EMBED), TEXTS)


def test_a_huge_line_is_truncated():
    Path("texts.txt").write_text("dog " + "cat " * 2_000_000 + "\nsat\n")
    assert_embedded(ragc(*EMBED), ["dog " + "cat " * (POSITIONS - 3), "sat"])


def test_a_pipe():
    assert_embedded(ragc(*FROM_PIPE, input="\n".join(TEXTS)), TEXTS)


def test_a_terminal_shows_progress(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with subprocess.Popen([*RAGC, *EMBED], stderr=terminal):
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as stream:
            while piece := stream.read(4096):
                shown += piece
    assert b"Embedding" in shown and b"5/5" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model", "[red]absent[/red]", "-o", "new.npy"], "cannot read [red]absent[/red]: No such"),
        (["model", "model", "-o", "new.npy"], "cannot read model: Is a directory"),
        (["model", "texts.txt", "-o", "absent/new.npy"], "cannot write absent/new.npy: No such"),
        (["model", "texts.txt", "-o", "model"], "cannot write model: it is not a regular file"),
        (["model", "texts.txt", "-o", "model/../texts.txt"], "it is the input file"),
        (["./absent", "texts.txt", "-o", "new.npy"], "./absent is not a model's folder"),
        (["tests/absent", "texts.txt", "-o", "vectors.npy"], "tests/absent is not a folder"),
    ],
)
def test_wrong_paths(arguments, message):
    assert_refused(["embed", *arguments], message)


def test_a_missing_option():
    assert_refused(EMBED[:3], "--output", status=2)


def test_text_that_is_not_utf8():
    Path("texts.txt").write_bytes("tea\ncafé\n".encode("cp1252"))
    assert_refused(EMBED, "texts.txt is not UTF-8 text: line 2")


def test_an_unsupported_model(model_folder):
    tiny_bert.write_model(model_folder, model_type="gpt2")
    assert_refused(EMBED, 'model_type = "gpt2" is not supported')


def test_a_missing_extra():
    # `python -m` looks in the working folder first.
    Path("tokenizers.py").write_text("raise ImportError")
    assert_refused(EMBED, "pip install '.[hub]'")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_midway_leaves_the_earlier_output(number):
    before = files()
    with subprocess.Popen(
        [*RAGC, *FROM_PIPE],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # background jobs ignore SIGINT
    ) as process:
        process.stdin.write("the cat\n" * 5000)
        process.stdin.flush()
        deadline = time.monotonic() + 300
        while not any(draft.stat().st_size for draft in Path().glob(".ragc-*")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        process.send_signal(number)
        assert process.communicate()[1] == f"ragc: stopped by {number.name}\n"
    assert process.returncode == 128 + number
    assert files() == before


def test_help_does_not_import_the_compiler():
    result = ragc("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert result.returncode == 0 and "embed" in result.stdout
    assert "typer" in imported
    assert not imported & {"tvm_ffi", "tvm", "pyarrow", "huggingface_hub", "ml_dtypes"}
