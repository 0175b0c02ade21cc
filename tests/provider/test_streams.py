"""Streams, threads, captures and memory on a real GPU, with PyTorch as the application."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnxruntime
import pytest
from onnx import TensorProto
from support.gpu import gpu_mib_used, gpu_problem

from .harness import GRAPHS, Session, assert_agrees, assert_close, on_cpu, run_options
from .models import Builder, noise, perceptron, residual_block, squares

pytestmark = pytest.mark.gpu
if not gpu_problem():
    import torch

BLOCK = residual_block()
IMAGE = (1, 8, 6, 6)
with_and_without_graphs = pytest.mark.parametrize("graphs", [{}, GRAPHS], ids=["plain", "graphs"])


def no_wait():
    return run_options(disable_synchronize_execution_providers=1)


def stall(stream):
    """Keeps a stream busy for about a quarter of a second."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)


def value_of(tensor):
    return onnxruntime.OrtValue.from_dlpack(tensor)


class Run:
    """One input with its expected answer, bound to a session. `x` holds NaN until it is filled."""

    def __init__(self, session, seed, model=BLOCK, shape=IMAGE, filled=True):
        image = noise(*shape, seed=seed)
        [self.expected] = on_cpu(model, {"x": image})
        self.source = torch.from_numpy(image).cuda()
        self.x, self.y = (torch.full_like(self.source, torch.nan) for _ in range(2))
        self.session = session
        self.binding = session.bind({"x": value_of(self.x)}, {"y": value_of(self.y)})
        if filled:
            self.x.copy_(self.source)
        torch.cuda.current_stream().synchronize()

    def fill_late(self, stream):
        stall(stream)
        with torch.cuda.stream(stream):
            self.x.copy_(self.source)

    def start(self, options=None):
        self.session.run_with_iobinding(self.binding, options)
        return self

    def check(self):
        assert_close(self.y.cpu().numpy(), self.expected)


def warm_session(model=BLOCK, **options):
    session = Session(model, **options)
    Run(session, 99, model).start().check()
    return session


@with_and_without_graphs
@pytest.mark.parametrize("default_stream", [False, True])
def test_runs_queue_behind_the_applications_work_and_need_not_wait(graphs, default_stream):
    stream = torch.cuda.default_stream() if default_stream else torch.cuda.Stream()
    session = warm_session(
        user_compute_stream=stream.cuda_stream, has_user_compute_stream=1, **graphs
    )
    runs = [Run(session, seed, filled=seed > 0) for seed in range(5)]
    runs[0].fill_late(stream)
    for run in runs:
        run.start(no_wait())
    assert not stream.query()
    stream.synchronize()
    for run in runs:
        run.check()
    assert session.stats.captures == bool(graphs)


@with_and_without_graphs
def test_a_run_waits_for_its_own_stream_and_for_no_other(graphs):
    stream, other = torch.cuda.Stream(), torch.cuda.Stream()
    run = Run(warm_session(user_compute_stream=stream.cuda_stream, **graphs), 0, filled=False)
    run.fill_late(stream)
    run.start()
    assert stream.query()
    run.check()

    stall(other)
    run.start()
    run.session.run(None, {"x": noise(*IMAGE)})
    assert not other.query()
    other.synchronize()


@with_and_without_graphs
def test_synchronizing_a_binding_waits_for_every_stream(graphs):
    stream = torch.cuda.Stream()
    session = warm_session(user_compute_stream=stream.cuda_stream, **graphs)
    run = Run(session, 0, filled=False)
    run.fill_late(torch.cuda.Stream())
    run.binding.synchronize_inputs()
    stall(stream)
    run.start(no_wait())
    run.binding.synchronize_outputs()
    assert stream.query()
    run.check()


@with_and_without_graphs
def test_the_cpus_share_of_a_model_waits_for_the_gpus(graphs):
    stream, model = torch.cuda.Stream(), residual_block("QuickGelu")
    session = warm_session(model, split=True, user_compute_stream=stream.cuda_stream, **graphs)
    run = Run(session, 0, model, filled=False)
    run.fill_late(stream)
    run.start().check()


def test_an_output_bound_to_the_host_is_complete_when_the_run_returns():
    stream = torch.cuda.Stream()
    run = Run(warm_session(user_compute_stream=stream.cuda_stream, **GRAPHS), 0, filled=False)
    run.binding.bind_output("y", "cpu")
    run.fill_late(stream)
    assert_close(run.start().binding.copy_outputs_to_cpu()[0], run.expected)


def test_an_uploaded_input_outlives_a_run_that_did_not_wait():
    stream = torch.cuda.Stream()
    session = warm_session(user_compute_stream=stream.cuda_stream, **GRAPHS)
    runs = [Run(session, seed, filled=False) for seed in range(6)]
    stall(stream)
    for seed, run in enumerate(runs):
        run.binding.bind_cpu_input("x", noise(*IMAGE, seed=seed))
        run.start(no_wait()).binding.clear_binding_inputs()
    stream.synchronize()
    for run in runs:
        run.check()


def test_sessions_on_one_stream_feed_each_other():
    stream = torch.cuda.Stream()
    first, second = (
        warm_session(user_compute_stream=stream.cuda_stream, **GRAPHS) for _ in range(2)
    )
    a, b = Run(first, 0, filled=False), Run(second, 1)
    b.binding.bind_ortvalue_input("x", value_of(a.y))
    [b.expected] = on_cpu(BLOCK, {"x": a.expected})
    a.fill_late(stream)
    a.start(no_wait())
    b.start().check()


@with_and_without_graphs
def test_threads_on_one_session_keep_their_scratch_memory_apart(graphs):
    shape = (4, 8, 64, 64)
    session = Session(BLOCK, **graphs)
    runs = [Run(session, seed, shape=shape) for seed in range(4)]
    Run(session, 9, shape=shape).start()

    def work(run):
        for _ in range(25):
            run.start().check()

    with ThreadPoolExecutor(len(runs)) as threads:
        list(threads.map(work, runs))
    assert session.stats.plans == 1


def test_a_sync_in_one_thread_breaks_no_capture_in_another():
    run = Run(warm_session(**GRAPHS), 0)
    done = threading.Event()

    def keep_synchronizing():
        while not done.is_set():
            run.binding.synchronize_inputs()
            run.start()

    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(keep_synchronizing)
        try:
            session = Session(BLOCK, **GRAPHS)
            for width in range(3, 15):
                assert_agrees(session, BLOCK, {"x": noise(1, 8, 6, width)})
        finally:
            done.set()
        other.result()
    assert session.stats.captures == 12
    run.check()


def test_a_session_starts_and_ends_while_the_application_captures_in_another_thread():
    counter = torch.zeros(1, device="cuda").add_(0)
    graph = torch.cuda.CUDAGraph()

    def whole_life():
        assert_agrees(Session(BLOCK, **GRAPHS), BLOCK, {"x": noise(2, 8, 7, 7)})

    with torch.cuda.graph(graph, capture_error_mode="global"), ThreadPoolExecutor(1) as thread:
        counter += 1
        thread.submit(whole_life).result()
    graph.replay()
    assert counter.item() == 1


@pytest.mark.parametrize("warm", [False, True])
def test_runs_join_the_applications_capture_as_plain_kernels(warm):
    stream = torch.cuda.Stream()
    options = {"user_compute_stream": stream.cuda_stream, "max_cached_plans": 1, **GRAPHS}
    session = (warm_session if warm else Session)(BLOCK, **options)
    runs = [Run(session, seed, filled=False) for seed in range(2)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        runs[0].start(no_wait())
        runs[1].start()
    assert session.stats.replays == warm
    # Other shapes must not evict the plan that the graph points into.
    for batch in (2, 3):
        assert_agrees(session, BLOCK, {"x": noise(batch, 8, 6, 6)})
    for run in runs:
        run.x.copy_(run.source)
    graph.replay()
    for run in runs:
        run.check()


def test_two_copies_of_onnx_runtime_share_the_library(tmp_path):
    """Python's module holds one copy, and `Model` loads another."""
    import tensorbus

    (tmp_path / "block.onnx").write_bytes(BLOCK)
    session = warm_session(**GRAPHS)
    model = tensorbus.Model(tmp_path / "block.onnx", device="cuda:0")
    run = Run(session, 0)
    stream = torch.cuda.current_stream()
    answer = torch.from_dlpack(model.run({"x": run.x}, stream=stream)["y"])
    assert_close(answer.cpu().numpy(), run.expected, 1e-2)
    run.start().check()


def test_tensors_need_only_be_aligned_to_their_elements():
    model = perceptron()
    session = Session(model, precision="fp16", **GRAPHS)
    rows = noise(3, 16)
    for offset in range(4):
        x, y = (torch.zeros(60, device="cuda")[offset : offset + 48].view(3, 16) for _ in range(2))
        x.copy_(torch.from_numpy(rows))
        session.run_with_iobinding(session.bind({"x": value_of(x)}, {"y": value_of(y)}))
        assert_close(y.cpu().numpy(), on_cpu(model, {"x": rows})[0], 5e-3)
    assert session.stats.bytes_copied == 0


def test_bfloat16_and_bool_tensors_can_be_bound():
    b = Builder()
    x, mask = b.input(4, name="x"), b.input(values=numpy.ones(4, bool), name="mask")
    b.inputs[0].type.tensor_type.elem_type = TensorProto.BFLOAT16
    product = b.Mul(b.Relu(x), b.Cast(mask, to=TensorProto.BFLOAT16), name="y")
    session = Session(b.model(product), split=True, **GRAPHS)
    values = torch.tensor([-1, 2, 3, 2**100], dtype=torch.float32).bfloat16().cuda()
    flags = torch.tensor([True, True, False, True]).cuda()
    result = torch.zeros_like(values)
    binding = session.bind({"x": value_of(values)}, {"y": value_of(result)})
    binding.bind_input("mask", "cuda", 0, TensorProto.BOOL, [4], flags.data_ptr())
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert result.tolist() == [0, 2, 0, 2**100]


def test_a_lack_of_memory_is_an_error_and_the_session_goes_on():
    model = squares(64)
    session = Session(model, **GRAPHS)
    with pytest.raises(Exception, match=r"cannot allocate \S+ GiB on GPU 0: out of memory"):
        session.run(None, {"rows": noise(46000, 1), "columns": noise(46000)})
    assert_agrees(session, model, {"rows": noise(5, 1), "columns": noise(7)})


def test_memory_stays_bounded_as_shapes_change_and_returns_with_the_session():
    model = squares(1)
    Session(model, **GRAPHS).run(None, {"rows": noise(4096, 1), "columns": noise(4096)})
    before = gpu_mib_used()
    session = Session(model, max_cached_plans=2, **GRAPHS)
    for rows in range(4096, 4136):  # 64 MiB a plan
        session.run(None, {"rows": noise(rows, 1), "columns": noise(4096)})
    assert 100 < gpu_mib_used() - before < 500
    del session
    assert gpu_mib_used() - before < 40
