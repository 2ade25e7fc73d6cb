"""all-MiniLM-L6-v2 at each precision: ragc beside OpenVINO, ONNX Runtime and PyTorch."""

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
