"""C++ and Python on either end of a topic, and the examples as a user would build and run them."""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import tensorbus as tb
from serve.tools import (
    DEVICES,
    PROGRAMS,
    ROOT,
    assert_same,
    await_message,
    await_subscriber,
    call,
    finish,
    on,
    rows,
    started,
)
from tensorbus import _core, ort

from serve import models

PREFIX = Path(_core.__file__).parent


def peer(*arguments):
    if not (PROGRAMS / "ort_peer").exists():
        pytest.skip("needs ort_peer, which `./dev build` makes")
    return started(*arguments, program=PROGRAMS / "ort_peer", stdin=subprocess.PIPE)


def place(pid, address):
    """The file, and the offset in it, behind an address of a process."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, _, offset, _, inode = line.split()[:5]
        begin, end = (int(bound, 16) for bound in span.split("-"))
        if begin <= address < end:
            assert inode != "0"
            return inode, int(offset, 16) + address - begin
    raise AssertionError(f"{address:#x} is not mapped")


def assert_one_memory(process, tensor, value):
    their_tensor, their_value = (int(word, 16) for word in process.stdout.readline().split())
    assert (their_value, value.data_ptr()) == (their_tensor, tensor.ptr)
    # Each process has its own addresses. On the host, the kernel says what lies behind them.
    if tensor.device == "cpu":
        assert place(process.pid, their_value) == place(os.getpid(), value.data_ptr())


@pytest.mark.parametrize("device", DEVICES)
def test_a_cpp_publisher_feeds_a_python_session(tmp_path, device):
    stream, options = ort.create_stream(device), onnxruntime.SessionOptions()
    ort.configure_session_options(options, device, stream)
    session = onnxruntime.InferenceSession(models.write("double", tmp_path), options)
    with tb.Subscriber("x") as subscriber, peer("publish", device) as process:
        x = await_message(subscriber, process).tensor
        y = ort.allocate_tensor_msg(x.shape, x.dtype, device)
        value, binding = ort.from_input_tensor_msg(x, stream).value(), session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", ort.from_output_tensor_msg(y, stream).value())
        session.run_with_iobinding(binding)
        assert_same(y, 2 * rows(2))
        assert (x.device, subscriber.stats.bytes_copied) == (device, 0)
        assert_one_memory(process, x, value)
        finish(process)


@pytest.mark.parametrize("device", DEVICES)
def test_a_python_publisher_feeds_a_cpp_session(tmp_path, device):
    with (
        tb.Subscriber("y") as subscriber,
        tb.Publisher("x", device=device) as publisher,
        peer("session", device, models.write("double", tmp_path)) as process,
    ):
        await_subscriber(publisher, process)
        x = on(device, rows(2))
        value = ort.from_output_tensor_msg(x).value()
        publisher.send(x)
        y = await_message(subscriber, process).tensor
        assert_same(y, 2 * rows(2))
        assert (y.device, publisher.stats.bytes_copied) == (device, 0)
        assert_one_memory(process, x, value)
        finish(process)


@pytest.fixture(scope="module")
def outside_project(tmp_path_factory):
    """examples/cpp, built against the installed package and an ONNX Runtime of its own."""
    runtime, build = PROGRAMS.parent / "onnxruntime", tmp_path_factory.mktemp("outside")
    if not runtime.exists():
        pytest.skip("needs ONNX Runtime's headers, which `./dev build` finds")
    flags = [f"-DCMAKE_PREFIX_PATH={PREFIX};{runtime}", "-DCMAKE_CXX_FLAGS=-Wall -Werror"]
    for step in (["-S", ROOT / "examples" / "cpp", "-B", build, *flags], ["--build", build, "-j2"]):
        call("cmake", *step)
    return build


@pytest.mark.timeout(300)
def test_the_outside_project_needs_nothing_of_cuda(outside_project):
    headers = "".join(path.read_text() for path in outside_project.rglob("*.o.d"))
    assert "tensorbus/ort.hpp" in headers
    assert not [word for word in headers.split() if Path(word).name.startswith("cuda")]
    for file, unwanted in (
        (outside_project / "own_session", ["libcu"]),
        (PREFIX / "lib" / "libtensorbus.so", ["libcu", "libonnxruntime"]),
    ):
        needed = subprocess.run(["ldd", file], capture_output=True, text=True, check=True).stdout
        assert not [
            line for line in needed.splitlines() if line.strip().startswith(tuple(unwanted))
        ]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("example", ["model_node.py", "model_node", "own_session"])
def test_the_examples_serve_a_model(request, tmp_path, monkeypatch, example, device):
    if example.endswith(".py"):
        program, *script = sys.executable, ROOT / "examples" / "python" / example
    else:
        program, script = request.getfixturevalue("outside_project") / example, []
        monkeypatch.setenv("LD_LIBRARY_PATH", str(PROGRAMS.parent / "onnxruntime" / "lib"), ":")
    with (
        tb.Subscriber("results") as results,
        tb.Publisher("frames") as frames,
        started(*script, models.write("double", tmp_path), device, program=program) as process,
    ):
        await_subscriber(frames, process)
        for count in (1, 3, 1):
            frames.send(rows(count, count), stamp_ns=count)
            message = await_message(results, process)
            assert (message.stamp_ns, message.tensor.device) == (count, device)
            assert_same(message.tensor, 2 * rows(count, count))
