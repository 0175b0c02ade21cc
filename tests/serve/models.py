"""Small models for tests. As a script, it writes them all into a folder, for the C++ tests."""

import sys
from pathlib import Path

import onnx
import onnx.parser

TEXTS = {
    "double": "(float[n, 4] x) => (float[n, 4] y) { y = Add(x, x) }",
    "sum_and_difference": """(float[n, 4] a, float[n, 4] b) => (float[n, 4] sum, float[n, 4] gap) {
        sum = Add(a, b)
        gap = Sub(a, b)
    }""",
    # The output's shape follows from the input's, but the model does not say how.
    "stack": "(float[n, 4] x) => (float[m, 4] y) { y = Concat<axis = 0>(x, x) }",
    # The output's shape depends on the input's values.
    "nonzero": "(float[n] x) => (int64[1, found] y) { y = NonZero(x) }",
    # Exporters write such things: one name for two extents, and a batch of one left in an output.
    "misnamed": "(float[n] x) => (int64[1, n] y) { y = NonZero(x) }",
    "misdeclared": "(float[n, 4] x) => (float[1, 4] y) { y = Add(x, x) }",
    "fold": """(float[n] x) => (float[2, half] y)
        <int64[2] shape = {2, -1}> { y = Reshape(x, shape) }""",
    "any_shape": "(float[] x) => (float[] y) { y = Add(x, x) }",
    "scalar": "(float x) => (float y) { y = Add(x, x) }",
    "odd_outputs": """(float[n, 4] x) => (float[n, 4] x, float[n, 4] y, float[2] constant)
        <float[2] constant = {3, 4}> { y = Add(x, x) }""",
    "relay": """(float[n, 4] x, float[1, 4] unread) => (float[n, 4] x, float[n, 4] y) {
        y = Add(x, unread)
    }""",
    "listed_twice": "(float[n] x) => (int64[1, m] y, int64[1, m] y) { y = NonZero(x) }",
    "endless": """(int64 turns) => (float[1] y) <bool go = {1}, float[1] x = {1}> {
        y = Loop(turns, go, x) <body = turn(int64 i, bool c, float[1] a) => (bool d, float[1] b) {
            d = Identity(c)
            b = Neg(a)
        }>
    }""",
    "constant": "() => (float[2] y) <float[2] c = {3, 4}> { y = Neg(c) }",
    "overridable": """(float[n, 4] x, float[4] bias) => (float[n, 4] y)
        <float[4] bias = {1, 2, 3, 4}> { y = Add(x, bias) }""",
    # Each element of the next state needs all of the last, so writing in place would show.
    "recurrent": """(float[1, 2] state) => (float[1, 2] next)
        <float[2, 2] step = {1, 1, 1, 0}> { next = Gemm(state, step) }""",
    "choose": """(bool[n] flag, bfloat16[n] x) => (bool[n] other, float[n] wide, bfloat16[n] same) {
        other = Not(flag)
        wide = Cast<to = 1>(x)
        same = Identity(x)
    }""",
    "strings": "(string[1] words) => (string[1] y) { y = Identity(words) }",
    # Det is an operator that no GPU provider is likely to have.
    "split": """(float[n, 2, 2] x) => (float[n] y) {
        twice = Add(x, x)
        det = Det(twice)
        y = Relu(det)
    }""",
}


def build(name):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {TEXTS[name]}')


def write(name, folder):
    path = Path(folder) / f"{name}.onnx"
    onnx.save(build(name), path)
    return path


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for model in TEXTS:
        write(model, sys.argv[1])
