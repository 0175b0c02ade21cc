"""Conversions for an application that holds its own `onnxruntime.InferenceSession`.

The names are those of ROS 2's `onnxruntime_conversions`. A `device` is "cpu", "cuda", "cuda:N" or
"auto". Left out, it is the stream's, or without a stream the default back end's.
"""

import contextlib
import operator
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import tensorbus
from tensorbus import Error, Stream, Tensor
from tensorbus._core import _ort

# This takes effect only if it comes before the library starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from tensorbus._ort_values import OrtTensorView, tensor_of

__all__ = [
    "OrtTensorView",
    "allocate_tensor_msg",
    "available_backends",
    "borrow_stream",
    "configure_session_options",
    "create_stream",
    "default_backend",
    "from_input_tensor_msg",
    "from_output_tensor_msg",
    "session_providers",
    "to_tensor_msg",
]

# A session knows its stream only as a number, and nothing tells when the last such session ends.
_session_streams: set[Stream] = set()
_registration = threading.Lock()


def available_backends() -> list[str]:
    """The back ends that this machine has, the most preferred first."""
    return list(_ort.available_backends())


def default_backend() -> str:
    """What `TENSORBUS_BACKEND` or `ROSIDL_TENSOR_BACKEND` names, else the most preferred."""
    return str(_ort.default_backend())


def create_stream(device: Any = None) -> Stream:
    """A stream that the application owns. The CPU's stands for no stream."""
    return Stream(_place(device, None)[0])


def borrow_stream(handle: Any, device: Any = None) -> Stream:
    """Wraps another library's stream, or a `cudaStream_t` that outlives its uses."""
    if device is None and isinstance(handle, int):
        device = "auto"
    stream = _place(device, handle)[1]
    if stream is None:
        raise TypeError("handle must be a stream or an integer, not None")
    return stream


def allocate_tensor_msg(
    shape: Sequence[int], dtype: Any, device: Any = None, *, stream: Any = None
) -> Tensor:
    """An uninitialised tensor in shareable memory, which any publisher there sends without a copy.

    `dtype` may also be one of ONNX's numbers, such as `onnx.TensorProto.FLOAT`.
    """
    if isinstance(dtype, int):
        dtype = _ort.dtype_of(operator.index(dtype))
    device, stream = _place(device, stream)
    return tensorbus.allocate(shape, dtype, device, stream=stream)


def from_input_tensor_msg(tensor: Any, stream: Any = None) -> OrtTensorView:
    """A view to read, of a message's only tensor, or of anything that `tensorbus.view` takes.

    Work on `stream` sees the tensor finished, and its memory is reused only after that work.
    Nothing is ever copied: a layout or a dtype that ONNX Runtime cannot use raises `BufferError`,
    and a stream of another device `ValueError`.
    """
    return OrtTensorView(tensor, stream, writable=False)


def from_output_tensor_msg(tensor: Any, stream: Any = None) -> OrtTensorView:
    """A view to write, likewise. The tensor is published only after the work on `stream`.

    Raises `ValueError` if it is read-only.
    """
    return OrtTensorView(tensor, stream, writable=True)


def to_tensor_msg(value: onnxruntime.OrtValue, stream: Any = None, *, out: Any = None) -> Any:
    """Copies a value into `out`, or into a new tensor in shareable memory on the value's device.

    The copy comes after the work queued on `stream`, and has finished when this returns.
    """
    source = tensor_of(value)
    if out is None:
        out = tensorbus.allocate(source.shape, _ort.dtype_of(value.element_type()), source.device)
    gpus = [device for device in (source.device, tensorbus.view(out).device) if device != "cpu"]
    queue = Stream.borrow(stream or 0, gpus[0]) if gpus else Stream.borrow(stream or Stream("cpu"))
    if source.device == "cpu":
        queue.synchronize()
    tensorbus.copy(out, source, queue)
    queue.synchronize()
    return out


def configure_session_options(
    options: onnxruntime.SessionOptions,
    device: Any = None,
    stream: Any = None,
    *,
    provider_options: Mapping[str, object] | None = None,
) -> None:
    """Puts the sessions made with `options` on `device`, and their work on `stream`.

    On a GPU they use our provider, with CUDA graphs on unless `provider_options` say otherwise;
    on the CPU those have no effect. Pass no `providers` to such a session, since those would
    replace this one.
    """
    if not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"options must be SessionOptions, not {type(options).__name__}")
    device, stream = _place(device, stream)
    if device == "cpu":
        return
    settings = {"enable_cuda_graph": "1", "min_num_runs_before_cuda_graph_capture": "0"}
    for key, value in (provider_options or {}).items():
        settings[key] = str(int(value) if isinstance(value, bool) else value)
    settings["user_compute_stream"] = _handle_for_session(device, stream)
    options.add_provider_for_devices([_provider_device(device)], settings)


def session_providers(
    device: Any = None, stream: Any = None
) -> list[str | tuple[str, dict[str, str]]]:
    """The `providers` of a session on `device` and `stream`, from those built into ONNX Runtime."""
    device, stream = _place(device, stream)
    if device == "cpu":
        return ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise Error(
            f"this ONNX Runtime has no CUDA provider for {device}. Use configure_session_options, "
            "which brings ours, or install onnxruntime-gpu"
        )
    handle = _handle_for_session(device, stream)
    settings = {"device_id": device.partition(":")[2], "user_compute_stream": handle}
    return [("CUDAExecutionProvider", settings), "CPUExecutionProvider"]


def _place(device: Any, stream: Any) -> tuple[str, Stream | None]:
    """A device that is there, and a stream of that device."""
    if isinstance(device, Stream) and stream is None:
        device, stream = None, device
    if device is None:
        device = "auto" if stream is None else Stream.borrow(stream).device
    name = _ort.select_device(device)
    return name, None if stream is None else Stream.borrow(stream, name)


def _handle_for_session(device: str, stream: Stream | None) -> str:
    queue = Stream.borrow(0, device) if stream is None else stream
    _session_streams.add(queue)
    return str(queue.handle)


def _provider_device(device: str) -> Any:
    """Our provider's entry for `device`. Registers it, unless the application has done so."""

    def find() -> Any:
        return next(
            entry
            for entry in onnxruntime.get_ep_devices()
            if entry.ep_name == _ort.PROVIDER_NAME
            and f"cuda:{entry.ep_metadata.get('device_id')}" == device
        )

    with _registration:
        with contextlib.suppress(StopIteration):
            return find()
        path = _ort.provider_path()
        try:
            onnxruntime.register_execution_provider_library(_ort.PROVIDER_NAME, path)
            return find()
        except Exception as cause:
            message = f"the provider {path} does not offer {device}. {cause}".strip()
            if "cannot open shared object" in message:
                message += ". tensorbus's `cuda` extra has NVIDIA's libraries"
            raise Error(message) from cause
