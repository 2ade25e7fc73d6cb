"""The most that all cores together compute and read, by the loops of `ragc inspect`."""

from benchmarks.machine import cores
from ragc.inspection import peaks


def fma_peak() -> float:
    return peaks.fma_peak(cores(), tries=10)


def memory_peak() -> float:
    return peaks.memory_peak(cores(), tries=5)


if __name__ == "__main__":
    print(f"{fma_peak() / 1e9:.0f} GFLOP/s in float32, {memory_peak() / 1e9:.0f} GB/s from memory")
