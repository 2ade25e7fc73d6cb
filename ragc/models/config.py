"""An encoder's sizes, from the `config.json` that `transformers` writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ragc as rc
from ragc.models.families import FAMILIES, Family
from ragc.models.files import ModelFiles
from ragc.models.settings import Settings

_ACTIVATIONS: dict[str, Callable[[rc.Tensor], rc.Tensor]] = {
    "gelu": rc.gelu,
    "gelu_new": partial(rc.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(rc.gelu, approximate="tanh"),
    "relu": rc.relu,
}


@dataclass(frozen=True)
class EncoderConfig:
    family: Family
    vocabulary: int
    positions: int
    segments: int
    layers: int
    heads: int
    width: int
    inner_width: int
    epsilon: float
    activation: Callable[[rc.Tensor], rc.Tensor]
    # Where it is not None, a row's positions start after it.
    padding_id: int | None

    @property
    def max_tokens(self) -> int:
        return self.positions if self.padding_id is None else self.positions - self.padding_id - 1

    @classmethod
    def read(cls, files: ModelFiles) -> EncoderConfig:
        settings = Settings.read(files, "config.json")
        family = FAMILIES[settings.choice("model_type", FAMILIES)]
        settings.only("position_embedding_type", "absolute")
        settings.only("is_decoder", False)
        settings.forbid("auto_map", "the model brings code of its own")
        settings.forbid("quantization_config", "weights must be floats")

        key = family.key
        width, heads = settings.size(key("hidden_size")), settings.size(key("num_attention_heads"))
        if width % heads:
            reason = f"it must divide {key('hidden_size')}, {width}"
            settings.refuse(key("num_attention_heads"), reason)
        positions, padding_id = settings.size("max_position_embeddings"), None
        if family.positions_follow_padding_id:
            padding_id = settings.index("pad_token_id", positions - 1, default=1)
        return cls(
            family=family,
            vocabulary=settings.size("vocab_size"),
            positions=positions,
            segments=settings.size("type_vocab_size", default=2),
            layers=settings.size(key("num_hidden_layers")),
            heads=heads,
            width=width,
            inner_width=settings.size(key("intermediate_size")),
            epsilon=settings.number("layer_norm_eps", default=1e-12),
            activation=_ACTIVATIONS[settings.choice(key("hidden_act"), _ACTIVATIONS, "gelu")],
            padding_id=padding_id,
        )


def count_labels(files: ModelFiles) -> int:
    """The number of scores that the model's classifier gives a row."""
    settings = Settings.read(files, "config.json")
    # A classifier of tokens has tensors of the same names.
    kind = "ForSequenceClassification"
    if kind not in str(settings.values.get("architectures", kind)):
        settings.refuse("architectures", f"scores need a model that was saved as ...{kind}")
    labels = settings.values.get("id2label")
    return len(labels) if isinstance(labels, dict) else settings.size("num_labels", default=2)
