"""A whole model on our execution provider, beside PyTorch.

A time runs from the call until the answer is ready on the GPU. Addresses change with each call.
"""

import copy
import functools
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import onnxruntime
import torch
import torch._inductor.config
from torch.fx.experimental.optimization import fuse

from benchmarks.networks import export, images, resnet
from benchmarks.report import Row, Timing

PROVIDER = "TensorbusExecutionProvider"
BUFFERS = 8
CASE = "ResNet-50, batch 1, fp16"

Network = Callable[[torch.Tensor], torch.Tensor]
Contender = Callable[[int], torch.Tensor]


def is_ready() -> bool:
    library = Path(sysconfig.get_path("platlib")) / "tensorbus/lib/libtensorbus_provider.so"
    if not torch.cuda.is_available() or not library.exists():
        print("  skipped: needs a GPU, and the execution provider")
        return False
    if PROVIDER not in [device.ep_name for device in onnxruntime.get_ep_devices()]:
        onnxruntime.register_execution_provider_library(PROVIDER, str(library))
    torch.backends.cudnn.benchmark = True
    return True


def ours(network: torch.nn.Module, inputs: list[torch.Tensor]) -> Contender:
    model = export(copy.deepcopy(network).half(), inputs[0].cpu())
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    device = next(device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER)
    graphs = {"enable_cuda_graph": "1", "min_num_runs_before_cuda_graph_capture": "0"}
    settings.add_provider_for_devices([device], graphs)
    started = time.perf_counter()
    session = onnxruntime.InferenceSession(model, settings)
    outputs = [x.new_empty(len(x), 1000) for x in inputs]
    bindings = [session.io_binding() for _ in inputs]
    for binding, x, y in zip(bindings, inputs, outputs, strict=True):
        binding.bind_ortvalue_input("x", onnxruntime.OrtValue.from_dlpack(x))
        binding.bind_ortvalue_output("y", onnxruntime.OrtValue.from_dlpack(y))

    def run(index: int) -> torch.Tensor:
        session.run_with_iobinding(bindings[index])
        return outputs[index]

    run(0)
    print(f"  from opening the model to its first answer: {time.perf_counter() - started:.1f} s")
    return run


def tuned(network: torch.nn.Module) -> torch.nn.Module:
    """Batch norm folded, fp16, channels last."""
    return fuse(network).to("cuda", torch.float16, memory_format=torch.channels_last)


def eager(network: Network, inputs: list[torch.Tensor]) -> Contender:
    stream = torch.cuda.current_stream()
    ready = [x.contiguous(memory_format=torch.channels_last) for x in inputs]

    def run(index: int) -> torch.Tensor:
        y = network(ready[index])
        stream.synchronize()
        return y

    return run


def replayed(network: Network, inputs: list[torch.Tensor]) -> Contender:
    """Its input is copied into the graph's own; its answer is left in the graph's own."""
    stream = torch.cuda.current_stream()
    ready = [x.contiguous(memory_format=torch.channels_last) for x in inputs]
    x = ready[0].clone()
    for _ in range(3):
        network(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = network(x)

    def run(index: int) -> torch.Tensor:
        x.copy_(ready[index])
        graph.replay()
        stream.synchronize()
        return y

    return run


def race(contenders: dict[str, Contender]) -> list[Timing]:
    """They take turns, so that a change in the machine's speed falls on all. All must agree."""
    for index in range(BUFFERS):
        first, *others = (run(index).float() for run in contenders.values())
        if not all((other - first).norm() < 0.02 * first.norm() for other in others):
            raise RuntimeError("the contenders' answers differ")
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(5):
        for name, run in contenders.items():
            for index in range(-BUFFERS, 200):
                start = time.perf_counter_ns()
                run(index % BUFFERS)
                if index >= 0:
                    samples[name].append((time.perf_counter_ns() - start) / 1000)
    return [Timing.of(name, times) for name, times in samples.items()]


@functools.cache
def entrants() -> tuple[Contender, torch.nn.Module, list[torch.Tensor]]:
    network = resnet("resnet50")
    inputs = [images(1).half().cuda() for _ in range(BUFFERS)]
    torch.cuda.synchronize()
    return ours(network, inputs), tuned(network), inputs


@torch.no_grad()
def pytorch() -> Iterator[Row]:
    """beside PyTorch, eager and as a CUDA graph"""
    if is_ready():
        provider, network, inputs = entrants()
        graph = "PyTorch, graph replay"
        peers = {"PyTorch, eager": eager(network, inputs), graph: replayed(network, inputs)}
        first, *others = race({"tensorbus": provider} | peers)
        yield Row(CASE, first, others, {graph: 1.0})


@torch.no_grad()
def compiled() -> Iterator[Row]:
    """beside torch.compile with freezing, as a CUDA graph"""
    if is_ready():
        provider, network, inputs = entrants()
        with torch._inductor.config.patch(freezing=True):
            peer = replayed(torch.compile(network), inputs)
        first, *others = race({"tensorbus": provider, "torch.compile, graph replay": peer})
        yield Row(CASE, first, others)


PARTS = [pytorch, compiled]
