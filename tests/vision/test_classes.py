import ml_dtypes
import numpy
import pytest
import tensorbus as tb
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from vision.tools import fetch, noise, on, on_every_device

for_each_float = pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16])


def logits_of(shape, dtype="float32"):
    return (4 * numpy.random.default_rng(0).standard_normal(shape)).astype(dtype)


@on_every_device
@for_each_float
@pytest.mark.parametrize(
    ("shape", "k"), [((1000,), 5), ((3, 7), 7), ((2, 2, 300), 1), ((1, 50_000), 3), ((0, 4), 2)]
)
def test_top_k_is_a_stable_sort_of_the_softmax(device, dtype, shape, k):
    logits = logits_of(shape, dtype)
    exact = logits.astype(float)
    order = numpy.argsort(-exact, kind="stable")[..., :k]
    probabilities = numpy.exp(exact) / numpy.exp(exact).sum(-1, keepdims=True)
    for softmax, wanted in (True, probabilities), (False, exact):
        scores, labels = tb.vision.top_k(on(device, logits), k, softmax=softmax)
        assert (scores.dtype, labels.dtype, labels.device) == ("float32", "int64", device)
        assert_array_equal(fetch(labels), order)
        assert_allclose(fetch(scores), numpy.take_along_axis(wanted, order, -1), 1e-5)


@on_every_device
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("logits", "labels", "scores"),
    [
        ([nan, 0, -nan, 0], [1, 3, 0, 2], [0.5, 0.5, 0, 0]),
        ([-0.0, 0.0], [0, 1], [0.5, 0.5]),
        ([1, inf, -inf, inf], [1, 3, 0, 2], [0.5, 0.5, 0, 0]),
        ([nan, -inf, nan], [0, 1, 2], [0, 0, 0]),
        ([-6e4, 6e4], [1, 0], [1, 0]),
    ],
)
def test_ties_nans_and_infinities_have_their_places(device, dtype, logits, labels, scores):
    ranking = tb.vision.top_k(on(device, numpy.array(logits, dtype)), len(logits))
    assert (fetch(ranking.labels).tolist(), fetch(ranking.scores).tolist()) == (labels, scores)


def test_every_float16_is_read_exactly():
    values = numpy.arange(1 << 16, dtype="uint16").view("float16")[:, None]
    scores = fetch(tb.vision.top_k(values, 1, softmax=False).scores)
    assert_array_equal(scores, numpy.where(numpy.isnan(values), -inf, values))


@on_every_device
def test_logits_may_have_any_strides(device):
    logits = logits_of((6, 40))
    labels = tb.vision.top_k(tb.view(on(device, logits))[::2, ::-3], 1).labels
    assert_array_equal(fetch(labels)[:, 0], logits[::2, ::-3].argmax(1))


@on_every_device
@for_each_float
@pytest.mark.parametrize(("classes", "label_dtype"), [(5, "uint8"), (300, "int32")])
def test_argmax_takes_the_first_best_class_and_skips_nans(device, dtype, classes, label_dtype):
    logits = logits_of((1, classes, 7, 19)).round().astype(dtype)
    logits[0, 0, :3] = logits[0, :, 4, 4] = nan
    wanted = numpy.nan_to_num(logits[0].astype(float), nan=-inf).argmax(0)
    for layout, given in ("nchw", logits), ("nhwc", logits.transpose(0, 2, 3, 1).copy()):
        mask = tb.vision.argmax(on(device, given), layout=layout)
        assert (mask.dtype, mask.device) == (label_dtype, device)
        assert_array_equal(fetch(mask), wanted)


@on_every_device
def test_one_class_is_a_threshold(device):
    out = tb.allocate((1, 1, 4), "int64")  # On the host, wherever the work is done.
    tb.vision.argmax(on(device, numpy.array([[[-1, 0, 0.1, nan]]], "float32")), out=out)
    assert numpy.asarray(out).tolist() == [[[0, 0, 1, 0]]]


@on_every_device
@pytest.mark.parametrize(
    ("fit", "columns"),
    [("stretch", (10, 290)), ("letterbox", (10, 290)), ("center_crop", (115, 185))],
)
def test_a_mask_lies_on_what_the_model_saw(device, fit, columns):
    # Blocks of red, green or blue, whose edges fall between cells under each fit.
    wanted = (noise(2, 8) % 3).repeat(35, 0).repeat(35, 1)
    frame = numpy.zeros((80, 300, 3), "uint8")
    frame[4:74, 10:290] = 255 * numpy.eye(3, dtype="uint8")[wanted]
    wanted = numpy.pad(wanted, ((4, 6), (10, 10)), constant_values=9)
    wanted[:, : columns[0]] = wanted[:, columns[1] :] = 9
    image, geometry = tb.vision.preprocess(
        on(device, frame), (32, 32), crop=(10, 4, 280, 70), fit=fit
    )
    mask = tb.vision.argmax(image[:, :, ::2, ::2], geometry, outside=9)
    assert_array_equal(fetch(mask), wanted)
