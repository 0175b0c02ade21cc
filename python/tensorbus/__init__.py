"""Tensors between processes without a copy, and ONNX models from message to message."""

from tensorbus._core import (
    BackendInfo,
    ClosedError,
    DeviceInfo,
    Error,
    LimitError,
    Stream,
    Tensor,
    __version__,
    allocate,
    backends,
    copy,
    view,
    view_pointer,
)

__all__ = [
    "BackendInfo",
    "ClosedError",
    "DeviceInfo",
    "Error",
    "LimitError",
    "Stream",
    "Tensor",
    "__version__",
    "allocate",
    "backends",
    "copy",
    "view",
    "view_pointer",
]
