"""Draws the README's chart from the tables of docs/performance.md, so that the two agree."""

import math
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from benchmarks import page
from benchmarks.sections import SECTIONS
from benchmarks.tables import times

_TITLE = "ragc's speed over its peers, on a logarithmic scale. Bars to the left are losses."
# Each reads on white and on near black, since an image cannot know the page's colour.
_INK, _WIN, _LOSS = "#747e89", "#2f81f7", "#d9730d"
# In pixels: a line, a column, a column's labels, and its bars on both sides together.
_LINE, _COLUMN, _LABELS, _BARS = 16, 420, 195, 165


class Group(NamedTuple):
    title: str
    processor: str
    bars: list[tuple[str, float]]

    @property
    def height(self) -> int:
        return _LINE * (len(self.bars) + 1) + _LINE // 2


def chart(text: str) -> str:
    regions = page.regions(text)
    groups = [
        Group(section.chart, page.processor(regions[name]), bars)
        for name, section in SECTIONS.items()
        if section.chart and (bars := page.speeds(regions.get(name, "")))
    ]
    logs = [0.0, *(_log(ratio) for group in groups for _, ratio in group.bars)]
    scale = _BARS / max(max(logs) - min(logs), 1)

    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "fill": _INK})
    svg.attrib |= {"font-family": "sans-serif", "font-size": "11"}
    SubElement(svg, "title").text = _TITLE
    _text(svg, 0, _LINE, _TITLE).set("font-size", "13")
    bottom = 0
    for number, column in enumerate(_in_two(groups)):
        left, top = number * _COLUMN, 2 * _LINE
        for group in column:
            _draw(svg, group, left, top, left + _LABELS + 8 - scale * min(logs), scale)
            top += group.height
        bottom = max(bottom, top)

    titles = defaultdict(list)
    for group in groups:
        titles[group.processor].append(group.title)
    for processor, some in titles.items():
        bottom += _LINE
        _text(svg, 0, bottom, f"On {processor}" + f": {'; '.join(some)}" * (len(titles) > 1))
    size = {"width": str(2 * _COLUMN), "height": str(bottom + _LINE // 2)}
    svg.attrib |= size | {"viewBox": "0 0 {width} {height}".format(**size)}
    ElementTree.indent(svg, "")
    return ElementTree.tostring(svg, "unicode") + "\n"


def _log(ratio: float) -> float:
    """A table rounds the smallest ratios to 0."""
    return math.log2(max(ratio, 0.01))


def _in_two(groups: list[Group]) -> tuple[list[Group], list[Group]]:
    heights = [0, *accumulate(group.height for group in groups)]
    cut = min(range(len(heights)), key=lambda place: abs(heights[-1] - 2 * heights[place]))
    return groups[:cut], groups[cut:]


def _draw(svg: Element, group: Group, left: int, top: int, level: float, scale: float) -> None:
    """A ratio of 1 lies at `level`, and each doubling takes `scale` pixels."""
    _text(svg, left, top + 12, group.title).set("font-weight", "bold")
    for number, (label, ratio) in enumerate(group.bars, 1):
        y, end = top + number * _LINE, level + scale * _log(ratio)
        _text(svg, left + _LABELS, y + 12, label).set("text-anchor", "end")
        _box(svg, min(level, end), y + 3, abs(end - level), 10, _WIN if ratio >= 1 else _LOSS)
        _text(svg, max(level, end) + 5, y + 12, times(ratio))
    _box(svg, level - 0.5, top + _LINE, 1, len(group.bars) * _LINE, _INK)


def _text(svg: Element, x: float, y: float, words: str) -> Element:
    element = SubElement(svg, "text", x=f"{x:.1f}", y=str(y))
    element.text = words
    return element


def _box(svg: Element, x: float, y: int, width: float, height: int, colour: str) -> None:
    SubElement(
        svg, "rect", x=f"{x:.1f}", y=str(y), width=f"{width:.1f}", height=str(height), fill=colour
    )
