"""Starts the camera and the model, and is itself the third process, which prints results."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import assets
import numpy
import tensorbus as tb
from assets import DemoError
from picture import save_picture

TIMED_FRAMES = 40


@contextlib.contextmanager
def started(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    """A Python process that ends when the block does."""
    command = [sys.executable, *map(str, arguments)]
    pipe = subprocess.PIPE
    # It inherits the mask, so Ctrl-C gives no traceback even while its interpreter starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            yield child
        finally:
            child.terminate()


@contextlib.contextmanager
def private_bus() -> Iterator[None]:
    """So that the demo meets none of your topics."""
    with tempfile.TemporaryDirectory(prefix="tensorbus-demo-") as folder:
        os.environ["TENSORBUS_RUNTIME_DIR"] = folder
        yield


def choose_device() -> str:
    cuda = next(backend for backend in tb.backends() if backend.name == "cuda")
    if cuda.problem:
        print(f"Running on the CPU: {cuda.problem}", flush=True)
    elif not Path(cuda.library).with_name("libtensorbus_provider.so").exists():
        print("Running on the CPU: the GPU provider was not built; it needs cuDNN 9", flush=True)
    else:
        print(f"Running on the GPU: {cuda.devices[0].description}", flush=True)
        return cuda.devices[0].device
    return "cpu"


def next_result(results: tb.Subscriber, *children: subprocess.Popen[str]) -> tb.Message:
    while (message := results.receive(timeout=0.2)) is None:
        if any(child.poll() is not None for child in children):
            raise DemoError("one of the processes has ended early; see its message above")
    return message


def guesses_in(result: tb.Message, labels: list[str]) -> list[tuple[str, float]]:
    best = zip(numpy.asarray(result["labels"]), numpy.asarray(result["scores"]), strict=True)
    return [(labels[label].split(",")[0], float(score)) for label, score in best]


def print_guesses(photo: Path, guesses: list[tuple[str, float]]) -> None:
    name = photo.name if photo.name.isprintable() else ascii(photo.name)
    text = ", ".join(f"{label} {score:.0%}" for label, score in guesses)
    print(f"  {name:22} {text}", flush=True)


def classify(photos: list[Path], picture: Path) -> None:
    for photo in photos:
        assets.load_photo(photo)  # A wrong name should fail before anything is downloaded.
    labels, model = assets.labels(), assets.model_file()
    device = choose_device()
    frames = photos + [photos[index % len(photos)] for index in range(TIMED_FRAMES)]
    run = ["run", model, "--in", "camera", "--out", "labels", "--device", device, "--json"]
    run += ["--resize", "224x224", "--center-crop", 0.95, "--normalize", "imagenet"]
    run += ["--top-k", 3, "--out-device", "cpu"]
    latencies, guesses = [], []
    with (
        private_bus(),
        tb.Subscriber("labels") as results,
        started("-m", "tensorbus", *run) as server,
        started(Path(__file__).with_name("camera.py"), device, *frames) as camera,
    ):
        for index, photo in enumerate(frames):
            message = next_result(results, server, camera)
            latencies.append((time.time_ns() - message.stamp_ns) / 1e6)
            if index < len(photos):
                guesses.append(guesses_in(message, labels))
                print_guesses(photo, guesses[-1])
            print(file=camera.stdin, flush=True)
        server.terminate()
        summary = json.loads(server.communicate()[0])
        copied = summary["bytes_copied"] + results.stats.bytes_copied

    timed = latencies[len(photos) :]
    print(
        f"Latency from camera to result: {statistics.median(timed):.2f} ms "
        f"(median of {len(timed)} frames; the slowest took {max(timed):.2f} ms)"
    )
    print(f"Bytes copied between processes: {copied}, of {len(frames)} frames in {device} memory")
    if device != "cpu":
        print(
            f"CUDA graphs: {summary['captures']} captured, {summary['replays']} replays; "
            f"{summary['nodes_left']} nodes left to the CPU"
        )
    save_picture(picture, photos, guesses)
    print(f"Saved a picture of the results as {picture}")
