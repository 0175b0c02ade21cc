"""Stream ordering on the simulated GPU, which a process must choose before its first use of one."""

import sys
import textwrap
from pathlib import Path

import pytest
from support.script import run_script

PLUGINS = Path(__file__).parents[2] / "build" / "dev" / "lib" / "simulated"

PRELUDE = """
import ctypes, os, types, weakref, numpy
from support.producers import with_cuda_interface
gpu = ctypes.CDLL(os.environ["TENSORBUS_PLUGIN_DIR"] + "/libtensorbus_cuda.so")
writer, reader = tb.Stream("cuda:0"), tb.Stream("cuda:0")
ones = numpy.ones(4, "float32")

def zeros():
    tensor = tb.allocate(4, "float32", "cuda:0")
    peek(tensor)[:] = 0
    return tensor

def peek(tensor):
    return numpy.asarray(tb.view_pointer(tensor.ptr, 4, "float32"))

def fill_slowly(tensor, stream):
    sleep = ctypes.CDLL(None).usleep
    gpu.simulated_gpu_launch(ctypes.c_void_p(stream.handle), sleep, ctypes.c_void_p(100_000))
    tb.copy(tb.view_pointer(tensor.ptr, 4, "float32", device="cuda:0"), ones, stream)

def is_filled_for(tensor, stream):
    stream.synchronize()
    return (peek(tensor) == 1).all()
"""

CASES = {
    "the cuda interface orders the consumer after its stream": """
        tensor = zeros()
        fill_slowly(tensor, writer)
        producer = with_cuda_interface(tensor.ptr, (4,), stream=writer.handle)
        assert not is_filled_for(tb.view(producer, -1), reader)
        assert is_filled_for(tb.view(producer, reader), reader)
    """,
    "an export orders its consumer after the stream of the loan": """
        loan = tb.Publisher("t", "cuda:0").loan(4, "float32", stream=writer)
        fill_slowly(loan.tensor, writer)
        assert loan.tensor[1:].stream == writer
        loan.tensor.__dlpack__(stream=-1)
        assert not is_filled_for(loan.tensor, reader)
        loan.tensor.__dlpack__(stream=reader.handle)
        assert is_filled_for(loan.tensor, reader)
    """,
    "a received tensor is valid on the default stream": """
        sub, pub, tensor = tb.Subscriber("t"), tb.Publisher("t", "cuda:0"), zeros()
        fill_slowly(tensor, writer)
        pub.send(with_cuda_interface(tensor.ptr, (4,), stream=writer.handle), stream=reader)
        received = sub.receive(5).tensor
        assert received.stream.handle == 1
        assert (numpy.from_dlpack(received, device="cpu") == 1).all()
    """,
    "a recorded stream holds the message back": """
        sub, pub = tb.Subscriber("t"), tb.Publisher("t", "cuda:0")
        with pub.loan(4, "float32") as loan:
            loan.tensor.record_stream(writer)
            fill_slowly(loan.tensor, writer)
        assert is_filled_for(sub.receive(5, stream=reader).tensor, reader)
    """,
    "a tensor's own stream is ordered after a copy into it": """
        source, tensor = zeros(), tb.allocate(4, "float32", "cuda:0", stream=reader)
        peek(tensor)[:] = 0
        fill_slowly(source, writer)
        tb.copy(tensor, source, writer)
        assert is_filled_for(tensor, reader)
    """,
    "with no stream named, the destination's stream sees a copy": """
        source, tensor = zeros(), zeros()
        fill_slowly(source, writer)
        to = with_cuda_interface(tensor.ptr, (4,), stream=reader.handle)
        tb.copy(to, with_cuda_interface(source.ptr, (4,), stream=writer.handle))
        assert is_filled_for(tensor, reader)
    """,
    "with no stream named, the source's stream may overwrite what is copied or sent": """
        sub, pub, copied = tb.Subscriber("t"), tb.Publisher("t", "cuda:0"), zeros()
        for call in [pub.send, lambda x: tb.copy(copied, x)]:
            source = zeros()
            fill_slowly(busy := zeros(), tb.Stream.borrow(1))
            call(with_cuda_interface(source.ptr, (4,), stream=writer.handle))
            tb.copy(tb.view_pointer(source.ptr, 4, "float32", device="cuda:0"), ones, writer)
            tb.Stream.borrow(1).synchronize()
            writer.synchronize()
        assert not peek(copied).any() and not peek(sub.receive(5).tensor).any()
    """,
    "sources are released while the main thread is blocked": """
        import threading
        tensor, sources = zeros(), []
        def upload():
            for _ in range(200):
                source = ones.copy()
                sources.append(weakref.ref(source))
                tb.copy(tensor, source)
                tensor.stream.synchronize()
            sources[:] = [source for source in sources if source() is not None]
        thread = threading.Thread(target=upload)
        thread.start()
        thread.join()
        assert len(sources) < 200
    """,
    "the stream of a dlpack consumer holds the message back": """
        sub, pub = tb.Subscriber("t"), tb.Publisher("t", "cuda:0")
        with pub.loan(4, "float32") as loan:
            loan.tensor.__dlpack__(stream=writer.handle)
            fill_slowly(loan.tensor, writer)
        assert is_filled_for(sub.receive(5, stream=reader).tensor, reader)
    """,
    "a bare handle finds its own gpu": """
        sub, pub, stream = tb.Subscriber("t"), tb.Publisher("t", "cuda:1"), tb.Stream("cuda:1")
        assert tb.Stream.borrow(stream.handle) == stream
        for handle, expected in [(stream.handle, stream), (0, tb.Stream.borrow(0, "cuda:1"))]:
            pub.send(ones)
            assert sub.receive(5, stream=handle).tensor.stream == expected
    """,
    "a view leaves the default stream out of a capture": """
        tensor = zeros()
        gpu.simulated_gpu_set_capturing(ctypes.c_void_p(writer.handle), 1)
        view = tb.view(with_cuda_interface(tensor.ptr, (4,), stream=writer.handle))
        assert view.stream == writer and writer.is_capturing
        assert gpu.simulated_gpu_events_created() == 0
    """,
    "what a capture has yet to compute is not sent": """
        import pytest
        sub, pub, tensor = tb.Subscriber("t"), tb.Publisher("t", "cuda:0"), zeros()
        gpu.simulated_gpu_set_capturing(ctypes.c_void_p(writer.handle), 1)
        with pytest.raises(tb.Error, match="being captured"):
            pub.send(with_cuda_interface(tensor.ptr, (4,), stream=writer.handle))
        assert sub.receive(0.1) is None
    """,
    "a borrowed stream lives as long as the message": """
        class Foreign:
            def __cuda_stream__(self):
                return 0, writer.handle
        foreign = Foreign()
        alive = weakref.ref(foreign)
        loan = tb.Publisher("t", "cuda:0").loan(4, "float32", stream=foreign)
        del foreign
        assert alive() and tb.Stream.borrow(alive()) == loan.tensor.stream == writer
        loan.release()
        tb.view(b"any call into tensorbus")
        assert not alive()
    """,
    "the device is the pointer's, and another gpu's stream is refused": """
        tensor = tb.allocate(4, "float32", "cuda:1")
        producer = with_cuda_interface(tensor.ptr, (4,), version=2)
        assert tb.view(producer).device == "cuda:1"
        try:
            tb.view(producer, reader)
        except ValueError as error:
            assert "cuda:0" in str(error) and "cuda:1" in str(error)
        else:
            raise AssertionError
    """,
    "send puts swapped bytes right on the gpu": """
        sub, pub, tensor = tb.Subscriber("t"), tb.Publisher("t"), zeros()
        peek(tensor)[:] = ones.byteswap()
        pub.send(with_cuda_interface(tensor.ptr, (4,), typestr=">f4"))
        assert (numpy.asarray(sub.receive(5).tensor) == 1).all()
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_streams(code):
    if not PLUGINS.exists():
        pytest.skip("the simulated GPU is not built: run ./dev build")
    environment = {"TENSORBUS_PLUGIN_DIR": str(PLUGINS), "PYTHONPATH": ":".join(sys.path)}
    run_script(PRELUDE + textwrap.dedent(code), **environment)
