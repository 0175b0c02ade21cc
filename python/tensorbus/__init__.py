"""Tensors between processes without a copy, and ONNX models from message to message."""
