"""Argument types that the benchmarks' command lines share."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
