"""Turns texts into ragged token ids with a model's `tokenizer.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NoReturn

import numpy as np

import ragc as rc
from ragc.errors import ArgumentError, DTypeError, ModelError
from ragc.extras import import_extra
from ragc.forking import cached_property
from ragc.models.config import EncoderConfig
from ragc.models.files import ModelFiles
from ragc.models.pairs import PairTemplate
from ragc.models.sentence_settings import SentenceSettings
from ragc.models.settings import Settings, parse_json

# A text is cut at this many characters for each token kept, so that a huge one costs no more than
# a long one. WordPiece spends at most 100 on a token, and RoBERTa's vocabulary 128.
_CHARACTERS_PER_TOKEN = 256

# The attachments in which a module carries a tokenizer, and the version of the second.
DESCRIPTION, _SETTINGS, _VERSION = "tokenizer.json", "tokenizer_settings.json", 1

_SURROGATE = re.compile("[\ud800-\udfff]")

# As in `transformers`, tokenizer_config.json has the last word on these fields of two stages.
_OPTIONS = {
    ("normalizer", "BertNormalizer"): {
        "do_lower_case": "lowercase",
        "strip_accents": "strip_accents",
        "tokenize_chinese_chars": "handle_chinese_chars",
    },
    ("pre_tokenizer", "ByteLevel"): {"add_prefix_space": "add_prefix_space"},
}


class Tokenizer:
    """Called on texts, gives their ids as an int64 array of shape (batch, None)."""

    def __init__(
        self, files: ModelFiles, config: EncoderConfig, sentence: SentenceSettings
    ) -> None:
        options = Settings.read(files, "tokenizer_config.json", optional=True)
        options.only("truncation_side", "right")
        # A tokenizer with no limit of its own is saved with 1e30, as an integer or a float.
        limit = sentence.max_length or options.number("model_max_length", config.max_tokens)
        max_length = int(min(limit, config.max_tokens))
        description = Settings.read(files, DESCRIPTION)
        edited = _edited(description, options, max_length)
        self._start(description.origin, edited, max_length, sentence.lower_case)

    @classmethod
    def attached(cls, owner: str, attachments: Mapping[str, bytes]) -> Tokenizer | None:
        """The tokenizer whose `attachments` are among these, if any."""
        if not {DESCRIPTION, _SETTINGS} <= attachments.keys():
            return None
        values = parse_json(owner, _SETTINGS, attachments[_SETTINGS])
        settings = Settings.of(f"{owner}: {_SETTINGS}", values)
        if settings.size("version") > _VERSION:
            settings.refuse("version", "a newer ragc wrote it; upgrade ragc")
        tokenizer = cls.__new__(cls)
        text_settings = settings.size("max_length"), settings.flag("lower_case")
        tokenizer._start(f"{owner}: {DESCRIPTION}", attachments[DESCRIPTION], *text_settings)
        return tokenizer

    def _start(self, origin: str, description: bytes, max_length: int, lower_case: bool) -> None:
        self.max_length = max_length
        self.max_characters = max_length * _CHARACTERS_PER_TOKEN
        self._origin, self._description, self._lower_case = origin, description, lower_case
        self._tokenizer = _build(origin, description)

    @property
    def attachments(self) -> dict[str, bytes]:
        """All that makes this tokenizer again, for `Module.with_attachments`."""
        values = {"max_length": self.max_length, "lower_case": self._lower_case}
        settings = json.dumps({"version": _VERSION, **values})
        return {DESCRIPTION: self._description, _SETTINGS: settings.encode()}

    def __reduce__(self) -> tuple[Any, ...]:
        return self.attached, (self._origin, self.attachments)

    def __call__(
        self, texts: Iterable[str], *, prompt: str = "", first: int = 0
    ) -> rc.RaggedNDArray:
        """`prompt` goes before each text. Errors number the texts from `first`."""
        prompt = self._checked(prompt, "the prompt")
        prepared = [
            self._cased(prompt + self._checked(text, f"text {row}"))
            for row, text in enumerate(iterated(texts, "texts"), first)
        ]
        return _ragged([encoding.ids for encoding in self._tokenizer.encode_batch(prepared)])

    def pairs(
        self, pairs: Iterable[Sequence[str]], *, first: int = 0
    ) -> dict[str, rc.RaggedNDArray]:
        """A cross-encoder's `ids` and `segments`. The longer text of a pair is truncated first."""
        prepared = [
            self._pair(pair, row) for row, pair in enumerate(iterated(pairs, "pairs"), first)
        ]
        rows = list(self._template.encode(prepared))
        return {"ids": _ragged([r[0] for r in rows]), "segments": _ragged([r[1] for r in rows])}

    @cached_property
    def _template(self) -> PairTemplate:
        whole = json.dumps(json.loads(self._description) | {"truncation": None})
        return PairTemplate(_build(self._origin, whole.encode()), self.max_length)

    def _pair(self, pair: object, row: int) -> list[str]:
        texts = pair.tolist() if isinstance(pair, np.ndarray) else pair
        if not isinstance(texts, tuple | list):
            raise DTypeError(f"pair {row} is of type {type(pair).__name__}, not a tuple or list")
        if len(texts) != 2:
            raise ArgumentError(f"pair {row} must hold 2 texts, not {len(texts)}")
        return [self._cased(self._checked(text, f"a text of pair {row}")) for text in texts]

    def _checked(self, text: object, name: str) -> str:
        """As much of it as is tokenised."""
        if not isinstance(text, str):
            raise DTypeError(f"{name} is of type {type(text).__name__}, not str")
        kept = text[: self.max_characters]
        if found := _SURROGATE.search(kept):
            raise ArgumentError(f"{name} holds {found[0]!a}, which is half of a character")
        return kept

    def _cased(self, text: str) -> str:
        return text.lower() if self._lower_case else text


class PairTokenizer(Tokenizer):
    """A cross-encoder's. It tells the readers of files to look for two columns of texts."""

    takes_pairs = True

    def __call__(self, texts: Iterable[str], *, prompt: str = "", first: int = 0) -> NoReturn:
        raise DTypeError("the model takes pairs of texts, which no one column can give")


def tokenizer_of(module: rc.Module) -> Tokenizer:
    """The tokenizer that a module carries, as one from `ragc compile hf:NAME` does."""
    if not isinstance(module, rc.Module):
        raise DTypeError(f"expected an rc.Module, not a {type(module).__name__}")
    tokenizer = Tokenizer.attached("the module", module.attachments)
    if tokenizer is None:
        raise ModelError("the module has no tokenizer; `ragc compile hf:NAME` makes one that has")
    return tokenizer


def iterated(rows: Iterable[Any], kind: str) -> Iterator[Any]:
    if isinstance(rows, str) or not np.iterable(rows):
        found = "string" if isinstance(rows, str) else type(rows).__name__
        raise DTypeError(f"expected a list of {kind}, not one {found}")
    return iter(rows)


def _ragged(rows: Sequence[Sequence[int]]) -> rc.RaggedNDArray:
    values = np.fromiter(chain.from_iterable(rows), np.int64)
    return rc.RaggedNDArray.from_lengths(values, np.fromiter(map(len, rows), np.int64))


def _edited(description: Settings, options: Settings, max_length: int) -> bytes:
    """Edits the JSON, which tokenizers 0.x and 1.x share; their setters differ."""
    truncation = {"max_length": max_length, "strategy": "LongestFirst", "stride": 0}
    edited = description.values | {"padding": None, "truncation": truncation}
    for (name, kind), fields in _OPTIONS.items():
        stage = edited.get(name)
        if isinstance(stage, dict) and stage.get("type") == kind:
            stage |= {field: options.flag(key) for key, field in fields.items() if key in options}
    return json.dumps(edited).encode()


def _build(origin: str, description: bytes) -> Any:
    tokenizers = import_extra("tokenizers", "hub")
    try:
        tokenizer = tokenizers.Tokenizer.from_str(description.decode())
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # 0.x raises nothing more specific
        raise ModelError(f"{origin} cannot be read: {error}") from error
