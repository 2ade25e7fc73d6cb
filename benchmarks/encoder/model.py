"""An encoder as the peers take it: its padded inputs, its pooling and its ONNX file."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import ROOT
from benchmarks.encoder import MODEL
from benchmarks.passes import Samples

Padded = dict[str, NDArray[np.int64]]


class Model(NamedTuple):
    name: str
    # A model that gives scores takes pairs. Its samples have a row of ids and one of segments.
    result: Literal["unit vector", "mean", "scores"]
    has_segments: bool = True
    # The repository of its ONNX files. With none, `benchmarks.models.export` makes one.
    onnx: str | None = None

    def padded(self, samples: Samples) -> Padded:
        inputs = pad(samples)
        if not self.has_segments:
            del inputs["token_type_ids"]
        return inputs

    def pooled(self, output: NDArray[np.float32], mask: NDArray[np.int64]) -> Any:
        if self.result == "scores":
            return output.copy()
        return pool(output, mask, unit=self.result == "unit vector")

    def onnx_file(self, precision: str = "float32") -> Path:
        if self.onnx is None:
            return ROOT / "build" / "onnx" / f"{self.name}.onnx"
        from huggingface_hub import hf_hub_download

        name = "model_quantized" if precision == "int8" else "model"
        return Path(hf_hub_download(self.onnx, f"onnx/{name}.onnx"))

    def in_pytorch(self, dtype: str = "float32", attention: str = "sdpa") -> Any:
        """Its first output is the last layer's states, or the scores."""
        from transformers import AutoModel, AutoModelForSequenceClassification

        options = {"dtype": dtype, "attn_implementation": attention}
        if self.result == "scores":
            return AutoModelForSequenceClassification.from_pretrained(self.name, **options).eval()
        model = AutoModel.from_pretrained(self.name, **options)
        model.pooler = None
        return model.eval()


MINILM = Model(MODEL, "unit vector", onnx="Xenova/all-MiniLM-L6-v2")


def pad(samples: Samples) -> Padded:
    rows = [np.atleast_2d(sample) for sample in samples]
    lengths = np.array([row.shape[1] for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids_and_segments = np.zeros((2, *mask.shape), np.int64)
    ids_and_segments[: len(rows[0]), mask] = np.concatenate(rows, axis=1)
    ids, segments = ids_and_segments
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": segments}


def pool(tokens: NDArray[np.float32], mask: NDArray[np.int64], unit: bool = True) -> Any:
    """The mean, or its direction. It avoids BLAS, whose threads would compete with the engine's."""
    weights = mask.astype(np.float32)
    sums = np.einsum("bt,btd->bd", weights, tokens)
    return sums / (np.sqrt((sums * sums).sum(axis=1)) if unit else weights.sum(axis=1))[:, None]
