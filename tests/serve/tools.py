"""What the tests of models, conversions and the command line share."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import numpy
import pytest
import tensorbus as tb

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "build" / "dev" / "bin"
TENSORBUS = Path(sys.executable).with_name("tensorbus")
DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)]
PATIENCE = 60


def rows(count, start=0):
    return numpy.arange(start, start + 4 * count, dtype="float32").reshape(count, 4)


def on(device, array, stream=None):
    """A copy in shareable memory."""
    array = numpy.asarray(array)
    tensor = tb.allocate(array.shape, array.dtype, device, stream=stream)
    tb.copy(tensor, array, stream)
    return tensor


def host(tensor):
    array = numpy.empty(tensor.shape, tensor.dtype)
    tb.copy(array, tensor)
    return array


def assert_same(tensor, expected):
    numpy.testing.assert_array_equal(host(tensor), expected, strict=True)


def call(*command, **keywords):
    """Its standard output. It must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tensorbus(*arguments, **keywords):
    command = [TENSORBUS, *map(str, arguments)]
    keywords = {"capture_output": True, "text": True, "timeout": PATIENCE} | keywords
    return subprocess.run(command, **keywords)


@contextlib.contextmanager
def started(*arguments, program=TENSORBUS, **keywords):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | keywords
    with subprocess.Popen([program, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    """Its standard output and error, once it has ended."""
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, errors
    return output, errors


def wait_until(condition, process):
    """Fails at once, with its errors, if the process ends first."""
    deadline = time.monotonic() + PATIENCE
    while True:
        has_ended = process.poll() is not None
        if result := condition():
            return result
        assert not has_ended, process.stderr.read()
        assert time.monotonic() < deadline


def await_subscriber(publisher, process):
    wait_until(lambda: publisher.wait_for_subscribers(1, timeout=0.1), process)


def await_message(subscriber, process):
    return wait_until(lambda: [m] if (m := subscriber.receive(0.1)) is not None else [], process)[0]
