import gc
import subprocess
import sys
import weakref

import ml_dtypes
import numpy
import onnx
import onnxruntime
import pytest
import tensorbus as tb
from serve.tools import DEVICES, assert_same, host, on, rows
from support.gpu import gpu_problem
from tensorbus import ort

from serve import models

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
FLOAT8 = [f"FLOAT8{kind}" for kind in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0")]
NAMES = ["BOOL", *INTEGERS, *FLOAT8, "BFLOAT16", "FLOAT16", "FLOAT", "DOUBLE"]
PACKED = {"INT4": 2, "UINT4": 2, "FLOAT4E2M1": 2, "INT2": 4, "UINT2": 4}


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def stream(device):
    return ort.create_stream(device)


def session_for(name, folder, stream):
    options = onnxruntime.SessionOptions()
    ort.configure_session_options(options, stream.device, stream)
    return onnxruntime.InferenceSession(models.write(name, folder), options, enable_fallback=False)


def run(session, stream, inputs, outputs):
    binding = session.io_binding()
    for name, tensor in inputs.items():
        binding.bind_ortvalue_input(name, ort.from_input_tensor_msg(tensor, stream).value())
    for name, tensor in outputs.items():
        binding.bind_ortvalue_output(name, ort.from_output_tensor_msg(tensor, stream).value())
    session.run_with_iobinding(binding)


@pytest.mark.parametrize("name", [*NAMES, *PACKED])
def test_every_shared_dtype_goes_to_a_value_and_back(device, stream, name):
    number = getattr(onnx.TensorProto, name)
    tensor = ort.allocate_tensor_msg((3, 4), number, stream=stream)
    if name in PACKED:
        assert tensor.nbytes == 12 // PACKED[name]
    else:
        assert tensor.dtype == onnx.helper.tensor_dtype_to_np_dtype(number)

    def raw(tensor):
        return tb.view_pointer(tensor.ptr, tensor.nbytes, "uint8", device=device, owner=tensor)

    pattern = numpy.arange(tensor.nbytes, dtype="uint8") % (2 if name == "BOOL" else 251)
    tb.copy(raw(tensor), pattern, stream)
    value = ort.from_input_tensor_msg(tensor, stream).value()
    assert (value.data_ptr(), value.shape(), value.element_type()) == (tensor.ptr, [3, 4], number)
    copied = ort.to_tensor_msg(value, stream)
    assert (copied.shape, copied.device, copied.nbytes) == ((3, 4), device, tensor.nbytes)
    assert copied.ptr != tensor.ptr
    assert_same(raw(copied), pattern)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 77)])
def test_scalars_and_empty_tensors_keep_their_shapes(device, shape):
    tensor = ort.allocate_tensor_msg(shape, "float32", device)
    assert ort.to_tensor_msg(ort.from_output_tensor_msg(tensor).value()).shape == shape


def test_a_session_reads_each_message_and_writes_the_next_in_place(tmp_path, device, stream):
    session = session_for("double", tmp_path, stream)
    with tb.Subscriber("t", depth=8) as subscriber, tb.Publisher("t", device=device) as publisher:
        for start in range(6):
            y = ort.allocate_tensor_msg((2, 4), numpy.float32, device)
            run(session, stream, {"x": on(device, rows(3, start))[1:]}, {"y": y})
            publisher.send(y)
        for start in range(6):
            assert_same(subscriber.receive(10).tensor, 2 * rows(3, start)[1:])
        assert publisher.stats.bytes_copied == 0
    assert ("TensorbusExecutionProvider" in session.get_providers()) == (device != "cpu")


def test_bool_and_bfloat16_are_bound(tmp_path, device, stream):
    flag, x = numpy.array([True, False]), numpy.array([1.5, -3], ml_dtypes.bfloat16)
    outputs = {"other": on(device, flag), "wide": on(device, numpy.zeros(2, "float32"))}
    inputs = {"flag": on(device, flag), "x": on(device, x)}
    run(session_for("choose", tmp_path, stream), stream, inputs, outputs)
    assert_same(outputs["other"], ~flag)
    assert_same(outputs["wide"], x.astype("float32"))


def test_a_value_that_the_session_allocated_is_copied_out(tmp_path, device, stream):
    session = session_for("double", tmp_path, stream)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(2))
    binding.bind_output("y", device.partition(":")[0])
    session.run_with_iobinding(binding)
    value, array = binding.get_outputs()[0], numpy.zeros((2, 4), "float32")
    assert_same(ort.to_tensor_msg(value, stream), 2 * rows(2))
    assert ort.to_tensor_msg(value, stream, out=array) is array
    assert (array == 2 * rows(2)).all()


@pytest.mark.parametrize("dtype", ["float32", "bool", ml_dtypes.float8_e5m2])
def test_a_value_keeps_its_memory_alive_and_no_longer(dtype):
    array = numpy.ones(4, dtype)
    alive, value = weakref.ref(array), ort.from_input_tensor_msg(array).value()
    del array
    gc.collect()
    assert host(ort.to_tensor_msg(value)).tobytes() == alive().tobytes()
    del value
    assert alive() is None


def test_a_message_or_a_loan_stands_for_its_only_tensor(device, stream):
    with tb.Subscriber("t") as subscriber, tb.Publisher("t", device=device) as publisher:
        with publisher.loan((4,), "float32") as loan:
            address = loan.tensor.ptr
            assert ort.from_output_tensor_msg(loan, stream).value().data_ptr() == address
        message = subscriber.receive(10)
        assert ort.from_input_tensor_msg(message, stream).value().data_ptr() == address
        with pytest.raises(ValueError, match="read-only"):
            ort.from_output_tensor_msg(message, stream)


def test_the_module_is_imported_when_it_is_first_named():
    code = "import sys, tensorbus as tb; assert 'onnxruntime' not in sys.modules"
    code += "; assert not hasattr(tb, 'orb'); assert tb.ort.create_stream('cpu').device == 'cpu'"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_value_works_as_a_property_too():
    view = ort.from_output_tensor_msg(array := rows(1))
    assert isinstance(view.value, onnxruntime.OrtValue)
    assert view.value.data_ptr() == view.value().data_ptr() == array.ctypes.data


def test_what_would_need_a_copy_is_an_error(device):
    tensor = on(device, rows(4))
    shifted = tb.view_pointer(tensor.ptr + 2, 2, "float32", device=device)
    for bad, cause in (
        (tensor[:, ::2], "contiguous"),
        (shifted, "misaligned"),
        (tensor.reinterpret("complex64"), "complex64"),
        (tensor.reinterpret("int4"), "packs"),
    ):
        with pytest.raises(BufferError, match=cause):
            ort.from_input_tensor_msg(bad)
    with tb.Publisher("t", device=device) as publisher:
        publisher.send(tensor)
    with pytest.raises(ValueError, match="read-only"):
        ort.from_output_tensor_msg(tensor)


@pytest.mark.gpu
def test_a_tensor_on_another_device_than_the_stream_is_an_error():
    for tensor, stream in (("cpu", "cuda:0"), ("cuda:0", "cpu")):
        with pytest.raises(ValueError, match=f"stream is of {stream}"):
            ort.from_input_tensor_msg(on(tensor, rows(1)), ort.create_stream(stream))


def test_wrong_arguments_are_explained():
    with pytest.raises(TypeError, match="OrtValue, not ndarray"):
        ort.to_tensor_msg(rows(1))
    with pytest.raises(ValueError, match="element type 8"):
        ort.allocate_tensor_msg((1,), onnx.TensorProto.STRING, "cpu")
    with pytest.raises(ValueError, match=str(2**62)):
        ort.allocate_tensor_msg((2**62,), "float32", "cpu")
    with pytest.raises(TypeError, match="SessionOptions"):
        ort.configure_session_options({}, "cpu")
    with pytest.raises(ValueError, match="no streams"):
        ort.borrow_stream(0x10000, "cpu")


def test_back_ends_are_chosen_by_priority_by_argument_or_by_variable(monkeypatch):
    monkeypatch.delenv("TENSORBUS_BACKEND", raising=False)
    monkeypatch.delenv("ROSIDL_TENSOR_BACKEND", raising=False)
    assert ort.available_backends() == (["cpu"] if gpu_problem() else ["cuda", "cpu"])
    assert ort.default_backend() == ort.available_backends()[0]
    assert ort.create_stream().device.startswith(ort.default_backend())
    monkeypatch.setenv("ROSIDL_TENSOR_BACKEND", "cpu")
    assert ort.allocate_tensor_msg((1,), "uint8").device == "cpu"
    assert ort.session_providers() == ["CPUExecutionProvider"]
    assert ort.borrow_stream(0).device == "cpu"
    for name in ("rocm", "cuda:63"):
        monkeypatch.setenv("TENSORBUS_BACKEND", name)
        with pytest.raises(tb.Error, match=f"TENSORBUS_BACKEND.*{name}"):
            ort.create_stream()
        assert ort.create_stream("cpu").device == "cpu"


@pytest.mark.parametrize("device", ["cuda:63", "rocm"])
def test_asking_for_a_back_end_that_is_not_there_is_an_error(device):
    for call in (
        ort.create_stream,
        ort.session_providers,
        lambda device: ort.borrow_stream(1, device),
        lambda device: ort.allocate_tensor_msg((1,), "uint8", device),
        lambda device: ort.configure_session_options(onnxruntime.SessionOptions(), device),
    ):
        with pytest.raises((tb.Error, ValueError), match=device):
            call(device)


@pytest.mark.gpu
def test_session_providers_names_the_stream_or_says_what_is_missing(monkeypatch):
    stream = ort.create_stream("cuda:0")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(tb.Error, match="configure_session_options"):
        ort.session_providers(stream=stream)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    settings = {"device_id": "0", "user_compute_stream": str(stream.handle)}
    assert ort.session_providers(stream=stream)[0] == ("CUDAExecutionProvider", settings)
