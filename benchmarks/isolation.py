"""Calls a function in a new process, so that no thread pool or allocation outlives its turn."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import ROOT

Result = TypeVar("Result")

# These would hold a peer's BLAS to kernels for another processor.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def run_isolated(
    function: Callable[..., Result],
    *arguments: Any,
    python: str = sys.executable,
    cold: bool = False,
) -> Result:
    """A `cold` process finds nothing in ragc's cache, so that its memory includes compiling."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment["PYTHONPATH"] = str(ROOT)
    if cold:
        environment["RAGC_CACHE_MAX_MB"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "call.pickle")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        command = [python, "-m", __name__, str(exchange)]
        child = subprocess.run(command, env=environment, capture_output=True, text=True)
        if child.returncode:
            sys.exit(f"{child.stderr}{function.__name__} ended with status {child.returncode}")
        result: Result = pickle.loads(exchange.read_bytes())
        return result


def require_no_pytorch() -> None:
    """For the end of ragc's turn, whose memory PyTorch would add to."""
    if "torch" in sys.modules:
        sys.exit("TVM has imported PyTorch: measure ragc in an environment without it")


def _serve(exchange: Path) -> None:
    function, arguments = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
