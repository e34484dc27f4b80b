"""The canonical FP32 ONNX graph of an encoder: making it, changing it and reading it back."""
