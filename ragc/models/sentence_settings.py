"""What a model's sentence-transformers files say to do before and after the encoder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ragc.errors import ModelError
from ragc.models.files import ModelFiles
from ragc.models.pooling import POOLINGS
from ragc.models.settings import Settings, read_json


class _Kind(NamedTuple):
    task: str
    pipelines: tuple[str, ...]


_KINDS = {
    "SentenceTransformer": _Kind(
        "feature-extraction", ("Transformer, Pooling", "Transformer, Pooling, Normalize")
    ),
    "CrossEncoder": _Kind("sequence-classification", ("Transformer",)),
}

# Before `pooling_mode` named the mode, each had a flag.
_MODE_OF_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class SentenceSettings:
    pooling: str = "mean"
    pools_prompt: bool = True
    normalize: bool = False
    lower_case: bool = False
    max_length: int | None = None

    @classmethod
    def read(cls, files: ModelFiles) -> SentenceSettings:
        if files.find("modules.json") is None:
            return cls()
        model = Settings.read(files, "config_sentence_transformers.json", optional=True)
        kind = _KINDS[model.choice("model_type", _KINDS, default="SentenceTransformer")]
        model.forbid("default_prompt_name", "ragc puts no prompt before a text unless it is given")
        model.forbid("truncate_dim", "ragc gives whole vectors")
        _, *after = _modules(files, kind)

        text = Settings.read(files, "sentence_bert_config.json", optional=True)
        text.only("transformer_task", kind.task)
        for key in ("model_args", "config_args", "tokenizer_args", "processing_kwargs"):
            text.forbid(key, "it overrides the model's other files")
        pooling = Settings.of(files.name, {})
        if after:
            pooling = Settings.read(files, f"{after[0].values.get('path')}/config.json")
        return cls(
            pooling=_pooling_mode(pooling),
            pools_prompt=pooling.values.get("include_prompt") is not False,
            normalize=len(after) > 1,
            lower_case=text.flag("do_lower_case"),
            max_length=text.size("max_seq_length") if "max_seq_length" in text else None,
        )


def _modules(files: ModelFiles, kind: _Kind) -> list[Settings]:
    origin, entries = f"{files.name}: modules.json", read_json(files, "modules.json")
    if not isinstance(entries, list):
        raise ModelError(f"{origin}: expected a list of modules")
    modules = [Settings.of(origin, entry) for entry in entries]
    found = ", ".join(_class_name(str(module.values.get("type"))) for module in modules)
    if found not in kind.pipelines:
        expected = " or ".join(f"[{each}]" for each in kind.pipelines)
        raise ModelError(f"{origin}: the modules [{found}] are not supported: expected {expected}")
    modules[0].only("path", "")
    return modules


def _class_name(class_path: str) -> str:
    """The library's classes have moved between releases, so only their own names count."""
    is_builtin = class_path.startswith("sentence_transformers.")
    return class_path.rpartition(".")[2] if is_builtin else class_path


def _pooling_mode(settings: Settings) -> str:
    if "pooling_mode" in settings:
        return str(settings.choice("pooling_mode", POOLINGS))
    flags = [key for key in settings.values if key.startswith("pooling_mode_")]
    chosen = [flag for flag in flags if settings.flag(flag)]
    if not chosen:
        return "mean"
    if len(chosen) > 1:
        settings.refuse(chosen[1], f"ragc pools in one way, and {chosen[0]} is set too")
    if chosen[0] not in _MODE_OF_FLAG:
        settings.refuse(chosen[0], "it is no known way of pooling")
    return _MODE_OF_FLAG[chosen[0]]
