"""From a 1080p frame in a camera process's host memory to a result that a consumer has read.

This process is the consumer. It asks the camera for one frame at a time, by each route in turn.
"""

import contextlib
import dataclasses
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy
import tensorbus as tb
import torch

from benchmarks import pipeline_processes as processes
from benchmarks.networks import NETWORKS, export, images
from benchmarks.pipeline_processes import CAMERAS, OURS, POLLING, SLOTS, TENSORS, Task
from benchmarks.report import Row, Timing
from benchmarks.suites.handoff import own_bus
from benchmarks.suites.preprocess import host_preprocessing
from benchmarks.suites.view import FRAME, has_gpu

CASES = {"resnet50": "ResNet-50, top 5", "detector": "the detector, with NMS"}
FRAMES, CANDIDATES, TURNS, PATIENCE = 4, 100, 5, 120

Answer = tuple[int, numpy.ndarray, numpy.ndarray]  # The frame's stamp, scores and labels.


def prepare(name: str, device: str, frames: torch.Tensor, folder: Path) -> Task:
    network, example = NETWORKS[name].build(), NETWORKS[name].inputs()["x"]
    task = Task(folder / "network.pt", example.shape[-1], device)
    torch.save(network, task.network)
    task.network.with_suffix(".onnx").write_bytes(export(network, example))
    if name != "detector":
        return task
    # Random weights find something everywhere. A trained detector passes about this many.
    steps = processes.Steps(dataclasses.replace(task, device="cpu", min_score=0), network)
    least = min(float(steps(frame)[0].topk(CANDIDATES).values[-1]) for frame in frames)
    return dataclasses.replace(task, min_score=round(least, 4))


def precision_on(device: str) -> str:
    return "fp32" if device == "cpu" else "fp16"


def our_routes(task: Task) -> dict[str, float]:
    """With the seconds that server and consumer poll. On the CPU that would take a model's core."""
    return {OURS: 20e-6} | ({} if task.device == "cpu" else {POLLING: 0.1})


def server_command(task: Task, route: str) -> list[str | Path]:
    flags = ["--in", CAMERAS[route], "--out", f"{CAMERAS[route]}/results", "--out-device", "cpu"]
    flags += ["--device", task.device, "--precision", precision_on(task.device), *task.flags()]
    flags += ["--spin", f"{our_routes(task)[route]}s"]
    program = Path(sys.executable).with_name("tensorbus")
    return [program, "run", task.network.with_suffix(".onnx"), *flags]


@contextlib.contextmanager
def routes(task: Task, frames: torch.Tensor) -> Iterator[Callable[[str, int], Answer]]:
    """Starts the camera and the model processes. Gives a function that sends one frame through."""
    context = torch.multiprocessing.get_context("spawn")
    ring = torch.zeros_like(frames).share_memory_()
    (orders, order), (peers_frames, to_peer), (answers, answer) = (
        context.Pipe(duplex=False) for _ in range(3)
    )
    children = [
        context.Process(target=processes.camera, args=(orders, frames, ring, to_peer)),
        context.Process(target=processes.peer, args=(task, ring, peers_frames, answer)),
    ]
    results: dict[str, tb.Subscriber] = {}
    servers = []

    def through(route: str, index: int) -> Answer:
        order.send((route, index))
        for _ in range(PATIENCE):
            if route in results and (message := results[route].receive(1)) is not None:
                arrays = {name: numpy.array(message[name]) for name in message.names}
                return message.stamp_ns, arrays["scores"], arrays["labels"]
            if route not in results and answers.poll(1):
                stamp, rows = answers.recv()
                return stamp, rows[0], rows[1]
            has_ended = any(server.poll() is not None for server in servers)
            if has_ended or not all(child.is_alive() for child in children):
                break
        raise RuntimeError(f"no answer came from {route}")

    with contextlib.ExitStack() as stack:
        for route, spin in our_routes(task).items():
            subscriber = tb.Subscriber(f"{CAMERAS[route]}/results", spin=spin)
            results[route] = stack.enter_context(subscriber)
            servers.append(stack.enter_context(subprocess.Popen(server_command(task, route))))
            stack.callback(servers[-1].terminate)
        for child in children:
            child.start()
            stack.callback(child.join)
            stack.callback(child.terminate)
        yield through


def require_agreement(ours: Answer, theirs: Answer) -> None:
    """Rounding may reorder scores that are close, and move some across the threshold."""
    (_, scores, labels), (_, their_scores, their_labels) = ours, theirs
    if not (
        0.5 <= len(scores) / len(their_scores) <= 2
        and abs(scores[0] / their_scores[0] - 1) < 0.1
        and labels[0] in their_labels
    ):
        raise RuntimeError(f"the answers differ: {ours[1:]} and {theirs[1:]}")


def time_limit(task: Task, rounds: int) -> Timing:
    """A bare upload and the bare model, each until it has finished, in this one process."""
    model = tb.Model(task.network.with_suffix(".onnx"), task.device, precision_on(task.device))
    stream = tb.Stream(task.device)
    frame, uploaded = (tb.allocate(FRAME, "uint8", device) for device in ("cpu", task.device))
    inputs = {"x": tb.allocate((1, 3, task.side, task.side), "float32", task.device, stream=stream)}
    tb.copy(inputs["x"], images(1, task.side, task.side), stream)
    outputs = model.run(inputs, stream=stream)
    samples = []
    for _ in range(rounds + 3):
        stream.synchronize()
        start = time.monotonic_ns()
        if task.device != "cpu":
            tb.copy(uploaded, frame, stream)
            stream.synchronize()
        model.run(inputs, outputs, stream)
        stream.synchronize()
        samples.append((time.monotonic_ns() - start) / 1000)
    name = "the bare model" if task.device == "cpu" else "a bare upload and the bare model"
    return Timing.of(name, samples[3:])


@torch.no_grad()
def measure(name: str, device: str, rounds: int) -> list[Timing]:
    """Our routes, the two peers, and the limit."""
    torch.manual_seed(0)
    pixels = images(FRAMES, *FRAME[:2]).mul_(40).add_(128).clamp_(0, 255)
    frames = pixels.to(torch.uint8).permute(0, 2, 3, 1).contiguous()
    with own_bus() as folder:
        task = prepare(name, device, frames, folder)
        samples: dict[str, list[float]] = {name: [] for name in (*our_routes(task), SLOTS, TENSORS)}
        with routes(task, frames) as through:
            for index in range(FRAMES):
                for route in list(samples)[1:]:
                    require_agreement(through(OURS, index), through(route, index))
            for _ in range(TURNS):
                for route, times in samples.items():
                    for index in range(-2, rounds):
                        stamp = through(route, index % FRAMES)[0]
                        if index >= 0:
                            times.append((time.monotonic_ns() - stamp) / 1000)
        limit = time_limit(task, TURNS * rounds)
    return [*(Timing.of(route, times) for route, times in samples.items()), limit]


def gpu_pipeline() -> Iterator[Row]:
    """three processes, with the model on a GPU in fp16"""
    if not has_gpu():
        return
    for name, case in CASES.items():
        ours, polling, *peers, limit = measure(name, "cuda:0", rounds=200)
        targets = {peer.name: 0.5 for peer in peers}
        yield Row(case, ours, [*peers, limit], targets | {limit.name: 1.2}, tail_targets=targets)
        yield Row(
            f"{case}, with a core that polls for each hop", polling, [limit], {limit.name: 1.2}
        )


def host_pipeline() -> Iterator[Row]:
    """three processes, with the model on the CPU"""
    for name, case in CASES.items():
        ours, *peers = measure(name, "cpu", rounds=10)
        yield Row(case, ours, peers)


PARTS = [gpu_pipeline, host_pipeline, host_preprocessing]
