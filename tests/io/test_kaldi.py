"""Kaldi's tables. The library's own table classes make the samples and check what is written."""

import gzip
import os
import random
import struct
import threading
from codecs import BOM_UTF8
from pathlib import Path

import kaldi_native_io as kio
import numpy as np
import pytest

import ragc as rc
from ragc.errors import FileError
from ragc.io.kaldi import read_matrices, write_matrices

RANDOM = np.random.default_rng(0)
# Quarters are exact in text too.
TABLE = {
    key: (RANDOM.integers(-99, 99, (rows, 3)) / 4).astype("float32")
    for key, rows in [("a", 12), ("späť-語", 1), ("007", 5), ("1e3", 2)]
}
LISTS = [(key, matrix.tolist()) for key, matrix in TABLE.items()]
EARLIER = b"an earlier result"
DATA = Path(os.environ.get("RAGC_DATA", ""), "kaldi")


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_library("ark,scp:a.ark,a.scp")
    by_library("ark,scp,t:t.ark,t.scp")


def by_library(wspecifier, writer=kio.FloatMatrixWriter, dtype="float32", **options):
    with writer(wspecifier) as table:
        for key, matrix in TABLE.items():
            table.write(key, matrix.astype(dtype), **options)


def read(rspecifier):
    return [(key, matrix.tolist()) for key, matrix in read_matrices(rspecifier)]


def read_bytes(data, kind="ark"):
    Path("given").write_bytes(data)
    return read(f"{kind}:given")


def write(wspecifier, table=TABLE):
    with write_matrices(wspecifier) as writer:
        for key, matrix in table.items():
            writer(key, matrix)


def header(rows, columns):
    return b"u \0BFM " + struct.pack("<bibi", 4, rows, 4, columns)


@pytest.mark.parametrize(
    "rspecifier",
    [
        "ark:a.ark",
        "ark,t:t.ark",
        "ark:t.ark",
        "scp:a.scp",
        "scp:t.scp",
        "ark,s,cs,o,bg:a.ark",
        "p, ns, scp:a.scp",
        "ark:gzip -c a.ark | gunzip |",
        "ark:dd if=t.ark bs=1 status=none|",
        "scp:cat a.scp |",
    ],
)
def test_reading(rspecifier):
    assert read(rspecifier) == LISTS


def test_doubles_become_floats():
    by_library("ark:d.ark", kio.DoubleMatrixWriter, "float64")
    assert read("ark:d.ark") == LISTS
    assert {matrix.dtype.name for _, matrix in read_matrices("ark:d.ark")} == {"float32"}


@pytest.mark.parametrize(
    ("method", "form"),
    [("kSpeechFeature", b"CM "), ("kTwoByteAuto", b"CM2"), ("kOneByteAuto", b"CM3")],
)
def test_compressed(method, form):
    method = getattr(kio.CompressionMethod, method)
    by_library("ark,scp:c.ark,c.scp", kio.CompressedMatrixWriter, method=method)
    assert form in Path("c.ark").read_bytes()
    assert read("ark:c.ark") == read("scp:c.scp")
    for (_, found), wanted in zip(read("ark:c.ark"), TABLE.values(), strict=True):
        np.testing.assert_allclose(found, wanted, atol=0.3)


@pytest.mark.skipif(not DATA.is_dir(), reason="RAGC_DATA names no folder with Kaldi's results")
@pytest.mark.parametrize("name", ["feats.cm", "feats.cm3", "feats_const.cm"])
def test_compressed_features_are_as_kaldi_decodes_them(name):
    pairs = [read(f"ark:{DATA / name}{suffix}") for suffix in (".ark", ".decoded.ark")]
    for (key, found), (wanted_key, wanted) in zip(*pairs, strict=True):
        assert key == wanted_key
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_empty_matrices_of_each_form():
    data = header(0, 0) + b"t [ ]\nc \0BCM " + bytes(20) + b"last [ 1 2 ]"
    assert read_bytes(data) == [("u", []), ("t", []), ("c", []), ("last", [[1, 2]])]
    assert read_bytes(b"") == []


@pytest.mark.parametrize(("name", "kind"), [("t.ark", "ark"), ("a.scp", "scp")])
@pytest.mark.parametrize(
    "change",
    [
        lambda data: BOM_UTF8 + data,
        lambda data: BOM_UTF8 + b"\r\n" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b" \n\n  "),
        lambda data: data.replace(b" ", b"\t"),
        bytes.rstrip,
    ],
)
def test_text_as_editors_save_it(name, kind, change):
    assert read_bytes(change(Path(name).read_bytes()), kind) == LISTS


@pytest.mark.parametrize(
    ("selection", "index"),
    [
        ("2:4", np.s_[2:5]),
        ("0:0,1:2", np.s_[:1, 1:]),
        (":,0:0", np.s_[:, :1]),
        ("10:14", np.s_[10:]),
    ],
)
def test_ranges(selection, index):
    line = f"part a.ark:2[{selection}]".encode()
    assert read_bytes(line, "scp") == [("part", TABLE["a"][index].tolist())]


def test_a_script_lists_files_and_commands():
    Path("one matrix").write_text("[ 1 2\n 3 4 ]\n")
    script = b"x one matrix\ny tail -c +3 a.ark | head -c 159 |\nz echo [ 5 6 ] |[:,1:1]\nw a.ark:2"
    first = LISTS[0][1]
    wanted = [("x", [[1, 2], [3, 4]]), ("y", first), ("z", [[6]]), ("w", first)]
    assert read_bytes(script, "scp") == wanted


@pytest.mark.parametrize("name", ["$(touch ran)", "`touch ran`", "x; touch ran", "|touch ran"])
def test_only_a_pipe_is_run(name):
    Path("s.scp").write_text(f"key {name}\n")
    for rspecifier in f"ark:{name}", "scp:s.scp":
        with pytest.raises(rc.RagcError):
            read(rspecifier)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (header(2**31 - 1, 2**31 - 1), "impossible size"),
        (header(-1, 3), "impossible size, -1 by 3"),
        (header(0, 3), "impossible size"),
        (header(2**27, 13) + bytes(99), "given, key 'u': it ends before the matrix is complete"),
        (b"u \0BCM2 " + struct.pack("<ffii", 0, 1, 2**15, 2**15), "impossible size"),
        (b"u \0BFV \4\1\0\0\0\0\0\0\0", "in place of a matrix"),
        (b"u [ 1 ]\nv", "given, after key 'u': it ends in the middle of a key"),
        (b"u [ 1 2\n 3 ]", "key 'u': the matrix is malformed: .*inconsistent"),
        (b"u [ 1,5 ]", "malformed"),
        (b"u [ \xff ]", "malformed"),
        (b"u [ 1\nv [ 2 ]", "malformed"),
        (b"u 1 2 3\n", "in place of the \\["),
        ("u [ 1 ]".encode("utf-16"), "in place of a key.* UTF-8"),
        (gzip.compress(b"u [ 1 ]"), "in place of a key.*gunzip"),
        (b"k" * 5000 + b" [ 1 ]", "in place of a key"),
    ],
    ids=range(15),
)
def test_damaged_archives(data, message, capfd):
    with pytest.raises(FileError, match=message):
        read_bytes(data)
    assert capfd.readouterr() == ("", "")


def test_a_script_file_in_utf_16():
    with pytest.raises(FileError, match=r"line 1: .* is UTF-8 text"):
        read_bytes(Path("a.scp").read_text("utf-8").encode("utf-16"), "scp")


def test_a_python_that_has_no_memfd_create(monkeypatch):
    """Such as conda's."""
    monkeypatch.delattr(os, "memfd_create", raising=False)
    write("ark,t:out.ark")
    assert read("ark:out.ark") == read("ark:a.ark") == LISTS


@pytest.mark.parametrize(
    ("rspecifier", "message"),
    [
        ("ark:a.scp", "takes scp:"),
        ("scp:a.ark", "takes ark:"),
        ("scp:t.ark", "takes ark:"),
        ("a.ark", "must start with either ark: or scp:"),
        (Path("a.ark"), "expected a string such as 'ark:feats.ark'"),
        ("ark,scp:a.ark,a.scp", "must start with either"),
        ("ark,x:a.ark", "unknown option 'x'"),
        ("ark:cat a.ark | ", "a pipe to read ends with"),
        ("ark:ark:a.ark", "names a table"),
        ("ark,p:none", "cannot read none: No such file"),
        ("ark:.", "Is a directory"),
        ("ark:/dev/zero", "in place of a key"),
        ("scp:/dev/zero", "line 1: found"),
        ("scp:a.ark", "line 1: found"),
        ("ark:cat a.ark; exit 3 |", "the pipe 'cat a.ark; exit 3' ended with status 3"),
        ("ark:head -c 30 a.ark; exit 3 |", "ended with status 3"),
        ("ark:yes |", "in place of the"),
        ("scp:cat a.scp; kill -9 $$ |", "ended by signal 9"),
        ("scp:echo key |", "line 1: found 'key"),
        ("scp:echo key none.ark:2 |", "line 1, key 'key': cannot read none.ark"),
        ("scp:echo key a.ark:9999 |", "ends before the matrix"),
        (f"scp:echo key a.ark:{'9' * 30} |", "offset .* is too large"),
        ("scp:echo 'key a.ark:2[0:15]' |", r"does not fit a matrix of shape \(12, 3\)"),
        ("scp:echo 'key a.ark:2[3:2]' |", "does not fit"),
        ("scp:echo 'key a.ark:2[:,0:3]' |", "does not fit"),
        ("scp:echo 'key a.ark:2[1]' |", "is not a range"),
    ],
)
def test_tables_that_cannot_be_read(rspecifier, message):
    with pytest.raises(rc.RagcError, match=message):
        read(rspecifier)


@pytest.mark.parametrize("name", ["a.ark", "t.ark"])
def test_only_a_cut_between_entries_goes_unnoticed(name):
    data, counts = Path(name).read_bytes(), []
    for size in range(1, len(data)):
        try:
            found = read_bytes(data[:size])
        except FileError:
            continue
        assert found == LISTS[: len(found)]
        counts.append(len(found))
    # A text entry is complete with or without its line feed.
    assert counts == ([1, 2, 3] if name == "a.ark" else [1, 1, 2, 2, 3, 3, 4])


def test_permissive_reading_warns_of_what_it_skips():
    with pytest.warns(UserWarning, match="key '1e3'.*the rest is skipped"):
        assert read_bytes(Path("a.ark").read_bytes()[:-1], "ark,p") == LISTS[:-1]
    with pytest.warns(UserWarning, match="key 'lost'.*it is skipped"):
        assert read_bytes(b"lost none.ark:2\n" + Path("a.scp").read_bytes(), "scp,p") == LISTS


@pytest.mark.parametrize("rounds", [1500, pytest.param(60_000, marks=pytest.mark.long)])
def test_mutated_tables_are_read_or_refused(rounds):
    by_library("ark:d.ark", kio.DoubleMatrixWriter, "float64")
    for number in 2, 3, 5:
        method = kio.CompressionMethod(number)
        by_library(f"ark:c{number}.ark", kio.CompressedMatrixWriter, method=method)
    seeds = [(path.read_bytes(), "ark") for path in sorted(Path().glob("*.ark"))]
    seeds.append((Path("a.scp").read_bytes() + b"r a.ark:2[1:3,0:1]\n", "scp"))
    extremes = [struct.pack("<i", n) for n in (0, -1, 2**16, 2**30, 2**31 - 1, -(2**31))]
    rng, refused = random.Random(rounds), 0
    for _ in range(rounds):
        seed, kind = rng.choice(seeds)
        data = bytearray(seed)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(rng.choice([24, len(seed)]))
            new = rng.choice(
                [rng.randbytes(1), rng.choice(extremes), b"", rng.choice(seeds)[0][:9]]
            )
            data[at : at + rng.choice([len(new), len(new), 0, 5])] = new
        try:
            # Neither a command nor standard input may come of a mutation.
            read_bytes(data.translate(None, b"|-") if kind == "scp" else data, kind)
        except rc.RagcError as error:
            assert "\n" not in error.cause
            refused += 1
    assert 0.3 * rounds < refused < 0.95 * rounds


@pytest.mark.parametrize(("options", "name"), [("", "a"), (",t,f", "t"), (",t,b,nf", "a")])
def test_writing_gives_the_bytes_that_the_library_does(options, name):
    wanted = [Path(name + suffix).read_bytes() for suffix in (".ark", ".scp")]
    write(f"ark,scp{options}:new.ark,new.scp")
    assert Path("new.ark").read_bytes() == wanted[0]
    assert Path("new.scp").read_bytes().replace(b"new.ark", f"{name}.ark".encode()) == wanted[1]


@pytest.mark.parametrize("kind", ["ark", "ark,t"])
def test_any_real_matrix_is_written(kind):
    write(f"{kind}:o", {"view": np.arange(6).reshape(2, 3).T, "none": np.ones((0, 4))})
    assert read("ark:o") == [("view", [[0, 3], [1, 4], [2, 5]]), ("none", [])]


def test_keys_keep_their_bytes():
    data = b"caf\xe9\xa0 " + header(1, 1)[2:] + bytes(4)
    write("ark,scp:o.ark,o.scp", dict(read_bytes(data)))
    assert Path("o.ark").read_bytes() == data
    assert read("scp:o.scp") == read("ark:o.ark")


def test_writing_to_pipes_and_standard_output(capfdbinary):
    write("ark:| gzip > o.gz")
    write("ark:-")
    write("ark:/dev/stdout")
    wanted = Path("a.ark").read_bytes()
    assert gzip.decompress(Path("o.gz").read_bytes()) == wanted
    assert capfdbinary.readouterr().out == wanted * 2


def test_a_named_pipe_is_written_in_place():
    os.mkfifo("fifo")
    threading.Thread(target=write, args=["ark:fifo"], daemon=True).start()
    assert read("ark:fifo") == LISTS


def test_a_piped_index_comes_once_its_archive_is_there():
    Path("o.ark").write_bytes(EARLIER)
    with write_matrices("ark,scp:o.ark,| read line; cp o.ark seen.ark; cat > /dev/null") as writer:
        writer("a", TABLE["a"])
        threading.Event().wait(0.1)
    assert read("ark:seen.ark") == LISTS[:1]


def test_writing_where_a_script_says():
    Path("to.scp").write_text("a first.mat\n007 | cat > second.mat\n")
    with pytest.raises(FileError, match="does not say where to write the key 'späť"):
        write("scp:to.scp")
    write("scp,p,t:to.scp")
    assert read_bytes(b"a first.mat\n007 second.mat", "scp") == [LISTS[0], LISTS[2]]


@pytest.mark.parametrize(
    ("wspecifier", "message"),
    [
        ("old", "must start with ark:, scp: or ark,scp:"),
        ("scp,ark:x,old", "must start with"),
        ("ark,cs:old", "unknown option 'cs'"),
        ("ark,scp:old", "must name a file and its index"),
        ("ark,scp:-,old", "must name a file and its index"),
        ("ark,scp:old,./old", "both old"),
        ("ark,scp:old,none/x", "cannot write none/x: No such file"),
        ("ark,scp:/dev/full,old", "cannot write /dev/full: No space left"),
        ("ark:old:12", "cannot write at an offset"),
        ("ark:gzip |", "a pipe to write starts with"),
        ("ark:.", "Is a directory"),
        ("ark:| cat > /dev/null; exit 4", "ended with status 4"),
    ],
)
def test_tables_that_cannot_be_written(wspecifier, message):
    Path("old").write_bytes(EARLIER)
    before = sorted(os.listdir())
    with pytest.raises(rc.RagcError, match=message):
        write(wspecifier)
    assert (Path("old").read_bytes(), sorted(os.listdir())) == (EARLIER, before)


def test_a_reader_that_leaves_early():
    with pytest.raises(FileError, match="the pipe 'head -c 1 > one': its reader has closed it"):
        write("ark:| head -c 1 > one", {"large": np.ones((1000, 1000))})


@pytest.mark.parametrize(
    "entry", [{"two words": [[1]]}, {"": [[1]]}, {7: [[1]]}, {"k": [1]}, {"k": [["x"]]}]
)
def test_a_bad_entry_leaves_the_old_files(entry):
    with pytest.raises(rc.RagcError, match="must"):
        write("ark,scp:a.ark,a.scp", {"first": [[1]], **entry})
    assert read("scp:a.scp") == LISTS
