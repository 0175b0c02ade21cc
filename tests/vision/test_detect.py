import ml_dtypes
import numpy
import pytest
import tensorbus as tb
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from vision.tools import GPU, fetch, noise, on, on_every_device, unscaled

SQUARE = unscaled(640, 640)
LAYOUTS = ["yolov5", "yolov8", "xyxy", "detr", "detr_sigmoid"]


def scene(layout, seed, count=1500, classes=7):
    """A model's outputs, and the corners, scores and labels that they stand for."""
    random = numpy.random.default_rng(seed)
    places = numpy.hstack(
        [random.uniform(150, 490, (count, 2)), random.uniform(90, 300, (count, 2))]
    )
    corners = numpy.hstack([places[:, :2] - places[:, 2:] / 2, places[:, :2] + places[:, 2:] / 2])
    scores = random.random((count, classes)) ** 4
    logits = 3 * random.standard_normal((count, classes + 1))
    if layout == "yolov5":
        objectness = random.random((count, 1))
        outputs, scores = [numpy.hstack([places, objectness, scores])], scores * objectness
    elif layout == "yolov8":
        outputs = [numpy.hstack([places, scores]).T]
    elif layout == "xyxy":
        outputs = [numpy.column_stack([corners, scores.max(1), scores.argmax(1)])]
    elif layout == "detr":
        outputs = [logits, places / 640]
        scores = (numpy.exp(logits) / numpy.exp(logits).sum(1, keepdims=True))[:, :-1]
    else:
        outputs, scores = [logits - 6, places / 640], 1 / (1 + numpy.exp(6 - logits))
    outputs = [numpy.ascontiguousarray(output[None], "float32") for output in outputs]
    return outputs, corners, scores.max(1), scores.argmax(1)


def detect(device, outputs, geometry=SQUARE, **options):
    found = tb.vision.detect([on(device, output) for output in outputs], geometry, **options)
    return [numpy.asarray(part) for part in found]


def rows(*candidates):
    return [numpy.array(candidates, "float32")]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("across_classes", [False, True])
def test_suppression_is_torchvisions(layout, across_classes):
    import torch
    from torchvision.ops import batched_nms

    for seed, iou in enumerate([0.2, 0.45, 0.7]):
        outputs, corners, scores, labels = scene(layout, seed)
        passed = numpy.flatnonzero(scores > 0.25)
        groups = 0 * labels if across_classes else labels
        kept = batched_nms(*(torch.tensor(x[passed]) for x in (corners, scores, groups)), iou)
        wanted = passed[kept.numpy()][:300]
        assert 5 < len(wanted) < len(passed)
        found = detect("cpu", outputs, layout=layout, iou=iou, across_classes=across_classes)
        assert_allclose(found[0], corners[wanted], atol=1e-3)
        assert_allclose(found[1], scores[wanted], 1e-5)
        assert_array_equal(found[2], labels[wanted])


@pytest.mark.gpu
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "count", "classes"),
    [("float32", 2500, 7), ("float16", 300, 80), (ml_dtypes.bfloat16, 50, 2)],
)
def test_a_gpu_keeps_the_hosts_boxes(layout, dtype, count, classes):
    outputs = [output.astype(dtype) for output in scene(layout, 1, count, classes)[0]]
    options = {"layout": layout, "iou": 0.3, "min_score": 0.1, "max_detections": 60}
    ours, wanted = detect(GPU, outputs, **options), detect("cpu", outputs, **options)
    assert len(wanted[2]) > 3
    assert_array_equal(ours[2], wanted[2])
    assert_allclose(ours[1], wanted[1], 1e-5)
    assert_allclose(ours[0], wanted[0], atol=1e-3)


@on_every_device
@pytest.mark.parametrize("fit", ["stretch", "letterbox", "center_crop"])
def test_a_box_returns_to_where_it_was_in_the_frame(device, fit):
    frame = numpy.zeros((200, 400), "uint8")
    frame[60:120, 180:260] = 255
    image, geometry = tb.vision.preprocess(frame, (160, 160), crop=(40, 20, 320, 160), fit=fit)
    ys, xs = numpy.nonzero(fetch(image)[0, 0] > 127)
    seen = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1, 0.9, 0]
    boxes, _, _ = detect(device, rows(seen, [-9, -9, 999, 999, 0.8, 1]), geometry, layout="xyxy")
    everything = [120, 20, 280, 180] if fit == "center_crop" else [40, 20, 360, 180]
    assert boxes.tolist() == [[180, 60, 260, 120], everything]


@on_every_device
def test_detrs_fractions_are_of_an_input_that_need_not_be_square(device):
    _, geometry = tb.vision.preprocess(noise(100, 400), (80, 40), fit="letterbox")
    logits = numpy.array([[0, 9, 0], [0, 5, 9]], "float32")  # The second is no object.
    places = numpy.array([[0.5, 0.5, 0.25, 0.25], [0.2, 0.5, 0.1, 0.1]], "float32")
    boxes, _, labels = detect(device, [logits, places], geometry)
    assert (boxes.tolist(), labels.tolist()) == ([[150, 25, 250, 75]], [1])
    named = {"pred_boxes": on(device, places), "logits": on(device, logits)}
    assert_array_equal(tb.vision.detect(named, geometry).boxes, boxes)


@on_every_device
@pytest.mark.parametrize("shape", [(1, 84, 8400), (1, 84, 0)])
def test_no_detections_is_an_empty_tensor(device, shape):
    found = detect(device, [numpy.zeros(shape, "float32")], layout="yolov8", min_score=0)
    assert [(part.shape, part.dtype) for part in found] == [
        ((0, 4), "float32"),
        ((0,), "float32"),
        ((0,), "int64"),
    ]


@on_every_device
def test_ties_go_to_the_lower_index_and_limits_are_exclusive(device):
    outputs = rows(
        [0, 0, 2, 4, 0.5, 0],
        [0, 0, 4, 4, 0.5, 0],  # Overlaps the first by exactly a half.
        [0, 0, 2, 4, 0.5, 0],
        [9, 9, 9, 9, 0.5, 0],
        [9, 9, 9, 9, 0.5, 0],  # Without an area, it overlaps nothing.
        [20, 0, 30, 9, 0.25, 0],
    )
    for iou, kept in (0.5, [0, 1, 3, 4]), (0.49, [0, 3, 4]), (1, [0, 1, 2, 3, 4]):
        assert_array_equal(detect(device, outputs, layout="xyxy", iou=iou)[0], outputs[0][kept, :4])


@on_every_device
def test_a_candidate_that_makes_no_sense_is_dropped_and_suppresses_nothing(device):
    good = [1, 1, 5, 5, 0.5, 2]
    faults = [(0, nan), (3, inf), (1, -inf), (2, 0), (4, nan), (5, nan), (5, -1), (5, 1e20)]
    outputs = rows(*[[1, 1, 5, 5, 0.9, 2]] * len(faults), good)
    for row, (column, value) in enumerate(faults):
        outputs[0][row, column] = value
    boxes, scores, labels = detect(device, outputs, layout="xyxy", across_classes=True)
    assert [*boxes.ravel(), *scores, *labels] == good

    for layout, row in ("yolov8", [3, 3, 4, 4, nan, 0.5]), ("yolov5", [3, 3, 4, 4, 1, nan, 0.5]):
        output = numpy.array([row, [nan] * len(row)], "float32")
        found = detect(device, [output.T.copy() if layout == "yolov8" else output], layout=layout)
        assert [part.tolist() for part in found] == [[[1, 1, 5, 5]], [0.5], [1]]


@pytest.mark.parametrize(
    ("layout", "side", "count", "classes"),
    [
        ("yolov8", 640, 8400, 80),
        ("yolov8", 640, 8400, 2),
        ("yolov8", 64, 84, 200),
        ("yolov8", 640, 30, 3),
        ("yolov5", 640, 25200, 1),
        ("yolov5", 32, 63, 90),
        ("yolov5", 640, 30, 3),
        ("detr", 640, 100, 91),
    ],
)
def test_a_layout_is_recognised_by_its_shape(layout, side, count, classes):
    outputs, geometry = scene(layout, 0, count, classes)[0], unscaled(side, side)
    named = detect("cpu", outputs, geometry, layout=layout)
    assert len(named[1])
    assert_array_equal(detect("cpu", outputs, geometry)[1], named[1])


@on_every_device
@pytest.mark.parametrize("order", ["shuffled", "tied", "1024 apart"])
@pytest.mark.parametrize("room", [45, 300])
def test_a_box_that_was_suppressed_suppresses_nothing(device, order, room):
    """Each box of a chain overlaps only the next. A GPU settles them in groups, by their places."""
    links = numpy.arange(150)
    places = {
        "shuffled": numpy.random.default_rng(0).permutation(5000)[: len(links)],
        "tied": links,
        "1024 apart": links % 5 * 1024 + links // 5,
    }[order]
    output = numpy.zeros((5000, 6), "float32")
    output[places, :4] = links[:, None] * [4, 0, 4, 0] + [0, 0, 8, 8]
    output[places, 4] = 0.9 if order == "tied" else 0.9 - links / 1000
    boxes, _, _ = detect(device, [output], layout="xyxy", iou=0.3, max_detections=room)
    assert_array_equal(boxes, output[places[::2][:room], :4])
