"""The main job in three processes: a camera, `tensorbus run` with ResNet-18, and a consumer."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnx
import onnxruntime
import pytest
import tensorbus as tb
from PIL import Image
from serve.tools import ROOT, await_message, finish, host, started
from support.gpu import gpu_problem

from examples.demo.resnet import WIDTHS, resnet18

# Of the largest logit. TF32 and fp16 both keep 11 bits; fp16 also rounds every activation.
TOLERANCES = {"fp32": 3e-3, "fp16": 1e-2}

FRAME = """
def frame(index):
    random = numpy.random.default_rng(index)
    patches = random.standard_normal((1, 3, 4, 4), "float32") * random.uniform(0.5, 2)
    noise = random.standard_normal((1, 3, 224, 224), "float32") * random.uniform(0.1, 1)
    return patches.repeat(56, 2).repeat(56, 3) + noise
"""
CAMERA = f"""
import collections, sys, numpy, tensorbus as tb
{FRAME}
device, count = sys.argv[1], int(sys.argv[2])
stream, recent, addresses = tb.Stream(device), collections.deque(maxlen=5), set()
with tb.Publisher("camera", device=device) as camera:
    camera.wait_for_subscribers(1)
    for index in range(count):
        with camera.loan((1, 3, 224, 224), "float32", stream=stream, stamp_ns=index) as message:
            tb.copy(message.tensor, frame(index), stream)
            recent.append(message.tensor)  # So that consecutive frames lie at different addresses.
            addresses.add(message.tensor.ptr)
    print(camera.stats.bytes_copied, len(addresses))
"""


def live_weights():
    """Random, and scaled so that activations neither die out nor grow."""
    random, weights = numpy.random.default_rng(0), {}

    def add(conv, norm, outputs, inputs, side, gain=1.0):
        deviation = (2 / (inputs * side * side)) ** 0.5
        weights[f"{conv}.weight"] = random.normal(0, deviation, (outputs, inputs, side, side))
        weights[f"{norm}.weight"] = gain * random.uniform(0.8, 1.2, outputs)
        weights[f"{norm}.running_var"] = random.uniform(0.8, 1.2, outputs)
        for part in ("bias", "running_mean"):
            weights[f"{norm}.{part}"] = random.normal(0, 0.05, outputs)

    add("conv1", "bn1", WIDTHS[0], 3, 7)
    for layer, (inputs, width) in enumerate(zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False), 1):
        add(f"layer{layer}.0.downsample.0", f"layer{layer}.0.downsample.1", width, inputs, 1)
        for block in (f"layer{layer}.0", f"layer{layer}.1"):
            add(f"{block}.conv1", f"{block}.bn1", width, inputs if block[-1] == "0" else width, 3)
            add(f"{block}.conv2", f"{block}.bn2", width, width, 3, gain=0.5)
    weights["fc.weight"] = random.normal(0, WIDTHS[-1] ** -0.5, (1000, WIDTHS[-1]))
    weights["fc.bias"] = random.normal(0, 0.05, 1000)
    return {name: values.astype("float32") for name, values in weights.items()}


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """The model's file, and the CPU provider's answers for the first so many frames."""
    path = tmp_path_factory.mktemp("resnet") / "resnet18.onnx"
    onnx.save(resnet18(live_weights()), path)
    # One thread a frame: ONNX Runtime's own threads spin, and crawl on a busy machine.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    scope, answers = {"numpy": numpy}, []
    exec(FRAME, scope)

    def answer(index):
        return session.run(None, {"image": scope["frame"](index)})[0][0]

    def expected(count):
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            answers.extend(pool.map(answer, range(len(answers), count)))
        return numpy.array(answers[:count])

    return path, expected


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("device", "precision", "count"),
    [
        ("cpu", "fp32", 12),
        pytest.param("cuda:0", "fp32", 1000, marks=pytest.mark.gpu),
        pytest.param("cuda:0", "fp16", 1000, marks=pytest.mark.gpu),
    ],
)
def test_each_answer_matches_the_cpu_providers_with_no_copy(
    resnet, device, precision, count, capsys
):
    path, expected = resnet[0], resnet[1](count)
    flags = f"--device {device} --precision {precision} --count {count} --delivery lossless --json"
    answers = []
    with (
        tb.Subscriber("logits", delivery="lossless") as results,
        started("run", path, "--in", "camera", "--out", "logits", *flags.split()) as server,
        started("-c", CAMERA, device, count, program=sys.executable) as camera,
    ):
        for index in range(count):
            message = await_message(results, server)
            assert (message.stamp_ns, message.tensor.device) == (index, device)
            answers.append(host(message["logits"])[0])
        summary = json.loads(finish(server)[0])
        camera_copied, addresses = map(int, finish(camera)[0].split())
        assert (camera_copied, summary["bytes_copied"], results.stats.bytes_copied) == (0, 0, 0)

    scale = numpy.abs(expected).max(axis=1)
    worst = (numpy.abs(answers - expected).max(axis=1) / scale).max()
    # How near another input's answer comes: the test would pass with it, were that in tolerance.
    nearest = min(
        numpy.abs(numpy.delete(expected, index, 0) - answer).max(axis=1).min() / scale[index]
        for index, answer in enumerate(expected)
    )
    with capsys.disabled():
        print(f"\n{device} {precision}: worst error {worst:.2e} over {count} inputs at {addresses}")
        print(f"addresses; tolerance {TOLERANCES[precision]}; nearest other answer {nearest:.2e}")
    assert worst < TOLERANCES[precision] < nearest / 2
    assert addresses > 5
    assert (summary["published"], summary["dropped"], summary["nodes_left"]) == (count, 0, 0)
    if device != "cpu":
        assert (summary["provider"], summary["captures"], summary["replays"]) == (
            "tensorbus",
            1,
            count,
        )


def demo(*arguments, **variables):
    command = [sys.executable, ROOT / "examples" / "demo" / "demo.py", *arguments]
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


@pytest.mark.timeout(240)
@pytest.mark.parametrize("where", ["CPU", pytest.param("GPU", marks=pytest.mark.gpu)])
def test_the_demo_calls_the_cat_a_cat(where, capsys, tmp_path):
    variables = {"CUDA_VISIBLE_DEVICES": ""} if where == "CPU" and not gpu_problem() else {}
    result = demo("--picture", tmp_path / "results.png", **variables)
    if "cannot download" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    if where == "GPU":
        with capsys.disabled():
            print(f"\n{result.stdout}")
        assert "in cuda:0 memory" in result.stdout
        # The model's own graph, and the one that joins it with the steps around it.
        assert re.search("2 captured, .* 0 nodes left", result.stdout)
    assert f"Running on the {where}" in result.stdout
    assert re.search(r"chelsea\.png +(tabby|tiger cat|Egyptian cat)", result.stdout)
    assert re.search(r"Latency .*: \d+\.\d+ ms", result.stdout)
    assert "Bytes copied between processes: 0," in result.stdout
    red, _, blue = numpy.asarray(Image.open(tmp_path / "results.png"))[20:200, 20:300].mean((0, 1))
    assert red > blue + 30  # The cat is ginger.


@pytest.mark.parametrize(("cue", "delay"), [("Running on", 0.05), ("chelsea", 0)])
def test_ctrl_c_ends_the_demo_and_its_processes_quietly(cue, delay):
    script = ROOT / "examples" / "demo" / "demo.py"
    with started(script, program=sys.executable, start_new_session=True) as process:
        if not any(cue in line for line in process.stdout):
            errors = process.stderr.read()
            assert "cannot download" in errors
            pytest.skip(errors)
        time.sleep(delay)  # Into the start of the other two.
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in finish(process)[1]
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


def test_ctrl_c_while_the_demo_imports_numpy_is_quiet(tmp_path):
    (tmp_path / "numpy.py").write_text("raise KeyboardInterrupt")
    result = demo(PYTHONPATH=str(tmp_path))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_demo_names_a_photo_that_it_cannot_read(tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    result = demo(tmp_path / "notes.jpg")
    assert result.returncode == 1
    assert re.fullmatch(r"demo: cannot read the photo '.*notes\.jpg': .*\n", result.stderr)
