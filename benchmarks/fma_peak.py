"""Measures the float32 FMA peak of all cores together. It needs a C compiler."""

import ctypes
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.machine import cores

_STEPS = 30_000_000
_TRIES = 10


class FmaLoop:
    def __init__(self) -> None:
        source = Path(__file__).with_name("fma_loop.c")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        with tempfile.TemporaryDirectory() as folder:
            library = f"{folder}/fma_loop.so"
            subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
            self._library = ctypes.CDLL(library)
        self._library.run.argtypes = [ctypes.c_long, ctypes.c_float]
        self._library.run.restype = ctypes.c_float
        self.vector_bits: int = 32 * self._library.lanes()

    def peak(self) -> float:
        """FLOP/s in the best of a few tries, since interference can only slow the loop."""
        flops: int = cores() * _STEPS * self._library.flops_per_step()
        return flops / min(self._seconds() for _ in range(_TRIES))

    def _seconds(self) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(cores()) as pool:  # ctypes releases the GIL
            for _ in range(cores()):
                pool.submit(self._library.run, _STEPS, 1.0)
        return time.perf_counter() - start


if __name__ == "__main__":
    loop = FmaLoop()
    print(f"{loop.peak() / 1e9:.0f} GFLOP/s on {cores()} cores, {loop.vector_bits}-bit vectors")
