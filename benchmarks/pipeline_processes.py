"""The camera of the pipeline benchmark, and the model process of its PyTorch peer."""

import dataclasses
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import numpy
import tensorbus as tb
import torch
import torch.multiprocessing  # Lets pipes carry shared tensors.
from torch import Tensor, nn
from torchvision import ops
from torchvision.transforms.v2 import functional

from benchmarks.networks import fold_batch_norms

TOP_K, IOU = 5, 0.45
OURS, POLLING = "tensorbus", "tensorbus, polling"
SLOTS, TENSORS = "PyTorch, a pinned ring", "PyTorch, tensors sent"
CAMERAS = {OURS: "camera", POLLING: "polled_camera"}


@dataclasses.dataclass(frozen=True)
class Task:
    """A classifier on stretched frames, or with `min_score` a detector on letterboxed ones."""

    network: Path
    side: int
    device: str
    min_score: float | None = None

    def flags(self) -> list[str]:
        if self.min_score is None:
            steps = f"--normalize imagenet --top-k {TOP_K}"
        else:
            steps = f"--letterbox --normalize unit --nms {IOU} --min-score {self.min_score}"
        return f"--resize {self.side}x{self.side} {steps}".split()


def camera(orders: Connection, frames: Tensor, ring: Tensor, to_peer: Connection) -> None:
    """Sends one frame for each order. The clock starts once that frame lies in shared memory."""
    torch.set_num_threads(1)
    loose = [torch.empty_like(frame).share_memory_() for frame in frames]
    publishers = {route: tb.Publisher(topic) for route, topic in CAMERAS.items()}
    for route, index in iter(orders.recv, None):
        if publisher := publishers.get(route):
            publisher.wait_for_subscribers(1)
            with publisher.loan(frames[index].shape, "uint8") as message:
                numpy.asarray(message.tensor)[:] = frames[index].numpy()
                message.stamp_ns = time.monotonic_ns()
        else:
            slot = (ring if route == SLOTS else loose)[index].copy_(frames[index])
            to_peer.send((time.monotonic_ns(), index if route == SLOTS else slot))


class Steps(nn.Module):
    """From a frame to scores, in steps whose shapes never change, so that a graph can hold them."""

    def __init__(self, task: Task, network: nn.Module) -> None:
        super().__init__()
        self.task, self.network = task, network
        detects = task.min_score is not None
        mean = (0, 0, 0) if detects else (0.485, 0.456, 0.406)
        std = (1, 1, 1) if detects else (0.229, 0.224, 0.225)
        self.mean, self.std = (
            255 * torch.tensor(values, dtype=torch.float32, device=task.device).view(3, 1, 1)
            for values in (mean, std)
        )

    def forward(self, frame: Tensor) -> tuple[Tensor, ...]:
        side, detects = self.task.side, self.task.min_score is not None
        scale = side / frame.shape[1]
        height = round(frame.shape[0] * scale) if detects else side
        top = (side - height) // 2
        x = functional.resize(frame.permute(2, 0, 1)[None], [height, side], antialias=True)
        if detects:
            x = nn.functional.pad(x, (0, 0, top, side - height - top), value=114)
        dtype = next(self.network.parameters()).dtype
        x = (x - self.mean).div_(self.std).to(dtype, memory_format=torch.channels_last)
        y = self.network(x)[0].float()
        if not detects:
            return tuple(y.softmax(0).topk(TOP_K))
        y[1] -= top
        return *y[4:].max(0), ops.box_convert(y[:4].T / scale, "cxcywh", "xyxy")


def suppress(task: Task, scores: Tensor, labels: Tensor, boxes: Tensor) -> Tensor:
    """One tensor, for one download: a row for each of score, label and corners."""
    rows = torch.cat([scores[:, None], labels[:, None], boxes], 1)[scores > task.min_score]
    return rows[ops.batched_nms(rows[:, 2:], rows[:, 0], rows[:, 1], IOU)].T


def as_graph(steps: Steps, example: Tensor) -> Callable[[Tensor], tuple[Tensor, ...]]:
    frame, side_stream, graph = example.cuda(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream):
        for _ in range(3):
            steps(frame)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        results = steps(frame)

    def replay(on_host: Tensor) -> tuple[Tensor, ...]:
        frame.copy_(on_host, non_blocking=True)
        graph.replay()
        return results

    return replay


@torch.no_grad()
def peer(task: Task, ring: Tensor, frames: Connection, results: Connection) -> None:
    """Batch norm is folded, and channels are last. On a GPU it is fp16, and a CUDA graph."""
    network = fold_batch_norms(torch.load(task.network, weights_only=False))
    dtype = torch.float32 if task.device == "cpu" else torch.float16
    steps = Steps(task, network.to(task.device, dtype, memory_format=torch.channels_last))
    run: Callable[[Tensor], tuple[Tensor, ...]] = steps
    if task.device != "cpu":
        torch.backends.cudnn.benchmark = True
        run = as_graph(steps, ring[0])
        torch.cuda.check_error(
            torch.cuda.cudart().cudaHostRegister(ring.data_ptr(), ring.nbytes, 0)
        )
    while True:
        stamp, frame = frames.recv()
        found = run(ring[frame] if isinstance(frame, int) else frame)
        rows = torch.stack(found) if task.min_score is None else suppress(task, *found)
        results.send((stamp, rows.cpu().numpy()))
