"""A server with several topics, with state, and at its limits."""

import resource
import signal
import threading
import time

import numpy
import pytest
import tensorbus as tb
from numpy.testing import assert_allclose, assert_array_equal
from serve.rig import arrays_of, solid
from serve.tools import DEVICES, PATIENCE, host, rows

from serve import models

PAIR = {"a": "one", "b": "two"}
CAMERAS, ANSWERS = ["left", "middle", "right"], ["left/out", "middle/out", "right/out"]
any_device = pytest.mark.parametrize("device", DEVICES)


def stamped(served, topic, stamp):
    served.send(topic, numpy.full((1, 4), stamp % 10**6, "float32"), stamp_ns=stamp)


def drain(served):
    """The stamps of the pairs that can be made."""
    pairs = []
    while served.server.step(0.02):
        message = served.result()
        total, gap = (int(host(message[name])[0, 0]) for name in ("sum", "gap"))
        assert message.stamp_ns % 10**6 == (total + gap) // 2
        pairs.append(((total + gap) // 2, (total - gap) // 2))
    return pairs


@pytest.mark.parametrize("delivery", ["latest", "lossless"])
@pytest.mark.parametrize(
    ("match", "sent", "pairs"),
    [
        ("exact", "a1 a2 b2 b3 a4 b4 b5", [(2, 2), (4, 4)]),
        (0, "a1 b2 a3 b4", []),
        (3e-9, "b10 b14 b19 b21 b30 a18 a34 b37", [(18, 19), (34, 37)]),
        (5e-9, "a10 a14 a30 b13 b36", [(14, 13)]),
        ("exact", "a90 a91 b90 b1 a1 a2 b2", [(90, 90), (1, 1), (2, 2)]),
    ],
)
def test_stamps_are_matched_and_the_rest_is_counted(rig, delivery, match, sent, pairs):
    served = rig("sum_and_difference", inputs=PAIR, match=match, depth=16, delivery=delivery)
    for word in sent.split():
        stamped(served, PAIR[word[0]], int(word[1:]))
    assert drain(served) == pairs
    served.server.close()
    stats = served.server.stats
    assert (stats.unmatched, stats.dropped) == (len(sent.split()) - 2 * len(pairs), 0)


def test_stamps_at_both_ends_of_time_are_not_near(rig):
    served = rig("sum_and_difference", inputs=PAIR, match=1.0)
    stamped(served, "one", 2**63 - 1)
    stamped(served, "two", -(2**63))
    assert drain(served) == []


def test_a_topic_whose_partner_is_silent_holds_a_bounded_number_of_messages(rig):
    served = rig("sum_and_difference", inputs=PAIR, match="exact")
    for stamp in range(300):
        stamped(served, "one", stamp)
        assert not served.server.step(0)
    assert served.server.stats.unmatched == 300 - 64
    stamped(served, "two", 299)
    assert drain(served) == [(299, 299)]


@pytest.mark.parametrize(
    ("ones", "twos"),
    [
        (range(300), range(300)),
        (range(300), range(200, 400)),
        (range(200, 400), range(300)),
        ([*range(1, 400, 2), 1000], [*range(0, 400, 2), 1000]),
        ([*range(500, 700), *range(100)], [*range(500, 510), *range(100)]),
    ],
    ids=["together", "late second", "late first", "interleaved", "looped"],
)
def test_lossless_topics_lose_no_match_however_far_one_runs_ahead(rig, ones, twos):
    served = rig("sum_and_difference", inputs=PAIR, match="exact", delivery="lossless")
    expected = [stamp for stamp in ones if stamp in twos]

    def feed(topic, stamps):
        for stamp in stamps:
            try:
                stamped(served, topic, stamp)
            except tb.ClosedError:
                return

    feeders = [threading.Thread(target=feed, args=pair) for pair in [("one", ones), ("two", twos)]]
    for feeder in feeders:
        feeder.start()
    try:
        for stamp in expected:
            assert served.server.step(PATIENCE)
            assert served.result().stamp_ns == stamp
    finally:
        served.server.close()
        for feeder in feeders:
            feeder.join()


@any_device
@pytest.mark.parametrize("model", ["colour", "four_colours"])
def test_cameras_share_a_run_and_each_gets_its_own_answer(rig, device, model):
    options = {"batch_wait": 30, "filter": "nearest", "top_k": 1, "publish": "colour"}
    served = rig(model, device, CAMERAS, ANSWERS, **options)
    for turn in range(4):
        colours = [numpy.roll([100 + turn, 1, 2], camera + turn) for camera in range(3)]
        for camera in (2, 0, 1):
            frame = solid(colours[camera], 8 + camera, 20)
            served.send(CAMERAS[camera], frame, stamp_ns=camera, frame_id=CAMERAS[camera])
        assert served.server.step(PATIENCE)
        for camera, topic in enumerate(ANSWERS):
            message = served.result(topic)
            assert (message.stamp_ns, message.frame_id) == (camera, CAMERAS[camera])
            assert host(message["labels"]).tolist() == [(camera + turn) % 3]
            assert_allclose(host(message["colour"]), [colours[camera]], atol=0.01)
    stats = served.server.stats
    assert (stats.model.runs, stats.published, stats.graph_problem) == (4, 12, "")


@any_device
def test_each_cameras_boxes_are_in_its_own_pixels(rig, device):
    served = rig("yolo", device, CAMERAS, ANSWERS, batch_wait=0, normalize="unit", nms=0.5)
    for present in ([0, 1, 2], [0, 2], [0, 1, 2], [1, 2], [1], [0, 1, 2]):
        for camera in present:
            served.send(CAMERAS[camera], solid((255, 0, 0), 32, 32 * (camera + 1)))
        assert served.server.step(PATIENCE)
        for camera in present:
            boxes = host(served.result(ANSWERS[camera])["boxes"])
            assert_allclose(boxes, [[4 * (camera + 1), 14, 12 * (camera + 1), 18]], atol=0.01)
    assert served.server.stats.joined == (0 if device == "cpu" else 3)


def test_a_batch_waits_its_time_for_a_silent_camera_and_no_longer(rig):
    served = rig("double", inputs=CAMERAS, output=ANSWERS, batch_wait=0.1)
    start = time.monotonic()
    served.send("right", rows(1))
    served.send("right", rows(1, 10))
    served.send("left", rows(1, 20)[0])
    assert served.server.step(PATIENCE)
    assert 0.1 <= time.monotonic() - start < PATIENCE / 2
    assert_array_equal(host(served.result("left/out")["y"]), 2 * rows(1, 20))
    assert_array_equal(host(served.result("right/out")["y"]), 2 * rows(1))
    assert served.server.step(PATIENCE)
    assert_array_equal(host(served.result("right/out")["y"]), 2 * rows(1, 10))
    stats = served.server.stats
    assert (stats.published, stats.dropped, stats.bytes_copied) == (3, 0, 2 * rows(1).nbytes)


@any_device
@pytest.mark.parametrize("wrong", [numpy.zeros(3, "float32"), solid([1, 2, 3], 2, 2)])
def test_one_cameras_wrong_frame_costs_the_others_nothing(rig, device, wrong):
    served = rig("colour", device, CAMERAS, ANSWERS, batch_wait=30, crop=(0, 0, 4, 4))
    for _ in range(3):
        for camera, frame in zip(CAMERAS, [solid([5] * 3), wrong, solid([7] * 3)], strict=True):
            served.send(camera, frame)
        assert served.server.step(PATIENCE)
        assert_allclose(host(served.result("left/out")["colour"]), [[5] * 3], atol=0.01)
        assert_allclose(host(served.result("right/out")["colour"]), [[7] * 3], atol=0.01)
    assert [text.split(":")[0] for text in served.rejections] == [
        f"message {index} of 'middle'" for index in range(3)
    ]


def test_cameras_whose_shapes_differ_in_the_model_get_runs_of_their_own(rig):
    served = rig("look_any", inputs=CAMERAS, batch_wait=30, filter="nearest")
    for camera, side in zip(CAMERAS, [4, 6, 4], strict=True):
        served.send(camera, solid([side] * 3, side, side), frame_id=camera)
    served.server.run(3)
    seen = {message.frame_id: message["seen"].shape for message in map(served.result, ["out"] * 3)}
    assert seen == {"left": (1, 3, 4, 4), "middle": (1, 3, 6, 6), "right": (1, 3, 4, 4)}
    assert served.server.stats.model.runs == 2


@any_device
def test_state_goes_round_without_a_copy_and_survives_a_wrong_message(rig, device):
    served = rig("accumulate", device, camera_device=device, state={"next": "total"})
    for count in (1, 2, 3):
        assert_array_equal(served.answer(rows(2))["y"], -count * rows(2))
        assert "expected float32" in served.rejection(rows(2).astype("int8"))
    assert_array_equal(served.answer({"x": rows(1), "total": rows(1, 5)})["next"], rows(1) * 2 + 5)
    assert_array_equal(served.answer(rows(1))["next"], rows(1) * 3 + 5)
    assert served.server.stats.bytes_copied == 0


@any_device
def test_state_advances_once_a_frame_between_preprocessing_and_decoding(rig, device):
    options = {"filter": "nearest", "top_k": 1, "softmax": False, "publish": []}
    served = rig("watch", device, state={"next": "total"}, **options)
    for count in range(1, 9):
        result = served.answer(solid((1, 3, 2)))
        assert list(result) == ["scores", "labels"]
        assert_allclose(result["scores"], [3 * count], atol=1e-3)
    assert served.server.stats.joined >= (0 if device == "cpu" else 5)


def test_state_starts_from_the_models_own_default(tmp_path):
    model = models.build("overridable")
    model.graph.input[0].type.tensor_type.shape.dim.pop(0)
    model.graph.output[0].type.tensor_type.shape.dim.pop(0)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with (
        tb.Subscriber("out") as results,
        tb.Server(tb.Model(tmp_path / "m.onnx"), "in", "out", state={"y": "bias"}) as server,
        tb.Publisher("in") as source,
    ):
        for count in (1, 2):
            source.send(numpy.ones(4, "float32"))
            server.run(1)
            assert_array_equal(results.receive(0).tensor, numpy.arange(1, 5) + count)


@pytest.mark.parametrize(
    ("model", "inputs", "output", "options", "message"),
    [
        ("double", "in", "out", {"match": 0.1}, "needs several topics"),
        ("sum_and_difference", PAIR, "out", {"match": -1}, "match: expected a time"),
        ("sum_and_difference", PAIR, "out", {"match": 0, "batch_wait": 0}, "not both"),
        ("double", CAMERAS, ANSWERS, {}, "only as a camera of a batch"),
        ("double", CAMERAS, ANSWERS[:2], {"batch_wait": 0}, "one for each of the 3"),
        ("double", CAMERAS, CAMERAS[::-1], {"batch_wait": 0}, "both an input and the output"),
        ("stereo", CAMERAS, ANSWERS, {"batch_wait": 0}, "no room for a batch of 3"),
        ("accumulate", "in", "out", {"state": {"h": "total"}}, "no output 'h'"),
        ("accumulate", {"total": "in"}, "out", {"state": {"y": "total"}}, "both a topic and an"),
        ("accumulate", "in", "out", {"state": {"y": "x", "next": "x"}}, "more than one output"),
        ("watch", "in", "out", {"state": {"y": "image"}}, r"\[1, 3\]\) cannot feed"),
        ("accumulate", "in", "out", {"state": {"y": "x"}, "batch_wait": 0}, "cannot have state"),
    ],
)
def test_topics_that_cannot_work_are_refused(tmp_path, model, inputs, output, options, message):
    with pytest.raises(ValueError, match=message):
        tb.Server(tb.Model(models.write(model, tmp_path), threads=1), inputs, output, **options)


@any_device
def test_the_memory_limit_bounds_results_and_old_ones_give_way(rig, device):
    served, large = rig("double", device, memory_limit="8MiB"), rows(2**16)
    for _ in range(20):
        served.send("in", large)
        assert served.server.step(PATIENCE), served.rejections
    assert 12 <= served.results["out"].dropped < 20
    assert_array_equal(arrays_of(served.result())["y"], 2 * large)
    assert "its limit is 8.0 MiB" in served.rejection(rows(2**20))


def test_a_step_that_finds_no_room_in_time_keeps_its_input(rig):
    served = rig("double")
    with tb.Subscriber("out", depth=1, delivery="lossless") as slow:
        served.answer(rows(1))
        served.send("in", rows(2))
        assert not served.server.step(0.01)
        assert slow.receive(0).tensor.shape == (1, 4)
        assert served.server.step(PATIENCE)
        assert slow.receive(0).tensor.shape == (2, 4)
    assert served.rejections == []


@pytest.mark.parametrize(("spin", "sleeps"), [(None, True), (60, False), (float("inf"), False)])
def test_a_server_polls_for_as_long_as_it_is_told(rig, spin, sleeps):
    served = rig("double", spin=spin)
    served.answer(numpy.ones((1, 4), "float32"))
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    for _ in range(20):
        assert not served.server.step(0.002)
    assert (resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before >= 10) == sleeps


def test_a_negative_count_is_refused(rig):
    with pytest.raises(ValueError, match="count must be at least 0"):
        rig("double").server.run(-1)


def test_run_ends_on_close_and_on_ctrl_c(rig):
    served = rig("double")

    def run_until_interrupted():
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        served.server.run()

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()
    assert_array_equal(served.answer(rows(1))["y"], 2 * rows(1))
    threading.Timer(0.05, served.server.close).start()
    served.server.run()
    with pytest.raises(tb.ClosedError):
        served.server.step()


def test_rejections_are_logged_unless_they_are_handled(tmp_path, caplog):
    with (
        tb.Server(models.write("double", tmp_path), "in", "out") as server,
        tb.Publisher("in") as source,
    ):
        source.send(rows(1).T)
        assert not server.step(PATIENCE)
    assert "rejected message 0 of 'in': the input 'x' expected" in caplog.text
