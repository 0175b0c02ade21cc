"""The examples from a video to a picture with boxes, and a pretrained detector between them."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy
import pytest
import skimage
import tensorbus as tb
from serve.tools import ROOT, await_message, await_subscriber, finish, started, tensorbus

EXAMPLES = ROOT / "examples" / "python"
PHOTOS = Path(skimage.__file__).parent / "data"


def example(name, *arguments):
    return started(EXAMPLES / name, *arguments, program=sys.executable)


def test_a_video_arrives_frame_by_frame_and_says_that_it_is_bgr(tmp_path):
    frames = numpy.random.default_rng(0).integers(256, size=(5, 48, 64, 3), dtype="uint8")
    path = str(tmp_path / "clip.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"FFV1"), 100, (64, 48))
    for frame in frames:
        writer.write(frame)
    writer.release()
    with tb.Subscriber("camera", depth=8) as camera, example("video_source.py", path) as source:
        for frame in frames:
            numpy.testing.assert_array_equal(await_message(camera, source)["bgr8"], frame)
        assert finish(source)[0] == "5 frames published\n"


def test_the_viewer_draws_a_result_on_the_frame_of_its_stamp(tmp_path):
    (tmp_path / "names.txt").write_text("\ufeffcat\r\ndog\r\n", encoding="utf-8")
    options = ["--save", tmp_path, "--count", 1, "--names", tmp_path / "names.txt"]
    with (
        tb.Publisher("camera") as camera,
        tb.Publisher("detections") as detections,
        example("viewer.py", *options) as viewer,
    ):
        await_subscriber(detections, viewer)
        for stamp in (10, 20, 30):
            camera.send(numpy.full((99, 99, 3), (stamp, 0, 0), "uint8"), stamp_ns=stamp)
        boxes = numpy.float32([[10, 20, 80, 90]])
        result = {"boxes": boxes, "scores": numpy.float32([0.9]), "labels": numpy.int64([0])}
        detections.send(result, stamp_ns=5)
        detections.send(result, stamp_ns=20)
        assert "is gone" in finish(viewer)[1]
    picture = cv2.imread(str(tmp_path / "000000.png"))
    assert picture[70, 45].tolist() == picture[95, 95].tolist() == [0, 0, 20]
    assert picture[90, 45].tolist() == picture[70, 80].tolist() == [0, 159, 230]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_pretrained_detr_finds_the_right_things_in_real_photos(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "export_detr.py", tmp_path], check=True)
    names = (tmp_path / "detr.txt").read_text().splitlines()
    # Model-labelled: a point that lies on each thing.
    things = {
        "chelsea.png": {"cat": (200, 150)},
        "coffee.png": {"cup": (290, 150), "spoon": (370, 270)},
        "motorcycle_left.png": {"motorcycle": (400, 270)},
        "astronaut.png": {"person": (220, 120)},
    }
    run = ["run", tmp_path / "detr.onnx", "--in", "camera", "--out", "found", "--json"]
    run += ["--normalize", "imagenet", "--nms", 1, "--min-score", 0.8, "--count", len(things)]
    with tb.Subscriber("found", device="cpu") as results, started(*run) as server:
        for photo, points in things.items():
            assert tensorbus("pub", "camera", PHOTOS / photo, "--wait", 1).returncode == 0
            result = await_message(results, server)
            found = zip(*(numpy.asarray(result[n]) for n in ("labels", "boxes")), strict=True)
            boxes = {names[label]: box for label, box in reversed(list(found))}
            for thing, point in points.items():
                assert (boxes[thing][:2] < point).all(), (photo, thing)
                assert (boxes[thing][2:] > point).all(), (photo, thing)
        assert json.loads(finish(server)[0])["published"] == len(things)
