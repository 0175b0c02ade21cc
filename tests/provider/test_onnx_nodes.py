"""ONNX's own node tests. Every case that the provider claims must pass, with no CPU fallback."""

import collections
import copy
import re
import warnings

import numpy
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from packaging.version import Version

from .harness import Session, anywhere, run_bound

pytestmark = [*anywhere, pytest.mark.long, pytest.mark.timeout(3000)]

# On a GPU, compiling takes minutes, which several processes of pytest can share.
SHARES = 6 if anywhere else 1


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_constant_parameters(model, feeds):
    """The cases feed shapes and axes as inputs. In a real model they are constants."""
    model, feeds = copy.deepcopy(model), dict(feeds)
    for value in list(model.graph.input)[1:]:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
        model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)
    return model, feeds


def compare(case, got, expected):
    if expected.dtype.kind in "biu":
        numpy.testing.assert_array_equal(got, expected)
        return
    # The expected values of a narrow type were rounded after each operation, and ours are not.
    unit = {"float16": 2**-10, "bfloat16": 2**-7}.get(expected.dtype.name, 0)
    got, expected = got.astype(numpy.float64), expected.astype(numpy.float64)
    numpy.testing.assert_allclose(got, expected, max(case.rtol, 2 * unit), case.atol)


def outcome_of(case, constant_parameters):
    inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
    if not all(isinstance(value, numpy.ndarray | numpy.generic) for value in inputs + expected):
        return "declined"
    names = [value.name for value in case.model.graph.input]
    model, feeds = case.model, dict(zip(names, map(numpy.asarray, inputs), strict=False))
    if constant_parameters:
        model, feeds = with_constant_parameters(model, feeds)
    try:
        session = Session(model.SerializeToString())
    except Exception as error:
        text = str(error)
        if "TensorbusExecutionProvider:" in text:
            return text
        signs = ("default CPU EP", "Could not find an implementation", "Provider type for")
        return "declined" if any(sign in text for sign in signs) else "not loaded by ONNX Runtime"
    if session.stats.nodes_claimed == 0:
        return "declined"
    try:
        expected = [numpy.asarray(array) for array in expected]
        for got, wanted in zip(run_bound(session, feeds, expected), expected, strict=True):
            compare(case, got, wanted)
    except Exception as error:
        return " ".join(str(error).split())[:400]
    return "passed"


@pytest.fixture(scope="module")
def cases():
    onnxruntime.set_default_logger_severity(4)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = load_model_tests(kind="node")
    # Before 1.24, onnx expects corners that are not aligned, unlike ONNX Runtime and PyTorch.
    is_old = Version(onnx.__version__) < Version("1.24")
    wrong = re.compile("test_resize_downsample_scales_(linear|cubic)_align_corners")
    yield [case for case in every if not (is_old and wrong.fullmatch(case.name))]
    onnxruntime.set_default_logger_severity(2)


def report(title, outcomes):
    usual = ("passed", "declined", "not loaded by ONNX Runtime")
    failed = {name: outcome for name, outcome in outcomes.items() if outcome not in usual}
    counts = collections.Counter(outcomes.values())
    claimed = counts["passed"] + len(failed)
    print(f"{title}: {claimed} claimed,", ", ".join(f"{counts[x]} {x}" for x in usual))
    return [f"{name}, {title}: {outcome}" for name, outcome in failed.items()]


@pytest.mark.parametrize("share", range(SHARES))
def test_every_claimed_case_passes(cases, share):
    cases = cases[share::SHARES]
    given = {case.name: outcome_of(case, False) for case in cases}
    # On a GPU each case compiles kernels, so there those that have passed are not run again.
    again = [case for case in cases if not anywhere or given[case.name] == "declined"]
    failures = report(f"{len(given)} cases as given", given)
    failures += report(
        f"{len(again)} cases with constant parameters",
        {case.name: outcome_of(case, True) for case in again},
    )
    assert not failures, "\n".join(failures)
    assert list(given.values()).count("passed") > len(cases) / 3
