import tracemalloc

import pytest

from ragc.errors import FileError
from ragc.io.lines import open_lines


def read(path, contents=None, max_characters=8):
    if contents is not None:
        path.write_bytes(contents)
    with open_lines(path) as lines:
        count, texts = lines.count(), list(lines.read(max_characters))
    assert count == len(texts)
    return texts


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("final", [True, False])
def test_marks_and_endings(tmp_path, mark, ending, final):
    texts = ["", "café", "", " ", "last"]
    contents = mark + ending.join(texts) + ending * final
    assert read(tmp_path / "texts", contents.encode()) == texts


def test_unicode_separators_do_not_end_a_line(tmp_path):
    assert read(tmp_path / "texts", "a\u2028b\x0cc\x85d\n".encode()) == ["a\u2028b\x0cc\x85d"]


@pytest.mark.parametrize("length", [7, 8, 9, 15, 16, 17])
def test_lines_round_the_limit(tmp_path, length):
    line = b"x" * length
    assert read(tmp_path / "texts", line + b"\r\n\r\n" + line) == [
        "x" * min(length, 8),
        "",
        "x" * min(length, 8),
    ]


def test_a_huge_line_is_never_held_whole(tmp_path):
    path = tmp_path / "texts"
    path.write_bytes(b"x" * 20_000_000 + b"\nnext")
    tracemalloc.start()
    try:
        assert read(path, max_characters=5000) == ["x" * 5000, "next"]
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [
        ("cp1252", "line 2 has the byte 0xe9"),
        ("utf-16", "line 1 has the byte 0xff"),
        ("utf-16-le", "line 1 has the byte 0x00"),
    ],
)
def test_other_encodings_are_refused(tmp_path, encoding, cause):
    with pytest.raises(FileError, match=f"not UTF-8 text: {cause}"):
        read(tmp_path / "texts", "tea\ncafé\n".encode(encoding))
