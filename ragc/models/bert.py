"""BERT and its relatives on ragged rows of ids, which need no padding and no attention mask."""

from __future__ import annotations

import os
from dataclasses import dataclass

import ragc as rc
from ragc.models.config import EncoderConfig, count_labels
from ragc.models.files import ModelFiles, open_model
from ragc.models.pooling import POOLINGS, unit_length
from ragc.models.sentence_settings import SentenceSettings
from ragc.models.tokenizer import Tokenizer
from ragc.models.weights import Weights

__all__ = ["load", "load_tokenizer"]


def load(name_or_folder: str | os.PathLike[str], *, scores: bool = False) -> rc.Graph:
    """The graph of a BERT, DistilBERT or RoBERTa model from the Hugging Face hub or a folder.

    Its input is `ids` (batch, None). Its outputs are `tokens` (batch, None, width), the last
    layer's states, and `embedding` (batch, width), pooled as the model's settings say.

    With `scores`, it is the model's classifier: `ids` and `segments` give `scores` (batch, labels).
    """
    return read_graph(open_model(name_or_folder), scores=scores)


def load_tokenizer(name_or_folder: str | os.PathLike[str]) -> Tokenizer:
    """The function from a list of texts to the model's `ids`, truncated and never padded."""
    return read_tokenizer(open_model(name_or_folder))


def read_graph(files: ModelFiles, *, scores: bool = False) -> rc.Graph:
    config, sentence = EncoderConfig.read(files), SentenceSettings.read(files)
    batch = rc.Dim("batch")
    shape = [batch, rc.Dim("tokens", per=batch)]
    ids = rc.input("ids", shape, "int64")
    if scores:
        labels, segments = count_labels(files), rc.input("segments", shape, "int64")
        encoder = _Encoder(config, Weights(files, config.family))
        logits = encoder.classify(encoder(ids, segments), labels)
        return rc.Graph(outputs={"scores": logits}, inputs=[ids, segments])

    tokens = _Encoder(config, Weights(files, config.family))(ids)
    embedding = POOLINGS[sentence.pooling](tokens)
    if sentence.normalize:
        embedding = unit_length(embedding)
    return rc.Graph(outputs={"tokens": tokens, "embedding": embedding})


def read_tokenizer(files: ModelFiles) -> Tokenizer:
    return Tokenizer(files, EncoderConfig.read(files), SentenceSettings.read(files))


@dataclass(frozen=True)
class _Encoder:
    config: EncoderConfig
    weights: Weights

    def __call__(self, ids: rc.Tensor, segments: rc.Tensor | None = None) -> rc.Tensor:
        x = self.embed(ids, segments)
        for index in range(self.config.layers):
            x = self.layer(x, f"encoder.layer.{index}")
        return x

    def embed(self, ids: rc.Tensor, segments: rc.Tensor | None) -> rc.Tensor:
        def table(name: str, rows: int) -> rc.Tensor:
            return self.weights.parameter(f"embeddings.{name}.weight", rows, self.config.width)

        words = table("word_embeddings", self.config.vocabulary)
        positions = table("position_embeddings", self.config.positions)
        x = rc.take(words, ids, axis=0, mode="strict")
        if self.config.family.has_segment_table:
            kinds = table("token_type_embeddings", self.config.segments)
            given = segments is not None and self.config.family.takes_segments
            x = x + (rc.take(kinds, segments, axis=0, mode="strict") if given else kinds[0])
        x = x + rc.take(positions, self.positions(ids), axis=0)
        return self.norm(x, "embeddings.LayerNorm")

    def positions(self, ids: rc.Tensor) -> rc.Tensor:
        if (padding := self.config.padding_id) is None:
            return rc.positions(ids, axis=1)
        # A text can spell the padding token, which RoBERTa does not count.
        return rc.where(ids == padding, 0, rc.cumsum(ids != padding, axis=1)) + padding

    def layer(self, x: rc.Tensor, name: str) -> rc.Tensor:
        width = self.config.width
        context = self.attend(x, f"{name}.attention.self")
        x = x + self.linear(context, f"{name}.attention.output.dense", width)
        x = self.norm(x, f"{name}.attention.output.LayerNorm")

        hidden = self.linear(x, f"{name}.intermediate.dense", self.config.inner_width)
        x = x + self.linear(self.config.activation(hidden), f"{name}.output.dense", width)
        return self.norm(x, f"{name}.output.LayerNorm")

    def attend(self, x: rc.Tensor, name: str) -> rc.Tensor:
        width, heads = self.config.width, self.config.heads
        by_head = (*x.shape[:2], heads, width // heads)
        q, k, v = (
            rc.reshape(self.linear(x, f"{name}.{role}", width), by_head)
            for role in ("query", "key", "value")
        )
        return rc.reshape(rc.attention(q, k, v), x.shape)

    def classify(self, tokens: rc.Tensor, labels: int) -> rc.Tensor:
        pooled = self.linear(rc.first(tokens, axis=1), "pooler.dense", self.config.width)
        return self.linear(self.config.family.pooler_activation(pooled), "classifier", labels)

    def linear(self, x: rc.Tensor, name: str, width: int) -> rc.Tensor:
        weight = self.weights.parameter(f"{name}.weight", width, x.shape[-1])
        return x @ rc.transpose(weight) + self.weights.parameter(f"{name}.bias", width)

    def norm(self, x: rc.Tensor, name: str) -> rc.Tensor:
        weight = self.weights.parameter(f"{name}.weight", self.config.width)
        bias = self.weights.parameter(f"{name}.bias", self.config.width)
        return rc.layer_norm(x, weight, bias, self.config.epsilon)
