"""Tensors between processes without a copy, and ONNX models from message to message."""

import importlib as _importlib
import typing as _typing

from tensorbus import vision
from tensorbus._core import (
    BackendInfo,
    ClosedError,
    DeviceInfo,
    Error,
    HolderInfo,
    LatencyHistogram,
    LimitError,
    Loan,
    Message,
    Model,
    ModelStats,
    Port,
    ProcessInfo,
    Publisher,
    PublisherInfo,
    PublisherStats,
    ServerStats,
    Stream,
    Subscriber,
    SubscriberInfo,
    SubscriberStats,
    Tensor,
    TopicInfo,
    __version__,
    allocate,
    backends,
    copy,
    topics,
    view,
    view_pointer,
    wait_any,
)
from tensorbus._decorator import with_views
from tensorbus._server import Server

__all__ = [
    "BackendInfo",
    "ClosedError",
    "DeviceInfo",
    "Error",
    "HolderInfo",
    "LatencyHistogram",
    "LimitError",
    "Loan",
    "Message",
    "Model",
    "ModelStats",
    "Port",
    "ProcessInfo",
    "Publisher",
    "PublisherInfo",
    "PublisherStats",
    "Server",
    "ServerStats",
    "Stream",
    "Subscriber",
    "SubscriberInfo",
    "SubscriberStats",
    "Tensor",
    "TopicInfo",
    "__version__",
    "allocate",
    "backends",
    "copy",
    "topics",
    "view",
    "view_pointer",
    "vision",
    "wait_any",
    "with_views",
]

if _typing.TYPE_CHECKING:
    from tensorbus import ort as ort
else:

    def __getattr__(name: str) -> object:
        """`tensorbus.ort` needs ONNX Runtime, so it is imported only when it is named."""
        if name == "ort":
            return _importlib.import_module("tensorbus.ort")
        raise AttributeError(f"module 'tensorbus' has no attribute {name!r}")
