"""One-way latency of a message between two processes. handoff/harness.hpp has the method."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks import machines
from benchmarks.handoff import python_peers, rclpy_peer
from benchmarks.report import PROGRAMS, Row, Timing, gpu_name

SIZES = {"64 B": 64, "64 KiB": 64 << 10, "6 MiB": 6 << 20, "64 MiB": 64 << 20}
GPU_SIZES = {name: SIZES[name] for name in ("64 B", "64 MiB")}
FRAME_1080P = 1080 * 1920 * 3

Program = tuple[str, str]  # An executable, and the case that it is to run.


@contextlib.contextmanager
def own_bus() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, TENSORBUS_RUNTIME_DIR=folder),
    ):
        yield Path(folder)


def run(program: Program, size: int, rounds: int) -> list[int]:
    command = [PROGRAMS / program[0], program[1], str(size), str(rounds)]
    with own_bus():
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return [int(line) for line in output.split()]


def compare(
    programs: dict[str, Program], sizes: dict[str, int], rounds: int, turns: int
) -> dict[str, list[Timing]]:
    """All take turns, so that a change in the machine's state touches each alike."""
    samples = {(case, name): list[float]() for case in sizes for name in programs}
    for _ in range(turns):
        for (case, name), times in samples.items():
            times += (ns / 1000 for ns in run(programs[name], sizes[case], rounds))
    return {case: [Timing.of(name, samples[case, name]) for name in programs] for case in sizes}


@contextlib.contextmanager
def iceoryx_daemon() -> Iterator[bool]:
    """Runs iox-roudi, if it is installed, with a pool for each size."""
    if not (shutil.which("iox-roudi") and (PROGRAMS / "bench_handoff_iceoryx").exists()):
        print("  without iceoryx: install Debian's iceoryx and libiceoryx-posh-dev")
        yield False
        return
    with own_bus() as folder:
        pools = (f"[[segment.mempool]]\nsize = {size}\ncount = 4\n" for size in SIZES.values())
        config = folder / "roudi.toml"
        config.write_text("[general]\nversion = 1\n[[segment]]\n" + "".join(pools))
        command = ["iox-roudi", "--config-file", str(config), "--monitoring-mode", "off"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as roudi:
            try:
                time.sleep(2)
                if roudi.poll() is not None:
                    raise RuntimeError("iox-roudi did not start; is another one running?")
                yield True
            finally:
                roudi.terminate()


def host_spinning() -> Iterator[Row]:
    """C++, the reader spinning"""
    programs = {"tensorbus": ("bench_handoff", "tensorbus"), "bare flag": ("bench_handoff", "bare")}
    with iceoryx_daemon() as has_iceoryx:
        if has_iceoryx:
            programs["iceoryx"] = ("bench_handoff_iceoryx", "iceoryx")
        timings = compare(programs, SIZES, rounds=4000, turns=7)
    for case, (ours, *peers) in timings.items():
        if case == "64 MiB":
            smallest = timings["64 B"][0]
            peers.append(Timing("tensorbus, 64 B", smallest.p50_us, smallest.p99_us))
        yield Row(case, ours, peers, {"bare flag": 2.5, "iceoryx": 0.5, "tensorbus, 64 B": 1.2})


def host_sleeping() -> Iterator[Row]:
    """C++, the reader asleep"""
    programs = {
        "tensorbus": ("bench_handoff", "tensorbus-sleeping"),
        "bare futex": ("bench_handoff", "bare-sleeping"),
    }
    for case, (ours, *peers) in compare(programs, SIZES, rounds=500, turns=5).items():
        yield Row(case, ours, peers, {"bare futex": 1.2})


def host_python() -> Iterator[Row]:
    """Python, the reader spinning"""
    times: dict[str, list[list[float]]] = {}
    for name in ("tensorbus", "iceoryx2", "zenoh"):
        if importlib.util.find_spec(name):
            times[name] = [[] for _ in SIZES]
        else:
            print(f"  without {name}: it is not installed")
    # In turns, since a virtual machine's speed drifts by more than the transports differ.
    for name in list(times) * 9:
        sides = (getattr(python_peers, f"{name}_{side}") for side in ("writer", "reader"))
        with own_bus():
            turn = python_peers.measure(*sides, list(SIZES.values()), 1000)
        for samples, more in zip(times[name], turn, strict=True):
            samples += more
    if problem := machines.rclpy_problem() or machines.namespace_problem():
        print(f"  without rclpy: {problem}")
    else:
        times["rclpy"] = [rclpy_peer.measure(size) for size in SIZES.values()]
    for index, case in enumerate(SIZES):
        ours, *peers = (Timing.of(name, samples[index]) for name, samples in times.items())
        yield Row(case, ours, peers, {"iceoryx2": 0.7, "zenoh": 0.7})


def host_scaling() -> Iterator[Row]:
    """Both sides' work for one message to each subscriber, beside ten times that for a tenth"""
    for kind in ("subscribers", "topics"):
        fewer = None
        for count in (1, 10, 100):
            runs = [run(("bench_handoff_scaling", kind), count, 1000) for _ in range(5)]
            ours = Timing.of("tensorbus", [ns / 1000 for numbers in runs for ns in numbers[2:]])
            memory, descriptors = runs[0][:2]
            peers = [Timing("linear", fewer.p50_us * 10, fewer.p99_us * 10)] if fewer else []
            case = f"{count} {kind}: {memory // 1024} KiB, {descriptors} descriptors"
            yield Row(case, ours, peers, {"linear": 1.0})
            fewer = ours


def has_gpu() -> bool:
    if gpu_name() and (PROGRAMS / "bench_handoff_gpu").exists():
        return True
    print("  not run: it needs a GPU, and a build with CUDA")
    return False


def gpu_kernels() -> Iterator[Row]:
    """CUDA, from the writer's launch until the reader's kernel is done"""
    if not has_gpu():
        return
    programs = {
        "tensorbus": ("bench_handoff_gpu", "tensorbus"),
        "bare CUDA": ("bench_handoff_gpu", "bare"),
    }
    timings = compare(programs, GPU_SIZES, rounds=1000, turns=1)
    sides = (python_peers.torch_writer, python_peers.torch_reader)
    torch_times = python_peers.measure(*sides, list(GPU_SIZES.values()), 500)
    for (case, (ours, bare)), samples in zip(timings.items(), torch_times, strict=True):
        peers = [bare, Timing.of("torch.multiprocessing", samples)]
        yield Row(case, ours, peers, {"bare CUDA": 1.1, "torch.multiprocessing": 0.35})


def gpu_upload() -> Iterator[Row]:
    """A host frame, until it is on the subscriber's GPU"""
    if not has_gpu():
        return
    programs = {
        "tensorbus": ("bench_handoff_gpu", "tensorbus-upload"),
        "bare upload": ("bench_handoff_gpu", "bare-upload"),
    }
    for case, (ours, bare) in compare(programs, {"1080p": FRAME_1080P}, 1000, turns=2).items():
        yield Row(case, ours, [bare], {"bare upload": 1.2})


PARTS = [host_spinning, host_sleeping, host_python, host_scaling, gpu_kernels, gpu_upload]
