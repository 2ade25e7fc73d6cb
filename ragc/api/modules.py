"""From the nodes of a graph, or from a file, to a module."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ragc.api.array import RaggedNDArray
from ragc.data.arguments import check_choice, path_of
from ragc.data.flat import Flat
from ragc.device.cards import Card
from ragc.errors import ModelError, PrecisionWarning, TracingError, caller_site, public_call
from ragc.forking import forks_held_back
from ragc.ir import primitives as prim
from ragc.ir.axes import relative_to, select
from ragc.ir.node import Node, Op
from ragc.ir.primitives import Operand
from ragc.ir.printer import format_graph
from ragc.ir.traversal import ordered
from ragc.runtime.buckets import BUCKETS, Bucket
from ragc.runtime.contents import Contents
from ragc.runtime.cuda import abi as cuda
from ragc.runtime.module import Module, module_at, module_of, run_flat
from ragc.runtime.processors import runnable
from ragc.runtime.signature import ArraySpec, AxisSpec, Signature

if TYPE_CHECKING:
    from ragc.compiler.schedules import Chooser
    from ragc.compiler.targets import Target


_warned: dict[Any, Any] = {}


def check_precision(precision: str | None) -> None:
    check_choice(precision, "precision", (None, "float32", "fp16", "bf16", "int8"))


def _warn_unless_native(targets: Iterable[Target]) -> None:
    for target in (each for each in targets if not each.is_native):
        message = (
            f"ragc has no {target.precision} instructions for {target.name}, so it rounds to "
            f"{target.precision} and multiplies in float32, which saves neither time nor memory"
        )
        site = caller_site("compile")
        warnings.warn_explicit(message, PrecisionWarning, site.file, site.line, registry=_warned)


def is_for_gpu(target: object) -> bool:
    return str(getattr(target, "name", target)).startswith((cuda.TARGET, "sm_"))


def target_on(card: Card | None, target: str | None = None) -> str | None:
    """What to compile for, where the arguments are on this card."""
    return card.architecture if card and target in (None, cuda.TARGET) else target


def dims_of(inputs: Iterable[Node]) -> list[Node]:
    """The dimensions that `inputs` bind, each after those that it varies with."""
    return [node for node in ordered(inputs) if node.op is Op.DIM]


def check_closed(inputs: Iterable[Node], outputs: Iterable[Node]) -> None:
    supplied = set(ordered(inputs))
    for node in ordered(outputs):
        if node.op in (Op.INPUT, Op.DIM) and node not in supplied:
            raise TracingError(
                f"a result depends on the traced value {node.attrs.name!r}, "
                "which none of the inputs supplies; pass it to the function, or to Graph's inputs="
            )


def build_module(
    inputs: Mapping[str, Node],
    outputs: Mapping[str, Node],
    target: str | None,
    choose: Chooser | None = None,
    precision: str | None = None,
    donated: Sequence[Node] = (),
) -> Module:
    """For use in this process: a bucket's code is built when a call first needs it.

    One with `donated` inputs is run only through `Donating`.
    """
    # A process that only loads modules has no use for the compiler.
    with forks_held_back():
        from ragc.compiler.pipeline import build
        from ragc.compiler.targets import resolve

    signature, leaves, results = function_of(inputs, outputs)
    extents = len(results) - len(outputs)
    resolved = resolve(target, precision)
    _warn_unless_native([resolved])
    executable = build(leaves, results, resolved, choose, extents, donated)
    return Module(signature, executable, RaggedNDArray)


def surveyor(inputs: Mapping[str, Node]) -> Callable[[Sequence[Flat]], Bucket]:
    """Finds the bucket of a call on these inputs, as a program's own code does."""
    from ragc.compiler.schedules import untuned
    from ragc.transforms.survey import bucket_number

    survey = build_module(
        inputs, {"bucket": bucket_number(dims_of(inputs.values()))}, None, untuned
    )
    return lambda flats: BUCKETS[run_flat(survey, flats)[0].item()]


def compile_module(
    inputs: Mapping[str, Node],
    outputs: Mapping[str, Node],
    parameters: Mapping[str, Node],
    target: str | Sequence[str | Target] | None,
    choose: Chooser | None = None,
    precision: str | None = None,
) -> Module:
    """With all the code that any call, on any of the targets, or `with_weights` may need."""
    with forks_held_back():
        from ragc.compiler.description import describe
        from ragc.compiler.pipeline import assemble
        from ragc.compiler.targets import resolve_all
        from ragc.transforms.fusion.outline import outline

    signature, leaves, results = function_of(inputs, outputs)
    targets = resolve_all(target, precision)
    _warn_unless_native(targets)
    extents = len(results) - len(outputs)
    routines, weights, programs = assemble(leaves, results, targets, parameters, choose, extents)
    graph = format_graph(outputs, list(inputs.values()))
    description = partial(describe, graph, routines, list(map(outline, programs)))
    built = tuple(routine.built() for routine in routines)
    return module_of(Contents(signature, built, weights, {}, description), RaggedNDArray)


def load(path: str | os.PathLike[str]) -> Module:
    """The module that `Module.save` wrote. It is native code: trust it as you would a program."""
    with public_call("load"):
        module = read_module(path)
        # A module for a GPU loads anywhere, and a call says what is missing.
        if cuda.TARGET not in module.targets and module.target not in runnable():
            raise ModelError(
                f"{path_of(path)} has code for {', '.join(module.targets)}, which this processor "
                f"cannot run; compile it for {runnable()[0]} too"
            )
        return module


def read_module(path: str | os.PathLike[str]) -> Module:
    """As `load`, but for any processor: only a call fails if this is not one of its targets."""
    return module_at(path_of(path), RaggedNDArray)


def signature_of(inputs: Mapping[str, Node], outputs: Mapping[str, Node]) -> Signature:
    return function_of(inputs, outputs)[0]


def function_of(
    inputs: Mapping[str, Node], outputs: Mapping[str, Node]
) -> tuple[Signature, list[Node], list[Node]]:
    """The signature, and the arguments and results of the executable behind it."""
    dims = dims_of(inputs.values())
    numbers = {dim: number for number, dim in enumerate(dims)}
    signature = Signature(
        tuple(dim.attrs.name for dim in dims),
        {name: _spec(node, numbers) for name, node in inputs.items()},
        {name: _spec(node, numbers) for name, node in outputs.items()},
    )
    computed = list(numbers)[len(dims) :]
    return signature, [*dims, *inputs.values()], [*outputs.values(), *computed]


def _spec(node: Node, numbers: dict[Node, int]) -> ArraySpec:
    """Numbers each extent that `numbers` does not have yet."""
    axes = []
    for extent, over in node.axes:
        if isinstance(extent, int):
            axes.append(AxisSpec(extent))
            continue
        # Stored lengths follow the order of the array's axes, which a transpose may have changed.
        in_order = tuple(sorted(over))
        lengths = Operand(extent, relative_to(in_order, over))
        stored = prim.broadcast(lengths, select(node.axes, in_order))
        axes.append(AxisSpec(None, numbers.setdefault(stored, len(numbers)), in_order))
    return ArraySpec(node.dtype, tuple(axes))
