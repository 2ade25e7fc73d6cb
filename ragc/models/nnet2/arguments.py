"""Converts a network's arguments, and checks them in a speech recogniser's terms."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import ragc as rc
from ragc.errors import ArgumentError, BoundsError, DTypeError, ShapeError
from ragc.wording import counted


def flag(value: object, name: str) -> bool:
    """Weights in the place of `pad_input`, or Kaldi's "false", must not count as true."""
    if not isinstance(value, int | np.integer | np.bool_):
        raise DTypeError(f"{name} must be True or False, not a {type(value).__name__}")
    return bool(value)


def utterances(feats: Any, width: int) -> rc.RaggedNDArray:
    """float32 `(utterances, None, width)`."""
    if isinstance(feats, list | tuple):
        feats = _joined([rc.asarray(each, "float32") for each in feats], width)
    feats = rc.asarray(feats, "float32")
    if feats.ndim != 3:
        advice = "; for one utterance, write [feats]" * (feats.ndim == 2)
        raise ShapeError(f"feats must be (utterances, frames, {width}), not {feats.shape}{advice}")
    if feats.shape[2] is None:
        return _joined([_matrix(each) for each in rc.array(feats)], width)
    if feats.shape[2] != width:
        raise ShapeError(f"the features have width {feats.shape[2]}, but the model takes {width}")
    return _with_ragged_frames(feats)


def _matrix(frames: Any) -> Any:
    if not isinstance(frames, rc.RaggedNDArray):
        return frames
    if len(widths := np.unique(frames.lengths)) > 1:
        raise ShapeError(f"an utterance has frames of width {widths[0]} and {widths[-1]}")
    return frames.values.reshape(len(frames), *widths)


def _joined(given: list[Any], width: int) -> rc.RaggedNDArray:
    matrices = [np.empty((0, width), "float32")]
    for number, each in enumerate(given):
        matrix = np.asarray(_matrix(each))
        # Kaldi gives an utterance with no frames no width either.
        if matrix.shape[:1] == (0,):
            matrix = matrices[0]
        if matrix.ndim != 2:
            raise ShapeError(f"utterance {number} must be (frames, {width}), not {matrix.shape}")
        if matrix.shape[1] != width:
            found = f"utterance {number} has features of width {matrix.shape[1]}"
            raise ShapeError(f"{found}, but the model takes {width}")
        matrices.append(matrix)
    lengths = np.array([len(matrix) for matrix in matrices[1:]], "int64")
    return rc.RaggedNDArray.from_lengths(np.concatenate(matrices), lengths)


def _with_ragged_frames(array: Any) -> Any:
    if array.shape[1] is None:
        return array
    count, frames, *rest = array.shape
    values = array.reshape(count * frames, *rest) if None not in rest else array.values
    return rc.RaggedNDArray.from_lengths(values, np.full(count, frames))


def targets(labels: Any, weights: Any, frames: NDArray[Any], classes: int) -> tuple[Any, Any]:
    """`frames` counts each utterance's outputs. Weights have the first axes of the labels."""
    if _is_posterior(labels):
        if weights is not None:
            raise ArgumentError("labels that are pairs (pdf, weight) take no other weights")
        labels, weights = _unzipped(labels)
    labels = rc.array(labels)
    if labels.shape == (0,):
        labels = np.empty((0, 0), "int64")
    if labels.ndim not in (2, 3):
        raise ShapeError(
            "labels must be (utterances, frames) or (utterances, frames, labels of a frame), "
            f"not {labels.shape}" + "; give their weights in weights=" * (labels.ndim == 4)
        )
    labels = _for_each_frame(labels, "labels", frames)
    if (flat := _flat(labels)).size:
        if flat.dtype.kind not in "iu":
            raise DTypeError(f"labels must be integers, not {flat.dtype}")
        for extreme in flat.min(), flat.max():
            if not 0 <= extreme < classes:
                raise BoundsError(f"label {extreme} is not one of the model's {classes} outputs")
    if weights is not None:
        weights = rc.array(weights, "float32")
        if weights.ndim > labels.ndim:
            raise ShapeError(f"weights have {weights.ndim} axes, and labels only {labels.ndim}")
        weights = _for_each_frame(weights, "weights", frames) if weights.ndim else weights
        if weights.ndim == 3:
            _check_one_for_each_label(labels, weights)
    return rc.asarray(labels, "int64"), weights


def _is_posterior(labels: Any) -> bool:
    """Whether these are lists, for each utterance and frame, of pairs."""
    level = [labels]
    for _ in range(3):
        if not all(isinstance(each, list | tuple) for each in level):
            return False
        level = [item for each in level for item in each]
    return bool(level) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in level)


def _unzipped(posterior: Any) -> list[Any]:
    return [[[[pair[i] for pair in frame] for frame in each] for each in posterior] for i in (0, 1)]


def _for_each_frame(array: Any, what: str, frames: NDArray[Any]) -> Any:
    if len(array) != len(frames):
        raise ShapeError(f"there are {what} for {len(array)} utterances, not for {len(frames)}")
    if array.ndim == 1:
        return array
    array = _with_ragged_frames(array)
    if len(wrong := np.flatnonzero(array.lengths != frames)):
        first = wrong[0]
        raise ShapeError(
            f"utterance {first} has {what} for {array.lengths[first]} frames, "
            f"but the network gives {frames[first]}"
        )
    return array


def _check_one_for_each_label(labels: rc.RaggedNDArray, weights: rc.RaggedNDArray) -> None:
    wanted, given = (_with_ragged_frames(each.values).lengths for each in (labels, weights))
    if len(wrong := np.flatnonzero(wanted != given)):
        first, starts = wrong[0], np.cumsum(labels.lengths) - labels.lengths
        number = np.searchsorted(starts, first, "right") - 1
        raise ShapeError(
            f"frame {first - starts[number]} of utterance {number} has "
            f"{counted(given[first], 'weight')} for {counted(wanted[first], 'label')}"
        )


def _flat(array: Any) -> NDArray[Any]:
    while isinstance(array, rc.RaggedNDArray):
        array = array.values
    return array
