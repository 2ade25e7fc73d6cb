"""Reads and rewrites the marked regions of docs/performance.md."""

import re

_REGION = re.compile(
    r"^<!-- measured: (\S+) -->\n(.*?)^<!-- end: \1 -->$", re.MULTILINE | re.DOTALL
)


def regions(page: str) -> dict[str, str]:
    return {name: text.strip() for name, text in _REGION.findall(page)}


def with_region(page: str, name: str, text: str) -> str:
    for found in _REGION.finditer(page):
        if found[1] == name:
            return f"{page[: found.start(2)]}\n{text}\n\n{page[found.end(2) :]}"
    raise LookupError(f"the page has no region {name}")


def processor(region: str) -> str:
    return re.findall(r"^Measured on (.*?)(?:, in \d+ rounds?)?\.$", region, re.MULTILINE)[0]


def speeds(region: str) -> list[tuple[str, float]]:
    """The label and the ratio of every row that has one in a column headed Speed."""
    found = []
    for table in re.findall(r"(?:^\|.*\n?)+", region, re.MULTILINE):
        header, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in table.splitlines()
        )
        if "Speed" in header:
            cells = ((row[0], row[header.index("Speed")]) for row in rows)
            found += ((label, float(cell.removesuffix("x"))) for label, cell in cells if cell)
    return found
