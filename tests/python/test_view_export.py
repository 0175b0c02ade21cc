import ctypes
import gc
import hashlib
import io
import sys
import weakref

import jax
import numpy
import pytest
import tensorbus as tb
import torch
from numpy.testing import assert_array_equal
from support.producers import capsule_pointer, take_managed, with_array_interface
from support.script import run_script

CONSUMERS = {
    "asarray": numpy.asarray,
    "numpy": numpy.from_dlpack,
    "torch": torch.from_dlpack,
    "memoryview": memoryview,
    "capsule": lambda view: view.__dlpack__(),
    "slice": lambda view: view[1:],
}


def test_each_protocol_exports_the_same_memory():
    x = numpy.arange(24.0).reshape(2, 3, 4)[:, ::-1, ::2]
    view = tb.view(x)
    interface = with_array_interface(view.__array_interface__)
    for y in [numpy.from_dlpack(view), numpy.asarray(interface), numpy.asarray(memoryview(view))]:
        assert y.__array_interface__ == x.__array_interface__
    assert not hasattr(view, "__cuda_array_interface__")


def test_gpu_memory_is_described_to_cuda_consumers_and_refused_to_the_host():
    view = tb.view_pointer(0x7000, (2, 3), "int16", device="cuda:0", stream=0x9000)
    assert view.permute(1, 0).__cuda_array_interface__ == {
        "version": 3,
        "data": (0x7000, False),
        "shape": (3, 2),
        "strides": (2, 6),
        "typestr": "<i2",
        "stream": 0x9000,
    }
    assert view[:0].__cuda_array_interface__["data"] == (0, False)
    assert view.__dlpack_device__() == (2, 0)
    assert not hasattr(view[::-1], "__cuda_array_interface__")
    for consume in [numpy.asarray, memoryview]:
        with pytest.raises(BufferError, match="on the host"):
            consume(view)


def test_a_buffer_is_refused_where_it_would_mislead():
    view = tb.view(numpy.arange(6, dtype="uint8").reshape(2, 3))
    assert hashlib.sha1(view).digest() == hashlib.sha1(bytes(range(6))).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha1(view.permute(1, 0))
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(view.reshape(6).reinterpret("bfloat16"))
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(b"x").readinto(tb.view(b"y"))


def test_a_reversed_view_is_an_exception_for_torch_never_an_abort():
    view = tb.view(numpy.arange(4.0))[::-1]
    for consume in [torch.from_dlpack, lambda v: torch.from_dlpack(v.__dlpack__())]:
        with pytest.raises(BufferError, match="negative strides"):
            consume(view)


def test_a_reversed_axis_of_one_element_or_none_hinders_no_consumer():
    gray = numpy.arange(4.0).reshape(4, 1)
    for view in [tb.view(gray)[:, ::-1], tb.view(gray[::-1][:0])]:
        assert_array_equal(torch.from_dlpack(view), view)
        assert_array_equal(jax.numpy.from_dlpack(view), view)
    on_gpu = tb.view_pointer(0x7000, (4, 1), "uint8", device="cuda:0")[::2, ::-1]
    assert on_gpu.__cuda_array_interface__["strides"] == (2, 1)


def test_a_received_tensor_goes_to_jax_and_torch_without_a_copy():
    with tb.Subscriber("t") as sub, tb.Publisher("t") as pub:
        pub.send(numpy.arange(64, dtype="float32"))
        tensor = sub.receive(0).tensor
    assert tensor.readonly
    assert torch.from_dlpack(tensor).data_ptr() == tensor.ptr
    assert jax.numpy.from_dlpack(tensor).unsafe_buffer_pointer() == tensor.ptr
    assert not numpy.from_dlpack(tensor).flags.writeable
    assert tb.view(jax.numpy.zeros(3)).readonly


def test_dlpack_copies_only_when_asked():
    x = numpy.arange(6.0)[::-2]
    copied = numpy.from_dlpack(tb.view(x), copy=True)
    assert_array_equal(copied, x)
    assert not numpy.shares_memory(copied, x)
    assert numpy.shares_memory(numpy.from_dlpack(tb.view(x), copy=False, device="cpu"), x)
    with pytest.raises(BufferError, match="without a copy"):
        tb.view(x).__dlpack__(dl_device=(2, 0), copy=False)


def test_the_c_exchange_api_passes_tensors_both_ways():
    address = capsule_pointer(tb.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    allocate, export, adopt = (ctypes.c_void_p * 5).from_address(address)[2:]
    pointer = ctypes.c_void_p
    x, managed, result = numpy.arange(6, dtype="int16"), pointer(), ctypes.py_object()

    def call(function, *arguments):
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, *[pointer] * len(arguments))
        assert signature(function)(*arguments) == 0

    view = tb.view(x)
    call(export, id(view), ctypes.byref(managed))
    call(adopt, managed, ctypes.byref(result))
    assert (result.value.ptr, result.value.dtype) == (x.ctypes.data, x.dtype)
    description = managed.value + 32  # The DLTensor follows four words.
    call(allocate, description, ctypes.byref(managed), None, None)
    call(adopt, managed, ctypes.byref(result))
    assert result.value.shape == (6,)
    assert result.value.ptr != x.ctypes.data


@pytest.mark.parametrize("consume", CONSUMERS.values(), ids=CONSUMERS)
@pytest.mark.parametrize("protocol", [None, "dlpack", "array_interface", "buffer"])
def test_each_array_of_a_loop_is_freed_with_its_last_view(consume, protocol):
    for _ in range(3):
        array = numpy.empty(1 << 30, "uint8")
        alive = weakref.ref(array)
        consumer = consume(tb.view(array, protocol=protocol))
        del array
        assert alive() is not None
        del consumer
        assert alive() is None


def test_a_cycle_through_a_view_is_collected():
    class Frame(numpy.ndarray):
        pass

    frame = numpy.zeros(3).view(Frame)
    frame.own_view = tb.view(frame)[1:]
    alive = weakref.ref(frame)
    del frame
    gc.collect()
    assert alive() is None


def test_the_last_share_may_go_on_a_thread_for_which_the_gil_holder_waits():
    array = numpy.zeros(3)
    alive = weakref.ref(array)
    managed = take_managed(tb.view(array).__dlpack__(max_version=(1, 0)))
    del array
    libc, thread = ctypes.PyDLL(None), ctypes.c_void_p()  # Its calls keep the GIL.
    assert not libc.pthread_create(
        ctypes.byref(thread), None, managed.deleter, ctypes.byref(managed)
    )
    assert not libc.pthread_join(thread, None)
    tb.view(b"any call into tensorbus")
    assert alive() is None


def test_the_last_share_may_go_after_the_interpreter_has_ended():
    run_script(
        """
        import ctypes
        from support.producers import take_managed
        managed = take_managed(tb.view(bytearray(8)).__dlpack__(max_version=(1, 0)))
        ctypes.CDLL(None).__cxa_atexit(managed.deleter, ctypes.byref(managed), None)
        """,
        PYTHONPATH=":".join(sys.path),
    )


class MallocInfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def test_a_million_imports_and_exports_leak_nothing():
    array, tensor, raw = numpy.zeros((300, 400), "float32"), torch.zeros(300, 400), bytearray(8)
    own = tb.allocate(300, "bfloat16")
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo

    def exchange(rounds):
        for _ in range(rounds):  # Ten each.
            numpy.from_dlpack(tb.view(array))
            memoryview(tb.view(tensor)[::2])
            tb.view(array, protocol="dlpack").__array_interface__  # noqa: B018
            tb.view(raw).__dlpack__()
            tb.view(own.__dlpack__(max_version=(1, 0)))
        gc.collect()
        counts = [sys.getrefcount(x) for x in (array, tensor, raw, own, tb.Tensor, array.dtype)]
        return counts, sys.getallocatedblocks(), mallinfo().used

    counts, blocks, heap = exchange(1000)
    counts_after, blocks_after, heap_after = exchange(100_000)
    assert counts_after == counts
    assert blocks_after - blocks < 1000
    assert heap_after - heap < 500_000
