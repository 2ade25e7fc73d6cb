"""Tables as Markdown, which reads well in a terminal and is what the docs show."""

from collections.abc import Sequence
from typing import NamedTuple

MEGABYTE = 1e6


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = [[cell.replace("|", "\\|") for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = (f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return "\n".join([self.title, "", *body])


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def judged_speed(speedup: float, target: float) -> list[str]:
    """The cells of the columns Speed and Target."""
    return [times(speedup), verdict(f"{target:.3g}x", speedup >= target)]


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def milliseconds(seconds: float) -> str:
    """With three figures, or all before the point."""
    return f"{1000 * seconds:.0f}" if seconds >= 0.0995 else f"{1000 * seconds:#.3g}"


def megabytes(size: float) -> str:
    return f"{size / MEGABYTE:.{0 if size >= 100 * MEGABYTE else 1}f}"
