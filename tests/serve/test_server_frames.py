"""A server from frames to labels, masks and boxes. tests/vision has the operations themselves."""

import contextlib
import ctypes
import os

import numpy
import onnx
import pytest
import tensorbus as tb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from serve.rig import Rig, arrays_of, solid
from serve.tools import DEVICES, PATIENCE, host

from serve import models

GPU = "cuda:0"
RED, GREEN, BLUE, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0)
any_device = pytest.mark.parametrize("device", DEVICES)


def noise(height, width, seed=0):
    return numpy.random.default_rng(seed).integers(0, 256, (height, width, 3), "uint8")


def planes(frame):
    return frame.transpose(2, 0, 1)[None].astype("float32")


@any_device
def test_frames_of_any_size_become_what_pillow_makes_of_them(rig, device):
    mean, std = numpy.array([0.485, 0.456, 0.406]), numpy.array([0.229, 0.224, 0.225])
    served = rig("look_any", device, resize=(16, 10), normalize="imagenet")
    for seed, shape in enumerate([(48, 64), (48, 64), (7, 33), (48, 64)]):
        frame = noise(*shape, seed)
        resized = numpy.asarray(Image.fromarray(frame).resize((16, 10), Image.BILINEAR))
        expected = planes((resized / 255 - mean) / std)
        assert_allclose(-served.answer(frame)["seen"], expected, atol=1.1 / 255 / std.min())


@any_device
def test_size_layout_and_dtype_are_the_models(rig, device):
    frame = noise(4, 6)
    seen = rig("look_last", device, filter="nearest").answer(frame.repeat(3, 0).repeat(2, 1))[
        "seen"
    ]
    assert_array_equal(-seen, frame[None].astype("float16"), strict=True)


def test_a_model_of_any_size_gets_the_frames_or_the_crops(rig):
    frame, served = noise(9, 11), rig("look_any", normalize=(0, 1 / 255))
    for part in (frame, frame[:5]):
        assert_allclose(-served.answer(part)["seen"], planes(part), atol=1e-3)
    served.server.close()
    cropped = rig("look_any", crop=(2, 1, 5, 3))
    assert_allclose(-cropped.answer(frame)["seen"], planes(frame[1:4, 2:7]), atol=1e-3)
    assert "crop" in cropped.rejection(frame[:3])


@pytest.mark.parametrize(
    ("options", "contents", "expected"),
    [
        ({"bgr": True}, solid((1, 2, 3)), (3, 2, 1)),
        ({"bgr": True}, solid((1, 2, 3, 9)), (3, 2, 1)),
        ({"bgr": True}, {"rgb8": solid((1, 2, 3))}, (1, 2, 3)),
        ({"to_bgr": True}, solid((1, 2, 3)), (3, 2, 1)),
        ({"resize": (6, 4)}, {"bgr8": solid((1, 2, 3)), "depth": solid([7])}, (3, 2, 1)),
        ({"resize": (6, 4)}, solid([7])[..., 0], (7, 7, 7)),
        ({"pixel_format": "yuyv", "yuv": "bt601_full"}, solid((50, 128)), (50, 50, 50)),
        ({"letterbox": True, "pad": 30}, solid((0, 0, 0)), (10, 10, 10)),
    ],
)
def test_the_pixel_format_comes_from_the_tensors_name_or_else_the_options(
    rig, options, contents, expected
):
    assert_allclose(rig("colour", **options).answer(contents)["colour"], [expected], atol=0.01)


def test_what_is_no_frame_is_rejected_and_the_next_is_served(rig):
    served = rig("colour", resize=(6, 4))
    assert "float32" in served.rejection(solid(RED).astype("float32"))
    assert "'bayer_rggb8'" in served.rejection({"bayer_rggb8": solid([7])[..., 0]})
    assert "message 2 of 'in'" in served.rejection(solid(RED)[:0])
    assert_allclose(served.answer(solid(RED))["colour"], [RED], atol=0.01)


@any_device
def test_every_image_input_takes_frames_and_the_others_are_left_alone(rig, device):
    served, gain = rig("stereo", device, normalize="unit"), numpy.full((1, 1), 255, "float32")
    for level in (9, 8, 7):
        gap = served.answer({"right": solid((1, 2, 3)), "gain": gain, "left": solid([level] * 3)})
        assert_allclose(gap["gap"][0, :, 0, 0], level - numpy.array([1, 2, 3]), atol=0.01)


def test_only_the_inputs_that_are_named_take_frames(rig):
    ready, gain = numpy.ones((1, 3, 4, 6), "float32"), numpy.ones((1, 1), "float32")
    gap = rig("stereo", images="left").answer(
        {"left": solid([5] * 3), "right": ready, "gain": gain}
    )
    assert_allclose(gap["gap"], 4 * ready, atol=0.01)


@any_device
@pytest.mark.parametrize("model", ["colour", "four_colours"])
def test_top_k_gives_probabilities_and_labels(rig, device, model):
    served = rig(model, device, normalize="unit", top_k=2)
    for colour in [(10, 250, 90), (200, 0, 100), (0, 1, 2)]:
        result, odds = served.answer(solid(colour)), numpy.exp(numpy.array(colour) / 255)
        best = numpy.argsort(-odds)[:2]
        assert list(result) == ["scores", "labels"]
        assert_array_equal(result["labels"], best, strict=True)
        assert_allclose(result["scores"], odds[best] / odds.sum(), rtol=1e-4)


@any_device
def test_top_k_keeps_a_messages_own_batch_and_stops_at_the_number_of_classes(rig, device):
    x = numpy.array([[1, 4, 2, 3], [8, 5, 6, 7]], "float32")
    result = rig("double", device, top_k=9, softmax=False, publish="y").answer(x)
    assert result["labels"].tolist() == [[1, 3, 2, 0], [0, 3, 2, 1]]
    assert result["scores"].tolist() == [[8, 6, 4, 2], [16, 14, 12, 10]]
    assert_array_equal(result["y"], 2 * x)


@any_device
def test_a_mask_has_the_frames_size(rig, device):
    served = rig("look", device, filter="nearest", argmax=True)
    for seed, scale in enumerate([3, 3, 5]):
        frame = noise(4, 6, seed).repeat(scale, 0).repeat(2, 1)
        assert_array_equal(
            served.answer(frame)["mask"], frame.argmax(2).astype("uint8"), strict=True
        )


def transposing(folder, shape, order, nodes="y = Identity(turned)"):
    text = f"""<ir_version: 8, opset_import: ["" : 17]> g (float{shape} image) => (float[] y) {{
        turned = Transpose<perm = {order}>(image)
        {nodes}
    }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "transposing.onnx")
    return folder / "transposing.onnx"


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ([1, 12, 16, 3], [0, 1, 2, 3]),
        ([1, 12, 16, 3], [0, 3, 1, 2]),
        ([1, 3, 12, 16], [0, 2, 3, 1]),
    ],
)
def test_a_masks_logits_need_not_have_the_layout_of_the_input(tmp_path, shape, order):
    path, frame = transposing(tmp_path, shape, order), noise(12, 16)
    with contextlib.ExitStack() as stack:
        served = Rig(stack, path, "cpu", "in", "out", "cpu", filter="nearest", argmax=True)
        assert_array_equal(served.answer(frame)["mask"], frame.argmax(2))


def test_top_k_drops_a_grid_of_one_cell_before_the_classes(tmp_path):
    pooling = "y = ReduceMean<axes = [1, 2]>(turned)"
    path = transposing(tmp_path, [1, 12, 16, 3], [0, 1, 2, 3], pooling)
    with contextlib.ExitStack() as stack:
        served = Rig(stack, path, "cpu", "in", "out", "cpu", normalize="unit", top_k=2)
        assert served.answer(solid((5, 1, 9)))["labels"].tolist() == [2, 0]


def test_a_frame_that_nothing_converts_is_rejected_with_the_remedy(rig):
    assert "but got uint8 [8, 8, 3]. To convert frames" in rig("colour").rejection(solid(RED))


@any_device
@pytest.mark.parametrize("out_device", ["cpu", None])
def test_boxes_are_in_the_frames_pixels_and_none_is_an_empty_tensor(rig, device, out_device):
    options = {"letterbox": True, "pad": 0, "normalize": "unit", "nms": 0.5, "min_score": 0.1}
    served = rig("yolo", device, out_device=out_device, **options)
    # A frame of 128x64 is a quarter of that in the input, under 8 rows of padding.
    for colour, labels, boxes in [
        (RED, [0], [[16, 24, 48, 40]]),
        (BLACK, [], []),
        ((0, 200, 255), [2, 1], [[80, 8, 112, 24], [56, 16, 72, 48]]),
    ]:
        result = served.answer(solid(colour, 64, 128))
        assert list(result) == ["boxes", "scores", "labels"]
        assert_array_equal(result["labels"], numpy.array(labels, "int64"), strict=True)
        assert_allclose(result["boxes"], numpy.reshape(boxes, (-1, 4)), atol=0.01)
        assert_allclose(result["scores"], numpy.array(colour)[labels] / 510, atol=1e-3)


def test_boxes_of_a_ready_input_are_in_its_pixels(rig):
    result = rig("yolo", nms=1, max_detections=2).answer(planes(solid(RED, 32, 32)) / 255)
    assert_allclose(result["boxes"], [[4, 14, 12, 18], [3.5, 14, 12.5, 18]])


@any_device
def test_detr_is_told_what_is_padding_and_its_boxes_are_of_the_rest(rig, device):
    served = rig("detr", device, resize=32, letterbox=True, normalize="unit", nms=0.9)
    for height, width in [(40, 80), (40, 80), (40, 80), (80, 20), (50, 50)]:
        result, shown = served.answer(solid(RED, height, width)), numpy.zeros((1, 8, 8))
        top, left = ((8 - 8 * side // max(height, width)) // 2 for side in (height, width))
        shown[0, top : 8 - top, left : 8 - left] = 1
        assert_array_equal(result["shown"], shown)
        assert result["labels"].tolist() == [1]
        assert_allclose(result["boxes"], [[width / 4, height / 4, width * 0.75, height * 0.75]])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("look", {"resize": (4, 6)}, r"width of 4 and a height of 6: .* \[n, 3, 4, 6\]"),
        ("look_any", {"resize": 99999}, "from 1 to 16384"),
        ("look_any", {"letterbox": True}, "needs a size"),
        ("look", {"resize": (1, 2, 3)}, "resize: expected a width and a height"),
        ("look", {"letterbox": True, "center_crop": 1}, "letterbox: it cannot go with center_crop"),
        ("look", {"center_crop": 0}, "cannot make the input 'image'"),
        ("look", {"normalize": (0, 0)}, "normalize: "),
        ("look", {"images": "picture"}, "no input 'picture'; it has 'image'"),
        ("double", {"normalize": "unit"}, r"no input of the model is an image.* 'x' float32 \[n"),
        ("look", {"images": []}, "images must name an input"),
        ("look", {"normalize": (numpy.zeros(3), numpy.zeros(3))}, "normalize: .*STD above 0"),
        ("colour", {"top_k": 0}, "top_k: expected a whole number from 1"),
        ("colour", {"top_k": 1, "nms": 0.5}, "top_k: it cannot go with nms"),
        ("colour", {"min_score": 0.5}, "min_score: it needs nms"),
        ("colour", {"nms": float("nan")}, "nms: expected a number from 0 to 1, but got 'nan'"),
        ("colour", {"argmax": True}, "cannot decode 'colour' .* use top-k"),
        ("look", {"top_k": 1}, "cannot decode 'seen' .* use argmax"),
        ("look", {"nms": 0.5}, "cannot decode 'seen'"),
        ("nonzero", {"top_k": 1}, "cannot decode 'y' .* expected float32"),
        (
            "sum_and_difference",
            {"top_k": 1},
            "name an output in the option decode: .* 'sum' .* 'gap'",
        ),
        ("colour", {"publish": []}, "nothing to publish"),
        ("colour", {"publish": ["colour"] * 2}, "two results would be named 'colour'"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(tmp_path, model, options, message):
    with pytest.raises(ValueError, match=message):
        tb.Server(tb.Model(models.write(model, tmp_path), threads=1), "in", "out", **options)


@pytest.mark.parametrize(
    "options",
    [{"softmax": None}, {"bgr": "false"}, {"on_reject": 3}, {"resize": (1, None)}, {"depth": True}],
    ids=str,
)
def test_a_keyword_of_the_wrong_type_is_named(tmp_path, options):
    with pytest.raises(TypeError, match=f"^{next(iter(options))} "):
        tb.Server(models.write("colour", tmp_path), "in", "out", **options)


def test_each_stage_is_timed(rig):
    served = rig("colour", normalize="unit", top_k=1)
    served.answer(solid(RED))
    latency = served.server.stats.latency
    assert list(latency) == ["preprocess", "model", "postprocess", "publish", "total"]
    assert 0 < latency["model"].quantile_ns(0.5) <= latency["total"].quantile_ns(0.5)


@pytest.mark.gpu
@pytest.mark.parametrize("camera_device", ["cpu", GPU])
@pytest.mark.parametrize("out_device", ["cpu", GPU])
def test_frame_to_result_is_one_launch_wherever_they_lie(rig, camera_device, out_device):
    options = {"normalize": "unit", "nms": 0.5, "out_device": out_device}
    served = rig("yolo", GPU, camera_device=camera_device, **options)
    held, frame_bytes = [], 0
    # Both subscribers keep every message, so that no address comes twice.
    with tb.Subscriber("in", depth=64):
        for index in range(30):
            frame = solid([RED, GREEN, BLUE][index % 3], 32 + index % 2, 64)
            frame_bytes += frame.nbytes
            served.send("in", frame)
            assert served.server.step(PATIENCE)
            held.append(served.result())
    assert len({message["boxes"].ptr for message in held}) == 30
    assert {message["boxes"].device for message in held} == {out_device}
    assert [host(message["labels"]).tolist() for message in held] == [[0], [1], [2]] * 10
    stats = served.server.stats
    assert (stats.graph_problem, stats.joined) == ("", 29)
    # The first frame has the model's own graph.
    assert (stats.model.runs, stats.model.replays, stats.model.captures) == (30, 30, 2)
    assert stats.bytes_copied == (frame_bytes if camera_device == "cpu" else 0)
    assert list(stats.latency) == ["gpu", "publish", "total"]


@pytest.mark.gpu
def test_outputs_that_keep_moving_get_few_graphs_and_no_copy(rig):
    served, held = rig("look", GPU, camera_device=GPU, filter="nearest"), []
    for index in range(40):
        served.send("in", solid([index] * 3))
        assert served.server.step(PATIENCE)
        held.append(served.result())
        assert (arrays_of(held[-1])["seen"] == index).all()
        if index < 20:
            held.clear()
    stats = served.server.stats
    assert [arrays_of(message)["seen"].max() for message in held] == list(range(20, 40))
    assert (stats.graph_problem, stats.bytes_copied, stats.model.replays) == ("", 0, 40)
    assert stats.joined > 0
    assert stats.model.captures <= 5


@pytest.mark.gpu
def test_each_stage_is_a_range_for_profilers(rig):
    if "TENSORBUS_PLUGIN_DIR" not in os.environ:
        pytest.skip("runs on the simulated GPU, which listens as a profiler would")
    served = rig("colour", GPU, normalize="unit", top_k=1)
    gpu = ctypes.CDLL(os.environ["TENSORBUS_PLUGIN_DIR"] + "/libtensorbus_cuda.so")
    gpu.simulated_gpu_take_ranges.restype = ctypes.c_char_p
    gpu.simulated_gpu_take_ranges()
    served.answer(solid(RED))
    assert gpu.simulated_gpu_take_ranges() == b"out(gpu(preprocess()model()postprocess())publish())"


@pytest.mark.gpu
def test_a_wrong_message_does_not_reach_the_graph(rig):
    served = rig("double", GPU, top_k=1)
    for best in (0, 1, 2, 3):
        x = numpy.eye(4, dtype="float32")[[best]]
        assert served.answer(x)["labels"].tolist() == [best]
        assert "expected float32" in served.rejection(x.astype("int32"))


@pytest.mark.gpu
def test_wrong_frames_do_not_make_it_give_up_on_the_graph(rig):
    served = rig("colour", GPU, crop=(0, 0, 6, 6), normalize="unit", top_k=1)
    served.answer(solid(RED))
    for _ in range(5):
        assert "crop" in served.rejection(solid(RED, 4, 4))
    assert served.answer(solid(GREEN))["labels"].tolist() == [1]
    assert (served.server.stats.graph_problem, served.server.stats.joined) == ("", 1)


@pytest.mark.gpu
def test_with_the_providers_graphs_off_there_is_none(tmp_path):
    path = models.write("colour", tmp_path)
    model = tb.Model(path, GPU, provider_options={"enable_cuda_graph": False})
    with (
        tb.Subscriber("out") as results,
        tb.Server(model, "in", "out", normalize="unit", top_k=1) as server,
        tb.Publisher("in") as camera,
    ):
        for label, colour in enumerate([RED, GREEN, BLUE]):
            camera.send(solid(colour))
            server.run(1)
            assert host(results.receive(PATIENCE)["labels"]).tolist() == [label]
        assert (server.stats.joined, server.stats.model.captures) == (0, 0)


@pytest.mark.gpu
@pytest.mark.parametrize(("device", "out_device"), [("cpu", GPU), (GPU, "cpu")])
def test_results_reach_another_device(rig, device, out_device):
    options = {"normalize": "unit", "top_k": 1, "publish": "colour", "out_device": out_device}
    served = rig("colour", device, camera_device=GPU, **options)
    for label, colour in enumerate([RED, GREEN, BLUE]):
        result = served.answer(solid(colour))
        assert result["labels"].tolist() == [label]
        assert_allclose(255 * result["colour"], [colour], atol=0.01)
