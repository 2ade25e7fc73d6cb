"""A kernel on several threads. Each runs the same worker, which claims tasks until none is left."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import tvm
from tvm import tirx as T

from ragc import dtypes
from ragc.kernels.expr import Expr
from ragc.kernels.kernel import Kernel
from ragc.lowering.arithmetic import multiply_sizes
from ragc.lowering.code import CACHE_LINE, Code, address_in, read, stored_type
from ragc.lowering.function import Functions, KernelFunction
from ragc.lowering.values import Buffer, Value, integer, static_value, steps_over
from ragc.runtime.abi import Context, Status

_MAX_STACK_BUFFER = 2**15
_HEAP_STEP = 2**12
_TASKS_PER_THREAD = 8

# TIR has no atomic operation for the CPU.
_CLAIM = """
define linkonce_odr i64 @ragc_claim(i64 %address) alwaysinline {
  %counter = inttoptr i64 %address to ptr
  %task = atomicrmw add ptr %counter, i64 1 monotonic
  ret i64 %task
}
"""


class Worker(KernelFunction):
    def __init__(self, kernel: Kernel, lanes: int, temporaries: int) -> None:
        super().__init__(kernel, lanes)
        self.kernel = kernel
        self.output = self.code.view(self.first_argument, kernel.dtype, "output")
        self.task_count = T.Var("tasks", "int64")
        self.parameters.append(self.task_count)
        # An address and a size for each temporary buffer that may need the heap.
        self._heap = [
            (self.code.variable(0, "heap"), self.code.variable(0, "capacity"))
            for _ in range(temporaries)
        ]
        self._unused_heap = iter(self._heap)

    def leave(self) -> None:
        for address, _ in self._heap:
            _free(self.code, address.current)
        super().leave()

    @contextmanager
    def tasks(self) -> Iterator[Value]:
        """A loop over the tasks that this thread gets to first."""
        claim = T.call_extern("int64", "ragc_claim", address_in(self.context, Context.NEXT_TASK))
        task = self.code.variable(claim, "task")
        with self.code.repeat_while(task.current < self.task_count):
            yield task.get()
            task.set(claim)

    def temporary(self, elements: Value, dtype: str, name: str) -> Buffer:
        """A buffer of this thread's own. It keeps its contents until this line is reached again."""
        code, item = self.code, dtypes.size_of(dtype)
        count = static_value(elements)
        if count is not None and count * item <= _MAX_STACK_BUFFER:
            return code.local(max(count, 1), stored_type(dtype), name)
        address, capacity = next(self._unused_heap)
        size = code.let(multiply_sizes(elements, integer(item)))
        with code.when(size >= capacity.current):
            _free(code, address.current)
            capacity.set(steps_over(size + 1, _HEAP_STEP) * _HEAP_STEP)
            address.set(
                T.call_extern("int64", "aligned_alloc", integer(CACHE_LINE), capacity.current)
            )
            with code.when(T.EQ(address.current, integer(0))):
                self.fail(Status.OUT_OF_MEMORY, size)
        return code.view(address.current, dtype, name)

    def functions(self, repays_threads: Expr) -> Functions:
        """The worker and its launcher, which uses one thread unless `repays_threads` holds."""
        name = tvm.ir.GlobalVar("worker")
        worker = self.function()
        worker = worker.with_body(
            T.AttrStmt(0, "pragma_import_llvm", tvm.ir.StringImm(_CLAIM), worker.body)
        )
        launcher = KernelFunction(self.kernel)
        code = launcher.code

        def work(task_count: Value) -> None:
            code.run(tvm.ir.Call(name, [*launcher.parameters, task_count], ret_ty="int32"))

        code.write(launcher.context, Context.NEXT_TASK, 0)
        threads = code.let(read(launcher.context, Context.THREADS), "threads")
        with code.when(T.And(threads > 1, launcher.evaluator.value(repays_threads, {}))):
            with code.loop(0, threads, "thread", parallel=True):
                work(threads * _TASKS_PER_THREAD)
            code.leave()
        work(integer(1))
        return Functions(launcher.function(), {name: worker})


def _free(code: Code, address: Value) -> None:
    code.run(T.call_extern("void", "free", address))
