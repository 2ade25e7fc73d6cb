import numpy as np
import pytest

import ragc as rc
from ragc.compiler.pipeline import build
from ragc.errors import Site, at_site
from ragc.ir import layout
from ragc.ir import primitives as prim
from ragc.ir.calls import call, inline_calls
from ragc.ir.node import Axis, Body, Op, Symbol, Type, make
from ragc.ir.primitives import MapAttrs, Operand
from ragc.ir.traversal import ordered, rewrite
from ragc.ir.verifier import MalformedGraphError, verify

BATCH = prim.dim(Symbol("batch"))
TOKENS = prim.dim(Symbol("tokens"), (Axis(BATCH),))
ROWS = (Axis(BATCH), Axis(TOKENS, (0,)))
X = prim.input_(Symbol("x"), "float32", ROWS)


def test_equal_nodes_are_one_object_whatever_their_site():
    with at_site(Site("exp", "a.py", 1)):
        first = prim.map_("exp", [prim.whole(X)], ROWS)
    with at_site(Site("exp", "b.py", 2)):
        assert prim.map_("exp", [prim.whole(X)], ROWS) is first
    assert first.site.location == "a.py:1"


def test_constants_are_told_apart_by_their_bits():
    assert prim.const(0.0, "float32") is not prim.const(-0.0, "float32")
    assert prim.const(float("nan"), "float32") is prim.const(float("nan"), "float32")


def test_sizes_have_a_normal_form():
    assert prim.scalar("add", 1, BATCH) is prim.scalar("add", BATCH, 1)
    assert prim.scalar("multiply", BATCH, 1) is BATCH
    assert prim.scalar("multiply_sizes", 2**40, 2**40).literal == 2**61


def test_a_gather_puts_its_index_into_dependent_extents():
    index = prim.input_(Symbol("index"), "int64", (Axis(5),))
    picked = prim.gather(X, index.axes, [prim.whole(index)])
    assert picked.axes[1] == Axis(prim.gather(TOKENS, index.axes, [prim.whole(index)]), (0,))
    verify([picked])


def test_rewriting_reaches_extents():
    (summed,) = rewrite([prim.reduce("add", X, [1])], replace={BATCH: prim.const(3)})
    assert summed.axes == (Axis(3),)
    verify([summed])


def test_inlining_a_call_gives_the_body_on_its_operands():
    batch = prim.dim(Symbol("other"))
    tokens = prim.dim(Symbol("lengths"), (Axis(batch),))
    y = prim.input_(Symbol("y"), "float32", (Axis(batch), Axis(tokens, (0,))))
    results = call(Body((BATCH, TOKENS, X), (prim.reduce("add", X, [1]), X)), [batch, tokens, y])
    verify(results)
    assert inline_calls(results) == [prim.reduce("add", y, [1]), y]


def test_long_chains_are_walked_without_recursion():
    node = X
    for _ in range(5000):
        node = prim.map_("negative", [prim.whole(node)], ROWS)
    assert len(ordered([node])) == 5003
    assert rewrite([node]) == [node]


def test_tables_hold_past_32_bits():
    table = layout.blocks((*ROWS, ROWS[1])).table
    (offsets,) = build([BATCH, TOKENS], [table])([2, np.array([50_000, 50_000])])
    assert offsets.tolist() == [0, 2_500_000_000, 5_000_000_000]


def test_a_reduction_cannot_strand_an_axis():
    with pytest.raises(rc.RagcError, match=r"axis 1 \(tokens\) depend on axis 0 \(batch\)"):
        prim.reduce("add", X, [0])


@pytest.mark.parametrize(
    ("node", "rule"),
    [
        (prim.input_(Symbol("y"), "float32", (Axis(TOKENS, (0,)),)), "earlier axes"),
        (prim.input_(Symbol("y"), "float32", (Axis(3), ROWS[1])), "axes that index it"),
        (prim.map_("exp", [prim.whole(TOKENS)], ROWS[:1]), "exp takes no"),
        (prim.map_("exp", [Operand(X, (0, 1))], (Axis(BATCH), Axis(4))), "mapped to"),
        (make(Op.MAP, (X,), MapAttrs("exp", ((0, 1),)), Type("bool", ROWS)), "gives float32"),
        (prim.reshape(prim.input_(Symbol("y"), "bool", (Axis(3),)), (Axis(4),)), "elements"),
        (call(Body((), (X,)), [])[0], "closed"),
    ],
)
def test_the_verifier_refuses(node, rule):
    with pytest.raises(MalformedGraphError, match=rule):
        verify([node])
