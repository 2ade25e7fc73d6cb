"""A trainer's file, in the safetensors format.

Its tensors are the arrays of `Layout.names`, and `lengths.<axis>.<parameter>` for each ragged axis.
Its metadata has `ragc.trainer`, the format's version; `record`, which is JSON; and `crc32`, of the
record and then of each tensor in the order of the names.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ragc.atomic import write_atomically
from ragc.errors import FileError, ModelError, file_errors
from ragc.nn.optimisers import Optimiser
from ragc.nn.state import Layout, aligned_copy
from ragc.nn.stepping import Sizes

_FORMAT, _VERSION = "ragc.trainer", "1"
_DTYPES = {"F32", "F64", "I64"}


class Checkpoint(NamedTuple):
    state: Sequence[Any]
    learning_rate: float
    sizes: Sizes


def write(path: Path, checkpoint: Checkpoint, layout: Layout, optimiser: Optimiser) -> None:
    tensors = dict(zip(layout.names, map(np.asarray, checkpoint.state), strict=True))
    tensors |= _lengths(layout)
    own = {"learning_rate": checkpoint.learning_rate, "batch_sizes": checkpoint.sizes}
    record = json.dumps(_description(layout, optimiser) | own)
    metadata = {_FORMAT: _VERSION, "record": record, "crc32": _checksum(record, tensors)}
    with write_atomically(path) as stream:
        stream.write(save(tensors, metadata))


def read(path: Path, state: Sequence[Any], layout: Layout, optimiser: Optimiser) -> Checkpoint:
    """The file must be of the same model as `state`, and of the same optimiser."""
    record, tensors = _contents(path)
    wanted = json.loads(json.dumps(_description(layout, optimiser)))
    if record["optimiser"] != wanted["optimiser"]:
        found, own = (_shown(**each["optimiser"]) for each in (record, wanted))
        raise ModelError(f"{path} is of another optimiser: it has {found}, and this trainer {own}")
    if cause := _difference(record["shapes"], wanted["shapes"]):
        raise ModelError(f"{path} is of another model: {cause}")
    for name, lengths in _lengths(layout).items():
        if not np.array_equal(tensors[name], lengths):
            parameter = name.split(".", 2)[2]
            raise ModelError(f"{path} is of another model: its {parameter!r} has other lengths")
    for name, array in zip(layout.names, state, strict=True):
        found, own = (f"{each.dtype}{list(each.shape)}" for each in (tensors[name], array))
        if found != own:
            raise ModelError(f"{path} is of another model: its {name} is {found}, not {own}")
    arrays = [aligned_copy(tensors.pop(name)) for name in layout.names]
    return Checkpoint(arrays, record["learning_rate"], record["batch_sizes"])


def _contents(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        cause = "it is not a regular file" if path.exists() else "there is no such file"
        raise FileError(f"cannot read {path}: {cause}")
    try:
        with file_errors("read", path), safe_open(path, framework="numpy", backend="pread") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if _FORMAT not in metadata:
                raise ModelError(f"{path} is a safetensors file, but not one that a Trainer saved")
            if (version := metadata[_FORMAT]) != _VERSION:
                raise ModelError(
                    f"{path} has format version {version}, and this ragc reads {_VERSION}; "
                    "upgrade ragc"
                )
            names = [name for name in names if file.get_slice(name).get_dtype() in _DTYPES]
            tensors = {name: file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged, or is no safetensors file: {error}") from error
    record = metadata.get("record", "")
    if metadata.get("crc32") != _checksum(record, tensors):
        raise ModelError(f"{path} is damaged: its checksum does not match")
    return json.loads(record), tensors


def _checksum(record: str, tensors: Mapping[str, np.ndarray]) -> str:
    value = zlib.crc32(record.encode())
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).data, zlib.crc32(name.encode(), value))
    return f"{value:08x}"


def _description(layout: Layout, optimiser: Any) -> dict[str, Any]:
    """In a shape, a ragged axis is the list of the axes that it varies with."""
    settings = {key: value for key, value in asdict(optimiser).items() if key != "learning_rate"}
    shapes = {
        name: [over or size for size, over in extents] for name, extents in layout.extents.items()
    }
    return {"optimiser": {"name": type(optimiser).__name__, **settings}, "shapes": shapes}


def _lengths(layout: Layout) -> dict[str, np.ndarray]:
    return {
        f"lengths.{position}.{name}": size
        for name, extents in layout.extents.items()
        for position, (size, over) in enumerate(extents)
        if over
    }


def _shown(name: str, **settings: object) -> str:
    return f"{name}({', '.join(f'{key}={value}' for key, value in settings.items())})"


def _difference(found: Mapping[str, list[Any]], wanted: Mapping[str, list[Any]]) -> str | None:
    for name, shape in wanted.items():
        if name not in found:
            return f"it has no parameter {name!r}"
        if found[name] != shape:
            its, own = (
                tuple(size if isinstance(size, int) else None for size in each)
                for each in (found[name], shape)
            )
            return f"its {name!r} has shape {its}, not {own}"
    extra = [name for name in found if name not in wanted]
    return f"this trainer has no parameter {extra[0]!r}" if extra else None
