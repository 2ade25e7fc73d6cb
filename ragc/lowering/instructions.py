"""What TIR cannot express: LLVM instructions as tiny functions that it inlines, and libm."""

from __future__ import annotations

from tvm import tirx as T

from ragc import dtypes
from ragc.lowering.code import Code
from ragc.lowering.values import Value, element_type, integer, joined, lanes_of, type_of, width_of

_POINTER = "%p = inttoptr i64 %a to ptr"


def wrapping(code: Code, opcode: str, left: Value, right: Value) -> Value:
    """Integer `add`, `sub` or `mul`. TIR's own tell LLVM that they never overflow."""
    scalar, width = f"i{8 * dtypes.size_of(element_type(left))}", width_of(left)
    kind = scalar if width == 1 else f"<{width} x {scalar}>"
    name = f"ragc_{opcode}_{width}{scalar}"
    define(code, kind, name, f"{kind} %a, {kind} %b", f"%result = {opcode} {kind} %a, %b")
    return T.call_pure_extern(type_of(left), name, left, right)


def libm(name: str, *operands: Value) -> Value:
    """A function of the C library, called lane by lane."""
    dtype = element_type(operands[0])
    symbol = name + "f" * (dtype == "float32")
    return joined(
        [
            T.call_pure_extern(dtype, symbol, *(lanes_of(o, [lane]) for o in operands))
            for lane in range(width_of(operands[0]))
        ]
    )


def any_lane(condition: Value) -> Value:
    if width_of(condition) == 1:
        return condition
    return T.call_llvm_pure_intrin("bool", "llvm.vector.reduce.or", condition)


def atomic(
    code: Code, operation: str, address: Value, operand: Value | int, order: str = "seq_cst"
) -> Value:
    """Changes an int64 by one of LLVM's `atomicrmw` operations, and gives the value that it had."""
    name, change = f"ragc_{operation}_{order}", f"atomicrmw {operation} ptr %p, i64 %b {order}"
    define(code, "i64", name, "i64 %a, i64 %b", _POINTER, f"%result = {change}")
    return T.call_extern("int64", name, address, integer(operand))


def load_atomic(code: Code, address: Value) -> Value:
    load = "%result = load atomic i64, ptr %p seq_cst, align 8"
    define(code, "i64", "ragc_load", "i64 %a", _POINTER, load)
    return T.call_extern("int64", "ragc_load", address)


def replace_if_equal(code: Code, address: Value, expected: Value, new: Value) -> Value:
    """Atomically. It gives the value that the int64 had."""
    exchange = "%pair = cmpxchg ptr %p, i64 %b, i64 %c seq_cst seq_cst"
    steps = _POINTER, exchange, "%result = extractvalue {i64, i1} %pair, 0"
    define(code, "i64", "ragc_replace", "i64 %a, i64 %b, i64 %c", *steps)
    return T.call_extern("int64", "ragc_replace", address, expected, new)


def address_of(code: Code, symbol: str) -> Value:
    """That of a function of the same module."""
    code.llvm_functions[symbol] = f"declare i32 @{symbol}(...)"
    define(code, "i64", f"{symbol}_address", "", f"%result = ptrtoint ptr @{symbol} to i64")
    return T.call_pure_extern("int64", f"{symbol}_address")


def call_at(code: Code, address: Value, *arguments: Value) -> None:
    """Calls the function at `address` with int64 arguments."""
    name = f"ragc_call_with_{len(arguments)}"
    listed = ", ".join(f"i64 %b{number}" for number in range(len(arguments)))
    define(code, "i32", name, f"i64 %a, {listed}", _POINTER, f"%result = call i32 %p({listed})")
    code.run(T.call_extern("int32", name, address, *arguments))


def define(code: Code, kind: str, name: str, parameters: str, *steps: str) -> None:
    """A function of LLVM's, whose steps compute `%result`."""
    head = f"define linkonce_odr {kind} @{name}({parameters}) alwaysinline {{"
    code.llvm_functions[name] = "\n".join([head, *steps, f"ret {kind} %result", "}"])
