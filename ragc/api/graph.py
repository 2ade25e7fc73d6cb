"""The symbolic graph, and compiling it ahead of time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ragc import dtypes
from ragc.api.array import RaggedNDArray
from ragc.api.modules import build_module, check_closed, check_precision, compile_module, target_on
from ragc.api.specializing import Specializer
from ragc.api.splicing import splice
from ragc.data.arguments import check_names
from ragc.data.building import card_holding
from ragc.data.extents import Extent
from ragc.data.flat import Flat
from ragc.data.restating import restated
from ragc.data.storage import wrap
from ragc.errors import ArgumentError, CallError, DTypeError, public_call
from ragc.forking import cached_property
from ragc.ir.node import Node, Op
from ragc.ir.printer import format_graph
from ragc.ir.traversal import ordered
from ragc.ops import promotion
from ragc.ops.guards import axis_name
from ragc.ops.promotion import strong
from ragc.ops.tensor import Tensor, as_tensor, value_of
from ragc.runtime.binding import check_type, converted, is_plainly_on_host
from ragc.runtime.module import Module


class Graph:
    """Named outputs, as a function of the inputs and parameters that they were computed from.

    `inputs` fixes the order of the inputs. It may hold ones that no output needs, and so may
    `parameters`.
    """

    def __init__(
        self,
        outputs: Mapping[str, Any],
        inputs: Sequence[Tensor] | None = None,
        parameters: Sequence[Tensor] = (),
    ) -> None:
        with public_call("Graph"):
            if not isinstance(outputs, Mapping) or not outputs:
                raise ArgumentError("outputs must be a dict from names to traced values")
            self._outputs = {name: strong(as_tensor(value)) for name, value in outputs.items()}
            nodes = sorted(ordered(self._outputs.values()), key=lambda node: node.serial)
            if inputs is None:
                self._inputs = _by_name(node for node in nodes if node.op is Op.INPUT)
            elif _are_leaves(inputs, Op.INPUT):
                self._inputs = _by_name(x.node for x in inputs)
            else:
                raise DTypeError("inputs must be a list of what rc.input returned")
            if not _are_leaves(parameters, Op.PARAMETER):
                raise DTypeError("parameters must be a list of what rc.parameter returned")
            nodes = [*(x.node for x in parameters), *nodes]
            self._parameters = _by_name(n for n in nodes if n.op is Op.PARAMETER and n.attrs.name)
            check_closed(self._inputs.values(), self._outputs.values())

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: Tensor(node) for name, node in self._inputs.items()}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {name: Tensor(node) for name, node in self._outputs.items()}

    @property
    def parameters(self) -> dict[str, Any]:
        """Each parameter's read-only array."""
        return {name: _value_of(node) for name, node in self._parameters.items()}

    def __call__(self, /, *unnamed: object, **inputs: Any) -> dict[str, Any]:
        """The outputs: traced if any input is, and otherwise computed at once."""
        for value in inputs.values():
            if not is_plainly_on_host(value):
                break
        else:
            return self._module(*unnamed, **inputs)
        if unnamed or not any(isinstance(value, Tensor) for value in inputs.values()):
            return self._module_for(inputs.values())(*unnamed, **inputs)
        return self.apply({}, **inputs)

    def apply(self, params: Mapping[str, Any], /, **inputs: Any) -> dict[str, Any]:
        """As a call, with `params` in place of the parameters of those names."""
        with public_call("graph"):
            if not isinstance(params, Mapping):
                raise CallError("apply takes a dict of parameters, then the inputs by name")
            check_names(params, self._parameters, "parameter", all_needed=False)
            check_names(inputs, self._inputs, "input")
            named = {
                "inputs": _typed(self._inputs, inputs),
                "params": _typed(self._parameters, params),
            }
            if any(isinstance(value, Tensor) for value in (*params.values(), *inputs.values())):
                return self._spliced(named)
            outputs: dict[str, Any] = self._specializer(named, {})
            return outputs

    def __str__(self) -> str:
        return format_graph(self._outputs, list(self._inputs.values()))

    def __repr__(self) -> str:
        return f"Graph(inputs={list(self._inputs)}, outputs={list(self._outputs)})"

    def __getstate__(self) -> dict[str, Any]:
        """Without its code. The nodes come first, oldest first, so that pickle need not recurse."""
        nodes = sorted(ordered(self._outputs.values(), _parts), key=lambda node: node.serial)
        named = {name: vars(self)[name] for name in ("_outputs", "_inputs", "_parameters")}
        return {"_nodes": nodes, **named}

    def _spliced(self, named: dict[str, Any]) -> dict[str, Any]:
        # Parameters are operands even when they stay, so that the outer graph has them as its own.
        given = {node: node for node in self._parameters.values()}
        for leaves, values in (self._inputs, named["inputs"]), (self._parameters, named["params"]):
            given |= {leaves[name]: strong(as_tensor(value)) for name, value in values.items()}
        results = splice(list(self._outputs.values()), given)
        return dict(zip(self._outputs, map(Tensor, results), strict=True))

    def _forget_code(self) -> None:
        """The next call compiles again, with the tuning records as they are then."""
        for name in "_module", "_gpu_modules", "_specializer":
            vars(self).pop(name, None)

    def _module_for(self, inputs: Iterable[Any]) -> Module:
        with public_call("graph"):
            target = target_on(next(filter(None, map(card_holding, inputs)), None))
            if target and target not in self._gpu_modules:
                self._gpu_modules[target] = build_module(self._inputs, self._outputs, target)
        return self._gpu_modules[target] if target else self._module

    @cached_property
    def _gpu_modules(self) -> dict[str, Module]:
        return {}

    @cached_property
    def _module(self) -> Module:
        return build_module(self._inputs, self._outputs, None)

    @cached_property
    def _specializer(self) -> Specializer:
        return Specializer(self._spliced)


def compile(
    graph: Graph, target: str | Sequence[str] | None = None, precision: str | None = None
) -> Module:
    """Native code for `graph`, for one target or several. The default is this CPU.

    `precision` may be "int8", "bf16" or "fp16", to which the operands of products are rounded.
    """
    with public_call("compile"):
        if not isinstance(graph, Graph):
            raise DTypeError(f"expected an rc.Graph, not a {type(graph).__name__}")
        check_precision(precision)
        return compile_module(
            graph._inputs, graph._outputs, graph._parameters, target, precision=precision
        )


def _parts(node: Node) -> list[Node]:
    return [*node.dependencies(), *(node.body.results if node.body else ())]


def _are_leaves(values: object, op: Op) -> bool:
    return isinstance(values, Sequence) and all(
        isinstance(value, Tensor) and value.node.op is op for value in values
    )


def _by_name(leaves: Iterable[Node]) -> dict[str, Node]:
    named: dict[str, Node] = {}
    for leaf in leaves:
        if named.setdefault(leaf.attrs.name, leaf) is not leaf:
            raise ArgumentError(f"two {leaf.op}s are both named {leaf.attrs.name!r}")
    return named


def _typed(leaves: Mapping[str, Node], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values in the order of their leaves, each checked for its dtype and rank."""
    typed = {}
    for name, leaf in leaves.items():
        if name not in values:
            continue
        value = values[name]
        if isinstance(value, Tensor):
            if value.weak and dtypes.kind(value.node.dtype) <= dtypes.kind(leaf.dtype):
                value = Tensor(promotion.converted(value, leaf.dtype))
            check_type(name, strong(value).dtype, value.ndim, leaf.dtype, leaf.rank)
        else:
            value = _as_declared(leaf, converted(name, value, leaf.dtype, leaf.rank, in_place=True))
        typed[name] = value
    return typed


def _as_declared(leaf: Node, flat: Flat) -> Any:
    """The array with the ragged axes of `leaf`, whichever its lists happened to give it."""
    extents: list[Extent] = []
    for position, (extent, over) in enumerate(leaf.axes):
        fixed = extent if isinstance(extent, int) else None
        extents.append(restated(flat.extents, extents, over, fixed, axis_name(leaf, position)))
    return wrap(RaggedNDArray, Flat(flat.buffer, tuple(extents)))


def _value_of(parameter: Node) -> Any:
    return wrap(RaggedNDArray, value_of(parameter))
