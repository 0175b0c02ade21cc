"""Runs each `tensorbus` command of the manual, until it has done its job."""

import contextlib
import itertools
import shlex
import signal
from pathlib import Path

import pytest
import tensorbus as tb
from bridge.rig import bridge, require_bridge
from ros.recordings import record
from serve.tools import await_message, finish, started, tensorbus, wait_until

from benchmarks import machines
from docs.pages import pages_with, shell_lines, snippets
from docs.stand_ins import FRAME, MESSAGES

LINES = {
    line.removesuffix(" &")
    for page in pages_with("sh")
    for snippet in snippets(page, "sh")
    for line in shell_lines(snippet)
}
COMMANDS = sorted(line for line in LINES if line.startswith("tensorbus "))


def values_of(flag, words):
    return [value.rpartition("=")[2] for word, value in itertools.pairwise(words) if word == flag]


def feed(topics):
    """Gives a function that sends one message to each topic, all with one stamp."""
    publishers, stamps = [tb.Publisher(topic) for topic in topics], itertools.count()

    def send():
        stamp = next(stamps) * 10**9
        for publisher in publishers:
            publisher.send(MESSAGES[publisher.topic], stamp_ns=stamp)

    return send


@contextlib.contextmanager
def until_ctrl_c(words):
    with started(*words) as process:
        yield process
        process.send_signal(signal.SIGINT)
        assert "rejected message" not in finish(process)[1]


def run_answers(words):
    inputs, outputs = values_of("--in", words), values_of("--out", words)
    if words[1] == "robot.toml":
        inputs, outputs = ["camera", "robot/joints"], ["robot/action"]
        words += ["--precision", "fp32"]  # The CPU has no other.
    send, results = feed(inputs), [tb.Subscriber(topic, device="cpu") for topic in outputs]
    with until_ctrl_c(words) as process:
        for result in results:
            wait_until(lambda result=result: send() or result.receive(0.05), process)


def a_frame_comes(words):
    with tb.Subscriber("camera") as camera, until_ctrl_c(words) as process:
        assert await_message(camera, process).tensor.shape == FRAME.shape


def play_publishes(words):
    record("drive.mcap", [("camera", FRAME, 0, "")])
    Path("rosbag2_2026_01_31").mkdir()
    record("rosbag2_2026_01_31/0.mcap", [("camera/image_raw", FRAME, 0, "")])
    with tb.Subscriber("camera") as camera, started(*words) as process:
        assert await_message(camera, process).tensor.shape == FRAME.shape


def echo_prints(words):
    send = feed([words[1]])
    with started(*words, *([] if "--count" in words else ["--count", 1])) as process:
        wait_until(lambda: send() or process.poll() is not None, process)
        assert "float32 [1, 6]" in finish(process)[0]


def record_writes(words):
    send = feed(words[1:3])
    with until_ctrl_c(words) as process:
        wait_until(lambda: sum(len(topic.subscribers) for topic in tb.topics()) == 2, process)
        send()
    with tb.Subscriber("camera") as camera:
        assert tensorbus("play", *values_of("-o", words)).returncode == 0
        assert camera.receive(0).tensor.shape == FRAME.shape


def bridge_starts(words):
    require_bridge()
    with machines.machine() as near, machines.machine(beside=near) as far:
        near.connect(far)
        with bridge(far if "192.0.2.1" in words else near, " ".join(words[1:])) as running:
            assert len(running.stop()) == 2


def it_prints(words):
    done = tensorbus(*words)
    assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr


JOBS = {
    "bridge": bridge_starts,
    "echo": echo_prints,
    "play": play_publishes,
    "pub": a_frame_comes,
    "record": record_writes,
    "run": run_answers,
}


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_does_its_job(command):
    words = shlex.split(command)[1:]
    JOBS.get(words[0], it_prints)(words)


def test_the_other_lines_are_run_elsewhere():
    # `./dev` and its programs run these tests, and tests/install follows the rest.
    elsewhere = "./dev ", "TENSORBUS_CHAOS", "TENSORBUS_SOAK", "pip ", "cmake ", "ctest "
    assert [line for line in LINES - set(COMMANDS) if not line.startswith(elsewhere)] == []
