"""What only a GPU can show. test_model.py runs there too."""

import ctypes
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
import tensorbus as tb
from serve.tools import assert_same, host, on, rows

from serve import models

pytestmark = pytest.mark.gpu
GPU = "cuda:0"


@pytest.fixture
def double(tmp_path):
    return tb.Model(models.write("double", tmp_path), GPU)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that sees the GPU")
    torch.cuda._sleep(1)  # Loads the kernel, which waits for the whole device.
    torch.cuda.synchronize()
    return torch


def keep_busy(torch, stream):
    """For about a quarter of a second."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)


def test_a_run_waits_for_the_stream_that_fills_its_input_but_the_caller_does_not(double, torch):
    writer, runner = torch.cuda.Stream(), torch.cuda.Stream()
    x, later = on(GPU, rows(2), writer), on(GPU, rows(2, 100), writer)
    tb.copy(on(GPU, rows(2), writer), x, writer)  # The first such copy may load a kernel, too.
    assert_same(double.run(x, stream=runner)["y"], 2 * rows(2))
    keep_busy(torch, writer)
    tb.copy(x, later, writer)
    y = double.run(x, stream=runner)["y"]
    assert not runner.query()
    assert_same(y, 2 * rows(2, 100))


def test_a_given_output_is_read_only_after_its_run(double, torch):
    stream, x, y = torch.cuda.Stream(), on(GPU, rows(2)), on(GPU, 0 * rows(2))
    double.run(x, stream=stream)
    keep_busy(torch, stream)
    double.run({"x": x}, {"y": y}, stream)
    assert_same(y, 2 * rows(2))


def test_an_input_message_is_kept_until_its_run_has_finished(double, torch):
    stream = torch.cuda.Stream()
    double.run(on(GPU, rows(2)), stream=stream)
    with tb.Subscriber("in") as subscriber, tb.Publisher("in", device=GPU) as publisher:
        publisher.send(rows(2))
        message = subscriber.receive(10)
        keep_busy(torch, stream)
        y = double.run(message.tensor, stream=stream)["y"]
        del message
        for _ in range(8):  # These would take its memory, were that free.
            publisher.send(rows(2, 100))
        assert_same(y, 2 * rows(2))


def test_a_pytorch_input_that_is_dropped_is_not_reused_under_its_run(double, torch):
    stream, x = torch.cuda.Stream(), torch.full((2, 4), 1.0, device=GPU)
    double.run(x, stream=stream)
    keep_busy(torch, stream)
    y = double.run(x, stream=stream)["y"]
    address = x.data_ptr()
    del x
    others = [torch.full((2, 4), 100.0, device=GPU) for _ in range(8)]
    assert stream.query() or address not in [other.data_ptr() for other in others]
    assert_same(y, numpy.full((2, 4), 2, "float32"))


def test_a_foreign_array_lives_until_the_stream_has_passed_its_run(tmp_path):
    if "TENSORBUS_PLUGIN_DIR" not in os.environ:
        pytest.skip("runs on the simulated GPU, whose streams can be held up without PyTorch")
    gpu = ctypes.CDLL(os.environ["TENSORBUS_PLUGIN_DIR"] + "/libtensorbus_cuda.so")
    model, stream = tb.Model(models.write("relay", tmp_path), GPU), tb.Stream(GPU)
    x, y, memory, owner = on(GPU, rows(2)), on(GPU, rows(2)), on(GPU, rows(1)), set()
    alive = weakref.ref(owner)
    unread = tb.view_pointer(memory.ptr, (1, 4), "float32", device=GPU, owner=owner)
    # The stream stands still until the test lets it go, however slow the machine is.
    let_go = threading.Event()
    pause = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: let_go.wait(20) and None)
    gpu.simulated_gpu_launch(ctypes.c_void_p(stream.handle), pause, None)
    # The simulated provider would wait for the stream, so this asks for nothing that it computes.
    model.run({"x": x, "unread": unread}, {"x": y}, stream)
    del unread, owner
    time.sleep(0.1)
    model.run({"x": x, "unread": memory}, {"x": y}, stream)  # Lets go of what has finished.
    was_kept = alive() is not None
    let_go.set()
    assert was_kept
    stream.synchronize()
    deadline = time.monotonic() + 10
    while alive() is not None:
        assert time.monotonic() < deadline
        model.run({"x": x, "unread": memory}, {"x": y}, stream)


def test_pytorch_tensors_go_in_and_out_without_a_copy(double, torch):
    x = torch.from_numpy(rows(3)).cuda()
    y = torch.empty_like(x)
    double.run({"x": x}, {"y": y})
    assert torch.equal(y, 2 * x)
    assert torch.equal(torch.from_dlpack(double.run(x)["y"]), 2 * x)
    assert double.stats.bytes_copied == 0


def test_a_host_output_has_arrived_when_the_run_returns(double):
    y = numpy.zeros((2, 4), "float32")
    double.run({"x": on(GPU, rows(2))}, {"y": y}, tb.Stream(GPU))
    numpy.testing.assert_array_equal(y, 2 * rows(2))
    assert double.stats.bytes_copied == y.nbytes


def test_a_model_on_the_cpu_takes_and_fills_gpu_tensors(tmp_path):
    model, y = tb.Model(models.write("double", tmp_path)), tb.allocate((2, 4), "float32", GPU)
    model.run({"x": on(GPU, rows(2))}, {"y": y}, tb.Stream(GPU))
    assert_same(y, 2 * rows(2))
    assert model.stats.copies == 2


def test_an_input_that_is_only_passed_through_stays_on_the_gpu(tmp_path):
    model = tb.Model(models.write("bypass", tmp_path), GPU)
    outputs = model.run({"x": on(GPU, rows(2)), "b": on(GPU, rows(2, 50))})
    assert_same(outputs["b"], rows(2, 50))
    assert_same(outputs["y"], 2 * rows(2))
    assert [port.device for port in model.inputs] == [GPU, GPU]
    assert (model.stats.copies, model.stats.bytes_copied) == (1, rows(2).nbytes)


def test_a_node_that_the_provider_lacks_runs_on_the_cpu_and_is_reported(tmp_path):
    model, stream = tb.Model(models.write("split", tmp_path), GPU), tb.Stream(GPU)
    for start in range(1, 5):
        x = numpy.array([[[start, 0], [0, 1]]], "float32")
        y = model.run(on(GPU, x, stream), stream=stream)["y"]
        numpy.testing.assert_allclose(host(y), [4 * start], rtol=1e-6)
    assert [line.split()[0] for line in model.nodes_left] == ["Det"]
    assert model.stats.bytes_copied > 0


def test_an_unknown_provider_option_is_an_error(tmp_path):
    with pytest.raises(tb.Error, match="speed"):
        tb.Model(models.write("double", tmp_path), GPU, provider_options={"speed": 11})


def test_a_model_and_the_applications_own_session_share_the_provider(double, tmp_path):
    """The process then holds two copies of ONNX Runtime, and one of the provider."""
    import onnxruntime
    from tensorbus import ort

    options = onnxruntime.SessionOptions()
    ort.configure_session_options(options, GPU)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(tmp_path / "double.onnx", options, enable_fallback=False)
    for start in range(3):
        assert_same(double.run(rows(2, start))["y"], 2 * rows(2, start))
        assert (session.run(None, {"x": rows(2, start)})[0] == 2 * rows(2, start)).all()


def test_a_model_runs_on_a_second_gpu(tmp_path):
    if sum(len(backend.devices) for backend in tb.backends() if backend.name == "cuda") < 2:
        pytest.skip("needs a second GPU")
    model = tb.Model(models.write("double", tmp_path), "cuda:1")
    y = model.run(on(GPU, rows(2)))["y"]
    assert y.device == "cuda:1"
    assert_same(y, 2 * rows(2))


def test_threads_capture_and_replay_their_own_models_side_by_side(tmp_path):
    path, barrier = models.write("double", tmp_path), threading.Barrier(2)

    def work(counts):
        model, stream = tb.Model(path, GPU), tb.Stream(GPU)
        barrier.wait(60)
        for count in counts:
            y = model.run(on(GPU, rows(count), stream), stream=stream)["y"]
            assert_same(y, 2 * rows(count))
        return model.stats.captures

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [range(1, 13), [5] * 300])) == [12, 1]


def test_a_run_becomes_part_of_the_applications_own_capture(double, torch):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    x, y = torch.zeros(2, 4, device=GPU), torch.zeros(2, 4, device=GPU)
    torch.cuda.synchronize()
    double.run({"x": x}, {"y": y}, stream)
    with torch.cuda.graph(graph, stream=stream):
        double.run({"x": x}, {"y": y}, stream)
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert torch.equal(y, 2 * x)


@pytest.mark.parametrize("fixed_addresses", [False, True])
def test_another_plugin_is_driven_through_its_path(tmp_path, tmp_path_factory, fixed_addresses):
    """The other plugin is ours under another name, of which `Model` may assume nothing."""
    if "TENSORBUS_PLUGIN_DIR" not in os.environ:
        pytest.skip("runs on the simulated GPU, whose provider can be copied elsewhere")
    ours = Path(os.environ["TENSORBUS_PLUGIN_DIR"], "libtensorbus_provider.so").read_bytes()
    plugin = tmp_path_factory.getbasetemp() / "libstranger.so"
    if not plugin.exists():
        plugin.write_bytes(ours.replace(b"TensorbusExecution", b"OutsidersExecution"))
    path, stream = models.write("double", tmp_path), tb.Stream(GPU)
    model = tb.Model(path, provider=plugin, fixed_addresses=fixed_addresses)
    assert (model.provider, model.device, model.nodes_left) == ("outsiders", GPU, [])
    for start in range(3):
        y = model.run(on(GPU, rows(2, start), stream), stream=stream)["y"]
        assert_same(y, 2 * rows(2, start))
    assert model.stats.copies == (6 if fixed_addresses else 0)
