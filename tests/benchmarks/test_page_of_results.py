"""The command that rewrites docs/performance.md and draws the README's chart."""

import sys
from xml.etree import ElementTree

import pytest

from benchmarks import ROOT, page
from benchmarks.__main__ import CHART, PAGE, retake
from benchmarks.chart import chart
from benchmarks.command import Command, Report
from benchmarks.machine import description
from benchmarks.sections import SECTIONS
from benchmarks.tables import Table

OLD = "Measured on an old processor.\n\n| | Speed |\n| --- | --- |\n| kept | 2.00x |"
TEXT = (
    f"Before.\n\n<!-- measured: encoder -->\n\n{OLD}\n\n<!-- end: encoder -->\n\nBetween.\n\n"
    "<!-- measured: models -->\n<!-- end: models -->\n\nAfter.\n"
)
LABEL = r"<a> & \1"
TABLE = Table("Title", ["", "Speed", "Target"], [[LABEL, "0.50x", "a | b"], ["none", "", ""]])


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def benchmark(report):
    imports = "from benchmarks.command import *; from benchmarks.tables import Table"
    return [sys.executable, "-c", f"{imports}; Command('a', '', 2).run(lambda _: {report!r})"]


def test_the_page_has_every_section_and_the_chart_is_of_its_tables():
    text = (ROOT / "docs" / PAGE).read_text(encoding="utf-8")
    assert page.regions(text).keys() == SECTIONS.keys()
    drawn = (ROOT / "docs" / CHART).read_text(encoding="utf-8")
    assert drawn == chart(text), "run `python -m benchmarks --only`"


@pytest.mark.parametrize("failures", [[], ["they differ"]])
def test_a_section_is_replaced_by_its_report_and_the_rest_is_kept(tmp_path, failures):
    (tmp_path / PAGE).write_text(TEXT)
    assert retake("models", benchmark(Report([TABLE], failures)), tmp_path) is (not failures)
    text = (tmp_path / PAGE).read_text()
    new = page.regions(text)["models"]
    assert text.replace(f"\n{new}\n\n", "") == TEXT
    assert new.startswith(f"Measured on {description()}, in 2 rounds.") and str(TABLE) in new
    assert ("they differ" in new) is bool(failures)
    words = [each.text for each in elements((tmp_path / CHART).read_text(), "text")]
    assert {"kept", "2.00x", LABEL, "0.50x", "On an old processor: all-MiniLM-L6-v2"} < set(words)


@pytest.mark.parametrize("command", [benchmark(Report(skipped=["it"])), ["false"]])
def test_a_section_that_gives_no_report_is_left(tmp_path, command):
    (tmp_path / PAGE).write_text(TEXT)
    assert not retake("encoder", command, tmp_path)
    assert (tmp_path / PAGE).read_text() == TEXT


def test_a_loss_is_as_long_as_the_like_win_and_on_the_other_side():
    text = page.with_region(TEXT, "encoder", f"{OLD}\n| lost | 0.50x |")
    win, loss, axis = (
        [float(box.get(key)) for key in ("x", "width")] for box in elements(chart(text), "rect")
    )
    assert win[1] == loss[1] > 10
    assert win[0] == pytest.approx(sum(loss), abs=0.2) == pytest.approx(axis[0], abs=1)


def test_workloads_are_chosen_by_name_or_else_by_beginning(capsys):
    command = Command("a", "", 1).with_workloads(["sum", "sum-even", "tiny-a", "tiny-b"])
    assert command.parse_args(["--only", "tiny", "sum"]).only == ["sum", "tiny-a", "tiny-b"]
    with pytest.raises(SystemExit):
        command.parse_args(["--only", "nothing"])
    assert "no workload is named nothing" in capsys.readouterr().err
