"""Runs each page's Python snippets, one after another."""

import threading

import numpy
import pytest
import tensorbus as tb
from ros.recordings import record

from docs.pages import pages_with, snippets
from docs.stand_ins import FRAME, INPUT, MESSAGES

NEEDS_GPU = "# Needs a GPU"
PAGES = pages_with("python")
GPU_PAGES = [page for page in PAGES if NEEDS_GPU in "".join(snippets(page, "python"))]


def run(page, scope, with_gpu=False):
    for snippet in snippets(page, "python"):
        if with_gpu or NEEDS_GPU not in snippet:
            exec(compile(snippet, page, "exec"), scope)


def models_write_into_messages(page):
    with tb.Subscriber("images", device=tb.ort.create_stream().device) as subscriber:
        results, publisher = tb.Subscriber("logits", device="cpu"), tb.Publisher("logits")
        tb.Publisher("images").send(INPUT)
        y = numpy.ones((1, 1000), "float32")
        run(page, {"x": INPUT, "y": y, "subscriber": subscriber, "publisher": publisher})
    for logits in y, results.receive(5).tensor, results.receive(5).tensor:
        assert numpy.array_equal(logits, numpy.zeros((1, 1000)))


def a_server_answers_until_it_is_closed(page):
    scope, camera, boxes = {}, tb.Publisher("camera"), tb.Subscriber("boxes", device="cpu")
    thread = threading.Thread(target=run, args=[page, scope], daemon=True)
    thread.start()
    assert camera.wait_for_subscribers(1, timeout=60)
    camera.send(FRAME)
    assert boxes.receive(60)["boxes"].shape == (0, 4)
    scope["server"].close()
    thread.join()


def rosbags_reads_a_recording(page):
    pytest.importorskip("rosbags")
    record("drive.mcap", [("detections", MESSAGES["detections"], 0, "")])
    printed = {}
    run(page, {"print": printed.__setitem__})
    assert {name: array.shape for name, array in printed.items()} == {
        "scores": (6,),
        "boxes": (1, 6),
    }


# The other pages need nothing around them, and have assertions of their own.
SURROUNDINGS = {
    "onnxruntime.md": models_write_into_messages,
    "pipelines.md": a_server_answers_until_it_is_closed,
    "recording.md": rosbags_reads_a_recording,
}


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if not all(NEEDS_GPU in text for text in snippets(p, "python"))]
)
def test_the_snippets_run(page):
    SURROUNDINGS.get(page, lambda page: run(page, {}))(page)


@pytest.mark.gpu
@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("page", GPU_PAGES)
def test_the_snippets_that_need_a_gpu_run(page):
    run(page, {}, with_gpu=True)
