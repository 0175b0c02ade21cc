import array
import ctypes
import mmap

import ml_dtypes
import numpy
import pytest
import tensorbus as tb
import torch
from numpy.testing import assert_array_equal
from support.producers import DLPackProducer, with_array_interface, with_cuda_interface
from support.script import run_script

VALUES = numpy.arange(24, dtype="float32")
ADDRESS = VALUES.ctypes.data


def fields(view):
    return view.ptr, view.shape, view.strides, view.dtype_name, view.device, view.readonly


@pytest.mark.parametrize("protocol", [None, "dlpack", "array_interface", "buffer"])
@pytest.mark.parametrize("writeable", [True, False])
def test_every_protocol_gives_the_same_view_of_a_numpy_array(protocol, writeable):
    x = VALUES.reshape(2, 3, 4)[:, ::-1, 1::2]
    x.flags.writeable = writeable
    view = tb.view(x, protocol=protocol)
    assert fields(view) == (x.ctypes.data, (2, 3, 2), (12, -4, 2), "float32", "cpu", not writeable)
    assert (view.ndim, view.size, view.itemsize, view.nbytes, len(view)) == (3, 12, 4, 48, 2)
    assert (view.is_contiguous, view.is_device_accessible, view.stream) == (False, False, None)
    assert view.owner is x
    assert view.dtype is numpy.dtype("float32")


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.complex64])
def test_the_fast_path_for_torch_gives_the_view_of_the_slow_path(dtype):
    x = torch.zeros(4, 6, 5, dtype=dtype)
    parameter = torch.nn.Parameter(x, requires_grad=False)
    for t in [x, x[1:, ::2], x.permute(2, 0, 1), x[:1, :1], x[0, 0, 1].expand(3), x[1, 1, 1]]:
        assert fields(tb.view(t)) == fields(tb.view(t, protocol="dlpack"))
        assert fields(tb.view(t)) == fields(tb.view(t.as_subclass(Subclass)))
        assert fields(tb.view(t))[:3] == (t.data_ptr(), t.shape, t.stride())
    assert fields(tb.view(parameter)) == fields(tb.view(x))


@pytest.mark.parametrize("protocol", [None, "dlpack"])
def test_a_torch_tensor_whose_memory_is_not_its_values_is_refused(protocol):
    z = torch.tensor([1 + 2j])
    for tensor, words in [
        (z.conj(), "resolve_conj"),
        (z.conj().imag, "resolve_neg"),
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.eye(2).to_sparse(), "strided"),
        (torch.empty(2, device="meta"), "meta"),
    ]:
        with pytest.raises(BufferError, match=words):
            tb.view(tensor, protocol=protocol)


@pytest.mark.parametrize("protocol", [None, "array_interface"])
@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn", "int4"])
def test_a_narrow_dtype_survives_a_type_string(protocol, name):
    x = numpy.ones(6, getattr(ml_dtypes, name))[::2]
    assert tb.view(x, protocol=protocol).dtype == x.dtype


def test_packed_dtypes_have_a_name_but_no_numpy_dtype():
    pairs = tb.view(torch.zeros(3, dtype=torch.uint8).view(torch.float4_e2m1fn_x2))
    assert torch.from_dlpack(pairs).dtype == torch.float4_e2m1fn_x2
    nibbles = pairs.reinterpret("float4_e2m1fn_packed")
    assert (nibbles.shape, nibbles.nbytes) == ((6,), 3)
    with pytest.raises(TypeError, match="reinterpret"):
        _ = nibbles.dtype


def test_ml_dtypes_is_needed_only_for_the_numpy_dtype():
    assert "pip install ml_dtypes" in run_script("""
        import sys
        tensor = tb.allocate(4, "bfloat16")
        assert tb.view(tensor.__dlpack__()).dtype_name == "bfloat16"
        assert tb.view(b"abc").dtype == "uint8" and "ml_dtypes" not in sys.modules
        sys.modules["ml_dtypes"] = None
        try:
            tensor.dtype
        except ImportError as error:
            print(error)
    """)


@pytest.mark.parametrize("major", [1, None], ids=["versioned", "legacy despite max_version"])
@pytest.mark.parametrize("has_deleter", [True, False])
def test_an_offset_null_strides_and_a_null_deleter_are_honoured(major, has_deleter):
    producer = DLPackProducer(ADDRESS, (2, 3), major, has_deleter=has_deleter, byte_offset=8)
    view = tb.view(producer)
    assert (view.ptr, view.strides, producer.deletions) == (ADDRESS + 8, (3, 1), 0)
    assert_array_equal(view, [[2, 3, 4], [5, 6, 7]])
    del view
    assert producer.deletions == has_deleter


def test_a_producer_from_before_max_version_is_asked_again():
    class Old:
        def __dlpack__(self, stream=None):
            return VALUES.__dlpack__()

    assert tb.view(Old()).ptr == ADDRESS


def test_a_bare_capsule_is_taken_once():
    capsule = VALUES.__dlpack__()
    assert tb.view(capsule).ptr == ADDRESS
    with pytest.raises(BufferError, match="not been used"):
        tb.view(capsule)


def test_pinned_and_managed_memory_are_told_apart():
    pinned = tb.view(DLPackProducer(ADDRESS, (2,), device_type=3))
    managed = tb.view(DLPackProducer(ADDRESS, (2,), device_type=13, device_id=1))
    assert (pinned.device, pinned.is_device_accessible, managed.device) == ("cpu", True, "cuda:1")


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        ({"major": 2}, "DLPack 2"),
        ({"ndim": 65}, "65 axes"),
        ({"code": 99}, "no dtype"),
        ({"shape": (2**62, 4)}, "overflows"),
        ({"shape": (-1,)}, "negative"),
        ({"address": None}, "null pointer"),
    ],
)
def test_a_malformed_capsule_is_refused_and_deleted(spoilt, words):
    producer = DLPackProducer(**{"address": ADDRESS, "shape": (2,)} | spoilt)
    with pytest.raises(BufferError, match=words):
        tb.view(producer)
    assert producer.deletions == 1


@pytest.mark.parametrize(
    ("stream", "asked"), [(None, 1), (0, 1), (1, 1), (2, 2), (-1, -1), (0x7000, 0x7000)]
)
def test_a_gpu_producer_is_told_the_consumers_stream_and_a_host_one_none(stream, asked):
    on_gpu, on_host = DLPackProducer(ADDRESS, (2,), device_type=2), DLPackProducer(ADDRESS, (2,))
    view = tb.view(on_gpu, stream)
    tb.view(on_host, stream=stream)
    assert (view.stream.handle if view.stream else -1) == on_gpu.requests[0]["stream"] == asked
    assert "stream" not in on_host.requests[0]


def test_an_empty_cuda_array_is_imported_without_the_driver():
    view = tb.view(with_cuda_interface(0, (0, 3), version=2))
    assert fields(view) == (0, (0, 3), (3, 1), "float32", "cuda:0", False)


@pytest.mark.parametrize(
    ("exporter", "dtype", "shape", "readonly"),
    [
        (b"abc", "uint8", (3,), True),
        (b"", "uint8", (0,), True),
        (bytearray(2), "uint8", (2,), False),
        (array.array("q", [1, 2]), "int64", (2,), False),
        ((ctypes.c_long * 3 * 2)(), "int64", (2, 3), False),
        (ctypes.c_double(1), "float64", (), False),
        (memoryview(bytes(12)).cast("f")[::2], "float32", (2,), True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_buffers_of_the_standard_library_are_viewed(exporter, dtype, shape, readonly):
    view = tb.view(exporter)
    assert (view.dtype, view.shape, view.readonly) == (dtype, shape, readonly)
    assert bytes(view) == bytes(exporter)


@pytest.mark.parametrize("scalar", [numpy.float32(3), ml_dtypes.bfloat16(3)])
def test_a_numpy_scalar_is_read_only(scalar):
    assert numpy.asarray(tb.view(scalar)) == 3
    with pytest.raises(ValueError, match="read-only"):
        tb.copy(scalar, numpy.zeros((), scalar.dtype))


def test_a_viewed_buffer_cannot_be_resized_or_closed():
    growing, mapping = bytearray(4), mmap.mmap(-1, 4096)
    views = [tb.view(growing)[1:], numpy.from_dlpack(tb.view(mapping))]
    for change in [growing.clear, mapping.close]:
        with pytest.raises(BufferError):
            change()
    views.clear()
    growing.clear()
    mapping.close()


def test_an_interface_may_point_into_a_buffer():
    good = {"version": 3, "shape": (2,), "typestr": "<u2", "data": bytes(range(8)), "offset": 4}
    assert_array_equal(tb.view(with_array_interface(good)), [0x0504, 0x0706])
    for change in [{"offset": 5}, {"shape": (3,)}, {"strides": (-6,)}, {"offset": 2**62}]:
        with pytest.raises(BufferError, match="outside its buffer of 8 bytes"):
            tb.view(with_array_interface(good | change))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": None}, "no 'shape'"),
        ({"shape": 4}, "shape must be a tuple"),
        ({"shape": (2.0,)}, "shape takes integers"),
        ({"shape": (-2,)}, "negative"),
        ({"shape": (2**62,)}, "overflow"),
        ({"shape": (2**64,)}, "overflow"),
        ({"shape": (1,) * 65}, "at most 64"),
        ({"strides": (4, 4)}, "differ in length"),
        ({"strides": (2**62,)}, "overflow"),
        ({"strides": (6,)}, "no multiples"),
        ({"typestr": None}, "no 'typestr'"),
        ({"typestr": 4}, "typestr must be a str"),
        ({"typestr": ">f4"}, "byte order"),
        ({"typestr": "|O8"}, "'|O8'"),
        ({"typestr": "<V2"}, "'<V2'"),
        ({"data": (ADDRESS,)}, "address, read_only"),
        ({"data": ADDRESS}, "address, read_only"),
        ({"data": ("0", False)}, "data takes integers"),
        ({"data": (0, False)}, "null pointer"),
        ({"mask": VALUES}, "mask"),
    ],
)
def test_a_malformed_interface_is_refused_with_the_cause(change, words):
    good = {"version": 3, "shape": (4,), "typestr": "<f4", "data": (ADDRESS, False)}
    with pytest.raises(BufferError, match=words):
        tb.view(with_array_interface(good | change))


@pytest.mark.parametrize(
    ("change", "words"),
    [({"stream": 0}, "stream"), ({"stream": "a"}, "stream"), ({"version": 4}, "version is 4")],
)
def test_a_malformed_cuda_interface_is_refused_with_the_cause(change, words):
    with pytest.raises(BufferError, match=words):
        tb.view(with_cuda_interface(0, (0,), **change))


@pytest.mark.parametrize("protocol", [None, "dlpack", "array_interface", "buffer"])
@pytest.mark.parametrize(
    ("x", "words"),
    [
        (VALUES.astype(">f4"), "byte order"),
        (numpy.zeros(3, "u1,f4")["f1"], "multiple"),
        (numpy.ma.array([1.0], mask=[True]), "mask"),
        (numpy.array([None]), "dtype"),
        (numpy.zeros(2, "u1,f4"), "dtype"),
        (numpy.zeros(2, "datetime64[s]"), "dtype"),
        (numpy.zeros(2, "longdouble"), "dtype|IEEE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_view_cannot_express_is_refused_by_every_protocol(protocol, x, words):
    with pytest.raises(BufferError, match=words):
        tb.view(x, protocol=protocol)


def test_a_single_row_is_contiguous_whatever_its_stride():
    assert tb.view(torch.zeros(77, 1).T).is_contiguous
    assert tb.view(numpy.zeros(3, "u1,f4")["f1"][:1]).is_contiguous


def test_more_than_two_to_the_32_elements_are_addressed():
    with mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE) as untouched:
        untouched[-1] = 7
        view = tb.view(untouched).reshape(5, 2**30)
        assert (view.size, view[4, -1].ptr - view.ptr) == (5 << 30, (5 << 30) - 1)
        assert torch.from_dlpack(view)[-1, -1] == numpy.asarray(view)[-1, -1] == 7
        del view


def test_a_pointer_is_viewed_with_its_owner():
    owner = VALUES.copy()
    address = owner.ctypes.data
    view = tb.view_pointer(address, (2, 3), "f4", strides=(1, 2), readonly=True, owner=owner)
    del owner
    assert_array_equal(view, [[0, 2, 4], [1, 3, 5]])
    assert (view.owner.ctypes.data, view.readonly, view.is_fortran_contiguous) == (address, 1, 1)
    with pytest.raises(ValueError, match="null pointer"):
        tb.view_pointer(0, 3, "uint8")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tb.view([1.0]), TypeError, "not list"),
        (lambda: tb.view(None), TypeError, "not NoneType"),
        (lambda: tb.view(), TypeError, "0 arguments"),
        (lambda: tb.view(VALUES, 1, stream=1), TypeError, "repeated"),
        (lambda: tb.view(VALUES, stream=1.0), TypeError, "stream must be"),
        (lambda: tb.view(VALUES, protocol="cai"), ValueError, "'cai'"),
        (lambda: tb.view(b"x", protocol="dlpack"), BufferError, "does not offer DLPack"),
        (lambda: tb.view(DLPackProducer(ADDRESS, (1,), device_type=10)), BufferError, r"\(10, 0\)"),
        (lambda: tb.Tensor(), TypeError, "Tensor"),
        (lambda: tb.Tensor.reshape(VALUES, 3), TypeError, "must be a Tensor"),
    ],
)
def test_a_wrong_call_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_decorator_views_the_chosen_arguments():
    @tb.with_views("x", "out", stream="stream")
    def kernel(scale, x, *, out=None, stream=0x7000):
        """Scales."""
        return scale, x, out

    producer = DLPackProducer(ADDRESS, (2,), device_type=2)
    scale, x, out = kernel(VALUES, torch.zeros(2), out=producer)
    assert (scale is VALUES, x.shape, out.stream.handle) == (True, (2,), 0x7000)
    assert kernel(1, x=producer, stream=-1)[1].stream is None
    assert (kernel(1, None), kernel.__doc__) == ((1, None, None), "Scales.")
    with pytest.raises(TypeError, match="no parameter 'y'"):
        tb.with_views("y")(kernel)
    with pytest.raises(TypeError, match="names of arguments"):
        tb.with_views(kernel)
