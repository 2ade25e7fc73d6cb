"""A tile of sums stays in registers while its terms are added."""

import re

import pytest

import ragc as rc
from backends import assembly_of, blocks_of


@pytest.mark.parametrize("depth", [1024, rc.Dim("depth")])
def test_a_long_sum_keeps_its_tile_off_the_stack(depth):
    x, slopes = rc.input("x", [depth, 128]), rc.input("slopes", [depth, 64])
    (assembly,) = assembly_of(x.T @ slopes, "x86-64-v3")
    loops = [block for block in blocks_of(assembly) if "vfmadd" in block]
    assert loops
    assert not [loop for loop in loops if re.search(r"%ymm\d+, \d*\(%rsp\)", loop)]
