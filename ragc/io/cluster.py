"""Runs the batches of a file as tasks on a Ray cluster. Only this process reads and writes."""

from __future__ import annotations

import math
import os
import signal
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

from ragc.api.array import RaggedNDArray
from ragc.errors import ModelError, RagcError
from ragc.extras import import_extra
from ragc.io.workers import Call, Outputs, Workers
from ragc.runtime.container import aligned
from ragc.runtime.cuda.abi import TARGET as CUDA
from ragc.runtime.loading import contents_of
from ragc.runtime.module import Module, executable_of, file_bytes, module_of
from ragc.runtime.routine import obstacle

# By default Ray tries an address twenty times, for over ten minutes.
_CONNECTING = {"RAY_gcs_server_port_wait_time_s": "1", "RAY_py_gcs_connect_timeout_s": "10"}
# Tasks under way for each processor, so that one slow batch does not leave the others idle.
_TASKS_AHEAD = 4
# How often a task starts again because its worker died.
_RETRIES = 3
_SECONDS_BETWEEN_COUNTS = 2.0
# Long enough for an autoscaler to bring up a machine.
_SECONDS_WITHOUT_WORKERS = 600.0


class ClusterError(RagcError, RuntimeError):
    """A Ray cluster cannot be reached, or cannot finish a batch."""


@contextmanager
def open_workers(address: str | None) -> Iterator[Workers]:
    """Those of the Ray cluster at that address, or without one this process."""
    if address is None:
        yield Workers()
        return
    # Ray would start a cluster of its own for `local`.
    if address != "auto" and ":" not in address:
        raise ClusterError(
            f"{address!r} is not the address of a Ray cluster: use HOST:PORT or auto"
        )
    # Ray reads these as it is imported.
    for name, value in _CONNECTING.items():
        os.environ.setdefault(name, value)
    ray = import_extra("ray", "ray")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level="ERROR", log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
        raise ClusterError(f"cannot join a Ray cluster at {address}: {error}") from error
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)
    try:
        yield _Cluster(ray, address)
    except ray.exceptions.RayError as error:
        # That of a task holds its whole traceback.
        cause = getattr(error, "cause", error)
        raise ClusterError(f"the Ray cluster at {address} failed: {cause}") from error
    finally:
        ray.shutdown()


class _Cluster(Workers):
    def __init__(self, ray: Any, address: str) -> None:
        self._ray, self._address = ray, address

    def map(
        self, module: Module, calls: Iterable[Call], must_drain: Callable[[], bool] = lambda: False
    ) -> Iterator[Outputs]:
        on_gpu = module.target == CUDA
        capacity = _Capacity(self._ray, self._address, "GPU" if on_gpu else "CPU")
        # Without `max_calls`, Ray starts a new process for each task that has a GPU.
        options = {"num_cpus": 1, "num_gpus": int(on_gpu), "max_calls": 0, "max_retries": _RETRIES}
        task = self._ray.remote(**options)(_run)
        # Ray copies an array to each machine once, and its workers map it.
        file = self._ray.put(np.frombuffer(file_bytes(module), np.uint8))
        key = file.hex()
        # Ray keeps a result for as long as its reference lives.
        pending: deque[tuple[Any, Future[Any]]] = deque()

        def oldest() -> Outputs:
            _, future = pending.popleft()
            while not wait([future], _SECONDS_BETWEEN_COUNTS).done:
                capacity.count()
            outputs: Outputs | RagcError | MemoryError = future.result()
            if isinstance(outputs, Exception):
                raise outputs
            return outputs

        for call in _then_error(calls):
            if isinstance(call, RagcError):
                # An error in an earlier row comes first, as it does in one process.
                while pending:
                    yield oldest()
                raise call
            result = task.remote(key, file, call)
            pending.append((result, result.future()))
            while pending and (len(pending) >= _TASKS_AHEAD * capacity.count() or must_drain()):
                yield oldest()
        while pending:
            yield oldest()


def _then_error(calls: Iterable[Call]) -> Iterator[Call | RagcError]:
    try:
        yield from calls
    except RagcError as error:
        yield error


class _Capacity:
    """Follows the cluster's processors or cards. Ray would wait for ever for the first."""

    def __init__(self, ray: Any, address: str, resource: str) -> None:
        self._ray, self._resource = ray, resource
        self._lacking = f"the Ray cluster at {address} has no {resource}"
        self._count, self._counted = 1, -math.inf
        self._deadline = math.inf

    def count(self) -> int:
        if (now := time.monotonic()) >= self._counted + _SECONDS_BETWEEN_COUNTS:
            self._count = int(self._ray.cluster_resources().get(self._resource, 0))
            self._counted = now
            if self._count:
                self._deadline = math.inf
            elif self._deadline == math.inf:
                self._deadline = now + _SECONDS_WITHOUT_WORKERS
                warnings.warn(f"{self._lacking}; waiting for one", RuntimeWarning, stacklevel=1)
            elif now >= self._deadline:
                raise ClusterError(f"{self._lacking}, after {_SECONDS_WITHOUT_WORKERS:g} seconds")
        return self._count


# In a worker, the module of the job that it serves.
_modules: dict[str, Module] = {}


def _run(key: str, file: np.ndarray, call: Call) -> Outputs | RagcError | MemoryError:
    """Ray would wrap an error that was raised."""
    try:
        if key not in _modules:
            _modules.clear()
            _modules[key] = _opened(file)
        return call(_modules[key])
    except (RagcError, MemoryError) as error:
        return error


def _opened(file: np.ndarray) -> Module:
    # Ray aligns its arrays as kernels need, but does not promise to.
    data = aligned(file.tobytes()) if file.ctypes.data % 64 else file.data
    module = module_of(contents_of(data, "the module"), RaggedNDArray)
    if cause := obstacle(executable_of(module)):
        raise ModelError(
            f"a worker on {os.uname().nodename} cannot run the model: {cause}; "
            "compile a module file with a --target for each kind of worker"
        )
    return module
