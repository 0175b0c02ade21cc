"""One-way latency from a publisher, through two bridges, to a subscriber on another bus.

The peer is two processes that use Cyclone DDS directly, with the bridge's own configuration.
"""

import contextlib
import select
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import machines
from benchmarks.report import PROGRAMS, Row, Timing
from benchmarks.suites.handoff import FRAME_1080P, own_bus

SIZES = {"1080p": FRAME_1080P, "64 B": 64}
ROUNDS, WARM_UP = 300, 20
PAUSE = 1 / 60  # Each of the two links then runs at a camera's rate.

Side = tuple[machines.Machine, list[str]]  # A machine, and the address of its peer if it has one.


@contextlib.contextmanager
def started(
    machine: machines.Machine, command: list[str | Path], **variables: str
) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    environment = machines.environment_without_ros() | variables
    with subprocess.Popen(
        [*machine.prefix, *command],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        text=True,
        env=environment,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_number(process: subprocess.Popen[str]) -> int:
    if select.select([process.stdout], [], [], 30)[0] and (line := process.stdout.readline()):
        return int(line)
    process.kill()
    raise RuntimeError(f"{process.args} gave no answer: {process.stderr.read()}")


@contextlib.contextmanager
def link(kind: str, near: Side, far: Side, size: int) -> Iterator[Callable[[], float]]:
    """Gives a function that sends one frame, and returns its time in µs."""
    with contextlib.ExitStack() as stack:
        ends = []
        for role, way, (machine, peers) in (
            ("writer", "--to-ros", near),
            ("reader", "--from-ros", far),
        ):
            place = {"TENSORBUS_DOMAIN": role, "ROS_DOMAIN_ID": "1" if kind == "bus" else "2"}
            if kind == "bus":
                bridge = [PROGRAMS / "tensorbus", "bridge", way, "frames"]
                bridge += [f"--peer={peer}" for peer in peers]
                stack.enter_context(started(machine, bridge, **place))
            program = [PROGRAMS / "bench_bridge", f"{kind}-{role}", str(size), *peers]
            ends.append(stack.enter_context(started(machine, program, **place)))
        writer, reader = ends
        read_number(writer)

        def send() -> float:
            print(file=writer.stdin, flush=True)
            return read_number(reader) / 1000

        yield send


def compare(near: Side, far: Side) -> Iterator[Row]:
    """The two take turns, so that a change in the machine's state touches both alike."""
    for case, size in SIZES.items():
        times: tuple[list[float], list[float]] = [], []
        with own_bus(), link("bus", near, far, size) as ours, link("dds", near, far, size) as bare:
            for _ in range(WARM_UP + ROUNDS):
                for send, samples in zip((ours, bare), times, strict=True):
                    time.sleep(PAUSE)
                    samples.append(send())
        peer = Timing.of("bare Cyclone DDS", times[1][WARM_UP:])
        targets = {peer.name: 1.2} if size == FRAME_1080P else {}
        yield Row(case, Timing.of("tensorbus bridge", times[0][WARM_UP:]), [peer], targets)


def can_run() -> bool:
    has_bridge = (PROGRAMS / "bench_bridge").exists()
    problem = machines.namespace_problem() if has_bridge else "install cyclonedds-dev"
    if problem:
        print(f"  not run: {problem}")
    return not problem


def one_machine() -> Iterator[Row]:
    """Over loopback"""
    if can_run():
        with machines.machine() as machine:
            yield from compare((machine, []), (machine, []))


def two_machines() -> Iterator[Row]:
    """Between two network namespaces, in packets of 1500 bytes"""
    if can_run():
        with machines.machine() as near, machines.machine(beside=near) as far:
            near.connect(far)
            yield from compare((near, ["192.0.2.2"]), (far, ["192.0.2.1"]))


PARTS = [one_machine, two_machines]
