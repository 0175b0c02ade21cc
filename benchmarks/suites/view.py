"""Making views and copying, beside cuda.core, NumPy and PyTorch."""

import importlib
import math
import timeit
from collections.abc import Iterator
from typing import Any

import numpy
import tensorbus as tb

from benchmarks.report import Row, Timing

FRAME = (1080, 1920, 3)
READ = "; v.ptr; v.shape; v.strides; v.dtype"
SAMPLES = 200
SAMPLE_SECONDS = 5e-4


def compare(case: str, statements: dict[str, str], target: float, **names: Any) -> Row:
    """Times ours, the first statement, and its peers in turns, so that noise falls on all alike."""
    timers = {
        name: timeit.Timer(statement, globals={"tb": tb, "numpy": numpy, **names})
        for name, statement in statements.items()
    }
    calls = {
        name: math.ceil(SAMPLE_SECONDS / min(timer.repeat(5, 1))) for name, timer in timers.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(SAMPLES):
        for name, timer in timers.items():
            timer.timeit(1)  # The caches hold what the last contestant left.
            samples[name].append(timer.timeit(calls[name]) / calls[name] * 1e6)
    ours, *peers = (Timing.of(name, times) for name, times in samples.items())
    return Row(case, ours, peers, {peer.name: target for peer in peers})


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        print(f"  skipped: {error}")
        return None


def has_gpu() -> bool:
    problem = next(backend.problem for backend in tb.backends() if backend.name == "cuda")
    if problem:
        print(f"  skipped: {problem}")
    return not problem


def compare_views(case: str, x: Any, stream: int) -> Iterator[Row]:
    if utils := optional_module("cuda.core.utils"):
        statements = {
            "tb.view": f"v = view(x, {stream}){READ}",
            "StridedMemoryView": f"v = from_dlpack(x, {stream}){READ}",
        }
        from_dlpack = utils.StridedMemoryView.from_dlpack
        yield compare(case, statements, 0.5, x=x, view=tb.view, from_dlpack=from_dlpack)


def host_views() -> Iterator[Row]:
    """a view of a host frame, with its pointer, shape, strides and dtype read"""
    array = numpy.zeros(FRAME, "float32")
    yield from compare_views("NumPy", array, -1)
    if torch := optional_module("torch"):
        for dtype in ["uint8", "float32"]:
            tensor = torch.zeros(FRAME, dtype=getattr(torch, dtype))
            yield from compare_views(f"PyTorch, {dtype}", tensor, -1)
    statements = {"tb.view": "tb.view(x)", "numpy.from_dlpack": "numpy.from_dlpack(x)"}
    yield compare("NumPy, nothing read", statements, 1.0, x=array)


def gpu_views() -> Iterator[Row]:
    """a view of a GPU frame, with its pointer, shape, strides and dtype read"""
    if not has_gpu():
        return
    sources = {}
    if torch := optional_module("torch"):
        sources["PyTorch"] = torch.zeros(FRAME, device="cuda")
    if cupy := optional_module("cupy"):
        sources["CuPy"] = cupy.empty(FRAME, "float32")
    for name, source in sources.items():
        yield from compare_views(f"{name}, no ordering", source, -1)
        yield from compare_views(f"{name}, for the producer's stream", source, 1)


def host_copies() -> Iterator[Row]:
    """copying a 1080p frame on the host"""
    statements = {"tb.copy": "tb.copy(to, x)", "numpy.copyto": "numpy.copyto(to, x)"}
    for dtype in ["uint8", "float32"]:
        frame = numpy.ones(FRAME, dtype)
        for layout, x in {"contiguous": frame, "HWC to CHW": frame.transpose(2, 0, 1)}.items():
            yield compare(f"{dtype}, {layout}", statements, 1.0, to=x.copy(), x=x)


def gpu_copies() -> Iterator[Row]:
    """copying a 1080p frame within a GPU, until it has finished"""
    if not has_gpu() or not (torch := optional_module("torch")):
        return
    statements = {"tb.copy": "tb.copy(to, x); wait()", "Tensor.copy_": "to.copy_(x); wait()"}
    wait = torch.cuda.current_stream().synchronize
    for dtype in ["uint8", "float32"]:
        frame = torch.ones(FRAME, dtype=getattr(torch, dtype), device="cuda")
        for layout, x in {"contiguous": frame, "HWC to CHW": frame.permute(2, 0, 1)}.items():
            to = x.new_empty(x.shape)
            yield compare(f"{dtype}, {layout}", statements, 1.0, to=to, x=x, wait=wait)


PARTS = [host_views, gpu_views, host_copies, gpu_copies]
