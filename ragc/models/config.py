"""An encoder's sizes, from the `config.json` that `transformers` writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ragc as rc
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
    vocabulary: int
    positions: int
    segments: int
    layers: int
    heads: int
    width: int
    inner_width: int
    epsilon: float
    activation: Callable[[rc.Tensor], rc.Tensor]

    @classmethod
    def read(cls, files: ModelFiles) -> EncoderConfig:
        settings = Settings.read(files, "config.json")
        settings.choice("model_type", ["bert"])
        settings.only("position_embedding_type", "absolute")
        settings.only("is_decoder", False)
        settings.forbid("auto_map", "the model brings code of its own")
        settings.forbid("quantization_config", "weights must be floats")

        width, heads = settings.size("hidden_size"), settings.size("num_attention_heads")
        if width % heads:
            settings.refuse("num_attention_heads", f"it must divide hidden_size, {width}")
        return cls(
            vocabulary=settings.size("vocab_size"),
            positions=settings.size("max_position_embeddings"),
            segments=settings.size("type_vocab_size", default=2),
            layers=settings.size("num_hidden_layers"),
            heads=heads,
            width=width,
            inner_width=settings.size("intermediate_size"),
            epsilon=settings.number("layer_norm_eps", default=1e-12),
            activation=_ACTIVATIONS[settings.choice("hidden_act", _ACTIVATIONS, default="gelu")],
        )
