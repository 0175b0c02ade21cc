"""Each spelling of a pattern becomes the few steps that it should, and keeps its answer."""

import re

import numpy
import pytest

from .harness import Session, anywhere, assert_agrees
from .models import Builder

pytestmark = anywhere
f32 = numpy.float32


@pytest.fixture
def steps_of(capfd):
    def run(b, *outputs, precision="fp16"):
        model = b.model(*outputs)
        session = Session(model, precision=precision, log=True)
        assert_agrees(session, model, b.feeds, 1e-4 if precision == "fp32" else 1e-2)
        [plan] = re.findall(r"a plan with an arena.*\n((?:  .*\n)*)", capfd.readouterr().err)
        return re.findall(r"^  (.*?) \w+\[", plan, re.M)

    return run


def linear(b, x, before, after):
    return b.Add(b.MatMul(x, b.values(before, after, scale=before**-0.5)), b.values(after))


def convolve(b, x, before, after):
    return b.Conv(x, b.values(after, before, 3, 3, scale=0.1), b.values(after), pads=[1] * 4)


def hidden(b):
    """Some keys are hidden from all queries, and all keys from one."""
    flags = b.random.random((2, 1, 6, 6)) < 0.3
    flags[1, 0, 2] = True
    return b.input(values=flags)


def guarded(b, q, k):
    scores = b.MatMul(b.Mul(q, f32(0.6)), b.Mul(k, f32(0.6)))
    odds = b.Softmax(b.Add(scores, b.Where(hidden(b), f32(-numpy.inf), f32(0))))
    return b.Where(b.IsNaN(odds), f32(0), odds)


ODDS = {
    "divided": lambda b, q, k: b.Softmax(b.Div(b.MatMul(q, k), f32(3))),
    "queries scaled": lambda b, q, k: b.Softmax(b.MatMul(b.Mul(f32(0.3), q), k)),
    "a mask added": lambda b, q, k: b.Softmax(b.Add(b.input(2, 1, 1, 6), b.MatMul(q, k))),
    "a constant added": lambda b, q, k: b.Softmax(b.Add(b.MatMul(q, k), b.values(6))),
    "a mask filled in": lambda b, q, k: b.Softmax(
        b.Where(hidden(b), numpy.finfo(f32).min, b.Mul(b.MatMul(q, k), f32(0.3)))
    ),
    "guarded against NaN": guarded,
    "heads in the batch": lambda b, q, k: b.Reshape(
        b.Softmax(b.MatMul(b.Reshape(q, [6, 6, 8]), b.Reshape(k, [6, 8, 6]))), [2, 3, 6, 6]
    ),
}


def attend(b, odds):
    x = b.input(2, 6, 24)
    q, k, v = (
        b.Transpose(b.Reshape(linear(b, x, 24, 24), [2, 6, 3, 8]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    mixed = b.Transpose(b.MatMul(odds(b, q, k), v), perm=[0, 2, 1, 3])
    return linear(b, b.Reshape(mixed, [2, 6, 24]), 24, 24)


@pytest.mark.parametrize("spelling", ODDS)
def test_attention_is_one_step_between_two_products(steps_of, spelling):
    b = Builder()
    steps = [step.split("+")[0] for step in steps_of(b, attend(b, ODDS[spelling]))]
    if spelling in ("a mask filled in", "guarded against NaN"):
        steps.remove("Elementwise")  # makes the mask
    assert steps == ["Copy", "MatMul", "Attention", "MatMul", "Copy"]


@pytest.mark.parametrize(("last", "step"), [(0, "Attention"), (-5, "Attention+mask")])
def test_a_mask_of_zeros_is_left_out(steps_of, last, step):
    b = Builder()
    mask = f32([0, 0, 0, 0, 0, last])
    assert step in steps_of(b, attend(b, lambda b, q, k: b.Softmax(b.Add(b.MatMul(q, k), mask))))


def test_scores_that_are_capped_are_not_taken_for_plain_attention(steps_of):
    b = Builder()
    steps = steps_of(b, attend(b, lambda b, q, k: b.Softmax(b.Tanh(b.MatMul(q, k)))))
    assert "Normalize:softmax(tanh)" in steps


def gelu_by_erf(b, x, root=2**0.5):
    return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, f32(root))), f32(1))), f32(0.5))


def gelu_by_tanh(b, x):
    inner = b.Mul(f32(0.7978845608), b.Add(x, b.Mul(f32(0.044715), b.Pow(x, f32(3)))))
    return b.Mul(b.Mul(f32(0.5), x), b.Add(f32(1), b.Tanh(inner)))


@pytest.mark.parametrize(
    ("activation", "epilogue"),
    [
        (gelu_by_erf, "gelu"),
        (gelu_by_tanh, "gelu_tanh"),
        (lambda b, x: gelu_by_erf(b, x, 1.41), "5 operations"),
        (lambda b, x: b.Mul(x, b.Sigmoid(x)), "sigmoid+multiply"),
    ],
)
def test_an_activation_joins_the_product_before_it(steps_of, activation, epilogue):
    b = Builder()
    y = linear(b, activation(b, linear(b, b.input(1, 16), 16, 32)), 32, 4)
    assert steps_of(b, y, precision="fp32") == [f"MatMul+bias+{epilogue}", "MatMul+bias"]


@pytest.mark.parametrize(("centred", "norm"), [(True, "standard"), (False, "rms")])
def test_a_norm_that_is_spelled_out_is_one_step_with_its_residual(steps_of, centred, norm):
    b = Builder()
    x = b.Add(b.input(3, 16), b.input(3, 16))
    d = b.Sub(x, b.ReduceMean(x, [-1])) if centred else x
    y = b.Div(d, b.Sqrt(b.Add(b.ReduceMean(b.Pow(d, f32(2)), [-1]), f32(1e-5))))
    assert steps_of(b, b.Mul(y, b.values(16))) == [f"Normalize:{norm}(add)+multiply"]


def test_squares_beyond_float16_do_not_overflow_a_norm(steps_of):
    b = Builder()
    x = b.MatMul(b.input(12, 16), b.values(16, 16, scale=300))
    steps_of(b, b.Div(x, b.Sqrt(b.ReduceSum(b.Mul(x, x), [-1]))))


def test_batch_norm_and_a_residual_join_the_deeper_convolution(steps_of):
    b = Builder()
    x = b.input(1, 8, 5, 5)
    deep = convolve(b, b.Relu(convolve(b, x, 8, 8)), 8, 8)
    deep = b.BatchNormalization(deep, *b.values(3, 8), abs(b.values(8)) + 1)
    y = convolve(b, b.Relu(b.Add(deep, convolve(b, x, 8, 8))), 8, 8)
    assert steps_of(b, y)[1:4] == [
        "Convolution+bias",
        "Convolution+bias+relu",
        "Convolution+bias+residual+relu",
    ]


def test_channels_are_split_and_joined_in_place(steps_of):
    b = Builder()
    halves = b.Split(convolve(b, b.input(2, 8, 5, 5), 8, 16), axis=1, num_outputs=2, outputs=2)
    more = b.Add(b.Relu(convolve(b, halves[1], 8, 8)), halves[1])
    steps = steps_of(b, convolve(b, b.Concat(*halves, more, axis=1), 24, 8))
    assert [step.split("+")[0] for step in steps] == ["Copy", *["Convolution"] * 3, "Copy"]


def test_a_dense_block_grows_in_place(steps_of):
    b = Builder()
    features = [convolve(b, b.input(2, 8, 5, 5), 8, 8)]
    while len(features) < 6:
        features.append(convolve(b, b.Concat(*features, axis=1), 8 * len(features), 8))
    assert steps_of(b, features[-1]) == ["Copy", *["Convolution+bias"] * 6, "Copy"]


def test_concatenations_that_only_start_alike_stay_apart(steps_of):
    b = Builder()
    x, y, z = (b.Sin(b.input(3, 3)) for _ in range(3))
    orders = [
        (0, x, y),
        (1, x, y, z),
        (1, x, z, y),
        (1, x, z),
        (1, x, z),
        (1, x, b.Transpose(z), y),
    ]
    steps_of(b, *(b.Concat(*parts, axis=axis) for axis, *parts in orders))
