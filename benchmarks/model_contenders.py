"""The ways to run a network that `./dev bench model` compares. Each job has its own process."""

import copy
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torch._inductor.config
from torch import Tensor, nn
from torch._inductor.compile_fx import compile_fx

from benchmarks.networks import NETWORKS, Inputs, export, fold_batch_norms
from benchmarks.report import Timing

PROVIDER = "TensorbusExecutionProvider"
LIBRARY = Path(sysconfig.get_path("platlib")) / "tensorbus/lib/libtensorbus_provider.so"
MODELS = Path(__file__).resolve().parent.parent / "build" / "models"
# What each of these options is worth shows beside the defaults.
VARIANTS = {
    "dependent_launch": "0",
    "parallel_branches": "0",
    "prefetch_weights": "0",
    "prefer_libraries": "1",
}
BUFFERS = 8

Contender = Callable[[int], Tensor]
AwaitTurn = Callable[[], None]


def halved(inputs: Inputs, device: str) -> Inputs:
    return {k: (x.half() if x.is_floating_point() else x).to(device) for k, x in inputs.items()}


def input_sets(name: str, batch: int) -> list[Inputs]:
    return [halved(NETWORKS[name].inputs(batch), "cuda") for _ in range(BUFFERS)]


def built(name: str) -> nn.Module:
    torch.set_num_threads(2)  # All jobs set up at once, and threads that spin stall the others.
    return NETWORKS[name].build()


def exported(network: nn.Module, inputs: Inputs) -> bytes:
    """In fp16, which most CPUs are slow to trace."""
    try:
        return export(copy.deepcopy(network).half().cuda(), inputs)
    except RuntimeError as error:  # The exporter folds its own constants on the CPU.
        print(f"  exporting on the CPU, since on the GPU: {str(error).splitlines()[0]}")
        return export(copy.deepcopy(network).half(), halved(inputs, "cpu"))


def first_of(answer: Tensor | Sequence[Tensor]) -> Tensor:
    return answer if isinstance(answer, Tensor) else answer[0]


def ours(model: bytes | Path, inputs: list[Inputs], **options: str) -> Contender:
    """It has given its first answer when this returns."""
    if PROVIDER not in [device.ep_name for device in onnxruntime.get_ep_devices()]:
        onnxruntime.register_execution_provider_library(PROVIDER, str(LIBRARY))
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3  # It warns of each fp16 node that it cannot fold on the CPU.
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    device = next(device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER)
    graphs = {"enable_cuda_graph": "1", "min_num_runs_before_cuda_graph_capture": "0"}
    settings.add_provider_for_devices([device], graphs | options)
    session = onnxruntime.InferenceSession(model, settings, enable_fallback=False)
    names = [port.name for port in session.get_inputs()]
    answers = session.run(None, {name: inputs[0][name].cpu().numpy() for name in names})
    outputs = [[torch.from_numpy(y).cuda().zero_() for y in answers] for _ in inputs]
    torch.cuda.synchronize()
    bindings = [session.io_binding() for _ in inputs]
    for binding, xs, ys in zip(bindings, inputs, outputs, strict=True):
        for name in names:
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.from_dlpack(xs[name]))
        for port, y in zip(session.get_outputs(), ys, strict=True):
            binding.bind_ortvalue_output(port.name, onnxruntime.OrtValue.from_dlpack(y))

    def run(index: int) -> Tensor:
        session.run_with_iobinding(bindings[index])
        return outputs[index][0]

    return run


def tuned(network: nn.Module) -> nn.Module:
    """Batch norm folded, fp16, channels last."""
    folded = fold_batch_norms(copy.deepcopy(network))
    return folded.to(dtype=torch.float16, memory_format=torch.channels_last).eval()


def channels_last(inputs: Inputs) -> list[Tensor]:
    layout = torch.channels_last
    return [x.contiguous(memory_format=layout) if x.ndim == 4 else x for x in inputs.values()]


def compiled(network: nn.Module, await_turn: AwaitTurn) -> Callable[..., Any]:
    """As `torch.compile`, but its kernels first run, and are tuned, when the GPU is its own."""

    def inductor(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        function = compile_fx(graph, examples)

        def run(*arguments: Tensor) -> Any:
            await_turn()
            torch.backends.cudnn.benchmark = True
            return function(*arguments)

        return run

    torch._inductor.config.freezing = True
    torch._inductor.config.autotune_local_cache = False
    return torch.compile(network, backend=inductor)


def replayed(network: Callable[..., Any], inputs: list[Inputs]) -> Contender:
    """Its inputs are copied into the graph's own; its answer is left in the graph's own."""
    stream = torch.cuda.current_stream()
    ready = [channels_last(xs) for xs in inputs]
    fixed = [x.clone() for x in ready[0]]
    for _ in range(3):
        network(*fixed)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = first_of(network(*fixed))
    copy_in = torch._foreach_copy_ if len(fixed) > 1 else lambda to, xs: to[0].copy_(xs[0])

    def run(index: int) -> Tensor:
        copy_in(fixed, ready[index])
        graph.replay()
        stream.synchronize()
        return y

    run.keeps_alive = network  # type: ignore[attr-defined]
    return run


def eager(network: nn.Module, inputs: list[Inputs]) -> Contender:
    ready = [channels_last(xs) for xs in inputs]

    @torch.no_grad()
    def run(index: int) -> Tensor:
        y = first_of(network(*ready[index]))
        torch.cuda.current_stream().synchronize()
        return y

    return run


def race(contenders: dict[str, Contender]) -> list[Timing]:
    """They take turns, so that a change in the machine's speed falls on all. All must agree."""
    for index in range(BUFFERS):
        answers = {name: run(index).float().cpu() for name, run in contenders.items()}
        first = next(iter(answers.values()))
        errors = {name: float((y - first).norm() / first.norm()) for name, y in answers.items()}
        if not all(error < 0.02 for error in errors.values()):
            raise RuntimeError(f"the contenders' answers differ: {errors}")
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(5):
        for name, run in contenders.items():
            for index in range(-BUFFERS, 200):
                start = time.perf_counter_ns()
                run(index % BUFFERS)
                if index >= 0:
                    samples[name].append((time.perf_counter_ns() - start) / 1000)
    return [Timing.of(name, times) for name, times in samples.items()]


def speed(name: str, batch: int, cache: str, await_turn: AwaitTurn) -> list[Timing]:
    """Ours and PyTorch's ways; for ResNet-50 at batch 1, also our variants and its eager mode."""
    network = built(name)
    inputs = input_sets(name, batch)
    model = exported(network, inputs[0])
    with torch.no_grad():
        peer = tuned(network).cuda()
        fastest = replayed(compiled(peer, await_turn), inputs)
    contenders = {
        "tensorbus": ours(model, inputs, cache_dir=cache),
        "torch.compile, graph replay": fastest,
    }
    try:
        with torch.no_grad():
            contenders["PyTorch, graph replay"] = replayed(peer, inputs)
    except RuntimeError as error:  # Some releases of transformers read the mask on the host.
        torch.cuda.set_stream(torch.cuda.default_stream())
        print(f"  PyTorch cannot capture it without compiling: {str(error).splitlines()[0]}")
    if (name, batch) == ("resnet50", 1):
        contenders["PyTorch, eager"] = eager(peer, inputs)
        for option, value in VARIANTS.items():
            variant = ours(model, inputs, cache_dir=cache, **{option: value})
            contenders[f"tensorbus, {option}={value}"] = variant
    return race(contenders)


def cost_of(start: Callable[[], Contender], await_turn: AwaitTurn) -> tuple[float, float]:
    """Seconds until the first answer, and MiB of GPU memory, in a process that has started CUDA."""
    await_turn()
    torch.cuda.synchronize()
    free = torch.cuda.mem_get_info()[0]
    started = time.perf_counter()
    run = start()
    run(0)
    seconds = time.perf_counter() - started
    torch.cuda.empty_cache()
    return seconds, (free - torch.cuda.mem_get_info()[0]) / 2**20


def our_start(name: str, cache: str, exports: bool, await_turn: AwaitTurn) -> tuple[float, float]:
    """The file stays, for `tensorbus inspect --profile`."""
    file = MODELS / f"{name}.onnx"
    inputs = input_sets(name, 1)[:1]
    if exports:
        MODELS.mkdir(parents=True, exist_ok=True)
        file.write_bytes(export(built(name).half(), halved(inputs[0], "cpu")))
    return cost_of(lambda: ours(file, inputs, cache_dir=cache), await_turn)


@torch.no_grad()
def their_start(name: str, await_turn: AwaitTurn) -> tuple[float, float]:
    network = tuned(built(name))
    inputs = input_sets(name, 1)[:1]
    torch.backends.cudnn.benchmark = True
    return cost_of(lambda: replayed(network.cuda(), inputs), await_turn)
