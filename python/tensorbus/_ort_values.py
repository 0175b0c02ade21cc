"""Between tensors and the `OrtValue` of ONNX Runtime's Python package."""

import functools
from typing import Any

import onnxruntime
from onnxruntime.capi import _pybind_state

import tensorbus
from tensorbus import Message, Tensor
from tensorbus._core import _ort

_BOOL = 9
_NVIDIA = 0x10DE


class _Value(onnxruntime.OrtValue):  # type: ignore[misc]
    """ROS 2's users write `view.value` in Python and `view.value()` in C++. Here both work."""

    keeps: object = None

    def __call__(self) -> onnxruntime.OrtValue:
        return self


class OrtTensorView:
    """An `OrtValue` over a tensor's memory. The value keeps that memory alive.

    `from_input_tensor_msg` and `from_output_tensor_msg` make one.
    """

    def __init__(self, tensor: Any, stream: Any, *, writable: bool) -> None:
        if isinstance(tensor, Message):
            tensor = tensor.tensor
        elif not isinstance(tensor, Tensor):
            tensor = tensorbus.view(tensor, stream=stream)
        self._value = _value_over(tensor, _ort.prepare(tensor, stream, writable))

    @property
    def value(self) -> _Value:
        """The `OrtValue`. `value()` gives the same."""
        return self._value


def tensor_of(value: onnxruntime.OrtValue) -> Tensor:
    """A view of a value's memory."""
    if not isinstance(value, onnxruntime.OrtValue):
        raise TypeError(f"value must be an OrtValue, not {type(value).__name__}")
    if not value.has_value() or not value.is_tensor():
        raise ValueError("the OrtValue holds no tensor")
    dtype = _ort.dtype_of(value.element_type())
    device = value.device_name()
    if device in ("cuda", "gpu"):
        device = f"cuda:{value._get_c_value().__dlpack_device__()[1]}"
    elif device != "cpu":
        raise BufferError(f"the OrtValue lies on {device}, neither the CPU nor a CUDA device")
    return tensorbus.view_pointer(
        value.data_ptr(), value.shape(), dtype, device=device, owner=value, readonly=True
    )


def _capsule(tensor: Tensor) -> Any:
    return tensor.__dlpack__(stream=None if tensor.device == "cpu" else -1)


def _value_over(tensor: Tensor, onnx_type: int) -> _Value:
    from_dlpack = _pybind_state.OrtValue.from_dlpack
    try:
        return _Value(from_dlpack(_capsule(tensor)))
    except (RuntimeError, TypeError):
        # Up to version 1.30, DLPack brings neither bool nor the types narrower than float16.
        if onnx_type == _BOOL:
            return _Value(from_dlpack(_capsule(tensor.reinterpret("uint8")), True))
        return _value_by_binding(tensor, onnx_type)


def _value_by_binding(tensor: Tensor, onnx_type: int) -> _Value:
    """A binding is the only other place where Python can make a value over a pointer."""
    kind, _, index = tensor.device.partition(":")
    device = onnxruntime.OrtDevice.make(
        "gpu" if index else kind, int(index or 0), _NVIDIA if index else -1
    )
    binding = _pybind_state.SessionIOBinding(_trivial_session()._sess)
    try:
        binding.bind_output("x", device._get_c_device(), onnx_type, tensor.shape, tensor.ptr)
    except Exception as cause:
        raise BufferError(f"ONNX Runtime has no tensors of {_ort.dtype_of(onnx_type)}") from cause
    value = _Value(binding.get_outputs()[0])
    value.keeps = (tensor, binding)
    return value


@functools.cache
def _trivial_session() -> onnxruntime.InferenceSession:
    """Of a model with no nodes, whose input "x" is its output."""

    def field(number: int, payload: bytes) -> bytes:
        return bytes([number << 3 | 2, len(payload)]) + payload

    float_x = field(1, b"x") + field(2, field(1, b"\x08\x01"))
    graph = field(2, b"g") + field(11, float_x) + field(12, float_x)
    ir_version, opset = b"\x08\x08", field(8, b"\x10\x11")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = ir_version + field(7, graph) + opset
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
