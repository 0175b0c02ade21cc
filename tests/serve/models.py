"""Small models for tests. As a script, it writes them all into a folder, for the C++ tests."""

import sys
from pathlib import Path

import numpy
import onnx
import onnx.parser


def colour_head(name, weights, biases):
    """Nodes and constants for an output that is linear in `colour`, the image's mean."""
    constants = {"weights": weights.reshape(3, -1), "biases": biases.ravel()}
    declared = [
        f"float{list(values.shape)} {name}_{part} = {{{', '.join(map(str, values.ravel()))}}}"
        for part, values in constants.items()
    ]
    declared.append(f"int64[3] {name}_shape = {{-1, {biases.shape[0]}, {biases.shape[1]}}}")
    nodes = f"""{name}_flat = Gemm(colour, {name}_weights, {name}_biases)
        {name} = Reshape({name}_flat, {name}_shape)"""
    return ", ".join(declared), nodes


def yolo():
    """Finds box i if channel i is bright. A fourth box nearly repeats the first, less surely."""
    weights, biases = numpy.zeros((3, 7, 84)), numpy.zeros((7, 84))
    biases[:4, :4] = numpy.transpose([[8, 16, 8, 4], [16, 16, 4, 8], [24, 12, 8, 4], [8, 16, 9, 4]])
    weights[0, 4, 0] = weights[1, 5, 1] = weights[2, 6, 2] = 1
    weights[0, 4, 3] = 0.5
    constants, nodes = colour_head("found", weights, biases)
    return f"""(float[n, 3, 32, 32] image) => (float[n, 7, 84] found) <{constants}> {{
        colour = ReduceMean<axes = [2, 3], keepdims = 0>(image)
        {nodes}
    }}"""


def detr():
    """Finds the middle of the picture, as class 1, if it is red. It also shows its mask."""
    weights, biases = numpy.zeros((3, 5, 4)), numpy.zeros((5, 4))
    weights[0, 2, 1], biases[:, 3] = 40, 10
    logits = colour_head("logits", weights, biases)
    boxes = colour_head("pred_boxes", 0 * weights, numpy.full((5, 4), 0.5))
    return f"""(float[n, c, h, w] pixel_values, int64[n, 8, 8] pixel_mask)
        => (float[n, 5, 4] pred_boxes, float[n, 5, 4] logits, float[n, 8, 8] shown)
        <{logits[0]}, {boxes[0]}> {{
        colour = ReduceMean<axes = [2, 3], keepdims = 0>(pixel_values)
        {logits[1]}
        {boxes[1]}
        shown = Cast<to = 1>(pixel_mask)
    }}"""


MEAN_COLOUR = "{ colour = ReduceMean<axes = [2, 3], keepdims = 0>(image) }"
TEXTS = {
    # These show what a server makes of a frame.
    "look": "(float[n, 3, 4, 6] image) => (float[n, 3, 4, 6] seen) { seen = Relu(image) }",
    "look_last": "(float16[1, 4, 6, 3] image) => (float16[1, 4, 6, 3] seen) { seen = Neg(image) }",
    "look_any": "(float[n, c, h, w] image) => (float[n, c, h, w] seen) { seen = Neg(image) }",
    "stereo": """(float[1, 3, 4, 6] left, float[1, 3, 4, 6] right, float[1, 1] gain)
        => (float[1, 3, 4, 6] gap) {
        difference = Sub(left, right)
        gap = Mul(difference, gain)
    }""",
    "colour": f"(float[n, 3, 4, 6] image) => (float[n, 3] colour) {MEAN_COLOUR}",
    "four_colours": f"(float[4, 3, 4, 6] image) => (float[4, 3] colour) {MEAN_COLOUR}",
    "yolo": yolo(),
    "detr": detr(),
    "accumulate": """(float[n, 4] x, float[n, 4] total) => (float[n, 4] y, float[n, 4] next) {
        next = Add(x, total)
        y = Neg(next)
    }""",
    "watch": """(float[1, 3, 4, 6] image, float[1, 3] total) => (float[1, 3] y, float[1, 3] next) {
        colour = ReduceMean<axes = [2, 3], keepdims = 0>(image)
        next = Add(colour, total)
        y = Relu(next)
    }""",
    "hungry": """(int64[1] shape) => (float[1] y) {
        all = ConstantOfShape(shape)
        y = ReduceSum(all)
    }""",
    "bypass": "(float[n, 4] x, float[n, 4] b) => (float[n, 4] b, float[n, 4] y) { y = Add(x, x) }",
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
