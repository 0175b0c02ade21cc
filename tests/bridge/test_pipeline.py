"""From a ROS 2 camera, through `tensorbus run`, back to ROS 2."""

import signal
import sys

import numpy
import onnx
import onnx.parser
import pytest
import tensorbus as tb
from ros.messages import DETECTIONS, IMAGE, STAMP
from serve.tools import ROOT, finish, started

from benchmarks.machines import environment_without_ros
from bridge.rig import bridge, eventually
from ros import messages

# Finds the pixels of each colour. As YOLO does, it gives each candidate's centre, size, and score
# for each class; here there are candidates 0 to 2 for red, green and blue, and empty ones.
DETECTOR = """<ir_version: 9, opset_import: ["" : 18]>
detector (float[1, 3, 64, 64] image) => (float[1, 7, 16] predictions)
<int64[1] down = {2}, int64[1] across = {3}, float one = {1}, float half = {0.5},
 float[1, 3, 3] classes = {1, 0, 0, 0, 1, 0, 0, 0, 1},
 int64[6] pads = {0, 0, 0, 0, 0, 13}> {
    columns = ReduceMax<keepdims = 0>(image, down)
    rows = ReduceMax<keepdims = 0>(image, across)
    lines = Concat<axis = 0>(columns, rows)
    first_index = ArgMax<axis = 2, keepdims = 0>(lines)
    last_index = ArgMax<axis = 2, keepdims = 0, select_last_index = 1>(lines)
    first = Cast<to = 1>(first_index)
    last = Cast<to = 1>(last_index)
    end = Add(last, one)
    size = Sub(end, first)
    twice_centre = Add(first, end)
    centre = Mul(twice_centre, half)
    flat_boxes = Concat<axis = 0>(centre, size)
    batch = Constant<value = int64[1] {0}>()
    boxes = Unsqueeze(flat_boxes, batch)
    peaks = ReduceMax(rows, down)
    scores = Mul(classes, peaks)
    candidates = Concat<axis = 1>(boxes, scores)
    predictions = Pad(candidates, pads)
}"""


@pytest.fixture
def detector(tmp_path):
    onnx.save(onnx.parser.parse_model(DETECTOR), tmp_path / "detector.onnx")
    options = "--in camera --out detections --device cpu --nms 0.5"
    options += " --filter nearest --normalize unit"  # The model looks for sharp edges.
    with started("run", tmp_path / "detector.onnx", *options.split()) as process:
        yield process


def scene(number):
    """A BGR frame, four times the model's size, with a red and a fainter blue box."""
    red = 16 + 8 * number, 32, 96 + 8 * number, 72
    blue = 160, 120 + 16 * number, 224, 232
    frame = numpy.zeros((256, 256, 3), "uint8")
    frame[red[1] : red[3], red[0] : red[2], 2] = 255
    frame[blue[1] : blue[3], blue[0] : blue[2], 0] = 153
    return frame, red, blue


def summary(detection):
    (result,), box = detection.results, detection.bbox
    x, y = box.center.position.x, box.center.position.y
    edges = x - box.size_x / 2, y - box.size_y / 2, x + box.size_x / 2, y + box.size_y / 2
    return int(result.hypothesis.class_id), result.hypothesis.score, *edges


def test_rclpy_gets_the_detections_of_its_images(robot, ros, detector):
    ros.advertise("/image", IMAGE, reliable=False)
    ros.subscribe("/detections", DETECTIONS)
    types = messages.store_of_schema(DETECTIONS)

    def answer_to(number):
        ros.publish_image("/image", scene(number)[0], "bgr8", STAMP + number, "cam0")
        data = ros.take("/detections", 0.2)
        answer = data and types.deserialize_cdr(data, DETECTIONS)
        return answer if answer and messages.stamp_of(answer) == STAMP + number else None

    with bridge(robot, "--from-ros image:=camera --to-ros detections"):
        for number in range(4):
            answer = eventually(lambda number=number: answer_to(number))
            _, red, blue = scene(number)
            assert answer.header.frame_id == "cam0"
            found = [summary(detection) for detection in answer.detections]
            numpy.testing.assert_allclose(found, [(0, 1, *red), (2, 0.6, *blue)], atol=1e-3)


def test_the_example_node_needs_no_bridge(robot, ros, rclpy_variables, detector):
    region_type = "sensor_msgs/msg/RegionOfInterest"
    ros.advertise("/image", IMAGE)
    ros.subscribe("/region", region_type)
    frame, (x1, y1, x2, y2), _ = scene(1)
    image = messages.serialize(messages.image(frame, "bgr8", padding=5))
    command = *robot.prefix, sys.executable, ROOT / "examples/ros/detector_node.py"
    environment = environment_without_ros() | rclpy_variables
    with started(*command[1:], program=command[0], env=environment) as node:
        data = eventually(lambda: ros.publish("/image", image) or ros.take("/region", 0.2))
        region = messages.deserialize(data, region_type)
        assert (region.x_offset, region.y_offset) == (x1, y1)
        assert (region.width, region.height) == (x2 - x1, y2 - y1)
        eventually(lambda: ros.take("/region", 0.1) is None)
        node.send_signal(signal.SIGINT)
        assert "Traceback" not in finish(node)[1]


def test_the_ros_packages_have_the_version_of_the_project():
    for package in ROOT, ROOT / "ros/tensorbus_msgs":
        assert f"<version>{tb.__version__}</version>" in (package / "package.xml").read_text()
