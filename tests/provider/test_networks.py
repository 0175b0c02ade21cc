"""The networks that people deploy run whole on the provider, and agree with the CPU provider."""

import copy
import functools
import itertools

import numpy
import onnx
import onnxruntime
import pytest
import torch

from benchmarks import networks
from benchmarks.networks import NETWORKS

from .harness import GRAPHS, Session, anywhere, on_cpu, run_bound

pytestmark = anywhere

# Of each output, as a share of its norm.
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2, "bf16": 1.5e-1}
TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
# Importing transformers takes longer than all the other networks together.
QUICK = ["mobilenet_v3", "convnext_t", "vit_b16", "detector", "unet", "mlp", "lstm"]
EACH = [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in NETWORKS]


@functools.lru_cache(1)
def built(name, small):
    if name in ("dinov2_s", "bert_base", "minilm", "detr"):
        pytest.importorskip("transformers")
    return NETWORKS[name].build(small)


def export(*arguments, **options):
    model = networks.export(*arguments, **options)
    if options.get("dynamo"):
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            pytest.skip(f"PyTorch {torch.__version__} writes an invalid model: {error}")
    return model


def arrays(tensors):
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def distance(got, expected):
    assert [x.shape for x in got] == [x.shape for x in expected]
    return max(
        numpy.linalg.norm(x.astype(numpy.float32) - y) / numpy.linalg.norm(y)
        for x, y in zip(got, expected, strict=True)
    )


def check(model, feeds, other_feeds, precisions=("fp32", "fp16")):
    expected = on_cpu(model, feeds)
    # The comparison can fail: the answer to another input would.
    assert distance(on_cpu(model, other_feeds), expected) > TOLERANCES["fp16"]
    for precision in precisions:
        session = Session(model, optimize=precision != "fp32", precision=precision, **GRAPHS)
        assert distance(session.run(None, feeds), expected) < TOLERANCES[precision], precision


def check_export(name, small, dynamic, precisions=("fp32", "fp16"), **options):
    network = NETWORKS[name]
    example = network.inputs(2 if dynamic else 1, small)
    model = export(built(name, small), example, network.open_axes if dynamic else False, **options)

    def feeds():
        inputs = arrays(network.inputs(3 if dynamic else 1, small))
        for axis in network.open_axes[-1:] if dynamic else ():
            inputs = {key: numpy.concatenate([x, x], axis) for key, x in inputs.items()}
        return inputs

    check(model, feeds(), feeds(), precisions)


@pytest.mark.parametrize("name", EACH)
def test_a_small_network_runs_whole_at_another_size(name):
    check_export(name, True, True, opset_version=14 if name == "vit_b16" else 17)


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(("name", "dynamic"), list(itertools.product(NETWORKS, [False, True])))
def test_the_dynamo_export_runs_whole(name, dynamic):
    pytest.importorskip("onnxscript")
    check_export(name, True, dynamic, dynamo=True, opset_version=23 if dynamic else 18)


@pytest.mark.long
@pytest.mark.parametrize(("name", "opset"), list(itertools.product(NETWORKS, [11, 13, 20])))
def test_other_opsets_run_whole(name, opset):
    try:
        check_export(name, True, False, TOLERANCES, opset_version=opset, do_constant_folding=False)
    except torch.onnx.errors.UnsupportedOperatorError:
        check_export(name, True, False, TOLERANCES, opset_version=14, do_constant_folding=False)


@pytest.mark.long
@pytest.mark.parametrize(("name", "precision"), list(itertools.product(NETWORKS, TYPES)))
def test_an_export_in_a_narrow_type_runs_whole(name, precision):
    import ml_dtypes

    network, inputs = built(name, True), NETWORKS[name].inputs(2, True)
    narrow = {"fp16": numpy.float16, "bf16": ml_dtypes.bfloat16}[precision]
    example = {k: x.to(TYPES[precision]) if x.is_floating_point() else x for k, x in inputs.items()}
    # Convolutions and recurrent layers take bfloat16 from opset 22 on, which only dynamo writes.
    options = {"dynamo": True, "opset_version": 22} if precision == "bf16" else {}
    if options:
        pytest.importorskip("onnxscript")
    model = export(copy.deepcopy(network).to(TYPES[precision]), example, **options)
    feeds = {k: x.astype(narrow) if x.dtype.kind == "f" else x for k, x in arrays(inputs).items()}
    expected = on_cpu(export(network, inputs), arrays(inputs))
    got = run_bound(Session(model, optimize=True), feeds, [x.astype(narrow) for x in expected])
    assert distance(got, expected) < TOLERANCES[precision]


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_full_size_network_agrees_with_the_cpu(name):
    check_export(name, False, False)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_the_published_minilm_agrees_with_the_cpu():
    hub = pytest.importorskip("huggingface_hub")
    try:
        model = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"cannot download the model: {error}")
    names = [port.name for port in onnxruntime.InferenceSession(model).get_inputs()]

    def feeds():
        inputs = arrays(NETWORKS["minilm"].inputs(2))
        inputs["input_ids"] = inputs["input_ids"] * 200 + 1000
        return {name: inputs[name] for name in names}

    check(model, feeds(), feeds())
