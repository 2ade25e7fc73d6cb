"""Graphs as text: one line a node, with types written as `float32[i<batch, j<tokens[i], k<64]`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence

from ragc.ir.loops import Loop
from ragc.ir.node import AxisMap, Node, Op, Type
from ragc.ir.traversal import ordered

_LETTERS = "ijklmnopqrstuvwxyzabcdefghIJKLMN"


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_type(shown: Type, name: Callable[[Node], str]) -> str:
    axes = []
    for letter, axis in zip(_LETTERS, shown.axes, strict=False):
        extent = axis.extent if isinstance(axis.extent, int) else name(axis.extent)
        axes.append(f"{letter}<{extent}{_subscript(axis.over)}")
    return f"{shown.dtype}[{', '.join(axes)}]"


def format_graph(outputs: Mapping[str, Node], inputs: Sequence[Node] = ()) -> str:
    names: dict[Node, str] = {}
    lines: list[str] = []
    for node in ordered([*inputs, *outputs.values()]):
        if node.op is Op.CONST:
            names[node] = f"{node.literal:g}" if node.dtype.startswith("f") else str(node.literal)
            continue
        named = node.op in (Op.INPUT, Op.DIM, Op.PARAMETER) and node.attrs.name
        names[node] = node.attrs.name if named else f"%{len(lines)}"
        types = ", ".join(format_type(result, names.__getitem__) for result in node.types)
        line = f"{names[node]}: {types} = {_definition(node, [names[o] for o in node.operands])}"
        if node.site is not None and not named:
            site = node.site
            line += f"  # {site.operation}, {os.path.basename(site.file)}:{site.line}"
        lines.append(printable(line))
        if node.body is not None:
            results = {str(index): result for index, result in enumerate(node.body.results)}
            inner = format_graph(results, node.body.arguments)
            lines += ["    " + inner_line for inner_line in inner.splitlines()]
    returned = ", ".join(f"{key}={names[node]}" for key, node in outputs.items())
    return "\n".join([*lines, f"return {printable(returned)}"])


def _subscript(axis_map: AxisMap) -> str:
    letters = ["0" if position is None else _LETTERS[position] for position in axis_map]
    return f"[{','.join(letters)}]" if letters else ""


def _indexed(names: Sequence[str], axis_maps: Sequence[AxisMap]) -> list[str]:
    return [name + _subscript(axis_map) for name, axis_map in zip(names, axis_maps, strict=True)]


def _definition(node: Node, operands: list[str]) -> str:
    attrs = node.attrs
    match node.op:
        case Op.MAP:
            return f"{attrs.function}({', '.join(_indexed(operands, attrs.axis_maps))})"
        case Op.CONTRACT:
            return f"contract({', '.join(_indexed(operands, attrs.axis_maps))})"
        case Op.REDUCE:
            return f"reduce({operands[0]}, {attrs.combiner}, axes={list(attrs.positions)})"
        case Op.GATHER:
            rest = iter(_indexed(operands[1:], attrs.axis_maps))
            picks = [next(rest) if along is None else _LETTERS[along] for along in attrs.along]
            masking = f" if {next(rest)} else {next(rest)}" if attrs.masked else ""
            return f"gather({operands[0]}[{', '.join(picks)}]{masking})"
        case Op.SCATTER:
            rest = iter(_indexed(operands[2:], attrs.axis_maps))
            picks = [next(rest) if along is None else _LETTERS[along] for along in attrs.along]
            masking = f" if {next(rest)}" if attrs.masked else ""
            target = f"{operands[0]}[{', '.join(picks)}]"
            return f"scatter({target}, {attrs.combiner}, {operands[1]}{masking})"
        case Op.SCAN:
            direction = ", reverse" * attrs.reverse
            return f"scan({operands[0]}, {attrs.combiner}, axis={attrs.position}{direction})"
        case Op.SEARCH:
            side = ", counting equals" * attrs.counts_equals
            return f"search({', '.join(_indexed(operands, attrs.axis_maps))}{side})"
        case Op.CHECK:
            return f"check({', '.join([operands[0] + _subscript(attrs), *operands[1:]])})"
        case Op.LOOP | Op.ADVANCE:
            named = dict(zip(node.operands, operands, strict=True)).__getitem__
            loop = Loop.of(node)
            parts = [f"for {', '.join(map(named, [*loop.rows, loop.step]))}"]
            parts += ["in reverse"] * loop.reverse
            pairs = zip(loop.carries, loop.updates, strict=True)
            parts += [f"{named(carry)} = {named(update)}" for carry, update in pairs]
            return f"{node.op}({'; '.join([*parts, *(f'yield {named(y)}' for y in loop.outputs)])})"
        case Op.REQUIRE:
            return f"require({operands[0]})"
        case Op.RESULT | Op.PACK:
            return f"{node.op}({operands[0]}, {attrs})"
    return f"{node.op}({', '.join(operands)})" if operands else str(node.op)
