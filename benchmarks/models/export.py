"""Makes a model's ONNX file, for OpenVINO and ONNX Runtime."""

from typing import Any

from benchmarks.encoder.model import Model


def export(model: Model) -> None:
    import torch

    example = model.padded([[5, 6, 7], [8, 9]])

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = model.in_pytorch(attention="eager")

        def forward(self, *arrays: Any) -> Any:
            return self.network(**dict(zip(example, arrays, strict=True)))[0]

    file = model.onnx_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(".part")
    torch.onnx.export(
        Positional().eval(),
        tuple(map(torch.from_numpy, example.values())),
        unfinished,
        input_names=list(example),
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in example},
        opset_version=17,
        dynamo=False,
    )
    unfinished.rename(file)
