"""ResNet-50 classifies seeded pixels, at the sizes of COCO's images.

COCO is by Lin et al. 2014 and the COCO Consortium, under CC BY 4.0.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data_file
from benchmarks.passes import Runner

MODEL = "microsoft/resnet-50"
_IMAGES = 16


def _annotations() -> Path:
    return data_file("coco", "boxes.json")


def missing_data() -> str | None:
    return None if _annotations().is_file() else "RAGC_DATA names no folder with coco/boxes.json"


def sets(shrink: int) -> dict[str, list[Any]]:
    images = json.loads(_annotations().read_bytes())["images"][: max(_IMAGES // shrink, 1)]
    rng, shapes = np.random.default_rng(0), [(3, i["height"], i["width"]) for i in images]
    return {"images": [rng.standard_normal(shape, np.float32) for shape in shapes]}


def _model() -> Any:
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained(MODEL, dtype="float32").eval()


def graph() -> Any:
    import torch

    import ragc.torch

    return ragc.torch.convert(_model(), (torch.zeros(1, 3, 96, 128),), {"pixel_values": (2, 3)})


def peer() -> Runner:
    import torch

    model = _model().to(memory_format=torch.channels_last)

    def prepare(images: Sequence[Any]) -> Any:
        batch = np.zeros((len(images), *np.max([image.shape for image in images], 0)), np.float32)
        for padded, image in zip(batch, images, strict=True):
            padded[:, : image.shape[1], : image.shape[2]] = image
        return torch.from_numpy(batch).contiguous(memory_format=torch.channels_last)

    def call(batch: Any) -> Any:
        with torch.inference_mode():
            return model(batch).logits.numpy()

    return Runner(prepare, call)
