"""Joins two texts into one row of ids, with the segment of each id."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any


class PairTemplate:
    """Gives what `tokenizers` gives for a pair that it truncates longest first.

    Its 0.x releases also join every piece cut off one text with every piece cut off the other,
    which takes gigabytes for two long texts. So `tokenizer` is one that does not truncate.
    """

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self._tokenizer = tokenizer
        empty, *probes = tokenizer.encode_batch([("", ""), ("a", ""), ("", "a")])
        self._ids, self._segments = empty.ids, empty.type_ids
        self._room = max(max_length - len(empty.ids), 0)
        places = [_shared_start(empty.ids, probe.ids) for probe in probes]
        # Where among the special tokens each text goes, and in which segment.
        self._slots = [(at, probe.type_ids[at]) for at, probe in zip(places, probes, strict=True)]

    def encode(self, pairs: Sequence[Sequence[str]]) -> Iterator[tuple[list[int], list[int]]]:
        texts = [text for pair in pairs for text in pair]
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        for first, second in zip(encodings[::2], encodings[1::2], strict=True):
            ids, segments = list(self._ids), list(self._segments)
            kept = _longest_first(first.ids, second.ids, self._room)
            for (at, segment), tokens in reversed(list(zip(self._slots, kept, strict=True))):
                ids[at:at], segments[at:at] = tokens, [segment] * len(tokens)
            yield ids, segments


def _shared_start(a: list[int], b: list[int]) -> int:
    return len(list(takewhile(lambda ids: ids[0] == ids[1], zip(a, b, strict=False))))


def _longest_first(first: list[int], second: list[int], room: int) -> tuple[list[int], list[int]]:
    """The shorter keeps up to half of the room, and the longer, or else the second, the rest."""
    shorter = min(len(first), len(second), room // 2)
    if len(first) <= len(second):
        return first[:shorter], second[: room - shorter]
    return first[: room - shorter], second[:shorter]
