"""Tuning, overlapping and the cache, with whole models. The folder kernels/ tests each kernel."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from support.gpu import gpu_mib_used, gpu_problem

from .harness import GRAPHS, Session, assert_agrees, library
from .models import Builder, noise, residual_block

ROOT = Path(__file__).resolve().parents[2]
TIMED = {"cudnn_conv_algo_search": "EXHAUSTIVE", "use_tf32": 1, **GRAPHS}
OVERLAPS = ("dependent_launch", "parallel_branches", "prefetch_weights")


def step_times(session):
    text, microseconds, steps = ctypes.create_string_buffer(512), ctypes.c_double(), []
    while (
        library().tensorbus_provider_step(
            session.stats_id.encode(),
            ctypes.c_size_t(len(steps)),
            text,
            ctypes.c_size_t(len(text)),
            ctypes.byref(microseconds),
        )
        >= 0
    ):
        steps.append((text.value.decode(), microseconds.value))
    return steps


def failures_in(log):
    """Ours must not fail, and nobody's may be wrong. A library may refuse at the last moment."""
    return re.findall(r"\[W:.*a candidate fails.*", log)


@pytest.mark.gpu
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("name", "batch", "precision"),
    [
        ("resnet50", 1, "fp16"),
        ("resnet50", 2, "fp32"),
        ("mobilenet_v3", 1, "bf16"),
        ("vit_b16", 1, "fp16"),
        ("minilm", 8, "fp16"),
        ("detector", 1, "fp16"),
    ],
)
def test_every_candidate_is_right_and_overlapping_changes_no_bit(name, batch, precision, capfd):
    from benchmarks.networks import NETWORKS, export

    if name == "minilm":
        pytest.importorskip("transformers")
    network, inputs = NETWORKS[name].build(), NETWORKS[name].inputs(batch)
    model = export(network, inputs)
    expected = network(*inputs.values())
    expected = (expected[0] if isinstance(expected, tuple) else expected).numpy()
    feeds = {key: value.numpy() for key, value in inputs.items()}
    # Timing picks other kernels for dependent_launch=0, but the same for 1 and `auto`, which warns
    # if a way changes a bit.
    for search, reference in [("EXHAUSTIVE", "auto"), ("HEURISTIC", 0)]:
        options = TIMED | {"cudnn_conv_algo_search": search, "precision": precision}
        sessions = [
            Session(model, log=True, cache_dir="off", **options, **dict.fromkeys(OVERLAPS, way))
            for way in (reference, 1)
        ]
        answer = sessions[0].run(None, feeds)[0]
        changed = [
            not numpy.array_equal(sessions[1].run(None, feeds)[0], answer) for _ in range(50)
        ]
        assert failures_in(capfd.readouterr().err) == []
        error = numpy.linalg.norm(answer - expected) / numpy.linalg.norm(expected)
        assert error < (0.1 if precision == "bf16" else 0.02)
        assert (search, sum(changed)) == (search, 0)


@pytest.mark.gpu
def test_the_libraries_alone_serve_a_resnet(capfd):
    from benchmarks.networks import export, images, resnet

    model = export(resnet("resnet18"), images(1))
    session = Session(model, log=True, precision="fp16", prefer_libraries=1, profile=1, **TIMED)
    assert_agrees(session, model, {"x": images(1).numpy()}, 1e-2)
    assert failures_in(capfd.readouterr().err) == []
    convolutions = [text for text, _ in step_times(session) if text.startswith("Convolution")]
    assert len(convolutions) == 20
    assert [text for text in convolutions if not re.search(": cu(DNN|BLASLt)", text)] == []


@pytest.mark.gpu
@pytest.mark.timeout(120)
def test_long_attention_has_a_candidate_from_cudnn(capfd):
    b = Builder()
    q, k, v = (b.Tanh(b.input(1, 4, 600, 64)) for _ in range(3))
    scores = b.Mul(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), numpy.float32(0.5))
    model = b.model(b.MatMul(b.Softmax(scores), v))
    session = Session(model, log=True, precision="fp16", cache_dir="off", **TIMED)
    assert_agrees(session, model, b.feeds, 1e-2)
    log = capfd.readouterr().err
    assert failures_in(log) == []
    assert re.search(r"microseconds for Attention.*warps.*cuDNN", log)


@pytest.mark.gpu
@pytest.mark.timeout(60)
def test_each_step_has_a_time():
    model = residual_block()
    session = Session(model, profile=1)
    assert_agrees(session, model, {"x": noise(1, 8, 6, 6)})
    steps = step_times(session)
    assert sum(text.startswith("Convolution") for text, _ in steps) == 3
    assert all(microseconds > 0 for _, microseconds in steps)


@pytest.mark.gpu
@pytest.mark.long
@pytest.mark.timeout(600)
def test_memory_is_flat_over_a_thousand_shapes():
    b = Builder()
    x = b.input(1, 64, name="x")
    hidden = b.Sigmoid(b.MatMul(x, b.values(64, 512, scale=0.1)))
    # The sum's kernel has the number of rows in its source, so each shape compiles one.
    model = b.model(b.ReduceMean(b.Softmax(b.MatMul(hidden, b.values(512, 64))), [0]))
    session = Session(model, precision="fp16", cache_dir="off", **GRAPHS)
    marks = []
    for turn, rows in enumerate(numpy.random.default_rng(0).permutation(1000) + 1000):
        assert_agrees(session, model, {"x": noise(rows, 64)}, 2e-2)
        if turn % 100 == 99:
            marks.append(gpu_mib_used())
    print("MiB after each 100 shapes:", marks)
    assert session.stats.plans == 1000
    assert max(marks) - marks[0] <= 48


def run_alone(command, **environment):
    done = subprocess.run(
        command, env=os.environ | environment, cwd=ROOT, timeout=3000, check=False
    )
    assert done.returncode == 0


def built(path):
    if not (ROOT / "build/dev" / path).exists():
        pytest.skip("needs the CUDA toolkit, cuDNN and cuBLAS")
    return ROOT / "build/dev" / path


@pytest.mark.long
@pytest.mark.timeout(3000)
@pytest.mark.parametrize("program", ["kernels_test", "nvrtc_test"])
def test_every_variant_of_every_kernel(program):
    run_alone([built(f"bin/{program}")], TENSORBUS_LONG_TESTS="1")


@pytest.mark.long
@pytest.mark.timeout(3000)
@pytest.mark.skipif(not gpu_problem(), reason="those tests use the real kernels here")
@pytest.mark.parametrize("tests", ["test_fusion.py", "test_operators.py", "test_onnx_nodes.py"])
def test_the_planners_tests_pass_with_the_generated_kernels_on_the_host(tests):
    built("lib/libgenerated_provider.so")
    command = [sys.executable, "-m", "pytest", "-q", "--long", "--timeout=3000"]
    run_alone([*command, f"tests/provider/{tests}"], TENSORBUS_TEST_PROVIDER="generated")
