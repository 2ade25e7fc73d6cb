"""`ragc nnet-compute`. It runs in this process, except where its streams or signals matter."""

import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import ragc as rc
from acoustic_model import MDL, RAW, assert_same_tables, features, outputs
from ragc.cli import nnet_compute as command
from ragc.cli.app import app
from ragc.cli.usage import UsageError
from ragc.device import driver
from ragc.io.kaldi import read_matrices, write_matrices
from ragc.io.kaldi.entries import read_key, read_matrix

FEATS = features([7, 1, 0, 3, 4, 30])
EARLIER = b"an earlier result"
TABLES = "ark:feats.ark ark:out.ark"
RAGC = [sys.executable, "-m", "ragc", "nnet-compute", "--print-args=false"]
DATA = Path(os.environ.get("RAGC_DATA", ""), "kaldi").absolute()


@pytest.fixture(scope="module")
def module_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nnet")
    (folder / "final.mdl").write_text(MDL)
    app(["compile", f"kaldi:{folder}/final.mdl", "-o", f"{folder}/m"], standalone_mode=False)
    return (folder / "m").read_bytes()


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch, module_file):
    monkeypatch.chdir(tmp_path)
    Path("final.mdl").write_text(MDL)
    Path("final.raw").write_text(RAW)
    Path("m.ragc").write_bytes(module_file)
    Path("out.ark").write_bytes(EARLIER)
    save(FEATS)


def save(table, wspecifier="ark,scp:feats.ark,feats.scp"):
    with write_matrices(wspecifier) as write:
        for key, matrix in table.items():
            write(key, matrix)


def ragc(line):
    app(shlex.split(line), standalone_mode=False)


def compute(line):
    command.nnet_compute(shlex.split(line))


def assert_wrote(wanted):
    assert_same_tables(read_matrices("ark:out.ark"), wanted)


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@contextmanager
def started(line, **streams):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    with subprocess.Popen(
        [*RAGC, *shlex.split(line)],
        # A background job ignores SIGINT, and so would its child.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **streams,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def send(process, table):
    save(table, f"ark:/dev/fd/{process.stdin.fileno()}")


def assert_ends(process, status, message):
    assert process.wait(timeout=60) == status
    assert re.fullmatch(f"ragc: {message}\n", process.stderr.read().decode())


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("final.raw", {}),
        ("--chunk-size=-1 --use-gpu=optional -- 'cat final.mdl |'", {}),
        ("--pad_input=F --Apply-Log=0 final.raw", {"pad_input": False}),
        (
            "--chunk_size=4 --apply-log --divide-by-priors=t --pad-input=1 final.mdl",
            {"apply_log": True, "divide_by_priors": True},
        ),
        ("m.ragc --apply-log=true --apply-log=false", {}),
    ],
)
def test_results(line, flags, capfd, monkeypatch):
    # An earlier test may have loaded the emulator, which stays in the process.
    monkeypatch.setattr(driver, "local_architecture", lambda: None)
    compute(f"{line} {TABLES}")
    wanted = outputs(FEATS, **flags)
    assert_wrote(wanted)
    out, log = capfd.readouterr()
    assert out == ""
    assert log.startswith("ragc nnet-compute ")
    assert re.findall(r"skipping '(\w+)'", log) == [key for key in FEATS if key not in wanted]
    frames = sum(len(FEATS[key]) for key in wanted)
    assert log.endswith(f"Processed {len(wanted)} utterances with {frames} frames of input\n")


def test_the_command_line_overrides_a_config_file(capfd):
    Path("conf").write_text("\ufeff# scores\r\n--apply-log  # on\r\n\r\n --pad-input=false\r\n")
    compute(f"--apply-log=false --config=conf --print-args=false final.raw {TABLES}")
    assert_wrote(outputs(FEATS, pad_input=False))
    assert "nnet-compute" not in capfd.readouterr().err


def test_batches_are_cut_by_frames_and_keep_the_order(monkeypatch, capfd):
    monkeypatch.setattr(command, "_MAX_FRAMES", 100)
    monkeypatch.setattr(command, "_PATIENCE_SECONDS", 60)
    save(table := features([40, 60, 1, 250, 30, 30, 30, 30]))
    compute("--verbose=1 m.ragc scp:feats.scp ark,scp,t:out.ark,out.scp")
    assert re.findall(r"Computed (\d+)", capfd.readouterr().err) == ["100", "1", "250", "90", "30"]
    assert_same_tables(read_matrices("scp:out.scp"), outputs(table))


def test_a_module_is_compiled_for_flags():
    ragc("compile kaldi,apply-log,divide_by_priors,pad-input=false:final.mdl -o log.ragc")
    ragc(f"nnet-compute --apply-log --divide-by-priors --pad-input=false log.ragc {TABLES}")
    assert_wrote(outputs(FEATS, False, True, True))
    with pytest.raises(rc.RagcError, match="for --pad-input=false --apply-log=true; give the"):
        compute(f"--divide-by-priors log.ragc {TABLES}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.ragc ark:feats.ark", "give MODEL, RSPECIFIER and WSPECIFIER, not 2"),
        (f"--apply-logs m.ragc {TABLES}", "unknown flag 'apply-logs'"),
        (f"--apply-log= m.ragc {TABLES}", "must be true or false"),
        (f"--chunk-size 4 m.ragc {TABLES}", "needs a value"),
        (f"--chunk-size=4.5 m.ragc {TABLES}", "must be a whole number"),
        (f"--chunk-size=4 --pad-input=false m.ragc {TABLES}", "needs --pad-input=true"),
        (f"--use-gpu=true m.ragc {TABLES}", "must be yes, no, optional or wait"),
        (f"--config=feats.scp m.ragc {TABLES}", "feats.scp, line 1: .* is not of the form"),
        ("m.ragc feats.ark ark:out.ark", "must start with either ark: or scp:"),
        ("- ark:- ark:out.ark", "only one argument can be read from standard input"),
    ],
)
def test_a_wrong_command_line(line, message):
    with pytest.raises(UsageError, match=message):
        compute(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"none.mdl {TABLES}", "cannot read none.mdl"),
        (f"feats.ark {TABLES}", "feats.ark"),
        (f"'head -c 600 final.mdl |' {TABLES}", "head -c 600"),
        (f"'cat final.mdl; false |' {TABLES}", "ended with status 1"),
        (f"--divide-by-priors final.raw {TABLES}", "final.raw has none"),
        (f"--apply-log m.ragc {TABLES}", "`ragc compile kaldi,apply-log=true:MODEL`"),
        (f"--chunk-size=4 m.ragc {TABLES}", "computes whole utterances"),
        (f"--use-gpu=wait m.ragc {TABLES}", "needs cuda"),
        ("m.ragc 'ark:head -c -1 feats.ark |' ark:out.ark", "key 'u5': it ends before"),
        ("m.ragc 'ark:cat feats.ark; false |' ark:out.ark", "ended with status 1"),
        ("m.ragc 'ark:echo k [ 1 2 ] |' ark:out.ark", "key 'k'.* dimension 2, .* expects 3"),
        ("m.ragc 'ark:echo k [ ] |' ark:out.ark", "no utterance that gives an output"),
        ("m.ragc ark:/dev/null ark:out.ark", "no utterance that gives an output"),
        ("m.ragc ark:feats.ark ark,scp:/dev/full,out.ark", "No space left"),
        ("m.ragc ark:feats.ark ark:./feats.ark", "it is the input file"),
        ("m.ragc ark:feats.ark ark:m.ragc", "it is the input file"),
        ("m.ragc scp:feats.scp ark:feats.ark", "it is the input file"),
        ("m.ragc scp,p:feats.scp ark:feats.ark", "it is the input file"),
        ("m.ragc scp:feats.scp ark,scp:out.ark,feats.scp", "it is the input file"),
        ("m.ragc 'ark:cat <feats.ark|' ark:feats.ark", "it is the input file"),
    ],
)
def test_a_failure_changes_no_file(line, message):
    before = files()
    with pytest.raises(rc.RagcError, match=message):
        compute(line)
    assert files() == before


def test_a_listed_output_may_not_be_an_input_that_is_read_later():
    Path("last.mat").write_text("[ 1 2 3 ]")
    save(features([3000] * 6))
    Path("from.scp").write_text(Path("feats.scp").read_text() + "last last.mat\n")
    Path("to.scp").write_text("u0 last.mat\n")
    with pytest.raises(rc.RagcError, match="it is the input file"):
        compute("m.ragc scp:from.scp scp,p:to.scp")
    assert Path("last.mat").read_text() == "[ 1 2 3 ]"


def test_a_module_of_another_origin_is_refused():
    rc.compile(rc.Graph({"output": -rc.input("feats", [2, 3])})).save("other.ragc")
    with pytest.raises(rc.RagcError, match="not made by `ragc compile kaldi:MODEL`"):
        compute(f"other.ragc {TABLES}")


def test_help(capsys):
    ragc("nnet-compute --help")
    shown = capsys.readouterr().out
    assert all(f"--{name.replace('_', '-')}" in shown for name in command._DEFAULTS)


def test_each_result_comes_while_the_input_is_still_open():
    with started("m.ragc ark:- ark:-") as process:
        for key, feats in features([5, 9, 2]).items():
            send(process, {key: feats})
            assert select.select([process.stdout], [], [], 60)[0]
            found = read_key(process.stdout), read_matrix(process.stdout)
            assert_same_tables([found], outputs({key: feats}))
        assert process.communicate()[0] == b""
    assert process.returncode == 0


def test_a_model_on_standard_input():
    with started(f"- {TABLES}") as process:
        process.communicate(MDL.encode())
    assert_wrote(outputs(FEATS))


def test_an_interrupt_while_it_waits_for_input():
    before = files()
    with started("--verbose=1 m.ragc ark:- ark:out.ark") as process:
        send(process, features([5]))
        assert process.stderr.readline().startswith(b"Computed 5 frames")
        process.send_signal(signal.SIGINT)
        assert_ends(process, 130, "stopped by SIGINT")
    assert files() == before


def test_an_interrupt_while_nobody_reads_the_output():
    save(features([50_000] * 3))
    with started("m.ragc ark:feats.ark ark:-") as process:
        assert select.select([process.stdout], [], [], 60)[0]
        process.send_signal(signal.SIGTERM)
        assert_ends(process, 143, "stopped by SIGTERM")


def test_a_closed_output_ends_it_although_the_input_is_open():
    with started("m.ragc ark:- ark:-") as process:
        process.stdout.close()
        send(process, features([5]))
        assert_ends(process, 1, "cannot write standard output: its reader has closed it")


def test_standard_streams_may_not_lead_to_the_same_file():
    with (
        open("feats.ark", "rb") as source,
        open("feats.ark", "ab") as sink,
        started("m.ragc ark:- ark:-", stdin=source, stdout=sink) as process,
    ):
        assert_ends(process, 1, "cannot write .*: it is the input file")


def test_closed_standard_streams():
    line = shlex.join([*RAGC, "m.ragc", "ark:feats.ark", "ark:-"])
    subprocess.run(f"{line} > out.ark 2>&-", shell=True, check=True)
    assert_wrote(outputs(FEATS))
    done = subprocess.run(f"{line} >&-", shell=True, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"ragc: standard output is closed\n")


def test_a_wrong_flag_has_the_status_2():
    with started("--nothing") as process:
        assert_ends(process, 2, "unknown flag 'nothing'.*")


@pytest.mark.long
def test_memory_does_not_grow_with_the_input():
    save(features([2000] * 50))
    script = (
        "from ragc.cli.nnet_compute import nnet_compute; import sys; nnet_compute(sys.argv[1:]); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )

    def peak(copies):
        # The sleep makes the writer the slowest stage.
        tables = f"ark:cat {'feats.ark ' * copies}|", "ark:| sleep 2; cat > /dev/null"
        return int(subprocess.check_output([sys.executable, "-c", script, "m.ragc", *tables]))

    assert peak(200) - peak(2) < 20_000


@pytest.mark.long
def test_on_a_gpu(gpu):
    compute(f"--use-gpu=yes --apply-log final.mdl {TABLES}")
    assert_wrote(outputs(FEATS, apply_log=True))
    compute(f"--use-gpu=optional --chunk-size=8 final.mdl {TABLES}")
    assert_wrote(outputs(FEATS))
    ragc("compile kaldi,pad-input=false:final.mdl --target cuda -o gpu.ragc")
    compute(f"--use-gpu=wait --pad-input=false gpu.ragc {TABLES}")
    assert_wrote(outputs(FEATS, pad_input=False))
    with pytest.raises(rc.RagcError, match="has code for cuda, and --use-gpu=no needs"):
        compute(f"--pad-input=false gpu.ragc {TABLES}")


def test_a_gpu_that_is_required_and_missing():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": ""}
    with started(f"--use-gpu=yes final.mdl {TABLES}", env=environment) as process:
        assert_ends(process, 1, ".*(GPU|CUDA|NVIDIA).*")


@pytest.mark.long
@pytest.mark.skipif(not DATA.is_dir(), reason="RAGC_DATA names no folder with Kaldi's results")
@pytest.mark.parametrize("name", ["pnorm", "tdnn", "tanh", "edge"])
def test_kaldis_own_results(name):
    feats = DATA / (json.loads((DATA / "models.json").read_text())[name]["features"] + ".ark")
    runs = {
        "pad": ("", "raw"),
        "nopad": ("--pad-input=false", "raw.txt"),
        "chunk7": ("--chunk-size=7", "mdl"),
        "chunk32": ("--chunk-size=32", "mdl.txt"),
        "logprior": ("--divide-by-priors=true --apply-log=true", "mdl"),
    }
    results = sorted((DATA / name).glob("out.*.ark"))
    assert len(results) >= 2
    for path in results:
        flags, form = runs[path.name.split(".")[1]]
        compute(f"{flags} {DATA / name}/model.{form} ark:{feats} ark:out.ark")
        assert_wrote(read_matrices(f"ark:{path}"))
