"""Adds the dot product of two words of narrow numbers to a total, in each lane."""

from __future__ import annotations

from typing import NamedTuple

from tvm import tirx as T

from ragc.kernels.expr import Expr
from ragc.kernels.processor import DOT_INSTRUCTIONS
from ragc.kernels.rewriting import applies
from ragc.lowering.code import Code
from ragc.lowering.instructions import define, wrapping
from ragc.lowering.values import Value, bits_as, fma, like, type_of, width_of


class _Intrinsic(NamedTuple):
    """LLVM's name for an instruction, and the type of the narrow numbers and their count."""

    name: str
    element: str
    per_word: int


# By instruction and lanes.
_INTRINSICS = {
    ("vpmaddubsw", 8): _Intrinsic("x86.avx2.pmadd.ub.sw", "i8", 4),
    ("vpmaddubsw", 16): _Intrinsic("x86.avx512.pmaddubs.w.512", "i8", 4),
    ("vpdpbusd", 16): _Intrinsic("x86.avx512.vpdpbusd.512", "i8", 4),
    ("vdpbf16ps", 16): _Intrinsic("x86.avx512bf16.dpbf16ps.512", "bfloat", 2),
    ("sdot", 4): _Intrinsic("aarch64.neon.sdot.v4i32.v16i8", "i8", 4),
}
_ADDS_PAIRS = {8: "x86.avx2.pmadd.wd", 16: "x86.avx512.pmaddw.d.512"}


def plus_dot(code: Code, function: str, total: Value, left: Value, right: Value) -> Value:
    """`function` is one of `ir.functions.DOTS`."""
    instruction = code.dot or ""
    intrinsic = _INTRINSICS.get((instruction, width_of(total)))
    if intrinsic and DOT_INSTRUCTIONS[instruction] == function:
        return _by_instruction(code, intrinsic, total, left, right)
    if function == "dot_bfloats":
        for shift in 0, 16:
            total = fma(_bfloat(left, shift), _bfloat(right, shift), total)
        return total
    for shift in 0, 8, 16, 24:
        factors = _byte(left, shift, function == "dot_signed_bytes"), _byte(right, shift, True)
        total = wrapping(code, "add", total, T.Mul(*factors))
    return total


def spare_registers(code: Code, term: Expr) -> int:
    """Those that adding a term takes besides its factors: a partial sum, and a vector of ones."""
    return 2 if code.dot == "vpmaddubsw" and applies(term, "dot_mixed_bytes") else 0


def _bfloat(word: Value, shift: int) -> Value:
    bits = bits_as(word, "uint32")
    high = T.bitwise_and(T.shift_left(bits, like(bits, shift)), like(bits, 0xFFFF0000))
    return bits_as(high, "float32")


def _byte(word: Value, shift: int, is_signed: bool) -> Value:
    bits = bits_as(word, "uint32")
    high = bits_as(T.shift_left(bits, like(bits, shift)), "int32" if is_signed else "uint32")
    return bits_as(T.shift_right(high, like(high, 24)), "int32")


def _by_instruction(code: Code, intrinsic: _Intrinsic, total: Value, *words: Value) -> Value:
    """Written in LLVM's own language, since TVM would widen bfloat16 before LLVM saw it."""
    lanes = width_of(total)
    wide = f"<{lanes} x {'float' if intrinsic.element == 'bfloat' else 'i32'}>"
    narrow = f"<{lanes * intrinsic.per_word} x {intrinsic.element}>"
    factors = f"{narrow} %left", f"{narrow} %right"
    steps = [f"%left = bitcast {wide} %a to {narrow}", f"%right = bitcast {wide} %b to {narrow}"]

    def call(kind: str, name: str, *operands: str) -> str:
        types = ", ".join(operand.rpartition(">")[0] + ">" for operand in operands)
        code.llvm_functions[name] = f"declare {kind} @llvm.{name}({types})"
        return f"call {kind} @llvm.{name}({', '.join(operands)})"

    if code.dot == "vpmaddubsw":
        halves = f"<{2 * lanes} x i16>"
        ones = f"{halves} splat (i16 1)"
        steps += [
            f"%pairs = {call(halves, intrinsic.name, *factors)}",
            f"%dots = {call(wide, _ADDS_PAIRS[lanes], f'{halves} %pairs', ones)}",
            f"%result = add {wide} %total, %dots",
        ]
    else:
        steps.append(f"%result = {call(wide, intrinsic.name, f'{wide} %total', *factors)}")
    name = f"ragc_{code.dot}"
    define(code, wide, name, f"{wide} %total, {wide} %a, {wide} %b", *steps)
    return T.call_pure_extern(type_of(total), name, total, *words)
