"""Does the work on parameters alone, in stages that a module can run again on other values.

A stage is the steps that depend on one set of named parameters. Replacing a parameter then needs
no other, but for those that some step reads along with it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ragc.compiler.linking import Numbers, routine_of
from ragc.compiler.schedules import untuned
from ragc.compiler.targets import Target, host, resolve
from ragc.ir.node import LEAVES, Node, Op
from ragc.ir.traversal import ordered
from ragc.kernels.program import Program, Step, original
from ragc.ops.tensor import value_of
from ragc.runtime.weights import Parameter, Stage, Weights
from ragc.transforms.fusion.programs import Fused

Names = frozenset[str]


def fold(plans: Mapping[Target, Fused], named: Mapping[str, Node], numbers: Numbers) -> Weights:
    """The values that all these targets' programs read. `named` can be replaced later."""
    steps = _merged(plan.setup for plan in plans.values())
    read = [original(node) for plan in plans.values() for node in plan.run.given()]
    read_in_setup = [node for step in steps for node in step.reads()]
    sources = _sources([*(step.output for step in steps), *read_in_setup], named)
    groups: dict[Names, list[Step]] = defaultdict(list)
    for step in steps:
        groups[sources[step.output]].append(step)
        read += [node for node in step.reads() if sources[node] != sources[step.output]]
    kept = {numbers[node] for node in read if node.op is Op.PARAMETER or node.op not in LEAVES}

    leaves = (node for node in (*read, *read_in_setup) if node.op is Op.PARAMETER)
    values = {numbers[node]: node.attrs.value for node in leaves}
    stages, targets = [], _setup_targets(list(plans))
    for names in sorted(groups, key=len):
        outputs = dict.fromkeys(step.output for step in groups[names])
        results = tuple(node for node in outputs if numbers[node] in kept)
        program = Program(tuple(groups[names]), results)
        routines = [
            routine_of(program, [], numbers, target, untuned).built()
            for target in (targets if names else [host()])
        ]
        stages.append(Stage(names, tuple(routines), tuple(numbers[node] for node in results)))
        values.update(stages[-1].run(values))
    return Weights(
        {name: Parameter(n.dtype, value_of(n).extents, numbers[n]) for name, n in named.items()},
        tuple(stage for stage in stages if stage.parameters),
        {number: values[number] for number in sorted(kept)},
    )


def _merged(setups: Iterable[Program]) -> list[Step]:
    """Nodes are interned, so what targets have in common is computed and stored once."""
    steps: list[Step] = []
    for setup in setups:
        done = {step.output for step in steps}
        steps += [step for step in setup.kernel_steps() if step.output not in done]
    return steps


def _sources(roots: Sequence[Node], named: Mapping[str, Node]) -> dict[Node, Names]:
    """The parameters under each node. They include its guards', so those run in no later stage."""
    name_of = {node.attrs: name for name, node in named.items()}
    sources: dict[Node, Names] = {}
    for node in ordered(roots):
        own = [name_of[node.attrs]] if node.op is Op.PARAMETER and node.attrs in name_of else []
        sources[node] = frozenset(own).union(*map(sources.__getitem__, node.dependencies()))
    return sources


def _setup_targets(targets: Sequence[Target]) -> list[Target]:
    """One that runs wherever any of `targets` does, which come best first, and one that runs here.

    Every machine computes the values of all targets, so that it can save the whole module again.
    """
    in_order = sorted(targets, key=lambda target: target.is_cuda)
    names = {target.triple: target.host.unextended.name for target in in_order}
    weakest = list(map(resolve, names.values()))
    return weakest if any(target.runs_here for target in weakest) else [*weakest, host()]
