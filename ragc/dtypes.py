"""The element types that ragc stores and computes with, by their NumPy names."""

from __future__ import annotations

from typing import Any

import numpy as np

from ragc.errors import DTypeError, RangeError

Scalar = bool | int | float

FLOATS = ("float16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
ALL = ("bool", *INTEGERS, *FLOATS)

_NAMES: dict[Any, str] = {np.dtype(name): name for name in ALL}


def name_of(dtype: Any) -> str:
    """The name of anything that NumPy takes as a dtype, if ragc supports it."""
    try:
        return _NAMES.get(dtype) or _NAMES[np.dtype(dtype).newbyteorder("=")]
    except (TypeError, KeyError):
        raise DTypeError(f"dtype {dtype} is not supported; use one of {', '.join(ALL)}") from None


def size_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def lowest(dtype: str) -> Scalar:
    if dtype in FLOATS:
        return float("-inf")
    return False if dtype == "bool" else int(np.iinfo(dtype).min)


def highest(dtype: str) -> Scalar:
    if dtype in FLOATS:
        return float("inf")
    return True if dtype == "bool" else int(np.iinfo(dtype).max)


def to_bits(value: Scalar, dtype: str) -> bytes:
    """A scalar as a dictionary key: unlike `==`, bits tell 0.0 from -0.0 and match NaN."""
    with np.errstate(over="ignore"):
        return np.array(value, dtype).tobytes()


def from_bits(bits: bytes, dtype: str) -> Scalar:
    value: Scalar = np.frombuffer(bits, dtype)[0].item()
    return value


def promote(*names: str) -> str:
    """NumPy's common dtype, but that an integer which meets a float takes that float's dtype."""
    floats = [name for name in names if name in FLOATS]
    return name_of(np.result_type(*(floats or names)))


def working_dtype(dtype: str) -> str:
    """float16 is for storage only."""
    return "float32" if dtype == "float16" else dtype


def of_scalar(value: Scalar) -> str:
    """The dtype that holds a Python scalar without loss."""
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, float):
        return "float64"
    check_fits(value, "int64")
    return "int64"


def check_fits(value: Scalar, dtype: str) -> None:
    if dtype in INTEGERS and not lowest(dtype) <= value <= highest(dtype):
        raise RangeError(f"{value} does not fit {dtype}")


def kind(dtype: str) -> int:
    """Orders bool, integers and floats. A Python scalar converts to its own kind or a later one."""
    return 2 if dtype in FLOATS else int(dtype != "bool")
