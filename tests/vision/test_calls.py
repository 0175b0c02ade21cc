"""Wrong calls, other libraries' arrays, and the documentation."""

import sys
import threading

import numpy
import pytest
import tensorbus as tb
from tensorbus.vision import argmax, detect, preprocess, top_k

from vision.tools import GPU, fetch, largest_gap, noise, on, pixels, unscaled

FRAME = noise(12, 16, 3)
SQUARE = unscaled(640, 640)


def floats(*shape):
    return numpy.zeros(shape, "float32")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frame": floats(12, 16, 3)}, "a frame must be uint8, not float32"),
        ({"frame": noise(3, 12, 16)}, "channels last"),
        ({"frame": noise(2, 12, 16, 3)}, "channels last"),
        ({"frame": noise(12)}, "channels last"),
        ({"frame": noise(12, 16, 2)}, "yuyv or uyvy"),
        ({"frame": noise(0, 16, 3)}, "height must be from 1"),
        ({"frame": noise(1, 40_000, 3)}, "width must be from 1 to 32768"),
        ({"frame": noise(13, 16), "format": "nv12"}, r"nv12 must be \[H \* 3 / 2, W\]"),
        ({"frame": noise(12, 15, 2), "format": "yuyv"}, "W even"),
        ({"frame": noise(1, 9999), "size": (4, 9999), "fit": "center_crop"}, "scaled frame"),
        ({"format": "rgba8"}, r"rgba8 must be \[H, W, 4\]"),
        ({"format": "RGB"}, "one of rgb8"),
        ({"size": (0, 4)}, "from 1 to 32768"),
        ({"size": (2**40, 4)}, "from 1 to 32768"),
        ({"crop": (10, 0, 7, 5)}, "must be a part of the frame of 16x12"),
        ({"crop": (-1, 0, 7, 5)}, "must be a part"),
        ({"crop": (2**31 - 1, 0, 2**31 - 1, 5)}, "must be a part"),
        ({"crop": (2**32, 0, 1, 1)}, "out of range"),
        ({"crop": (1, 2)}, "x, y, width, height"),
        ({"fit": "fill"}, "one of stretch, letterbox"),
        ({"crop_fraction": 0.9}, "only for the fit center_crop"),
        ({"crop_fraction": numpy.nan, "fit": "center_crop"}, "from 0.01 to 1"),
        ({"pad": 256}, "from 0 to 255"),
        ({"pad": 3}, "only for the fit letterbox"),
        ({"threads": -1}, "threads must be"),
        ({"dtype": "float64"}, "float32, float16, bfloat16 or uint8"),
        ({"dtype": "uint8", "normalize": "unit"}, "cannot be normalised"),
        ({"normalize": "0.5"}, "MEAN/STD"),
        ({"normalize": "0,5/0,5"}, "one number or three"),
        ({"normalize": "0,0,0,0/1"}, "one number or three"),
        ({"normalize": "0.5/0"}, "STD above 0"),
        ({"normalize": "nan/1"}, "in that range"),
        ({"normalize": (127.5, 127.5)}, "Divide"),
        ({"out": floats(3, 8, 3)}, "could be nchw or nhwc"),
        ({"out": floats(2, 3, 8, 8)}, "one image"),
        ({"out": floats(3, 8, 8), "layout": "nhwc"}, r"\[H, W, C\]"),
        ({"out": floats(8, 8), "normalize": "imagenet"}, "one mean"),
        ({"out": numpy.broadcast_to(floats(8), (3, 8, 8))}, "read-only"),
        ({"out": FRAME[:8, :8]}, "share memory"),
        ({"out": noise(257)[1:].view("float32").reshape(8, 8)}, "not aligned"),
    ],
)
def test_preprocess_names_what_is_wrong(changes, cause):
    with pytest.raises(ValueError, match=cause):
        preprocess(**{"frame": FRAME, "size": None if "out" in changes else (8, 8), **changes})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: top_k(floats(3), 4), "from 1 to the 3 classes"),
        (lambda: top_k(floats(2000), 1025), "k must be from 1 to 1024"),
        (lambda: top_k(floats()), "not one number"),
        (lambda: top_k(numpy.zeros(9)), "not float64"),
        (lambda: argmax(floats(4, 4)), "classes, H, W"),
        (lambda: argmax(floats(2, 3, 4, 4)), "one image"),
        (lambda: argmax(floats(0, 4, 4)), "number of classes"),
        (lambda: argmax(floats(3, 4, 4), SQUARE, out=noise(4, 4)), r"\[640, 640\], as the frame"),
        (lambda: argmax(floats(257, 4, 4), out=noise(4, 4)), "257 classes"),
        (lambda: argmax(floats(3, 4, 4), out=noise(4, 4), outside=-1), "label -1"),
        (lambda: detect(floats(1, 300, 6), SQUARE), "could be xyxy, or yolov5"),
        (lambda: detect(floats(1, 8400, 84), SQUARE), "yolov8 transposed"),
        (lambda: detect(floats(100, 7), SQUARE), "could be finished detections"),
        (lambda: detect(floats(1, 1000), SQUARE), "could be a classifier's"),
        (lambda: detect([floats(1, 8400, 80), floats(1, 8400, 4)], SQUARE), "could be a YOLO's"),
        (lambda: detect(floats(1, 20, 20), SQUARE), "could be yolov5 or yolov8"),
        (lambda: detect(floats(1, 63, 85), unscaled(32, 32)), "could be yolov5 or yolov8"),
        (lambda: detect(floats(2, 84, 100), SQUARE), "of one frame"),
        (lambda: detect(floats(4, 100), SQUARE, layout="yolov8"), r"4 \+ classes"),
        (lambda: detect(floats(9, 7), SQUARE, layout="xyxy"), r"\[N, 6\]"),
        (lambda: detect(floats(9, 7), SQUARE, layout="detr"), "two outputs"),
        (lambda: detect(floats(9, 7), SQUARE, layout="ssd"), "yolov5, yolov8"),
        (lambda: detect((floats(9, 4), floats(9, 7)), SQUARE), r"boxes must be \[N, 4\]"),
        (lambda: detect((floats(9, 1), floats(9, 4)), SQUARE), "number of classes"),
        (lambda: detect((floats(9, 7), floats(9, 4)), SQUARE, layout="xyxy"), "only the box"),
        (lambda: detect(floats(9, 7), SQUARE, iou=45), "iou must be from 0 to 1"),
        (lambda: detect(floats(9, 7), SQUARE, min_score=numpy.nan), "min_score must be"),
        (lambda: detect(floats(9, 7), SQUARE, max_detections=0), "max_detections must be"),
        (lambda: detect(floats(9, 7), SQUARE._replace(target=(640, 0, 9, 9))), "must overlap"),
    ],
)
def test_decoding_names_what_is_wrong(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: preprocess(FRAME), "either size or out"),
        (lambda: preprocess(FRAME, 224), "width, height"),
        (lambda: preprocess(FRAME, out=floats(3, 8, 8), dtype="float16"), "its own dtype"),
        (lambda: preprocess(FRAME, (8, 8), normalize=0.5), "mean, std"),
        (lambda: preprocess(FRAME, (8, 8), filter=1), "filter must be a str"),
        (lambda: detect(floats(9, 7), (640, 640)), "the one from preprocess"),
        (lambda: detect(floats(9, 7), SQUARE, iou=None), "iou must be a number"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, cause):
    with pytest.raises(TypeError, match=cause):
        call()


@pytest.mark.gpu
def test_nothing_crosses_between_devices_unasked():
    with pytest.raises(ValueError, match="copy the frame there first"):
        preprocess(FRAME, out=tb.allocate((3, 8, 8), "float32", GPU))
    with pytest.raises(ValueError, match="host memory that tensorbus allocated"):
        preprocess(on(GPU, FRAME), out=floats(3, 8, 8))
    with pytest.raises(ValueError, match="cannot go with"):
        detect((floats(9, 7), on(GPU, floats(9, 4))), SQUARE)


@pytest.mark.gpu
def test_a_gpu_writes_into_a_loan_on_the_host():
    stream = tb.Stream(GPU)
    with tb.Subscriber("input") as subscriber, tb.Publisher("input") as publisher:
        with publisher.loan((8, 8, 3), "float32", stream=stream) as message:
            preprocess(on(GPU, FRAME), out=message.tensor, stream=stream)
        assert largest_gap(fetch(subscriber.receive(10).tensor), pixels(FRAME, (8, 8))) < 1e-3


def test_a_normalisation_may_be_spelled_in_several_ways():
    wanted = pixels(FRAME, (16, 12)) / 127.5 - 1
    for spelling in "0.5/0.5", "0.5, .5, 5e-1 / 0.5", (0.5, [0.5] * 3), numpy.float32([0.5, 0.5]):
        assert largest_gap(pixels(FRAME, (16, 12), normalize=spelling), wanted) < 1e-6


def test_other_libraries_arrays_are_read_and_written_in_place():
    import torch
    from PIL import Image

    out = torch.zeros(1, 3, 12, 16).to(memory_format=torch.channels_last)
    for frame in torch.tensor(FRAME), memoryview(FRAME), Image.fromarray(FRAME):
        assert preprocess(frame, out=out.zero_())[0] is out
        assert largest_gap(out[0].permute(1, 2, 0).numpy(), FRAME) == 0


def test_other_threads_run_meanwhile():
    frame, out, stop = noise(1000, 1000, 3), floats(3, 500, 500), threading.Event()
    calls = iter(range(2000))

    def work():
        while not stop.is_set() and next(calls, None) is not None:
            preprocess(frame, out=out, threads=1)

    # Python itself must not hand the GIL over.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        stop.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert next(calls, None) is not None


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("bgr8", "rgb8", "format is 'rgb8', but the message names its frame 'bgr8'"),
        ("nv21", None, "'nv21' cannot be converted"),
        ("bayer_rggb8", None, "'bayer_rggb8' cannot be converted"),
    ],
)
def test_a_frames_name_is_never_overlooked(name, given, words):
    with tb.Subscriber("t") as sub, tb.Publisher("t") as pub:
        pub.send({name: FRAME if given else FRAME[..., 0]})
        message = sub.receive(1)
        with pytest.raises(ValueError, match=words):
            tb.vision.preprocess(message, (4, 4), format=given)
        assert tb.vision.preprocess(message.tensor, (4, 4), format=given)[1].frame == (16, 12)


def test_a_switch_takes_only_a_bool():
    logits = numpy.array([3, 1], "float32")
    assert float(tb.vision.top_k(logits, 1, softmax=numpy.False_).scores) == 3
    with pytest.raises(TypeError, match="to_bgr must be True or False, not 'no'"):
        tb.vision.preprocess(FRAME, (4, 4), to_bgr="no")
    with pytest.raises(TypeError, match="softmax must be True or False, not None"):
        tb.vision.top_k(floats(8), softmax=None)
