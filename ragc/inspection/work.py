"""How much arithmetic and memory one call of a kernel needs, over its real lengths.

The counts are expressions in the kernel's own arguments. So they are compiled as a kernel too,
which is called with those arguments and another output.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from ragc import dtypes
from ragc.compiler.kernel_cache import compile_kernel
from ragc.compiler.schedules import Schedule
from ragc.compiler.targets import host
from ragc.ir.functions import COMBINERS, CONVERSIONS, DOTS
from ragc.kernels import expr as ex
from ragc.kernels.expr import Expr, Kind
from ragc.kernels.kernel import Argument, Form, Kernel
from ragc.kernels.rewriting import applies, invariants, outermost, walk
from ragc.runtime.image import load
from ragc.runtime.watching import KernelCall

_ZERO = ex.const(0)


class Work(NamedTuple):
    """The least that the kernel's record asks for: a value or an element counts once."""

    flops: int
    bytes: int


class Meter:
    """Counts the work in calls of one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        # What a guard reports is computed only when it fails.
        values = kernel.values[: 1 if kernel.form is Form.GUARD else None]
        parts = _evaluated([*kernel.loops, *values, kernel.address])
        counts = [_flops(kernel, parts), _bytes_read(parts), _bytes_written(kernel)]
        which = ex.index(len(counts), "count")
        value = sum(
            (ex.apply("where", ex.apply("equal", which, n), c, 0) for n, c in enumerate(counts)),
            _ZERO,
        )
        counter = Kernel(Form.STORE, (which,), (value,), which, "int64", _ZERO)
        self._code = load(compile_kernel(counter, host(), Schedule("plain")).image)
        read = [e.attr.position for e in walk(counts) if isinstance(e.attr, Argument)]
        self._positions = range(1, 1 + max(read, default=0))

    def __call__(self, call: KernelCall) -> Work:
        counts = array("q", [0, 0, 0])
        words = array("q", [counts.buffer_info()[0], *map(call.word, self._positions)])
        call._replace(arguments=words.buffer_info()[0]).run(self._code)
        flops, read, written = counts
        return Work(flops, read + min(written, call.word(-1)))


def _evaluated(roots: Sequence[Expr]) -> list[Expr]:
    """The parts that are needed at all their indices, as those inside a bisection are not."""
    parts = walk(roots, lambda part: not _is_bisection(part))
    for search in outermost(roots, _is_bisection):
        parts += _evaluated(invariants(search.args[1:], search.free))
    return list(dict.fromkeys(parts))


def _is_bisection(expr: Expr) -> bool:
    return expr.kind is Kind.REDUCE and expr.attr == ex.LEADING_ONES


def _flops(kernel: Kernel, parts: Iterable[Expr]) -> Expr:
    """One for each scalar function that gives a float, and for each term of a float reduction.

    Narrow numbers count as the floats that they stand for.
    """
    total = _ZERO
    for part in parts:
        if applies(part, *DOTS):
            total += _volume(part.free) * (2 * DOTS[part.attr].per_word)
        elif part.dtype not in dtypes.FLOATS or applies(ex.unnested(part)[1], *DOTS):
            continue
        elif part.kind is Kind.APPLY and part.attr not in (*CONVERSIONS, "where"):
            total += _volume(part.free)
        # Of reductions that are nested directly, the innermost has all the terms.
        elif part.kind is Kind.REDUCE and len(ex.unnested(part)[0]) == 1:
            total += _volume(part.free | {part.args[0]})
    if kernel.combiner in COMBINERS and kernel.dtype in dtypes.FLOATS:
        total += _volume(kernel.loops)
    return total


def _bytes_read(parts: Iterable[Expr]) -> Expr:
    """Of each buffer, the elements that are loaded, but no more than lie up to the last of them."""
    buffers = defaultdict(list)
    for part in parts:
        if part.kind is Kind.LOAD:
            buffers[part.attr, part.dtype].append(part)
    total = _ZERO
    for (_, dtype), loads in buffers.items():
        loaded = sum((_volume(each.free) for each in loads), _ZERO)
        reach = reduce(partial(ex.apply, "maximum"), map(_last_address, loads), ex.const(-1)) + 1
        total += ex.apply("minimum", loaded, reach) * dtypes.size_of(dtype)
    return total


def _last_address(loaded: Expr) -> Expr:
    address, *mask = loaded.args
    address = ex.apply("where", *mask, address, -1) if mask else address
    return ex.reduce("maximum", _outermost_first(loaded.free), address)


def _bytes_written(kernel: Kernel) -> Expr:
    size = 0 if kernel.form is Form.GUARD else dtypes.size_of(kernel.dtype)
    return _volume(kernel.loops) * size


def _volume(indices: Iterable[Expr]) -> Expr:
    """How many values the indices take together. Only one that shapes another needs a loop."""
    volume = ex.const(1)
    for index in reversed(_outermost_first(indices)):
        is_ragged = index in volume.free
        volume = ex.reduce("add", [index], volume) if is_ragged else volume * index.extent
    return volume


def _outermost_first(indices: Iterable[Expr]) -> list[Expr]:
    return sorted(ex.in_order(indices), key=lambda index: len(index.free))
