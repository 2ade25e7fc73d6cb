"""all-MiniLM-L6-v2 in float32: ragc beside OpenVINO, ONNX Runtime and PyTorch."""

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
