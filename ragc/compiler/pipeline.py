"""The passes in their order: from a traced graph to an executable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from ragc.compiler.folding import fold
from ragc.compiler.linking import Numbers, routine_of
from ragc.compiler.records import recorded
from ragc.compiler.schedules import Chooser
from ragc.compiler.targets import Target, resolve
from ragc.ir.calls import inline_calls
from ragc.ir.node import Node, Op
from ragc.ir.variables import check_no_variable_escapes
from ragc.ir.verifier import verify
from ragc.kernels.processor import panel_width
from ragc.kernels.program import Program
from ragc.runtime.buckets import BUCKETS
from ragc.runtime.executable import Executable, bound
from ragc.runtime.routine import Routine
from ragc.runtime.weights import Weights
from ragc.transforms.donation import paired
from ragc.transforms.flat_sums import flatten_sums
from ragc.transforms.fusion.programs import Fused, apart, buffers_of, fuse
from ragc.transforms.in_place import onto_dead_bases, onto_donated
from ragc.transforms.layouts import keep_layouts
from ragc.transforms.loops import advance_together
from ragc.transforms.masks import settle_masks
from ragc.transforms.merge_dims import merge_dims
from ragc.transforms.narrowing import narrow_products
from ragc.transforms.overwriting import onto_dead_operands
from ragc.transforms.pack import pack_weights
from ragc.transforms.placement import place
from ragc.transforms.precision import round_products
from ragc.transforms.shared_products import mark_shared_products
from ragc.transforms.shorthands import spell_out
from ragc.transforms.simplify import simplify
from ragc.transforms.survey import bucket_number


def build(
    leaves: Sequence[Node],
    results: Sequence[Node],
    target: str | Target | None = None,
    choose: Chooser | None = None,
    extents: int = 0,
    donated: Sequence[Node] = (),
) -> Executable:
    """Compiles `results` into a function of `leaves`, which are inputs and dimensions.

    The last results, as many as `extents` says, are the sizes and lengths of the others.
    A result may be written over one of the inputs in `donated`, and then has that input's cell.
    """
    targets = [resolve(target)]
    (routine,), weights, _ = assemble(leaves, results, targets, {}, choose, extents, donated)
    return bound(routine, weights.values)


def assemble(
    leaves: Sequence[Node],
    results: Sequence[Node],
    targets: Sequence[Target],
    named: Mapping[str, Node],
    choose: Chooser | None = None,
    extents: int = 0,
    donated: Sequence[Node] = (),
) -> tuple[list[Routine], Weights, list[Program]]:
    """That function for each target, its arrays, of which `named` can change, and its program."""
    choose = choose or recorded
    plans, numbers = (
        {target: plan(results, target, extents, donated) for target in targets},
        Numbers(),
    )
    weights = fold(plans, named, numbers)
    runs = {
        target: bucketed(onto_donated(run, target.is_cuda), leaves, target, choose)
        for target, (_, run) in plans.items()
    }
    routines = [routine_of(run, leaves, numbers, target, choose) for target, run in runs.items()]
    return routines, weights, list(runs.values())


def bucketed(program: Program, leaves: Sequence[Node], target: Target, choose: Chooser) -> Program:
    """The program with a survey first, unless all buckets choose alike."""
    choices = (
        {choose(kernel, target, bucket) for bucket in BUCKETS} for kernel in program.kernels()
    )
    if all(len(each) == 1 for each in choices):
        return program
    return program.after(place(survey(leaves), (), 1) if target.is_cuda else survey(leaves))


def survey(leaves: Sequence[Node]) -> Program:
    """A program whose one result is the number of a call's bucket."""
    return fuse([], [bucket_number([leaf for leaf in leaves if leaf.op is Op.DIM])]).run


def plan(
    results: Sequence[Node], target: Target, extents: int = 0, donated: Sequence[Node] = ()
) -> Fused:
    """The kernels that compute `results`. None of them writes over an input yet."""
    check_no_variable_escapes(results)
    guards, results = merge_dims(spell_out(inline_calls(results)))
    results = simplify(keep_layouts(settle_masks(advance_together(results))))
    results = round_products(flatten_sums(results), target.precision)
    results = narrow_products(results, target.precision, target.dot)
    if not target.is_cuda:
        results = pack_weights(results, partial(panel_width, target.processor))
    verify([*guards, *results])
    outputs = len(results) - extents
    results = [*apart(results[:outputs]), *results[outputs:]]
    buffers = buffers_of(results)
    updates = [node for node in buffers[:outputs] if node not in buffers[outputs:]]
    donations = paired(updates, {leaf.attrs for leaf in donated})
    setup, run = fuse(guards, results, donations)
    if target.is_cuda:
        setup, run = mark_shared_products(setup), place(mark_shared_products(run), guards, extents)
    run = onto_dead_bases(run)._replace(donations=tuple(donations.items()))
    return Fused(setup, onto_dead_operands(run))
