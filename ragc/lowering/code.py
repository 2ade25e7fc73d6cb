"""Builds the body of a TIR function, statement by statement."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import tvm
from tvm import tirx as T

from ragc import dtypes
from ragc.lowering.values import (
    Buffer,
    Statement,
    Value,
    constant,
    element_type,
    integer,
    like,
    static_value,
    type_of,
    width_of,
)

# Addresses are checked by guards, not by the bounds of a view.
_UNBOUNDED = 2**60
CACHE_LINE = 64


def stored_type(dtype: str) -> str:
    return "uint8" if dtype == "bool" else dtype


def unbounded(dtype: str, name: str) -> Buffer:
    """TVM would assume 64-byte alignment, which arrays lack."""
    shape, alignment = (integer(_UNBOUNDED),), dtypes.size_of(dtype)
    return T.decl_buffer(shape, dtype, name, data_alignment=alignment, layout=None)


def read(buffer: Buffer, index: Value | int) -> Value:
    return T.BufferLoad(buffer, [integer(index)])


def address_in(buffer: Buffer, index: Value | int = 0) -> Value:
    return T.reinterpret("int64", T.address_of(read(buffer, index)))


class Code:
    # Whether common float32 functions are polynomials, and not calls.
    approximates = True

    def __init__(self) -> None:
        self._statements: list[Statement] = []
        self._settled: set[Value] = set()
        # Values that were computed in this block or one around it, under their users' keys.
        self.known: ChainMap[Hashable, Value] = ChainMap()
        # LLVM source that the function needs, by name.
        self.llvm_functions: dict[str, str] = {}
        # The processor's instruction for words of narrow numbers, if a rule offers it.
        self.dot: str | None = None

    def function(self, parameters: Sequence[Value]) -> T.PrimFunc:
        self.leave()
        body = self._sequence()
        if self.llvm_functions:
            source = tvm.ir.StringImm("\n".join(self.llvm_functions.values()))
            body = T.AttrStmt(0, "pragma_import_llvm", source, body)
        return T.PrimFunc(list(parameters), body, ret_type=tvm.ir.PrimType("int32"))

    def _sequence(self) -> Statement:
        if len(self._statements) > 1:
            return T.SeqStmt(self._statements)
        return self._statements[0] if self._statements else T.Evaluate(0)

    def emit(self, statement: Statement) -> None:
        self._statements.append(statement)

    def run(self, call: Value) -> None:
        self.emit(T.Evaluate(call))

    def call(self, function: tvm.ir.GlobalVar, *arguments: Value) -> Value:
        """Calls another function of the module."""
        return self.let(tvm.ir.Call(function, list(arguments), ret_ty="int32"))

    def leave(self) -> None:
        self.emit(T.Return(T.IntImm("int32", 0)))

    def let(self, value: Value, name: str = "v") -> Value:
        """Computes `value` here, once.

        It goes through a cell, which LLVM turns into a register. TVM analyses each `Bind` as
        integer arithmetic, which is slow, and fails on floats and on vectors of bool.
        """
        if isinstance(value, T.Var | T.IntImm | T.FloatImm) or value in self._settled:
            return value
        result = self.variable(value, name).current
        self._settled.add(result)
        return result

    def write(self, buffer: Buffer, index: Value | int, value: Value | int) -> None:
        self.emit(T.BufferStore(buffer, integer(value), [integer(index)]))

    def prefetch(self, buffer: Buffer, index: Value, level: int = 1) -> None:
        """Asks for an element's line in the cache of that level. Any index is harmless."""
        for_reading, locality, is_data = (T.IntImm("int32", flag) for flag in (0, 4 - level, 1))
        line = T.address_of(read(buffer, index))
        self.run(T.call_llvm_intrin("void", "llvm.prefetch", line, for_reading, locality, is_data))

    def view(self, address: Value, dtype: str, name: str) -> Buffer:
        """The memory at `address`."""
        dtype = stored_type(dtype)
        buffer = unbounded(dtype, name)
        pointer = T.Var(name, tvm.ir.PointerType(tvm.ir.PrimType(dtype), "global"))
        self.emit(T.Bind(pointer, T.reinterpret(pointer.ty, address)))
        self.emit(T.DeclBuffer(buffer, data=pointer))
        return buffer

    def local(self, count: int, dtype: str, name: str) -> Buffer:
        """An array on the stack. Without the annotation, TVM moves a large one to the heap."""
        buffer = T.decl_buffer((count,), dtype, name, data_alignment=CACHE_LINE, layout=None)
        self.emit(T.AllocBuffer(buffer, annotations={"disable_lower_builtin": T.const(True)}))
        return buffer

    def variable(self, initial: Value | int, name: str) -> Variable:
        return Variable(self, integer(initial), name)

    @contextmanager
    def block(self, wrap: Callable[[Statement], Statement]) -> Iterator[None]:
        outer, self._statements = self._statements, []
        self.known = self.known.new_child()
        yield
        body, self._statements = self._sequence(), outer
        self.known = self.known.parents
        self.emit(wrap(body))

    @contextmanager
    def loop(self, begin: Value | int, end: Value | int, name: str = "i") -> Iterator[Value]:
        begin = self.let(integer(begin))
        count = self.let(integer(end) - begin)
        step = T.Var(name, "int64")
        with self.block(lambda body: T.For(step, integer(0), count, T.ForKind.SERIAL, body)):
            yield step if static_value(begin) == 0 else self.let(begin + step, name)

    def when(self, condition: Value) -> AbstractContextManager[None]:
        return self.block(lambda body: T.IfThenElse(condition, body, None))

    def repeat_while(self, condition: Value) -> AbstractContextManager[None]:
        return self.block(lambda body: T.While(condition, body))


class Variable:
    """A scalar or a vector that changes, and that LLVM keeps in a register."""

    def __init__(self, code: Code, initial: Value, name: str) -> None:
        self._code = code
        # TVM stores a vector of bool as bits and loads it as bytes.
        self._is_bool = element_type(initial) == "bool"
        self._cell = code.local(1, type_of(initial).replace("bool", "int32"), name)
        self.set(initial)

    @property
    def current(self) -> Value:
        """The value at the place where the expression is used."""
        value = read(self._cell, 0)
        return T.NE(value, like(value, 0)) if self._is_bool else value

    def get(self) -> Value:
        return self._code.let(self.current)

    def set(self, value: Value | int) -> None:
        if self._is_bool:
            value = T.Select(value, *(constant(bit, "int32", width_of(value)) for bit in (1, 0)))
        self._code.write(self._cell, 0, value)
