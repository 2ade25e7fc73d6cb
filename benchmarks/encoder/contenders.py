"""Each engine, set up for speed on all cores. Each imports only its own library.

A batch is laid out as the engine's tokenizer would, which is not timed. The call, from those
arrays to pooled vectors or scores, is.
"""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

from benchmarks.encoder.model import Model, Padded
from benchmarks.isolation import require_no_pytorch
from benchmarks.machine import cores
from benchmarks.passes import Runner, Samples


def compiled(model: Model, precision: str) -> Any:
    import ragc as rc
    from ragc.models import bert

    graph = (
        bert.load(model.name, scores=True) if model.result == "scores" else bert.load(model.name)
    )
    return rc.compile(graph, precision=precision)


def with_ragc(model: Model, precision: str) -> Runner:
    import ragc as rc

    module = compiled(model, precision)
    require_no_pytorch()
    if model.result != "scores":
        return Runner(rc.array, lambda ids: module(ids=ids)["embedding"])

    def prepare(pairs: Samples) -> dict[str, Any]:
        ids, segments = (rc.array(list(rows)) for rows in zip(*pairs, strict=True))
        return {"ids": ids, "segments": segments}

    return Runner(prepare, lambda batch: module(**batch)["scores"])


def with_openvino(model: Model, precision: str) -> Runner:
    import openvino

    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "bf16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": cores(),
    }
    built = openvino.Core().compile_model(model.onnx_file(), "CPU", options)
    request = built.create_infer_request()

    def call(batch: Padded) -> Any:
        output = request.infer(batch, share_inputs=True, share_outputs=True)[0]
        return model.pooled(output, batch["attention_mask"])

    return Runner(model.padded, call)


def with_onnxruntime(model: Model, precision: str) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(
        model.onnx_file(precision), options, providers=["CPUExecutionProvider"]
    )

    def call(batch: Padded) -> Any:
        return model.pooled(session.run(None, batch)[0], batch["attention_mask"])

    return Runner(model.padded, call)


def with_pytorch(model: Model, precision: str) -> Runner:
    import torch

    torch.set_num_threads(cores())
    network = model.in_pytorch({"float32": "float32", "bf16": "bfloat16"}[precision])

    def prepare(samples: Samples) -> dict[str, Any]:
        return {name: torch.from_numpy(array) for name, array in model.padded(samples).items()}

    def call(batch: dict[str, Any]) -> Any:
        with torch.inference_mode():
            output = network(**batch)[0].float()
        return model.pooled(output.numpy(), batch["attention_mask"].numpy())

    return Runner(prepare, call)


class Contender(NamedTuple):
    engine: str
    package: str
    start: Callable[[Model, str], Runner]
    precision: str = "float32"

    @property
    def is_peer(self) -> bool:
        return self.engine != "ragc"

    def runner(self, model: Model) -> Runner:
        return self.start(model, self.precision)

    def release(self) -> str:
        return f"{self.engine} {version(self.package)}"


_RAGC = Contender("ragc", "ragc", with_ragc)
_OPENVINO = Contender("OpenVINO", "openvino", with_openvino)
_ONNXRUNTIME = Contender("ONNX Runtime", "onnxruntime", with_onnxruntime)
_PYTORCH = Contender("PyTorch", "torch", with_pytorch)

CONTENDERS = {
    "ragc": _RAGC,
    "openvino": _OPENVINO,
    "onnxruntime": _ONNXRUNTIME,
    "pytorch": _PYTORCH,
    "ragc-bf16": _RAGC._replace(precision="bf16"),
    "openvino-bf16": _OPENVINO._replace(precision="bf16"),
    "pytorch-bf16": _PYTORCH._replace(precision="bf16"),
    "ragc-int8": _RAGC._replace(precision="int8"),
    "onnxruntime-int8": _ONNXRUNTIME._replace(precision="int8"),
}


def peers_among(names: Any, precision: str) -> list[str]:
    return [n for n in names if CONTENDERS[n].is_peer and CONTENDERS[n].precision == precision]
