"""What the provider claims, it computes as the CPU provider does; the rest it declines."""

import numpy
import pytest
from onnx import TensorProto

from .harness import GRAPHS, Session, anywhere, assert_agrees, assert_close, on_cpu
from .models import FOREIGN, Builder
from .random_graphs import RandomGraph

pytestmark = anywhere


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_agrees_with_the_cpu(seed):
    graph = RandomGraph(seed)
    session = Session(graph.model, optimize=seed % 3 == 0, **(GRAPHS if seed % 2 else {}))
    assert_agrees(session, graph.model, graph.feeds)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.02), ("bf16", 0.15)])
@pytest.mark.parametrize("seed", range(1000, 1025))
def test_a_random_graph_stays_close_in_a_narrow_precision(seed, precision, tolerance):
    graph = RandomGraph(seed, smooth=True)
    assert_agrees(Session(graph.model, precision=precision), graph.model, graph.feeds, tolerance)


@pytest.mark.parametrize("seed", range(2000, 2040))
def test_a_random_graph_shared_with_the_cpu_loses_only_the_unsupported_nodes(seed):
    graph = RandomGraph(seed, foreign=True)
    session = Session(graph.model, split=True, **GRAPHS)
    foreign = sum(node.op_type == FOREIGN for node in graph.b.nodes)
    assert session.stats.nodes_left == foreign
    assert session.stats.nodes_claimed == len(graph.b.nodes) - foreign
    assert_agrees(session, graph.model, graph.feeds)


def bytes_of(*shape):
    return numpy.arange(numpy.prod(shape)).reshape(shape).astype(numpy.uint8)


CASES = {
    "an image of bytes": lambda b: b.Conv(
        b.Cast(b.Transpose(b.input(values=bytes_of(2, 9, 10, 3)), perm=[0, 3, 1, 2]), to=1),
        b.values(8, 3, 3, 3),
    ),
    "bytes moved": lambda b: b.Concat(b.input(values=bytes_of(16, 16)), bytes_of(16, 1), axis=1),
    "shapes as results": lambda b: b.Mul(b.Shape(b.input(2, 3, 5), start=-2), [2**40 + 1]),
    "shapes as int32": lambda b: b.Cast(b.Sub([1], b.Shape(b.input(2, 3))), to=TensorProto.INT32),
    "shapes as floats": lambda b: b.Div(x := b.input(3), b.Cast(b.Shape(x), to=1)),
    "a table of shapes": lambda b: b.Gather(
        b.Mul(b.Shape(b.input(2, 3, 5)), [[1], [7]]), [[2, 0], [-1, 1]], axis=1
    ),
    "constants joined": lambda b: b.Mul(
        b.input(3, 6),
        b.Concat(b.Transpose(b.values(2, 3)), b.values(3, 0), b.values(3, 4), axis=1),
    ),
    "a scalar": lambda b: b.LeakyRelu(b.Neg(b.Abs(b.input())), alpha=0.3),
    "an empty batch": lambda b: b.Gemm(
        b.Flatten(b.GlobalAveragePool(b.Conv(b.input(0, 3, 5, 5), b.values(4, 3, 3, 3)))),
        b.values(4, 2),
    ),
    "an empty product": lambda b: b.MatMul(b.input(2, 0), b.input(0, 3)),
    "an empty sum": lambda b: b.ReduceSum(b.input(2, 0, 3), [1]),
    "a long sum": lambda b: b.ReduceSum(b.Abs(b.input(3, 20000)), [1]),
    "a sum of everything": lambda b: b.ReduceSum(b.input(5, 7, 9), keepdims=0),
    "a sum of nothing": lambda b: b.ReduceSum(b.input(5, 7), noop_with_empty_axes=1),
    "a global maximum": lambda b: b.GlobalMaxPool(b.input(2, 3, 4, 5, 6)),
    "a long chain": lambda b: b.Sum(*[b.input(3, 4) for _ in range(20)]),
    "eight axes": lambda b: b.Transpose(b.input(2, 3, 2, 3, 2, 3, 2, 3)),
    "a vector times matrices": lambda b: b.MatMul(b.input(4), b.input(2, 3, 4, 5)),
    "batches that broadcast": lambda b: b.MatMul(b.input(2, 1, 3, 4), b.input(5, 4, 6)),
    "both factors transposed": lambda b: b.Gemm(b.input(4, 3), b.input(5, 4), transA=1, transB=1),
    "only an upper limit": lambda b: b.Clip(b.input(9), "", b.input()),
    "zeros that copy extents": lambda b: b.Reshape(b.input(2, 3, 4), [0, -1, 2]),
    "backwards with no end": lambda b: b.Slice(
        b.input(5, 4), [-1, 2], [2**63 - 1, 2**31 - 1], [0, 1], [-2, -1]
    ),
    "every one squeezed": lambda b: b.Squeeze(b.input(1, 3, 1, 2)),
    "valid padding": lambda b: b.Conv(b.input(1, 2, 7, 7), b.values(3, 2, 3, 2), auto_pad="VALID"),
    "padding wider than the kernel": lambda b: b.Conv(
        b.input(1, 4, 3, 3), b.values(4, 4, 1, 1), b.values(4), pads=[2, 2, 2, 2]
    ),
    "same padding with long strides": lambda b: b.Conv(
        b.input(1, 2, 8, 9), b.values(3, 2, 1, 2), auto_pad="SAME_UPPER", strides=[2, 3]
    ),
    "integers beyond float32": lambda b: b.Div(
        b.Add(b.input(values=numpy.int64([2**53 + 1, -(2**62), 7])), [2]), [-3]
    ),
    "bytes that wrap": lambda b: b.Cast(b.Mul(x := b.input(values=bytes_of(200)), x), to=1),
    "powers of integers": lambda b: b.Pow(b.input(values=numpy.int64([3, -7, 10])), [5]),
    "the first of equal maxima": lambda b: b.ArgMax(b.Floor(b.input(7, 300)), axis=1),
    "the best with ties": lambda b: b.TopK(
        b.Floor(b.input(3, 50, 2, fixed=True)), [9], axis=1, outputs=2
    )[1],
    "as many of the best as there are": lambda b: b.TopK(
        x := b.input(8400, fixed=True), b.Min(b.Shape(x), [30]), outputs=2
    )[1],
    "a long running sum": lambda b: b.CumSum(b.input(2, 70000), 1, exclusive=1),
    "a slice assigned": lambda b: b.ScatterND(
        b.Transpose(b.input(3, 4, 5)), [[4], [-4]], b.Transpose(b.input(3, 4, 2))
    ),
    "patches with a rest": lambda b: b.Conv(
        b.input(2, 3, 11, 15), b.values(8, 3, 5, 7), b.values(8), strides=[5, 7]
    ),
    "a contraction": lambda b: b.Einsum(
        b.input(2, 3, 4, 5), b.input(2, 6, 5, 3), equation="bhqd,bkdh->bkhq"
    ),
    "neighbouring channels": lambda b: b.LRN(b.input(2, 7, 3, 4), size=5, alpha=0.5),
    "a shuffle of channels": lambda b: b.Conv(
        b.Reshape(
            b.Transpose(
                b.Reshape(b.Conv(b.input(2, 4, 5, 5), b.values(16, 4, 1, 1)), [2, 2, 8, 5, 5]),
                perm=[0, 2, 1, 3, 4],
            ),
            [2, 16, 5, 5],
        ),
        b.values(16, 1, 3, 3),
        group=16,
    ),
    "infinities and NaN": lambda b: b.Sigmoid(
        b.Max(b.input(values=numpy.float32([numpy.inf, -numpy.inf, numpy.nan, -90])), b.values(1))
    ),
}

OLD_CASES = {
    "softmax over the last axes": lambda b: b.Softmax(b.input(2, 3, 4)),
    "limits as attributes": lambda b: b.Clip(b.input(9), min=-0.5, max=0.25),
    "axes as attributes": lambda b: b.Squeeze(
        b.ReduceMean(b.Unsqueeze(b.input(2, 3, 4), axes=[0]), axes=[2]), axes=[2]
    ),
    "dropout": lambda b: b.Dropout(b.Sum(b.input(2, 3), b.input(3)), ratio=0.4),
    "pads as attributes": lambda b: b.Pad(b.input(2, 3), pads=[1, 0, 0, -1], value=2.0),
    "upsampling": lambda b: b.Upsample(
        b.input(1, 2, 3, 4), numpy.float32([1, 1, 2, 1.5]), mode="linear"
    ),
    "a slice by attributes": lambda b: b.Slice(b.input(4, 5), starts=[1, -3], ends=[3, 99]),
}


@pytest.mark.parametrize("name", CASES | OLD_CASES)
def test_a_corner_of_an_operator_agrees_with_the_cpu(name):
    b = Builder(opset=9 if name in OLD_CASES else 21)
    model = b.model((CASES | OLD_CASES)[name](b))
    assert_agrees(Session(model, **GRAPHS), model, b.feeds)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "attributes"),
    [("LSTM", 4, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("RNN", 1, {})],
)
def test_a_recurrent_layer_agrees_with_the_cpu(operator, gates, attributes, direction):
    b = Builder()
    ways, states = 1 + (direction == "bidirectional"), 1 + (operator == "LSTM")
    results = getattr(b, operator)(
        b.input(4, 3, 5),
        *(b.values(ways, gates * 8, width, scale=0.4) for width in (5, 8)),
        b.values(ways, 2 * gates * 8),
        b.input(values=numpy.int32([4, 2, 1])),
        *(b.input(ways, 3, 8) for _ in range(states)),
        hidden_size=8,
        direction=direction,
        outputs=1 + states,
        **attributes,
    )
    assert_agrees(Session(b.model(*results)), b.model(*results), b.feeds)


@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((1, 8400), 1, 30),
        ((300_007,), 0, 17),
        ((3, 2111, 2), 1, 1),
        ((700, 130), -1, 8),
        ((5, 3, 4), 0, 5),
        ((0, 9), 1, 2),
    ],
)
@pytest.mark.parametrize(
    ("kind", "largest"), [("distinct", 0), ("tied", 1), ("sorted", 1), ("integers", 0)]
)
def test_top_k_is_that_of_a_stable_sort(shape, axis, k, largest, kind):
    b = Builder()
    x = b.values(*shape)
    if kind == "sorted":  # All the best are in the last group, which is not full.
        x = numpy.sort(x, axis)
    elif kind != "distinct":
        x = numpy.floor(x * 2).astype(numpy.float32 if kind == "tied" else numpy.int64)
    results = b.TopK(b.input(values=x), [k], axis=axis, largest=largest, outputs=2)
    values, indices = Session(b.model(*results)).run(None, b.feeds)
    expected = numpy.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
    numpy.testing.assert_array_equal(indices, expected, strict=True)
    numpy.testing.assert_array_equal(values, numpy.take_along_axis(x, expected, axis), strict=True)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_top_k_takes_more_pairs_than_one_step_can_count():
    b = Builder()
    model = b.model(b.TopK(b.input(130, 4096), [2048], outputs=2)[1])
    assert_agrees(Session(model), model, b.feeds)


def test_top_k_takes_no_position_twice_where_all_else_is_infinite():
    b = Builder()
    x = numpy.full(5003, -numpy.inf, numpy.float32)
    x[[-1, 7]] = 1, numpy.nan
    [got] = Session(b.model(b.TopK(b.input(values=x), [4], outputs=2)[1])).run(None, b.feeds)
    assert list(got) == [7, 5002, 0, 1]


@pytest.mark.parametrize("seed", range(12))
def test_a_transposed_convolution_of_volumes_agrees_with_the_cpu(seed):
    b = Builder(seed)
    kernel, strides, dilations = b.random.integers(1, [[4], [4], [3]], (3, 3))
    groups = 1 + seed % 2
    model = b.model(
        b.ConvTranspose(
            b.input(2, 4, 3 + seed % 3, 4, 3),
            b.values(4, 3, *kernel),
            *[b.values(3 * groups)] * (seed % 4 > 0),
            group=groups,
            strides=strides,
            dilations=dilations,
            pads=b.random.integers(2, size=6),
            output_padding=b.random.integers(strides),
        )
    )
    assert_agrees(Session(model), model, b.feeds)


@pytest.mark.parametrize("constant", [False, True])
def test_a_cast_to_float16_rounds_as_numpy_does(constant):
    halves = numpy.arange(2**16, dtype=numpy.uint16).view(numpy.float16).astype(numpy.float32)
    with numpy.errstate(all="ignore"):
        values = numpy.concatenate([halves, (halves[1:] + halves[:-1]) / 2, halves * 1.0005])
        expected = values.astype(numpy.float16).astype(numpy.float32)
    b = Builder()
    narrow = b.Cast(values if constant else b.input(values=values), to=TensorProto.FLOAT16)
    [got] = Session(b.model(b.Cast(narrow, to=TensorProto.FLOAT))).run(None, b.feeds)
    numpy.testing.assert_array_equal(got, expected)


def test_a_narrow_precision_keeps_sums_in_float32():
    b = Builder()
    model = b.model(b.ReduceSum(b.input(values=numpy.full(100_000, 3, numpy.float32))))
    [got] = Session(model, precision="fp16").run(None, b.feeds)
    assert_close(got, on_cpu(model, b.feeds)[0], 0)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_narrow_precision_does_not_round_scales_that_come_from_shapes(precision):
    b = Builder()
    x = b.input(1, 1, 7, 7)
    extents = b.Cast(b.Shape(x, start=2), to=TensorProto.FLOAT)
    scales = b.Concat(numpy.float32([1, 1]), b.Div(numpy.float32([15, 20]), extents), axis=0)
    model = b.model(b.Resize(x, "", scales))
    assert_agrees(Session(model, precision=precision), model, b.feeds, 0)


def test_an_index_out_of_range_gives_nan_and_leaves_the_others_right():
    b = Builder()
    table, indices = b.values(5, 3), numpy.int64([4, 5, -5, -6, 2**40, -(2**63)])
    [got] = Session(b.model(b.Gather(table, b.input(values=indices)))).run(None, b.feeds)
    numpy.testing.assert_array_equal(got[[0, 2]], table[[4, 0]])
    assert numpy.isnan(got[[1, 3, 4, 5]]).all()


def test_a_constant_index_out_of_range_is_an_error():
    b = Builder()
    session = Session(b.model(b.Gather(b.input(5), [1, 7], name="pick")))
    with pytest.raises(Exception, match="Gather 'pick': there is no index 7 among 5"):
        session.run(None, b.feeds)


@pytest.mark.parametrize("spelled_out", [False, True])
def test_a_log_softmax_keeps_a_small_loss(spelled_out):
    b = Builder()
    x = b.input(values=numpy.float32([[3, -17, -17]]))
    lowered = b.Sub(x, b.ReduceMax(x, [1]))
    y = b.Sub(lowered, b.Log(b.ReduceSum(b.Exp(lowered), [1]))) if spelled_out else b.LogSoftmax(x)
    [got] = Session(b.model(y)).run(None, b.feeds)
    numpy.testing.assert_allclose(got, [[-2 * numpy.exp(-20), -20, -20]], rtol=1e-4)


DECLINED = {
    "the operator is not supported": lambda b: b.NonZero(b.input(3)),
    "the type of 'input0' is not supported": lambda b: b.Abs(
        b.input(values=numpy.ones(3, numpy.uint64))
    ),
    "depend on more than shapes": lambda b: b.Reshape(
        b.input(6), b.input(values=numpy.int64([2, 3]))
    ),
    "1 to 3 spatial axes": lambda b: b.Conv(b.input(1, 1, *[3] * 4), b.values(1, 1, *[2] * 4)),
    "its output 'maxpool0_1'": lambda b: b.MaxPool(b.input(1, 1, 4), kernel_shape=[2], outputs=2)[
        1
    ],
    "the attribute 'activation_alpha'": lambda b: b.RNN(
        b.input(2, 1, 3),
        b.values(1, 4, 3),
        b.values(1, 4, 4),
        hidden_size=4,
        activation_alpha=[1.0],
    ),
    "a constant K of at most 8192": lambda b: b.TopK(b.input(9000), [8193], outputs=2)[0],
    "more than 8 dimensions": lambda b: b.Relu(b.input(*[2] * 9)),
    "not supported for float64": lambda b: b.MatMul(x := b.input(values=numpy.ones((2, 2))), x),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_a_declined_node_is_reported_and_still_computed(reason):
    b = Builder()
    model = b.model(DECLINED[reason](b))
    session = Session(model, split=True)
    [line] = session.nodes_left
    assert reason in line
    assert b.nodes[0].name in line
    assert_agrees(session, model, b.feeds)
