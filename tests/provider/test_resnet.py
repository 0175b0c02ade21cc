"""ResNets as PyTorch exports them run whole on the provider, and match the CPU provider."""

import copy
import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnxruntime
import pytest
import torch

from benchmarks.networks import export, images, resnet

from .harness import GRAPHS, Session, anywhere, assert_agrees, on_device, session_options

pytestmark = anywhere
network = functools.cache(resnet)


def export_by_dynamo(model, example):
    pytest.importorskip("onnxscript")
    extents = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.onnx.export(
        model, (example,), input_names=["x"], dynamic_shapes=[extents], dynamo=True, verbose=False
    )
    return program.model_proto.SerializeToString()


@pytest.mark.parametrize(
    "exporter",
    [
        functools.partial(export, dynamic=True),
        functools.partial(export, dynamic=True, do_constant_folding=False, opset_version=13),
        export_by_dynamo,
    ],
    ids=["torchscript", "batch norm not folded", "dynamo"],
)
def test_an_export_runs_whole_at_any_size(exporter):
    model = exporter(network("resnet18"), images(2, 64, 64))
    session = Session(model, **GRAPHS)
    for shape in [(1, 32, 32), (2, 33, 47)]:
        assert_agrees(session, model, {"x": images(*shape).numpy()})


@pytest.fixture(scope="module", params=["resnet18", "resnet50"])
def answered(request):
    """A network, 1,000 images, and the CPU provider's answers in float32."""
    model = network(request.param)
    pictures = images(1000).numpy()
    # One thread a batch: ONNX Runtime's own threads spin, and crawl on a busy machine.
    options = session_options(optimize=True)
    cpu = onnxruntime.InferenceSession(
        export(model, images(1), dynamic=True), options, providers=["CPUExecutionProvider"]
    )
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        answers = list(pool.map(lambda x: cpu.run(None, {"x": x})[0], numpy.split(pictures, 250)))
    return model, pictures, numpy.concatenate(answers)


@pytest.mark.gpu
@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("dtype", "options", "tolerance"),
    [
        ("float32", {"use_tf32": 0}, 1e-4),
        ("float32", {"use_tf32": 1}, 1e-2),
        ("float32", {"precision": "fp16"}, 1e-2),
        ("float16", {}, 1e-2),
    ],
    ids=["fp32", "tf32", "fp16 by option", "fp16 model"],
)
def test_a_thousand_images_get_their_own_answers_from_one_capture(
    answered, dtype, options, tolerance
):
    model, pictures, expected = answered
    typed = copy.deepcopy(model).to(getattr(torch, dtype))
    file = export(typed, images(1, 224, 224).to(getattr(torch, dtype)))
    session = Session(file, optimize=True, cudnn_conv_algo_search="EXHAUSTIVE", **GRAPHS, **options)
    # All stay alive, so that no two runs share an address.
    inputs = [on_device(picture[None].astype(dtype)) for picture in pictures]
    outputs = [on_device(numpy.full((1, 1000), numpy.nan, dtype)) for _ in pictures]
    for x, y in zip(inputs, outputs, strict=True):
        session.run_with_iobinding(session.bind({"x": x}, {"y": y}))

    def distances(answers):
        return numpy.linalg.norm(answers - expected, axis=1) / numpy.linalg.norm(expected, axis=1)

    worst = distances(numpy.concatenate([y.numpy() for y in outputs])).max()
    stale = distances(numpy.roll(expected, 1, axis=0)).min()
    print(f"worst relative error {worst:.2g}; an answer for the wrong image is off by {stale:.2g}")
    assert worst < tolerance < stale
    stats = session.stats
    assert (stats.captures, stats.replays, stats.bytes_copied, stats.nodes_left) == (1, 1000, 0, 0)
