"""`tensorbus record` and `play`, beside the `mcap` package with the same compression."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy
import tensorbus as tb

from benchmarks.report import Row, Timing
from benchmarks.suites.handoff import own_bus

TENSORBUS = Path(sys.executable).with_name("tensorbus")
FRAMES = 60
ROUNDS = 3
PEER = "the mcap package"


def camera_frame() -> numpy.ndarray:
    """Smooth shades with a sensor's noise, which is what makes real frames hard to compress."""
    rows, columns = numpy.ogrid[:1080, :1920]
    shades = 128 + 100 * numpy.sin(rows / 150) * numpy.cos(columns / 200)
    noise = numpy.random.default_rng(0).normal(0, 2, (1080, 1920, 3))
    return (shades[..., None] + noise).astype("uint8")


def record(path: Path, frame: numpy.ndarray, compression: str) -> None:
    options = ["--compression", compression, "--count", str(FRAMES), "--delivery", "lossless"]
    command = [TENSORBUS, "record", "frames", "-o", path, "--force", *options]
    with (
        tb.Publisher("frames") as publisher,
        subprocess.Popen(command, stderr=subprocess.PIPE) as recorder,
    ):
        publisher.wait_for_subscribers(1, timeout=30)
        for _ in range(FRAMES):
            publisher.send(frame)
        errors = recorder.communicate()[1]
    assert recorder.returncode == 0, errors


def record_by_peer(path: Path, frame: numpy.ndarray, compression: str) -> None:
    from mcap.writer import CompressionType, Writer

    data = frame.tobytes()
    with path.open("wb") as file:
        writer = Writer(file, compression=CompressionType[compression.upper()])
        writer.start()
        channel = writer.register_channel("frames", "", 0)
        for number in range(FRAMES):
            writer.add_message(channel, number, data, number)
        writer.finish()
        file.flush()
        os.fdatasync(file.fileno())


def play(path: Path) -> None:
    subprocess.run([TENSORBUS, "play", path, "--rate", "inf"], check=True, capture_output=True)


def read_by_peer(path: Path) -> None:
    from mcap.reader import make_reader

    with path.open("rb") as file:
        for _ in make_reader(file, validate_crcs=True).iter_messages():
            pass


def compare(case: str, ours: Callable[[], None], theirs: Callable[[], None]) -> Row:
    samples: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        for times, work in zip(samples, (ours, theirs), strict=True):
            start = time.perf_counter()
            work()
            times.append((time.perf_counter() - start) * 1e6 / FRAMES)
    return Row(case, Timing.of("tensorbus", samples[0]), [Timing.of(PEER, samples[1])])


def rows_for(folder: Path, frame: numpy.ndarray, compression: str) -> Iterator[Row]:
    ours, theirs = folder / "ours.mcap", folder / "theirs.mcap"
    row = compare(
        f"record, {compression}",
        lambda: record(ours, frame, compression),
        lambda: record_by_peer(theirs, frame, compression),
    )
    shares = [path.stat().st_size / (FRAMES * frame.nbytes) for path in (ours, theirs)]
    row.case += f": {shares[0]:.0%} of the frames' size, and theirs {shares[1]:.0%}"
    yield row
    yield compare(f"play, {compression}", lambda: play(ours), lambda: read_by_peer(ours))


def frames() -> Iterator[Row]:
    """a 1080p frame, onto the disk and back from the page cache; ours include the bus"""
    frame = camera_frame()
    with own_bus() as folder:
        for compression in ("zstd", "lz4", "none"):
            yield from rows_for(folder, frame, compression)


PARTS = [frames]
