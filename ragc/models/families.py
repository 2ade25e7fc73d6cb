"""How the families of encoders differ from BERT, whose names the definition uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import ragc as rc


@dataclass(frozen=True)
class Family:
    # Before the encoder's tensors, in a checkpoint that was saved with a head.
    prefix: str
    # The family's own words for BERT's keys in config.json, and for parts of its tensors' names.
    keys: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    has_segment_table: bool = True
    takes_segments: bool = True
    positions_follow_padding_id: bool = False
    pooler_activation: Callable[[rc.Tensor], rc.Tensor] = rc.tanh

    def key(self, key: str) -> str:
        return self.keys.get(key, key)

    def name(self, name: str) -> str:
        for part, own in self.names.items():
            name = name.replace(part, own)
        return name


_ROBERTA = Family(
    prefix="roberta.",
    names={"classifier": "classifier.out_proj", "pooler.dense": "classifier.dense"},
    takes_segments=False,
    positions_follow_padding_id=True,
)

_DISTILBERT = Family(
    prefix="distilbert.",
    keys={
        "hidden_size": "dim",
        "intermediate_size": "hidden_dim",
        "num_attention_heads": "n_heads",
        "num_hidden_layers": "n_layers",
        "hidden_act": "activation",
    },
    names={
        "encoder.": "transformer.",
        "self.query": "q_lin",
        "self.key": "k_lin",
        "self.value": "v_lin",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
        "pooler.dense": "pre_classifier",
    },
    has_segment_table=False,
    takes_segments=False,
    pooler_activation=rc.relu,
)

# By the `model_type` of config.json.
FAMILIES = {
    "bert": Family(prefix="bert."),
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}
