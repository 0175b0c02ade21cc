import ml_dtypes
import numpy
import pytest
import tensorbus as tb
import torch
from numpy.testing import assert_array_equal
from support.script import run_script

pytestmark = pytest.mark.gpu

PROTOCOLS = [None, "dlpack", "cuda_array_interface"]


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def streams():
    """Two streams, on which the kernels below have run once: loading one waits for the device."""
    pair = torch.cuda.Stream(), torch.cuda.Stream()
    for stream in pair:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(1)
            torch.zeros(256, device="cuda").fill_(1).clone()
    tb.backends()
    torch.cuda.synchronize()
    yield pair
    torch.cuda.synchronize()


def fill_slowly(tensor):
    torch.cuda._sleep(200_000_000)
    tensor.fill_(1)


def zeros():
    tensor = torch.zeros(256, device="cuda")
    torch.cuda.synchronize()
    return tensor


def sum_seen_by(stream, tensor):
    with torch.cuda.stream(stream):
        return tensor.cpu().sum().item()


def fields(view):
    return view.ptr, view.shape, view.strides, view.dtype, view.device, view.readonly


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_every_protocol_gives_the_same_view(cupy, protocol, name):
    dtype = numpy.dtype(getattr(ml_dtypes, name, name))
    whole = torch.zeros(4, 6, device="cuda", dtype=getattr(torch, name))
    for x in [whole, whole[1:, ::2], whole.T]:
        expected = (x.data_ptr(), x.shape, x.stride(), dtype, "cuda:0", False)
        assert fields(tb.view(x, protocol=protocol)) == expected
        assert fields(tb.view(cupy.from_dlpack(x), protocol=protocol)) == expected


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_reversed_cupy_array_has_negative_strides_by_every_protocol(cupy, protocol):
    x = cupy.empty((4, 6), "float32")[::-1, ::-2]
    assert fields(tb.view(x, protocol=protocol))[:3] == (x.data.ptr, (4, 3), (-6, -2))


def test_empty_arrays_are_imported(cupy):
    for x in [torch.empty(0, 3, device="cuda"), cupy.empty((0, 3))]:
        for protocol in PROTOCOLS:
            view = tb.view(x, protocol=protocol)
            assert (view.shape, view.device) == ((0, 3), "cuda:0")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_the_consumers_stream_sees_what_the_producers_still_writes(
    cupy, streams, library, protocol
):
    writer, reader = streams
    tensor = zeros()
    x = tensor if library == "torch" else cupy.from_dlpack(tensor)
    with torch.cuda.stream(writer), cupy.cuda.ExternalStream(writer.cuda_stream):
        fill_slowly(tensor)
        tb.view(x, -1, protocol=protocol)
        assert sum_seen_by(reader, tensor) == 0
        tb.view(x, reader, protocol=protocol)
    assert sum_seen_by(reader, tensor) == 256


def test_an_export_orders_each_consumer_after_the_views_stream(cupy, streams):
    writer, reader = streams
    for consume in [torch.from_dlpack, cupy.asarray, cupy.from_dlpack]:
        tensor = zeros()
        with torch.cuda.stream(writer):
            fill_slowly(tensor)
            view = tb.view(tensor, writer)
        with torch.cuda.stream(reader), cupy.cuda.ExternalStream(reader.cuda_stream):
            consume(view)
        assert sum_seen_by(reader, tensor) == 256


@pytest.mark.parametrize("way", ["asarray", "from_dlpack"])
def test_a_cupy_stream_that_takes_a_loan_holds_it_back_and_is_kept_alive(cupy, streams, way):
    with tb.Subscriber("t") as sub, tb.Publisher("t", "cuda:0") as pub:
        with pub.loan(256, "float32") as loan:
            stream = cupy.cuda.Stream(non_blocking=True)
            tensor = torch.from_dlpack(loan.tensor).zero_()
            torch.cuda.synchronize()
            with stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                getattr(cupy, way)(loan.tensor)
                fill_slowly(tensor)
            del stream
        assert torch.from_dlpack(sub.receive(20).tensor).cpu().sum() == 256


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_capture_goes_on_while_views_are_made_and_copied(protocol):
    source, destination = zeros(), zeros()
    earlier = tb.view(source)
    tb.copy(destination[::2], source[::2])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream()
        source.add_(1)
        view = tb.view(source, protocol=protocol)
        assert torch.from_dlpack(view).data_ptr() == torch.from_dlpack(earlier).data_ptr()
        tb.copy(tb.view(destination, stream, protocol=protocol)[::2], view[::2], stream)
    graph.replay()
    graph.replay()
    assert destination.cpu().tolist() == [2, 0] * 128


def test_a_copy_with_no_stream_named_joins_torchs_capture():
    source, destination = zeros(), zeros()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tb.copy(destination, source.add_(1))
    graph.replay()
    graph.replay()
    assert destination.cpu().tolist() == [2] * 256


def test_a_copy_with_no_stream_named_comes_before_later_work_of_torchs_stream(streams):
    source, destination = zeros(), zeros()
    fill_slowly(source)
    with torch.cuda.stream(streams[0]):
        tb.copy(destination, source)
    assert sum_seen_by(streams[0], destination) == 256


def test_streams_pass_between_libraries(cupy):
    from cuda.core import Device

    device = Device(0)
    device.set_current()
    of_torch, of_cupy, of_core = torch.cuda.Stream(), cupy.cuda.Stream(), device.create_stream()
    handles = [of_torch.cuda_stream, of_cupy.ptr, int(of_core.handle), int(of_core.handle), 1]
    foreign = [of_torch, of_cupy, of_core, of_core.handle, torch.cuda.default_stream()]
    assert [tb.Stream.borrow(stream).handle for stream in foreign] == handles
    ours = tb.Stream("cuda:0")
    assert int(device.create_stream(ours).handle) == ours.handle


def test_cuda_core_makes_a_tma_descriptor_of_a_view():
    from cuda.core import Device
    from cuda.core.utils import StridedMemoryView

    device = Device(0)
    device.set_current()
    if device.compute_capability < (9, 0):
        pytest.skip("TMA needs Hopper or later")
    tensor = tb.allocate((128, 128), "float32", "cuda:0")
    theirs = StridedMemoryView.from_any_interface(tensor, 1)
    assert theirs.ptr == tensor.ptr
    assert theirs.as_tensor_map(box_dim=(32, 32)) is not None


def test_copy_joins_libraries_layouts_and_devices(cupy):
    frame = numpy.random.default_rng(0).integers(0, 255, (1080, 1920, 3), "uint8")
    pixels = cupy.empty(frame.shape, "uint8")
    planes = torch.empty(3, 1080, 1920, dtype=torch.uint8, device="cuda")
    back = numpy.empty_like(frame)
    stream = tb.Stream("cuda:0")
    tb.copy(pixels, frame[::-1], stream)
    tb.copy(planes, pixels.transpose(2, 0, 1), stream)
    stream.synchronize()
    assert_array_equal(planes.cpu().numpy(), frame[::-1].transpose(2, 0, 1))
    tb.copy(back[::-1], planes.permute(1, 2, 0))
    assert_array_equal(back, frame)


@pytest.mark.parametrize("device", ["cuda:0", "cpu"])
def test_a_sliced_torch_tensor_that_is_still_being_written_is_sent(streams, device):
    writer, reader = streams
    with tb.Subscriber("t") as sub, tb.Publisher("t", device) as pub:
        stacked = torch.stack([zeros(), zeros()])
        torch.cuda.synchronize()
        with torch.cuda.stream(writer):
            fill_slowly(stacked[1])
            pub.send({"row": stacked[1], "stepped": stacked[:, ::64]}, stream=writer)
        message = sub.receive(20, stream=reader)
        with torch.cuda.stream(reader):
            assert torch.from_dlpack(message["row"]).cpu().tolist() == [1] * 256
            assert torch.from_dlpack(message["stepped"]).cpu().tolist() == [[0] * 4, [1] * 4]


def test_a_received_tensor_goes_to_torch_cupy_and_jax_without_a_copy(cupy):
    import jax

    with tb.Subscriber("t") as sub:
        run_script("""
            import numpy
            with tb.Publisher("t", "cuda:0") as pub:
                pub.send(numpy.arange(64, dtype="float32"))
        """)
        tensor = sub.receive(20).tensor
    of_torch, of_cupy = torch.from_dlpack(tensor), cupy.asarray(tensor)
    of_jax = jax.numpy.from_dlpack(tensor)
    assert tensor.readonly
    assert of_torch.data_ptr() == of_cupy.data.ptr == of_jax.unsafe_buffer_pointer() == tensor.ptr
    assert of_torch.tolist() == of_cupy.tolist() == of_jax.tolist() == list(range(64))
    assert tb.view(of_jax, -1).ptr == tensor.ptr
